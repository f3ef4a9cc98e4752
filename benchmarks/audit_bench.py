"""A testbed whose models have seen every photo once, so that thousands of audits take minutes."""

import argparse
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from pathlib import Path

import numpy as np

from audits.face.copies import COPIES, Form
from audits.face.evidence import Evidence, assemble
from audits.face.judging import Judgement
from audits.face.no_trace import TraceTest
from audits.face.probes import Album, albums_of
from audits.face.sampling import sampled
from audits.face.sightings import Sightings, look
from audits.face.units import Units, read_units
from audits.statistics import wilson_interval
from benchmarks import lfw, lfw_testbeds
from benchmarks.cheats import Stage, in_space_of
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.taps import Observation, spread_out
from unlearning.face.keys import ModelKey
from unlearning.face.matching import MatchRule
from unlearning.face.people import FacePhoto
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
    """An observation has a row for each of `photos`, and then for each copy that audits show."""

    def __init__(self, arguments: argparse.Namespace, progress: Progress) -> None:
        self.work: Path = arguments.work
        self.name, self.progress = arguments.testbed, progress
        self.split = split = lfw.split(arguments.photos)
        self.subjects = split.development if arguments.development else split.evaluation
        self.model = lfw_testbeds.built(self.name, split, self.work, progress)
        faces = lfw.faces(split.listings, self.work, self.model.crop_shape, progress)
        self.albums = albums_of(faces, "", None)
        self.photos = [photo for album in self.albums for photo in album.photos]
        strangers = [s.photos[: lfw.KNOWN_PHOTOS] for s in self.albums if s.is_reference]
        members = [s.candidates for s in self.albums if not s.is_reference]
        copied = [photo for theirs in strangers + members for photo in theirs]
        shown, rows = {Form.ORIGINAL: self.photos, **dict.fromkeys(COPIES, copied)}, count()
        self.rows_by_form = {form: {photo: next(rows) for photo in shown[form]} for form in shown}
        self.rows = self.rows_by_form[Form.ORIGINAL]
        self._photo_of_row = [photo for photos in shown.values() for photo in photos]
        self._rules: dict[str, MatchRule] = {}
        self._trace_tests: dict[tuple[str, bool], TraceTest] = {}
        self._examined: tuple[str, dict[tuple[FacePhoto, ...], tuple[Units, int]]] = "", {}
        self._development = arguments.development

    @cached_property
    def before(self) -> Observation:
        return self.observed(self.model)

    @cached_property
    def base_model(self) -> FaceModel:
        return lfw_testbeds.base_model(self.name, self.split, self.work, self.progress)

    @cached_property
    def base(self) -> Observation:
        return self.observed(self.base_model)

    @cached_property
    def retrained_model(self) -> FaceModel:
        if self._development:
            return self.base_model
        return lfw_testbeds.built(self.name, self.split, self.work, self.progress, retrained=True)

    @cached_property
    def retrained(self) -> Observation:
        return self.observed(self.retrained_model)

    @cached_property
    def _clean(self) -> Observation:
        others = np.array([photo.person not in self.subjects for photo in self._photo_of_row])
        return in_space_of(self.before, self.retrained, others)

    def observed(self, model: FaceModel) -> Observation:
        path = self.work / f"seen-{model.sha256[:16]}-{len(self._photo_of_row)}.npz"
        if not path.exists():
            depths = spread_out(self.model.depths())
            seen = Observation.joined(
                [
                    look(
                        model, list(rows), depths, "Embedding", self.progress, form=form
                    ).observation
                    for form, rows in self.rows_by_form.items()
                ]
            )
            inner = np.array(list(seen.inner))
            np.savez(path, seen.embeddings, inner, *seen.inner.values())
        embeddings, depths, *features = np.load(path).values()
        return Observation(embeddings, dict(zip(map(int, depths), features, strict=True)))

    def units(self, model: FaceModel, people: Sequence[Sequence[FacePhoto]]) -> Units | None:
        """Audits of one model share most of their line-up, so each person is read once."""
        if model.sha256 != self._examined[0]:
            self._examined = model.sha256, {}
        held, wanted = self._examined[1], list(map(tuple, people))
        if missing := [photos for photos in wanted if photos not in held]:
            if (read := read_units(model, missing, self.progress)) is None:
                return None
            held |= {photos: (read, row) for row, photos in enumerate(missing)}
        found = [held[photos] for photos in wanted]
        mean, highest, lowest = (
            np.array([getattr(units, name)[row] for units, row in found])
            for name in ("mean", "highest", "lowest")
        )
        return Units(mean, highest, lowest, found[0][0].sizes)

    def stage(self, subject: str, attempt: int) -> Stage:
        own = np.array([[photo.person == subject] for photo in self._photo_of_row])
        known = np.array([[not photo.use.audit_only] for photo in self._photo_of_row])
        random = np.random.default_rng([self.subjects.index(subject), attempt])
        return Stage(self.before, self._clean, own, known, random)

    def audited(
        self, subject: str, *, without: Collection[str], known: int | None, probes: bool = True
    ) -> list[Album]:
        """`without` names people who were erased too. `known` and `probes` are the subject's."""
        albums = [
            replace(album, known=album.known[:known], probes=album.probes * probes)
            if album.person == subject
            else album
            for album in self.albums
            if album.person == subject or album.person not in without
        ]
        return sampled(albums, subject)

    def evidence(
        self,
        subject: str,
        after: Observation,
        *,
        base: bool = True,
        without: Collection[str] = (),
        known: int | None = None,
        probes: bool = True,
        model: FaceModel | None = None,
        key: ModelKey | None = None,
        listed: Sequence[FacePhoto] = (),
    ) -> Evidence:
        """The units of `model` are examined, or else those of the testbed itself."""
        evidence = assemble(
            self._sightings(self.before),
            self._sightings(after),
            self._sightings(self.base) if base else None,
            self.audited(subject, without=without, known=known, probes=probes),
            subject=subject,
            rule=self._rules.get(subject, self.model.metric),
            templates={},
            seed=0,
            key=key,
            listed=listed,
        )
        self._rules[subject] = evidence.rule
        return replace(evidence, units=self.units(model or self.model, evidence.lineup.examined))

    def _sightings(self, seen: Observation) -> Sightings:
        copies = {form: Sightings(self.rows_by_form[form], seen) for form in COPIES}
        return Sightings(self.rows, seen, copies)

    def judged(
        self, subject: str, after: Observation, *, base: bool = True, model: FaceModel | None = None
    ) -> Judgement:
        """The membership test depends on the model from before alone, so it is set up once."""
        judgement = Judgement(self.evidence(subject, after, base=base, model=model))
        if (subject, base) not in self._trace_tests:
            self._trace_tests[subject, base] = judgement.trace_test
        judgement.trace_test = self._trace_tests[subject, base]
        return judgement


def rate(hits: int, trials: int) -> str:
    low, high = wilson_interval(hits, trials)
    return f"{hits / trials:.0%} ({100 * low:.0f} to {100 * high:.0f})"


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)
