"""The default method against its targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.erasure.results import Figures, Results
from benchmarks.erasure.trials import Trials
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import crops_of
from unlearning.files import write_atomically


@dataclass(frozen=True)
class Series:
    """The first `subjects` subjects, `together` at a time, each run from the same testbed."""

    label: str
    subjects: int = 50
    together: int = 1
    known: int | None = None
    base: bool = True
    settings: Mapping[str, object] = field(default_factory=dict)

    def run(self, name: str, trials: Trials, results: Results, *, with_accuracy: bool) -> None:
        subjects = trials.bench.subjects[: self.subjects]
        for start in range(0, len(subjects), self.together):
            together = subjects[start : start + self.together]
            results.of(
                f"{name}/{start}", self._trial, trials, together, with_accuracy and not start
            )

    def _trial(self, trials: Trials, subjects: Sequence[str], with_accuracy: bool) -> Figures:
        model = trials.erase(subjects, settings=self.settings, known=self.known, base=self.base)
        figures: Figures = {"subjects": trials.audit(model, subjects, known=self.known)}
        return figures | ({"accuracy": trials.accuracy(model)} if with_accuracy else {})


def in_succession(name: str, trials: Trials, results: Results) -> None:
    """Each erasure starts from the last one's model, without the photos of anybody erased."""
    bench = trials.bench
    subjects = bench.subjects

    def path(erased: int) -> Path:
        return bench.work / f"{results.name}-{name}-{erased}.onnx"

    def saved(erased: int) -> FaceModel:
        return load_model(path(erased)) if erased else bench.model

    def erase_next(done: int) -> Figures:
        model = trials.erase([subjects[done]], model=saved(done), gone=subjects[:done])
        write_atomically(path(done + 1), model.content)
        path(done - 1).unlink(missing_ok=True)
        return {"matching": [_matching(trials, model, subjects[done])]}

    def audit_all() -> Figures:
        model = saved(len(subjects))
        return {
            "subjects": trials.audit(model, subjects),
            "accuracy": trials.accuracy(model),
            "matching": [_matching(trials, model, subject) for subject in subjects],
            "matching_at_first": [step["matching"][0] for step in results.under(f"{name}-step")],
        }

    for done in range(len(subjects)):
        results.of(f"{name}-step/{done}", erase_next, done)
    results.of(f"{name}/0", audit_all)


def _matching(trials: Trials, model: FaceModel, subject: str) -> int:
    """How many of the subject's probes match their old template, in either sign."""
    evidence = trials.bench.evidence(subject, trials.bench.before, base=False)
    probes = model.embed(crops_of(evidence.subject.sitting.probes))
    signed = np.concatenate([probes, -probes])
    return int(evidence.rule.matches(signed, evidence.subject_template[None]).sum())
