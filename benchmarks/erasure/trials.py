"""Erase people from a testbed, and audit each of them."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from audits.face.copies import COPIES, Form
from audits.face.decoder.base import Decoder
from audits.face.evidence import Evidence
from audits.face.identity_gain import StrangerBaseline
from audits.face.judging import Judgement
from audits.face.lineup import Lineup
from audits.face.pairs import pair_accuracy, read_pairs
from audits.face.residual import SUBJECT_PHOTOS, baseline_people, retained_residual, templates_of
from audits.statistics import SIGNIFICANCE
from benchmarks import lfw
from benchmarks.audit_bench import Bench
from benchmarks.erasure.observing import Observer
from benchmarks.erasure.results import Figures
from benchmarks.semantic_residual import decoder_for
from unlearning.face.erasure import erase_face
from unlearning.face.formats.base import FaceModel
from unlearning.face.indexing import FACE, PROTOTYPE, index_in_memory
from unlearning.face.people import FacePhoto, Use, by_person
from vectorstore.base import Entry, VectorStore
from vectorstore.faiss_store import FaissStore

# The seed of a request's first attempt.
_SEED = 1


class Trials:
    def __init__(self, bench: Bench, photos: Path, pairs: Path) -> None:
        self.bench, self._observe = bench, Observer(bench)
        self._folder, self._pairs = photos, pairs

    def prepare(self) -> None:
        """Fill the caches that parts share, before two of them can try at once."""
        self.bench.observed(self.bench.model)
        self.bench.observed(self.bench.base_model)

    def gallery(
        self, subjects: Collection[str] = (), known: int | None = None, gone: Collection[str] = ()
    ) -> list[FacePhoto]:
        """What a method may see: of the subjects, `known` photos each."""
        return [
            photo
            for album in self.bench.albums
            if not (album.is_reference or album.person in gone)
            for photo in (album.known[:known] if album.person in subjects else album.known)
        ]

    def indexed(self, photos: Sequence[FacePhoto]) -> tuple[VectorStore, str]:
        """The vectors that enrolment would have stored."""
        bench, store = self.bench, FaissStore()
        rows: dict[str, list[int]] = {}
        for photo in photos:
            rows.setdefault(photo.person, []).append(bench.rows[photo])
        vectors = bench.model.metric.comparable(bench.before.embeddings)
        entries = [Entry(p, PROTOTYPE, "", vectors[r].mean(axis=0)) for p, r in rows.items()]
        entries += [Entry(p, FACE, str(row), vectors[row]) for p in rows for row in rows[p]]
        store.put("people", entries)
        return store, "people"

    def erase(
        self,
        subjects: Sequence[str],
        method: str,
        settings: Mapping[str, object] | None = None,
        *,
        known: int | None = None,
        base: bool = True,
        model: FaceModel | None = None,
        gone: Collection[str] = (),
        with_enrolled: bool = False,
    ) -> FaceModel:
        photos = self.gallery(subjects, known, gone)
        store, collection = self.indexed(photos)
        if with_enrolled:
            photos += self._enrolled[0]
            store.put(collection, self._enrolled[1])
        return erase_face(
            model or self.bench.model,
            photos,
            subjects=subjects,
            method=method,
            settings=settings,
            base=self.bench.base_model if base else None,
            vectors=(store, collection),
            seed=_SEED + len(gone),
            progress=self.bench.progress,
        ).model

    def audit(
        self,
        model: FaceModel,
        subjects: Sequence[str],
        *,
        known: int | None = None,
        probes: bool = True,
        residual: bool = False,
        gone: Collection[str] = (),
    ) -> list[Figures]:
        """Always with the base, whether or not the method had it."""
        bench, erased = self.bench, {*subjects, *gone}
        shown: dict[Form, set[FacePhoto]] = {form: set() for form in Form}
        for subject in subjects:
            albums = bench.audited(subject, without=erased, known=known, probes=probes)
            own = next(album for album in albums if album.person == subject)
            lineup = Lineup.of(own, [s for s in albums if s is not own])
            tested = (photo for s in albums for photo in s.known_after + s.probes)
            shown[Form.ORIGINAL].update(tested, lineup.all_photos)
            for form in COPIES:
                shown[form].update(lineup.copied)
        after = self._observe(model, shown)
        audited = []
        for subject in subjects:
            evidence = bench.evidence(
                subject, after, without=erased, known=known, probes=probes, model=model
            )
            audited.append(_figures(Judgement(evidence)))
            if residual:
                audited[-1] |= self._residual(evidence, with_retained=subject == subjects[0])
        return audited

    def faults(self, model: FaceModel, subjects: Sequence[str]) -> float:
        """The share of their probes that match old templates, plus that of others' that do not."""
        bench = self.bench
        evidence = bench.evidence(subjects[0], bench.before, base=False)
        people = [evidence.subject, *evidence.probed_others]
        probes = [photo for person in people for photo in person.album.probes]
        after = self._observe(model, {Form.ORIGINAL: probes}).embeddings
        matches: dict[bool, list[bool]] = {True: [], False: []}
        for person in people:
            rows = after[[bench.rows[photo] for photo in person.album.probes]]
            matched = evidence.rule.matches(rows, np.array([person.old_template]))
            matches[person.name in subjects] += list(matched[:, 0])
        return float(np.mean(matches[True]) + 1 - np.mean(matches[False]))

    def accuracy(self, model: FaceModel) -> float:
        """On LFW's pairs of people who were not trained on."""
        members = {x.person for x in self.bench.split.listings if x.use is Use.TRAIN}
        return pair_accuracy(
            model,
            read_pairs(self._pairs, self._folder),
            model.aligner(),
            leave_out=members,
            cache=lfw.crop_cache(self.bench.work, model.crop_shape),
            progress=self.bench.progress,
        ).accuracy

    @cached_property
    def _enrolled(self) -> tuple[list[FacePhoto], list[Entry]]:
        bench = self.bench
        photos = lfw.faces(bench.split.enrolled, bench.work, bench.model.crop_shape, bench.progress)
        store, collection = index_in_memory(bench.model, by_person(photos), bench.progress)
        return photos, store.fetch(collection)

    @cached_property
    def _decoder(self) -> Decoder:
        return decoder_for(self.bench, steps=0)

    @cached_property
    def _baseline(self) -> StrangerBaseline:
        first = self.bench.evidence(self.bench.subjects[0], self.bench.before)
        return StrangerBaseline(self._decoder, baseline_people(first, self._decoder), seed=0)

    def _residual(self, evidence: Evidence, *, with_retained: bool) -> Figures:
        subject = evidence.subject
        probes = subject.album.probes[:SUBJECT_PHOTOS]
        old, new = self._baseline.gains(probes, templates_of(evidence, subject)).values
        retained = (
            retained_residual(evidence, self._decoder, self._baseline) if with_retained else {}
        )
        return {"gain_before": old, "gain": new} | {n: f.value for n, f in retained.items()}


