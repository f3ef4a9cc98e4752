"""Indexing's speed against a bare loop, its memory, and a second run."""

import resource
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np

from unlearning.face.alignment import NoFaceError, every_face
from unlearning.face.formats.base import FaceModel
from unlearning.face.images import decode_photo
from unlearning.face.orl_testbed import pretrained_model
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.registry.registration import register_model
from vestige.workflow.runner import run_job
from vestige.workflow.training_sets import registering

_BARE_SHARE, _MEMORY_READINGS = 20, 5


def measure(folder: Path) -> TrainingSet:
    """In processor time. The bare loop takes one photo in twenty before, and another after."""
    model, photos = pretrained_model(), sorted(folder.glob("*/*"))
    row = register_model(name="dlib", opened=model).model
    before = _bare(model, photos[::_BARE_SHARE])
    job = registering.register(actor=None, name="LFW", location=str(folder), model=row)
    each = _run(job) / len(photos)
    bare = (before + _bare(model, photos[_BARE_SHARE // 2 :: _BARE_SHARE])) / 2
    print(f"{1 / each:.1f} photos a second against {1 / bare:.1f}: {bare / each:.2f} of the loop.")
    (training_set,) = TrainingSet.all()
    print(f"Again: {_run(registering.index(actor=None, training_set=training_set)):.0f} s.")
    return TrainingSet.all()[0]


def _bare(model: FaceModel, photos: Sequence[Path]) -> float:
    align, started = model.aligner(), time.process_time()
    for path in photos:
        with suppress(NoFaceError):
            model.embed(np.stack(every_face(align, decode_photo(path.read_bytes()))))
    return (time.process_time() - started) / len(photos)


def _run(job: Job) -> float:
    peaks, report = list[int](), Lease.report

    def noting_memory(lease: Lease, message: str, done: float) -> None:
        peaks.append(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10)
        report(lease, message, done)

    started = time.process_time()
    with patch.object(Lease, "report", noting_memory):
        run_job(job.id)
    seconds = time.process_time() - started
    job.refresh_from_db()
    readings = [int(part[-1]) for part in np.array_split(peaks, _MEMORY_READINGS)]
    print(job.outcome or job.error, f"Peak MB after each fifth: {readings}.", flush=True)
    return seconds
