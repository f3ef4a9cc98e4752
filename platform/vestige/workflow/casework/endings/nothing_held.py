"""Close a request because nothing of the person is held: never was, or no longer is."""

from typing import Any

from django import forms
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.discovery import discover, files_not_compared, unsearched_photos
from vestige.cases.leads import has_record, leads_of
from vestige.cases.models import Case, State
from vestige.certificates.doubts import doubts, standing_of
from vestige.certificates.models import Certificate
from vestige.core.errors import ConflictError
from vestige.gallery import vectors
from vestige.ledger.actions import Action
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.provenance.models import Return
from vestige.training_sets.index import Index
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.casework.endings.closing import CLOSING, closed_along, end_unerased
from vestige.workflow.casework.endings.purging import purge_day
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.matching import lookalikes, search
from vestige.workflow.casework.systems import enquiries
from vestige.workflow.step import (
    NOT_HELD,
    NOT_SEARCHING,
    UNAPPROVED,
    VERIFIED,
    NoteForm,
    StepForm,
    step,
)
from vestige.workflow.training_sets import censuses, unread


class SimilarForm(StepForm):
    similar_are_others = forms.BooleanField(
        label="I have checked whatever is spelt almost like their details, and it is not them",
        required=False,
    )

    def fit(self, case: Case) -> None:
        super().fit(case)
        if not case.person_id and (found := "; ".join(leads_of(case).doubts)):
            self.fields["similar_are_others"].help_text = f"Vestige has {found}."


class NoRecordForm(NoteForm, SimilarForm, search.WhereForm):
    pass


def _look_once_more(
    case: Case, similar_are_others: bool = False, note: str = "", site: str = ""
) -> None:
    for each in TrainingSet.all():
        censuses.check_unchanged(each, with_faces=bool(case.evidence.photo_count()))
    if unsearched_photos(case):
        raise ConflictError(
            "They sent a photo that has not been searched with. Look for them first."
        )
    if lookalikes.can_decide(case) and (undecided := discover(case).undecided):
        raise ConflictError(f"Their photo is like others ({len(undecided)}). Decide on each first.")
    if identifier := case.file.details().identifier:
        enquiries.check_none_lists(identifier, site, similar_are_others=similar_are_others)


def places_searched(case: Case, site: str = "") -> str:
    """For the letter. It follows from what `close_as_not_found` checks."""
    details, sent = case.file.details(), case.evidence.searched().values()
    own = "our face recognition system, and the lists of whom our models were trained on"
    lines = [f"By the details that you gave: {own}."]
    names = ", ".join(each.name for each in TrainingSet.all())
    lines += [f"By those details too, our training photos: {names}."] * bool(names)
    if unknown := sum(map(unread.count_unknown, TrainingSet.all())):
        lines.append(f"Files among our training photos that we could not read: {unknown}.")
    systems = [s.name for s in enquiries.askable(site)]
    if details.identifier and systems:
        lines.append(f"By your identifier: {', '.join(systems)}.")
    if faces := sum(bool(each.faces) for each in sent):
        where = "our face recognition system" + " and our training photos" * bool(names)
        lines.append(
            f"By face, with the photos that you sent ({faces}): {where}. "
            "This can miss a poor photo."
        )
        with vectors.open_store() as store:
            passed_over = files_not_compared(case, Index.all(store))
        lines += [f"Training photos that could not be compared: {passed_over}."] * bool(passed_over)
    elif sent:
        lines.append("We saw no face in the photos that you sent, so we did not search by face.")
    else:
        lines.append("We did not search by face. We can, if you ask again and send a photo.")
    return outcomes.listed(lines)


def certificate_before(case: Case) -> Certificate | None:
    """Of an earlier erasure under their identifier, if it stands and they have not come back."""
    earlier = Case.objects.erased().filter(pseudonym=case.claimed).order_by("closed_at").last()
    if not earlier or Return.objects.filter(pseudonym=case.claimed, at__gte=earlier.closed_at):
        return None
    found = Certificate.objects.filter(case=earlier.dealt_with_under, revoked_at=None).first()
    return None if found is None or doubts(found) else found


def earlier_erasure(case: Case, site: str) -> dict[str, Any]:
    """For the letter."""
    if (certificate := certificate_before(case)) is None:
        raise ConflictError(_NOT_ERASED)
    return {
        "original": certificate.case.reference,
        "erased_on": timezone.localdate(certificate.issued_at),
        "opinion": outcomes.opinion(standing_of(certificate).to_the_person),
        "places": places_searched(case, site),
        "details_kept_until": purge_day(),
    }


_NOT_ERASED = "No certificate stands for their identifier."
_NOTHING_IS_HELD = [
    *(UNAPPROVED, VERIFIED, NOT_HELD, NOT_SEARCHING),
    (lambda case: not case.generator_ids, "It names an image generator, which needs no record."),
    (lambda case: not has_record(case), "There is a record under their identifier."),
    (
        lambda case: not case.file.is_lost,
        "A restore lost this request's details, so nothing can be looked for. Confirm their "
        "identity again, with their identifier.",
    ),
]


@step(
    "not-found",
    title="Close it: no record found",
    intro="Look first in any system that Vestige cannot search. The notice says where it looked.",
    **CLOSING,
    form=NoRecordForm,
    needs=[
        *_NOTHING_IS_HELD,
        (
            lambda case: not certificate_before(case),
            "They were erased before. Answer with that certificate.",
        ),
    ],
    notice=Kind.NOT_FOUND,
    prepare=_look_once_more,
    effects=closed_along,
)
def close_as_not_found(
    case: Case, actor: User, similar_are_others: bool = False, note: str = "", site: str = ""
) -> None:
    ruled_out = _check_no_leads(case, similar_are_others)
    end_unerased(case, State.NOT_FOUND)
    case.log(Action.REQUEST_NOT_FOUND, actor, note=note, ruled_out=ruled_out)
    notify(case, Kind.NOT_FOUND, places=places_searched(case, site))


@step(
    "erased-before",
    title="Answer with their earlier certificate",
    intro="Vestige looks for them once more. The notice says where it looked.",
    **CLOSING,
    form=NoRecordForm,
    needs=[*_NOTHING_IS_HELD, (certificate_before, _NOT_ERASED)],
    notice=Kind.ERASED_BEFORE,
    prepare=_look_once_more,
    effects=closed_along,
)
def close_as_erased_before(
    case: Case, actor: User, similar_are_others: bool = False, note: str = "", site: str = ""
) -> None:
    """It becomes a duplicate of the earlier request, and so shares its certificate."""
    _check_no_leads(case, similar_are_others)
    certificate, wording = certificate_before(case), earlier_erasure(case, site)
    case.duplicate_of = certificate.case if certificate else None
    end_unerased(case, State.DUPLICATE)
    case.log(Action.REQUEST_DUPLICATE, actor, note=note, of=wording["original"])
    notify(case, Kind.ERASED_BEFORE, **wording)


def _check_no_leads(case: Case, similar_are_others: bool) -> int:
    """Returns how many similar spellings the officer has ruled out."""
    if (leads := leads_of(case)).are_theirs:
        holder = (
            next(iter(leads.training_sets), None)
            or f"{leads.trained[0]} was trained on them, so it"
        )
        raise ConflictError(f"{holder} holds them. Look for them, so that they can be erased.")
    if unsearched_photos(case):
        raise ConflictError("They have just sent another photo. Look for them again.")
    leads.check_ruled(similar_are_others)
    return len(leads.doubts)
