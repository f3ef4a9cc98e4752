"""A testbed whose models have seen every photo once, so that thousands of audits take minutes."""

import argparse
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from audits.face.evidence import Evidence, assemble
from audits.face.judging import Judgement
from audits.face.no_trace import TraceTest
from audits.face.probes import Sitting, arrange
from audits.face.sampling import sampled
from audits.face.sightings import Sightings, look
from audits.statistics import wilson_interval
from benchmarks import lfw, lfw_testbeds
from benchmarks.cheats import Stage, in_space_of
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.taps import Observation, spread_out
from unlearning.face.matching import MatchRule
from unlearning.progress import Progress


def parser(description: str | None) -> argparse.ArgumentParser:
    made = argparse.ArgumentParser(description=description)
    made.add_argument("photos", type=Path, help="LFW: a folder for each person")
    made.add_argument("work", type=Path, help="where crops and models are kept")
    made.add_argument("testbed", choices=lfw_testbeds.TRAINING)
    made.add_argument(
        "--development",
        action="store_true",
        help="take the 30 development subjects, with the base in the retrained model's place",
    )
    return made


class Bench:
    def __init__(self, arguments: argparse.Namespace, progress: Progress) -> None:
        self.work: Path = arguments.work
        self.name, self.progress = arguments.testbed, progress
        self.split = split = lfw.split(arguments.photos)
        self.subjects = split.development if arguments.development else split.evaluation
        self.model = lfw_testbeds.built(self.name, split, self.work, progress)
        self.sittings = arrange(lfw.faces(split.listings, self.work, progress), "", None)
        self.photos = [photo for sitting in self.sittings for photo in sitting.photos]
        self.rows = {photo: row for row, photo in enumerate(self.photos)}
        self._rules: dict[str, MatchRule] = {}
        self._trace_tests: dict[tuple[str, bool], TraceTest] = {}
        self._development = arguments.development

    @cached_property
    def before(self) -> Observation:
        return self.observed(self.model)

    @cached_property
    def base(self) -> Observation:
        return self.observed(lfw_testbeds.base_model(self.split, self.work, self.progress))

    @cached_property
    def retrained(self) -> Observation:
        if self._development:
            return self.base
        return self.observed(
            lfw_testbeds.built(self.name, self.split, self.work, self.progress, retrained=True)
        )

    @cached_property
    def _clean(self) -> Observation:
        others = np.array([photo.person not in self.subjects for photo in self.photos])
        return in_space_of(self.before, self.retrained, others)

    def observed(self, model: FaceModel) -> Observation:
        path = self.work / f"seen-{model.sha256[:16]}.npz"
        if not path.exists():
            depths = spread_out(self.model.depths())
            seen = look(model, self.photos, depths, "Embedding", self.progress).observation
            inner = np.array(list(seen.inner))
            np.savez(path, seen.embeddings, inner, *seen.inner.values())
        embeddings, depths, *features = np.load(path).values()
        return Observation(embeddings, dict(zip(map(int, depths), features, strict=True)))

    def stage(self, subject: str, attempt: int) -> Stage:
        own = np.array([[photo.person == subject] for photo in self.photos])
        known = np.array([[not photo.use.audit_only] for photo in self.photos])
        random = np.random.default_rng([self.subjects.index(subject), attempt])
        return Stage(self.before, self._clean, own, known, random)

    def audited(
        self, subject: str, *, without: Collection[str], known: int | None
    ) -> list[Sitting]:
        """`without` names people who were erased too. `known` limits the subject's known photos."""
        sittings = [
            replace(sitting, known=sitting.known[:known]) if sitting.person == subject else sitting
            for sitting in self.sittings
            if sitting.person == subject or sitting.person not in without
        ]
        return sampled(sittings, subject)

    def evidence(
        self,
        subject: str,
        after: Observation,
        *,
        base: bool = True,
        without: Collection[str] = (),
        known: int | None = None,
    ) -> Evidence:
        evidence = assemble(
            Sightings(self.rows, self.before),
            Sightings(self.rows, after),
            Sightings(self.rows, self.base) if base else None,
            self.audited(subject, without=without, known=known),
            subject=subject,
            rule=self._rules.get(subject, self.model.metric),
            templates={},
            seed=0,
        )
        self._rules[subject] = evidence.rule
        return evidence

    def judged(self, subject: str, after: Observation, *, base: bool = True) -> Judgement:
        """The membership test depends on the model from before alone, so it is set up once."""
        judgement = Judgement(self.evidence(subject, after, base=base))
        if (subject, base) not in self._trace_tests:
            self._trace_tests[subject, base] = judgement.trace_test
        judgement.trace_test = self._trace_tests[subject, base]
        return judgement


def rate(hits: int, trials: int) -> str:
    low, high = wilson_interval(hits, trials)
    return f"{hits / trials:.0%} ({100 * low:.0f} to {100 * high:.0f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
