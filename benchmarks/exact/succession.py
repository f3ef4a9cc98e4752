"""Erase 200 people, and compare the file with the one that training without them gives."""

import time
from collections.abc import Sequence

import numpy as np

from audits.face.thresholds import calibrate
from benchmarks.erasure.results import Figures
from benchmarks.exact.testbed import Testbed
from unlearning.face.erasure import erase_face
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import Use, by_person, crops_of
from unlearning.face.shards.store import Draft, ShardStore
from unlearning.face.shards.training import train_in_shards


def in_a_row(testbed: Testbed, count: int, shards: int) -> Figures:
    """One at a time, and all together in the opposite order."""
    names = sorted({photo.person for photo in testbed.members})
    subjects = [names[row] for row in np.random.default_rng(0).permutation(len(names))[:count]]
    with testbed.copy(shards) as (before, folder):
        together = _erased(testbed, before, Draft(folder), subjects[::-1])
        after, seconds = before, []
        for subject in subjects:
            started = time.perf_counter()
            after = _erased(testbed, after, folder, [subject])
            seconds.append(time.perf_counter() - started)
        settings, started = folder.index.recipe.settings.model_dump(), time.perf_counter()
    others = [photo for photo in testbed.members if photo.person not in subjects]
    never = train_in_shards(testbed.base, others, Draft(), shards=shards, settings=settings)
    return {
        "seconds to train without them": time.perf_counter() - started,
        "median seconds for one": np.median(seconds),
        "same one at a time": after.content == never.content,
        "same together": together.content == never.content,
        **_with_old_templates(testbed, subjects, before=before, after=after),
    }


def _erased(
    testbed: Testbed, model: FaceModel, shards: ShardStore, subjects: Sequence[str]
) -> FaceModel:
    photos, base = testbed.members, testbed.base
    return erase_face(model, photos, subjects=subjects, base=base, shards=shards).model


def _with_old_templates(
    testbed: Testbed, gone: Sequence[str], *, before: FaceModel, after: FaceModel
) -> Figures:
    """The share of the remaining members' test photos that match, at the old threshold."""
    known, metric = by_person(testbed.members), before.metric
    probes = by_person(p for p in testbed.photos if p.use is Use.HOLDOUT and p.person not in gone)
    templates = [metric.template(before.embed(crops_of(known[person]))) for person in probes]
    old, new = ([m.embed(crops_of(own)) for own in probes.values()] for m in (before, after))
    rule = calibrate(metric, old, templates)[0]
    return {"test photos": sum(map(len, old))} | {
        f"matched {when}": np.concatenate(
            [rule.matches(own, t[None]) for own, t in zip(seen, templates, strict=True)]
        ).mean()
        for when, seen in (("before", old), ("after", new))
    }
