"""Time and memory: for one person, in a gallery ten times the size, and by FUSE the paper's way."""

import ctypes
import gc
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np
import psutil

from benchmarks.erasure.results import Figures, Results
from benchmarks.erasure.trials import Trials
from unlearning.face.erasure import erase_face
from unlearning.face.people import FacePhoto
from unlearning.methods import FACE_METHODS
from vectorstore.base import VectorStore

_REPEATS = 3
_TIMED_STEPS = 4
_SAMPLE_SECONDS = 0.02


class _EnoughError(Exception):
    """Ends a run of which only the start is timed."""


@contextmanager
def metered() -> Iterator[Figures]:
    """Gives the seconds, and the most memory that was added. Mapped files do not count."""
    gc.collect()
    ctypes.CDLL("libc.so.6").malloc_trim(0)
    process, finished = psutil.Process(), threading.Event()
    cost: Figures = {}

    def held() -> int:
        memory = process.memory_info()
        return int(memory.rss - memory.shared)

    def sample() -> None:
        while not finished.wait(_SAMPLE_SECONDS):
            samples.append(held())

    samples, sampler = [held()], threading.Thread(target=sample)
    started = time.perf_counter()
    sampler.start()
    try:
        yield cost
    finally:
        finished.set()
        sampler.join()
        cost.update(seconds=time.perf_counter() - started, bytes=max(samples) - samples[0])


def one_person(trials: Trials, results: Results, *, galleries: Sequence[int]) -> None:
    for number, subject in enumerate(trials.bench.subjects[:_REPEATS]):
        for times in galleries:
            results.of(f"gallery-{times}/{number}", _timed, trials, subject, times)


def fuse_as_published(trials: Trials) -> Figures:
    """The whole network and gallery for 20 epochs, of which only a few steps are timed."""
    photos, subject, ends = trials.gallery(), trials.bench.subjects[0], []
    settings = {"preset": "paper", "retained_people": len(photos)}
    paper = FACE_METHODS["fuse"].parse(settings).model_dump()

    def progress(stage: str, _done: float) -> None:
        if stage == "Erasing":
            ends.append(time.perf_counter())
            if len(ends) > _TIMED_STEPS:
                raise _EnoughError

    vectors, started = trials.indexed(photos), time.perf_counter()
    with suppress(_EnoughError):
        erase_face(
            trials.bench.model,
            photos,
            subjects=[subject],
            method="fuse",
            settings=settings,
            vectors=vectors,
            progress=progress,
        )
    retained = sum(photo.person != subject for photo in photos)
    steps = paper["epochs"] * math.ceil(retained / paper["batch_size"])
    seconds = ends[0] - started + (steps - 1) * float(np.median(np.diff(ends)))
    return {"seconds": seconds, "steps": steps, "timed": len(ends)}


def _timed(trials: Trials, subject: str, times: int) -> Figures:
    photos, vectors = _multiplied(trials, subject, times)
    with metered() as cost:
        erase_face(
            trials.bench.model,
            photos,
            subjects=[subject],
            method="untrain",
            base=trials.bench.base_model,
            vectors=vectors,
        )
    return cost | {"people": len({photo.person for photo in photos})}


def _multiplied(
    trials: Trials, subject: str, times: int
) -> tuple[list[FacePhoto], tuple[VectorStore, str]]:
    """Everybody else again, under other names."""
    photos = trials.gallery()
    store, collection = trials.indexed(photos)
    entries = [entry for entry in store.fetch(collection) if entry.person != subject]
    copies = range(1, times)
    store.put(collection, [replace(e, person=f"{e.person} {n}") for n in copies for e in entries])
    others = [photo for photo in photos if photo.person != subject]
    # Made anew, so that none has its hash worked out already.
    fresh = [replace(photo) for photo in photos]
    fresh += [replace(photo, person=f"{photo.person} {n}") for n in copies for photo in others]
    return fresh, (store, collection)
