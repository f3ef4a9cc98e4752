"""Does a model, run as described, tell these people apart? If not, no audit of it means much."""

from collections.abc import Mapping, Sequence

from audits.face.thresholds import calibrate, impostor_pairs
from audits.findings import Record
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, by_person, crops_of
from unlearning.face.profile import parse_profile

MIN_PEOPLE = 5
MOST_PEOPLE = 100
_MOST_PHOTOS = 6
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
    probes: int
    match_rate: float
    false_match_rate: float
    threshold: float

    @property
    def is_enough(self) -> bool:
        return self.match_rate >= _MIN_MATCH_RATE and self.false_match_rate <= _MAX_FALSE_MATCH_RATE

    def __str__(self) -> str:
        return (
            f"At the threshold {self.threshold:.3g}, {self.match_rate:.0%} of {self.probes} photos "
            f"of {self.people} people match their own template, and {self.false_match_rate:.1%} "
            "of comparisons with other people's do."
        )


def check_fitness(model: FaceModel, photos: Sequence[FacePhoto]) -> Fitness | None:
    """None if too few people have two different photos. An unfit model is refused."""
    distinct = (
        list({p.digest: p for p in theirs}.values()) for theirs in by_person(photos).values()
    )
    people = [theirs[:_MOST_PHOTOS] for theirs in distinct if len(theirs) > 1][:MOST_PEOPLE]
    if len(people) < MIN_PEOPLE:
        return None
    fitness = _measure(model, people)
    if not fitness.is_enough:
        raise InputError(
            f"The model does not verify these people. {fitness} {_advice(model, people)}"
        )
    return fitness


def _measure(model: FaceModel, people: Sequence[Sequence[FacePhoto]]) -> Fitness:
    embedded = [model.embed(crops_of(theirs)) for theirs in people]
    templates = [model.metric.template(rows[: len(rows) // 2]) for rows in embedded]
    probes = [rows[len(rows) // 2 :] for rows in embedded]
    rule = model.rule or calibrate(model.metric, probes, templates)[0]
    matched = sum(
        int(rule.matches(rows, template[None]).sum())
        for rows, template in zip(probes, templates, strict=True)
    )
    return Fitness(
        people=len(people),
        probes=sum(map(len, probes)),
        match_rate=matched / sum(map(len, probes)),
        false_match_rate=float(
            rule.accepts(impostor_pairs(model.metric, probes, templates)).mean()
        ),
        threshold=rule.threshold,
    )


def _advice(model: FaceModel, people: Sequence[Sequence[FacePhoto]]) -> str:
    """Try the other usual ways to prepare pixels. It is for the owner to confirm one."""
    for convention in _OTHER_CONVENTIONS:
        try:
            other = type(model)(
                model.content, parse_profile(model.profile.model_dump() | {**convention})
            )
            if _measure(other, people).is_enough:
                return f"It does with {' '.join(f'--{k} {v}' for k, v in convention.items())}."
        except InputError:
            continue
    return "Check its preprocessing, alignment, metric and threshold."
