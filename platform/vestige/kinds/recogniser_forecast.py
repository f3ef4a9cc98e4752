"""Before an approval: which findings can pass on the evidence at hand. It only counts."""

from collections.abc import Iterator
from dataclasses import dataclass

from django.db.models import Count, Q

from audits.findings import POLICIES, required_by
from audits.minimums import MIN_OTHER_PEOPLE, MIN_PROBES, MIN_PROBES_OF_OTHERS, MIN_REFERENCE_PEOPLE
from unlearning.face.people import Use
from unlearning.methods import FACE_METHODS
from vestige.cases.models import Case
from vestige.cases.plan import REPLACE, Outlook, Plan, PlannedErasure
from vestige.gallery.models import Person, Photo
from vestige.kinds.recogniser_inputs import false_references
from vestige.registry.models import RegisteredModel
from vestige.training_sets.sets import versions_without_a_set

_Hindrance = tuple[tuple[str, ...], Outlook]
_RANKED = ("no_trace", "no_imprint", "no_scar")
# From so many training photos on, how often a trace showed before any erasure: the least and the
# most of the three testbeds in docs/results.md. More than five photos were not measured.
_CHANCES = {5: (0.64, 0.98), 2: (0.6, 0.74), 0: (0.08, 0.3)}
_CHANCE_WITHOUT_BASE = (0.1, 0.24)
_RETRAIN = "Retraining needs no such evidence."


@dataclass(frozen=True)
class _Evidence:
    trained_photos: int
    probes: int
    sent_photos: int
    reference_photos: list[int]
    others_probes: list[int]
    enrolled_others: int

    @classmethod
    def of(cls, case: Case, plan: Plan, model: RegisteredModel) -> "_Evidence":
        others = Person.objects.filter(state=Person.State.ENROLLED).exclude(id=case.record_id)
        counts = (
            others.exclude(id__in=false_references(model.live))
            .annotate(
                probes=Count("photos", filter=Q(photos__use=Use.HOLDOUT)),
                references=Count("photos", filter=Q(photos__use=Use.REFERENCE)),
            )
            .filter(Q(probes__gt=0) | Q(references__gt=0))
        )
        rows = list(counts.values_list("probes", "references"))
        known = Photo.objects.filter(id__in=plan.known_photos)
        return cls(
            trained_photos=max(known.exclude(use=Use.ENROLLED).count(), plan.training_photos)
            or known.count(),
            probes=len(plan.probes),
            sent_photos=case.evidence.photo_count(),
            reference_photos=[references for _, references in rows if references],
            # Half of a reference person's photos stand for a template, and the rest are probes.
            others_probes=[p + (r + 1) // 2 for p, r in rows if p or r > 1],
            enrolled_others=others.count(),
        )

    def strangers_with(self, photos: int) -> int:
        return sum(held >= photos for held in self.reference_photos)


def forecast(case: Case, plan: Plan, erasure: PlannedErasure) -> list[Outlook]:
    """Each required finding gets its gravest hindrance."""
    model = RegisteredModel.objects.get(id=erasure.model_id)
    found = list(_hindrances(held := _Evidence.of(case, plan, model), model, erasure.method))

    def outlook(name: str) -> Outlook:
        usual = Outlook(finding=name, prospect="possible")
        gravest = next((outlook for of, outlook in found if name in of), usual)
        has_chance = name == "no_trace" and gravest.prospect != "impossible"
        chance = _chance(held, model) if has_chance else None
        return gravest.model_copy(update={"finding": name, "chance": chance})

    return list(map(outlook, required_by(erasure.policy, ["revoked"] * model.renews_key)))


def advice(case: Case, plan: Plan, model: RegisteredModel) -> str:
    """The method that is likeliest to end in a certificate without an exception, or `replace`."""
    if model.is_in_shards:
        return "exact"
    held, usual = _Evidence.of(case, plan, model), FACE_METHODS.default
    hindered = {name for of, _ in _hindrances(held, model, usual.name) for name in of}
    if held.trained_photos >= max(_CHANCES) and hindered.isdisjoint(POLICIES[usual.policy]):
        return usual.name
    # A retraining here has only the photos that we hold.
    has_photos = model.has_no_training_set or not versions_without_a_set([model.live])
    can_retrain = model.base_sha256 and has_photos and "others_unharmed" not in hindered
    return "retrain" if can_retrain else REPLACE


def _chance(held: _Evidence, model: RegisteredModel) -> tuple[float, float]:
    chance = _CHANCES[max(photos for photos in _CHANCES if photos <= held.trained_photos)]
    return chance if model.base_sha256 else min(chance, _CHANCE_WITHOUT_BASE)


def _hindrances(held: _Evidence, model: RegisteredModel, method: str) -> Iterator[_Hindrance]:
    def impossible(reason: str, remedy: str) -> Outlook:
        return Outlook(finding="", prospect="impossible", reason=reason, remedy=remedy)

    def unlikely(reason: str, remedy: str) -> Outlook:
        return Outlook(finding="", prospect="unlikely", reason=reason, remedy=remedy)

    if (probes := held.probes + held.sent_photos) < MIN_PROBES:
        reason = f"It needs {MIN_PROBES} photos that the erasure never sees, and has {probes}."
        yield ("unlinked",), impossible(reason, "Ask the person for more photos.")
    each = min(held.trained_photos + probes, MIN_PROBES + 1)
    for findings, photos in ((_RANKED, each), (("unlinked",), MIN_PROBES)):
        if (strangers := held.strangers_with(photos)) < MIN_REFERENCE_PEOPLE:
            reason = (
                f"It needs {MIN_REFERENCE_PEOPLE} reference people with at least {photos} "
                f"photo{'s' * (photos != 1)} each, and has {strangers}."
            )
            yield findings, impossible(reason, "Ask your ML engineer to add reference people.")
    if len(held.others_probes) < MIN_OTHER_PEOPLE or sum(held.others_probes) < MIN_PROBES_OF_OTHERS:
        reason = (
            f"It needs {MIN_PROBES_OF_OTHERS} held-back photos of {MIN_OTHER_PEOPLE} other people, "
            f"and has {sum(held.others_probes)} of {len(held.others_probes)}."
        )
        remedy = "Ask your ML engineer to import photos that no model was trained on."
        yield ("others_unharmed",), impossible(reason, remedy)
    if held.enrolled_others < MIN_OTHER_PEOPLE:
        reason = f"It needs {MIN_OTHER_PEOPLE} other people, and has {held.enrolled_others}."
        yield ("revoked",), impossible(reason, "Ask your ML engineer to import more people.")
    if not model.base_sha256:
        reason = "Without a base model, a trace seldom shows even before the erasure."
        yield ("no_trace",), unlikely(reason, "Ask your ML engineer for a base model.")
    if held.trained_photos < 2:
        yield ("no_trace",), unlikely("One photo seldom shows a trace to remove.", _RETRAIN)
    if FACE_METHODS[method].blocks:
        yield ("no_imprint",), unlikely("This method marks the weights.", "Choose untraining.")
    if FACE_METHODS[method].policy == "unrecognisable":
        reason = "This method sends the person where no stranger lies."
        yield ("no_trace", "no_scar"), unlikely(reason, "Ask only that the link be cut.")
