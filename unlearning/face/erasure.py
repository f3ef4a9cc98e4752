"""Erase people from a face model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch

from unlearning.errors import InputError
from unlearning.face.formats import read_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.indexing import person_entries
from unlearning.face.methods import METHODS
from unlearning.face.methods.base import Task
from unlearning.face.people import FacePhoto, by_person, check_subjects, choose_probes
from unlearning.face.record import ErasureRecord, UsedPhoto
from unlearning.face.settings import DEFAULT_METHOD, parse_settings
from unlearning.progress import Progress, silent
from vectorstore.base import VectorStore
from vectorstore.faiss_store import FaissStore

MIN_OTHER_PEOPLE = 2
_ADVISED_PHOTOS = 3


@dataclass(frozen=True)
class Erasure:
    """`model` is loaded back from the exported bytes, `model.content`."""

    model: FaceModel
    record: ErasureRecord


def erase_face(
    model: FaceModel,
    photos: Sequence[FacePhoto],
    *,
    subjects: Sequence[str],
    method: str = DEFAULT_METHOD,
    settings: Mapping[str, object] | None = None,
    vectors: tuple[VectorStore, str] | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Erasure:
    """Return a copy of `model` without `subjects`. Probes and reference people are set aside.

    `vectors` names a store and its collection of these people's vectors under this model.
    Without it they are computed here and kept in memory.
    """
    parsed = parse_settings(method, settings or {})
    subjects = list(dict.fromkeys(subjects))
    check_subjects(subjects, ((photo.person, photo.use) for photo in photos))
    people = by_person(photo for photo in choose_probes(photos) if not photo.use.audit_only)
    if len(people) - len(subjects) < MIN_OTHER_PEOPLE:
        raise InputError(
            f"An erasure needs photos of at least {MIN_OTHER_PEOPLE} other people, to keep the "
            "model working for everyone else. Holdout and reference photos do not count."
        )
    store, collection = vectors or _index(model, people, progress)
    generator = torch.Generator().manual_seed(seed)
    task = Task(model, subjects, people, store, collection, generator, progress)
    outcome = METHODS[method](task, parsed)
    erased = read_model(outcome.network.export())
    record = ErasureRecord(
        before_sha256=model.sha256,
        after_sha256=erased.sha256,
        method=method,
        settings=parsed.model_dump(mode="json"),
        seed=seed,
        changed_layers=outcome.network.changed_layers(),
        warnings=_warnings(min(len(people[subject]) for subject in subjects)),
        photos=[
            UsedPhoto(sha256=photo.digest, fingerprint=photo.fingerprint, erased=person in subjects)
            for person in outcome.people_used
            for photo in people[person]
        ],
    )
    return Erasure(erased, record)


def _index(
    model: FaceModel, people: Mapping[str, Sequence[FacePhoto]], progress: Progress
) -> tuple[VectorStore, str]:
    entries = []
    for done, theirs in enumerate(people.values(), start=1):
        entries += person_entries(model, theirs)
        progress("Indexing", done / len(people))
    store = FaissStore()
    store.put("people", entries)
    return store, "people"


def _warnings(fewest_photos: int) -> list[str]:
    if fewest_photos >= _ADVISED_PHOTOS:
        return []
    return [
        f"A subject has fewer than {_ADVISED_PHOTOS} known photos, so the erasure may not reach "
        "their other photos."
    ]
