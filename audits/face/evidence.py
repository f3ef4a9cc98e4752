"""Embeddings before and after: all that the findings look at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from audits.face.probes import Sitting
from audits.face.thresholds import calibrate
from unlearning.errors import InputError
from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel, outputs_agree
from unlearning.face.matching import MatchRule, Metric
from unlearning.face.people import crops_of
from unlearning.progress import Progress

_RUNTIME_PHOTOS = 5


@dataclass(frozen=True)
class View:
    """One person as one model sees them: [photos, dimension] each."""

    known: Vectors
    probes: Vectors

    @property
    def photos(self) -> Vectors:
        """Probes first."""
        return np.concatenate([self.probes, self.known])


@dataclass(frozen=True)
class Person:
    name: str
    is_reference: bool
    before: View
    after: View
    old_template: Vectors | None


@dataclass(frozen=True)
class Evidence:
    rule: MatchRule
    subject: Person
    others: Sequence[Person]
    seed: int
    calibration_pairs: int = 0

    @property
    def references(self) -> list[Person]:
        return [person for person in self.others if person.is_reference]

    @property
    def enrolled_others(self) -> list[Person]:
        """Those who have an old template, in the order of `old_gallery`."""
        return [person for person in self.others if person.old_template is not None]

    @property
    def old_gallery(self) -> Vectors:
        """Everyone else's old templates: [people, dimension]."""
        rows = [person.old_template for person in self.enrolled_others]
        return np.array(rows, dtype=np.float32).reshape(-1, self.subject_template.size)

    @property
    def subject_template(self) -> Vectors:
        if self.subject.old_template is None:
            raise InputError("The subject has no photo from which a template was made.")
        return self.subject.old_template


def gather(
    before: FaceModel,
    after: FaceModel,
    sittings: Sequence[Sitting],
    *,
    subject: str,
    templates: Mapping[str, Vectors],
    seed: int,
    progress: Progress,
) -> Evidence:
    people, metric = {}, before.metric
    for done, sitting in enumerate(sittings, start=1):
        old, new = (_view(model, sitting, metric) for model in (before, after))
        if old.known.shape[1] != new.known.shape[1]:
            raise InputError(
                "The two models' embeddings differ in size, so they are not one model."
            )
        made_now = metric.template(old.known) if sitting.known else None
        template = templates.get(sitting.person, made_now)
        people[sitting.person] = Person(sitting.person, sitting.is_reference, old, new, template)
        if sitting.person == subject:
            _check_runtime(after, sitting)
        progress("Embedding with both models", done / len(sittings))
    own, others = people.pop(subject), list(people.values())
    if before.rule is not None:
        return Evidence(before.rule, own, others, seed)
    # Only the model from before has a say, so no erasure can move the threshold.
    rule, pairs = calibrate(
        metric, [other.before.photos for other in others], [other.old_template for other in others]
    )
    return Evidence(rule, own, others, seed, calibration_pairs=pairs)


def _view(model: FaceModel, sitting: Sitting, metric: Metric) -> View:
    embeddings = model.embed(crops_of(sitting.known + sitting.probes))
    if not np.isfinite(embeddings).all():
        raise InputError("A model's output holds NaN or infinity, so it cannot be audited.")
    known, probes = np.split(metric.comparable(embeddings), [len(sitting.known)])
    return View(known, probes)


def _check_runtime(model: FaceModel, sitting: Sitting) -> None:
    """The findings must speak of the file as its owner will run it."""
    crops = crops_of((sitting.probes + sitting.known)[:_RUNTIME_PHOTOS])
    if not outputs_agree(model.embed(crops), model.embed_natively(crops)):
        raise InputError(f"Vestige and {model.format} disagree on the model's output.")
