"""Time, memory and disk: on the late testbed, at ten times its people, and for IResNet-50."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from audits.face.audit import audit_face
from benchmarks.erasure.costs import metered
from benchmarks.erasure.results import Figures
from benchmarks.exact.testbed import Testbed
from benchmarks.iresnet50_erasure import write_model
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import write_manifest
from unlearning.face.people import FacePhoto
from unlearning.face.shards.index import recipe_for
from unlearning.face.shards.store import Draft, ShardFolder
from unlearning.face.shards.training import merged_and_noted, train_in_shards
from unlearning.face.training import train_face

_SHARDS = 64


def through_the_library(testbed: Testbed, subjects: Sequence[str]) -> Figures:
    """The models are loaded and the photos aligned beforehand."""
    base, photos, seconds = testbed.base, testbed.photos, dict[str, list[float]]()

    def note(name: str, started: float) -> None:
        seconds.setdefault(name, []).append(time.perf_counter() - started)

    for subject in subjects:
        for name, given in (("leave out", []), ("train again", photos)):
            with testbed.copy() as (model, folder):
                started = time.perf_counter()
                erasure = erase_face(model, given, subjects=[subject], base=base, shards=folder)
                note(name, started)
                if given:
                    after, record, started = erasure.model, erasure.record, time.perf_counter()
                    audit_face(
                        model,
                        after,
                        given,
                        subject=subject,
                        base=base,
                        shards=folder,
                        record=record,
                    )
                    note("audit", started)
    others, started = [p for p in testbed.members if p.person != subjects[0]], time.perf_counter()
    train_face(base, others, settings=testbed.recipe)
    note("retrain", started)
    return seconds


def through_the_command(testbed: Testbed, subjects: Sequence[str]) -> Figures:
    """A new process each time, which reads the models and aligns the shard's photos."""
    seconds, command = dict[str, list[float]](), Path(sys.executable).with_name("vestige")
    for subject in subjects:
        for name in ("leave out", "train again"):
            with testbed.copy() as (model, folder):
                before, people = folder.path.with_name("a.onnx"), folder.path.with_name("a.csv")
                before.write_bytes(model.content)
                write_manifest(people, testbed.split.listings)
                flags = {
                    "model": before,
                    "base": testbed.work / "base.onnx",
                    "shard-folder": folder.path,
                    "subject": subject,
                    "out": before.with_name("b.onnx"),
                } | ({"people": people} if name == "train again" else {})
                started, words = time.perf_counter(), [f"--{k}={v}" for k, v in flags.items()]
                subprocess.run([command, "erase", "face", *words], check=True, capture_output=True)
                seconds.setdefault(name, []).append(time.perf_counter() - started)
    return seconds


def at_size(testbed: Testbed, times: int, trained: int) -> Figures:
    """Copies of the people under other names, each with one pixel of its own."""

    def copy_of(photo: FacePhoto, number: int) -> FacePhoto:
        crop = photo.crop.copy()
        crop[0, 0] ^= np.uint8(number)
        return replace(photo, person=f"{photo.person} {number}", crop=crop)

    photos = [copy_of(photo, number) for number in range(times) for photo in testbed.members]
    return _costs(testbed.base, photos, trained, testbed.work)


def iresnet50(testbed: Testbed, trained: int) -> Figures:
    """`testbed` must have crops of InsightFace's shape. The weights are random."""
    with tempfile.TemporaryDirectory(dir=testbed.work) as scratch:
        write_model(path := Path(scratch, "iresnet50.onnx"))
        return _costs(load_model(path), testbed.members, trained, testbed.work)


def _costs(base: FaceModel, photos: Sequence[FacePhoto], trained: int, work: Path) -> Figures:
    """Only so many shards are trained. Copies of the last stand in for the rest, to be merged."""
    settings = {"merge_scale": 1}
    recipe = recipe_for(base.sha256, _SHARDS, settings, 0)
    photos = [photo for photo in photos if recipe.shard_of(photo.person) < trained]
    subject = next(photo.person for photo in photos if recipe.shard_of(photo.person) == 0)
    with tempfile.TemporaryDirectory(dir=work) as scratch:
        folder = ShardFolder(scratch)
        with metered() as training:
            train_in_shards(base, photos, folder, shards=_SHARDS, settings=settings)
        size = sum(path.stat().st_size for path in folder.path.iterdir())
        copies = dict.fromkeys(range(trained, _SHARDS), folder.index.shards[trained - 1])
        folder.save(folder.index.with_shards(copies))
        model, figures = merged_and_noted(base, folder), {}
        for name, given in (("leave out", []), ("train again", photos)):
            with metered() as figures[name]:
                erase_face(model, given, subjects=[subject], base=base, shards=Draft(folder))
    return figures | {
        "photos in a shard": len(photos) / trained,
        "training, scaled to all shards": training
        | {"seconds": training["seconds"] * _SHARDS / trained},
        "bytes on disk, scaled to all shards": size * _SHARDS / trained,
    }
