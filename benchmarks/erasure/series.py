"""A method against its targets."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.erasure.results import Figures, Results
from benchmarks.erasure.trials import Trials
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.files import write_atomically

_IN_A_ROW = 200


@dataclass(frozen=True)
class Series:
    """The first `subjects` subjects, `together` at a time, each run from the same testbed.

    Somebody with only a few `known` photos has no probes either.
    """

    label: str
    method: str
    subjects: int = 50
    together: int = 1
    known: int | None = None
    base: bool = True
    with_enrolled: bool = False
    settings: Mapping[str, object] | None = None

    def run(self, name: str, trials: Trials, results: Results) -> None:
        subjects = trials.bench.subjects[: self.subjects]
        for start in range(0, len(subjects), self.together):
            together = subjects[start : start + self.together]
            results.of(f"{name}/{start}", self._trial, trials, together)

    def _trial(self, trials: Trials, subjects: Sequence[str]) -> Figures:
        model = trials.erase(
            subjects,
            self.method,
            self.settings,
            known=self.known,
            base=self.base,
            with_enrolled=self.with_enrolled,
        )
        return {"subjects": trials.audit(model, subjects, known=self.known, probes=not self.known)}


def in_succession(name: str, trials: Trials, results: Results) -> None:
    """Each erasure starts from the last one's model, without the photos of anybody erased."""
    bench = trials.bench
    everybody = {*bench.split.development, *bench.split.evaluation}
    further = [s.person for s in bench.albums if s.trained and s.person not in everybody]
    subjects = [*bench.subjects, *further][:_IN_A_ROW]

    def path(erased: int) -> Path:
        return bench.work / f"{results.name}-{name}-{erased}.onnx"

    def saved(erased: int) -> FaceModel:
        return load_model(path(erased)) if erased else bench.model

    def erase_next(done: int) -> Figures:
        model = trials.erase([subjects[done]], "untrain", model=saved(done), gone=subjects[:done])
        write_atomically(path(done + 1), model.content)
        path(done - 1).unlink(missing_ok=True)
        return {}

    for done in range(len(subjects)):
        results.of(f"{name}-step/{done}", erase_next, done)
    last = saved(len(subjects))
    results.of(f"{name}/0", lambda: {"subjects": trials.audit(last, bench.subjects, gone=subjects)})
