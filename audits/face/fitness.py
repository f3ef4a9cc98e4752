"""Does a model, run as described, tell these people apart? If not, no audit of it means much."""

from collections.abc import Collection, Mapping, Sequence

from audits.face.thresholds import calibrate, impostor_pairs
from audits.findings import Record
from audits.minimums import has_more_false_matches
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, by_person, crops_of
from unlearning.face.profile import parse_profile

MIN_PEOPLE = 5
MOST_PEOPLE = 100
NO_THRESHOLD = (
    f"Give the threshold that the model is run at, or two photos each of {MIN_PEOPLE} people whom "
    "it was not trained on, to set one by."
)
_MOST_PHOTOS = 6
_MOST_MATCHES_LOST = 0.02
_MIN_MATCH_RATE = 0.7
_MAX_FALSE_MATCH_RATE = 0.1
_OTHER_CONVENTIONS: Sequence[Mapping[str, str]] = (
    {"mean": "127.5", "std": "127.5", "channels": "rgb"},
    {"mean": "127.5", "std": "127.5", "channels": "bgr"},
    {"mean": "0", "std": "1", "channels": "rgb"},
    {"mean": "0", "std": "1", "channels": "bgr"},
    {"mean": "0", "std": "255", "channels": "rgb"},
    {"mean": "123.675,116.28,103.53", "std": "58.395,57.12,57.375", "channels": "rgb"},
)


class Fitness(Record):
    people: int
    strangers: int = 0
    probes: int
    match_rate: float
    false_match_rate: float
    threshold: float

    @property
    def is_enough(self) -> bool:
        return self.match_rate >= _MIN_MATCH_RATE and self.false_match_rate <= _MAX_FALSE_MATCH_RATE

    def __str__(self) -> str:
        among = f"between {self.strangers} strangers" if self.strangers else "with other people's"
        return (
            f"At the threshold {self.threshold:.3g}, {self.match_rate:.0%} of {self.probes} photos "
            f"of {self.people} people match their own template, and {self.false_match_rate:.1%} "
            f"of comparisons {among} do."
        )


def check_fitness(
    model: FaceModel, photos: Sequence[FacePhoto], strangers: Collection[str]
) -> Fitness | None:
    """None if too few people have two different photos. An unfit model is refused.

    A model keeps its own people further apart than any others, so `strangers` set its threshold.
    """
    people = _people(photos, strangers)
    count = sum(theirs[0].person in strangers for theirs in people)
    if len(people) < MIN_PEOPLE:
        return None
    if count < MIN_PEOPLE and model.rule is None:
        raise InputError(NO_THRESHOLD)
    fitness = _measure(model, people, count := count * (count >= MIN_PEOPLE))
    if not fitness.is_enough:
        raise InputError(
            f"The model does not verify these people. {fitness} {_advice(model, people, count)}"
        )
    return fitness


def keeps_templates(model: FaceModel, earlier: FaceModel, photos: Sequence[FacePhoto]) -> bool:
    """Whether these people show that the earlier model's templates work as well with this one."""
    people = _people(photos, ())
    if (
        len(people) < MIN_PEOPLE
        or len({m.embed(crops_of(photos[:1])).size for m in (model, earlier)}) > 1
    ):
        return False
    before, after = (_measure(each, people, enrolled_with=earlier) for each in (earlier, model))
    is_looser = has_more_false_matches(before.false_match_rate, after.false_match_rate)
    return after.match_rate >= before.match_rate - _MOST_MATCHES_LOST and not is_looser


def _people(photos: Sequence[FacePhoto], first: Collection[str]) -> list[list[FacePhoto]]:
    distinct = (list({p.digest: p for p in own}.values()) for own in by_person(photos).values())
    people = [theirs[:_MOST_PHOTOS] for theirs in distinct if len(theirs) > 1]
    return sorted(people, key=lambda theirs: theirs[0].person not in first)[:MOST_PEOPLE]


def _measure(
    model: FaceModel,
    people: Sequence[Sequence[FacePhoto]],
    strangers: int = 0,
    enrolled_with: FaceModel | None = None,
) -> Fitness:
    """False matches are counted among the first so many `strangers`, or else among everybody."""
    embed = (enrolled_with or model).embed
    templates = [model.metric.template(embed(crops_of(own[: len(own) // 2]))) for own in people]
    probes = [model.embed(crops_of(own[len(own) // 2 :])) for own in people]
    impostors = probes[: strangers or None], templates[: strangers or None]
    rule = model.rule or calibrate(model.metric, *impostors)[0]
    matched = sum(
        int(rule.matches(rows, template[None]).sum())
        for rows, template in zip(probes, templates, strict=True)
    )
    return Fitness(
        people=len(people),
        strangers=strangers,
        probes=sum(map(len, probes)),
        match_rate=matched / sum(map(len, probes)),
        false_match_rate=float(rule.accepts(impostor_pairs(model.metric, *impostors)).mean()),
        threshold=rule.threshold,
    )


def _advice(model: FaceModel, people: Sequence[Sequence[FacePhoto]], strangers: int) -> str:
    """Try the other usual ways to prepare pixels. It is for the owner to confirm one."""
    for convention in _OTHER_CONVENTIONS:
        try:
            other = type(model)(
                model.content, parse_profile(model.profile.model_dump() | {**convention})
            )
            if _measure(other, people, strangers).is_enough:
                return f"It does with {' '.join(f'--{k} {v}' for k, v in convention.items())}."
        except InputError:
            continue
    return "Check its preprocessing, alignment, metric and threshold."