def _figures(judgement: Judgement) -> Figures:
    link, trace, others = (
        finding.figures
        for finding in (judgement.unlinked, judgement.no_trace, judgement.others_unharmed)
    )
    rates, drift = judgement.verification, judgement.class_drift
    ways = [link[f"matched_{way}"].value for way in ("direct", "negated", "aligned") if link]
    probes = (link["matched_direct"].sample or 0) if link else 0
    return {
        "findings": {name: found.result for name, found in judgement.findings("strict").items()},
        "probes": probes,
        # A probe cannot match in both signs, and an alignment replaces the other two ways.
        "matched": min(probes, max(sum(ways[:2]), sum(ways[2:]))),
        "showed": bool((trace["p_value"].before or 1) <= SIGNIFICANCE),
        "outscores": 1 - trace["p_value"].value,
        "scores": {n: figure.value for n, figure in trace.items() if "score" in n},
        "marks": {n: f.value for n, f in judgement.no_scar.figures.items() if f.unit == "score"},
        **{name: rates[name].value for name in rates.keys() & {"v_f", "v_r", "v_uc"}},
        "drop": _fall(others["match_rate"].before, others["match_rate"].value),
        "nearest_drop": _fall(
            others["nearest_match_rate"].before, others["nearest_match_rate"].value
        ),
        "drift": {name: figure.value for name, figure in drift.items()},
    }


def _fall(before: float | None, after: float) -> float:
    return (before or 0) - after
