"""Whom one photo finds in an indexed set, and how long that takes."""

import time
import uuid
from pathlib import Path

import numpy as np

from vectorstore.base import Entry
from vestige.accounts.models import Role, User
from vestige.cases.case_file import Details
from vestige.cases.face_search import FaceSearch
from vestige.gallery import descriptions, vectors
from vestige.training_sets.index import Index
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.matching import identity, search
from vestige.workflow.runner import run_job

_PHOTOS_EACH, _AT_ONCE, _SEARCHES = 20, 20_000, 11


def measure_finding(training_set: TrainingSet) -> None:
    """Each person with several photos sends one, and whatever it finds of itself is ignored."""
    found, wrong = [], []
    with vectors.open_store() as store:
        index = Index(store, training_set)
        faces = FaceSearch(store, index.faces, index.model, ())
        for person in index.people():
            own = [entry for entry in index.faces_of([person]) if entry.kind == vectors.FACE]
            if len(own) > 1:
                sent, like = descriptions.photo_of(own[0]), faces.like(own[0].vector)
                people = {entry.person for entry in like if descriptions.photo_of(entry) != sent}
                found.append(person in people)
                wrong.append(len(people - {person}))
    print(
        f"One unseen photo finds {np.mean(found):.1%} of {len(found):,} people. Other candidates "
        f"for each search: mean {np.mean(wrong):.2f}, median {np.median(wrong):.0f}, "
        f"95th percentile {np.percentile(wrong, 95):.0f}, most {max(wrong)}.",
        flush=True,
    )


def pad(training_set: TrainingSet, count: int) -> None:
    """With vectors that have the mean and covariance of the real ones."""
    chance = np.random.default_rng(0)
    with vectors.open_store() as store:
        collection = Index(store, training_set).faces
        real = np.array([entry.vector for entry in store.fetch(collection)])
        for held in range(len(real), count, _AT_ONCE):
            size = min(_AT_ONCE, count - held)
            rows = chance.multivariate_normal(real.mean(axis=0), np.cov(real.T), size)
            people = [chance.bytes(32).hex() for _ in range(0, size, _PHOTOS_EACH)]
            entries = [
                Entry(people[number // _PHOTOS_EACH], vectors.FACE, str(uuid.uuid4()), row)
                for number, row in enumerate(rows.astype(np.float32))
            ]
            store.put(collection, entries)


def measure_time(folder: Path) -> None:
    """The worker's whole job: it embeds the photo, searches, and lists the candidates."""
    officer, seconds = User.objects.create(username="dpo", role=Role.DPO), []
    for number, photo in enumerate(sorted(folder.glob("*/*"))[::1000][:_SEARCHES]):
        case = file_case(actor=officer, details=Details(name=f"Sender {number}"))
        identity.verify(actor=officer, case_id=case.id, proof="document")
        attachments.add_photos(actor=officer, case_id=case.id, photos=[photo.read_bytes()])
        search.begin(actor=officer, case_id=case.id)
        started = time.perf_counter()
        run_job(case.jobs.get().id)
        seconds.append(time.perf_counter() - started)
        if not search.has_looked(case):
            raise SystemExit(case.jobs.get().error)
    first, *later = seconds
    print(
        f"A search: first {first:.1f} s, then {np.median(later):.2f} s, at most {max(later):.2f}."
    )
