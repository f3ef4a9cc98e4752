"""Seek the faces in a set's new photos. Only a worker can, since that takes the model."""

import time
from collections import defaultdict

from unlearning.face.people import FacePhoto
from vestige.cases.models import Case
from vestige.core.errors import InputError
from vestige.gallery.embedder import embed_all
from vestige.jobs.leases import Lease
from vestige.kinds.loading import open_version
from vestige.training_sets import sets
from vestige.training_sets.census import BehindError, Census
from vestige.training_sets.contents import Contents
from vestige.training_sets.files import IndexedFile, Tie
from vestige.training_sets.sets import TrainingSet
from vestige.training_sets.storage import ChangedError, SetError
from vestige.workflow.training_sets.censuses import Taker

WAITING = "Waiting for a training set"
_BATCH, _SAVED_EVERY_SECONDS = 32, 30
_MOST_WITHIN_ANOTHER_JOB = 500


def sets_are_current(lease: Lease) -> bool:
    """If one cannot be brought up to date, the job is put off with the cause."""
    causes = refresh_sets(lease)
    for name, cause in causes.items():
        lease.case.tasks.filter(system=name, done_at=None).update(cause=cause)
    if causes or sets.unready():
        lease.put_off(WAITING, cause=" ".join(f"{n}: {cause}" for n, cause in causes.items()))
        return False
    names = [each.name for each in TrainingSet.all()]
    lease.case.tasks.filter(system__in=names, next_try_at=None).update(cause="")
    return True


def refresh_sets(lease: Lease) -> dict[str, str]:
    """By its name, why each that could not be brought up to date could not."""
    causes, seeker = {}, FaceSeeker(lease, _MOST_WITHIN_ANOTHER_JOB)
    for each in _wanted_by(lease.case):
        try:
            Taker(each, seek=seeker).refresh(since=lease.job.created_at)
        except SetError as error:
            causes[each.name] = str(error)
    return causes


def _wanted_by(case: Case) -> list[TrainingSet]:
    """Staff may have answered for a set that cannot be read."""
    settled = case.tasks.exclude(done_at=None).exclude(confirmed_by=sets.WAY)
    names = set(settled.values_list("system", flat=True))
    return [each for each in TrainingSet.all() if each.name not in names]


class FaceSeeker:
    """What it has found is saved as it goes, so that a second run does only the rest."""

    def __init__(self, lease: Lease, most: int | None = None) -> None:
        self._lease, self._most = lease, most

    def __call__(self, census: Census, contents: Contents) -> bool:
        wanted = {
            file.digest: file
            for file in census.files
            if file.is_unsought and file.tie is not Tie.CLAIMED
            if file.pseudonym not in census.requests.erased
        }
        if self._most and len(wanted) > self._most:
            raise BehindError
        if not wanted:
            return False
        self._census, self._model = census, open_version(census.index.model.live)
        self._waiting = list[tuple[IndexedFile, FacePhoto]]()
        self._done = dict[IndexedFile, IndexedFile]()
        align, saved_at, read = self._model.aligner(), time.monotonic(), 0
        try:
            for file, content in contents.read(sorted(wanted.values(), key=lambda f: f.name)):
                stage = f"Indexing, past photo {read // 1000 * 1000:,}"
                self._lease.report(stage, (read := read + 1) / len(wanted))
                census.read.add(file.name)
                try:
                    face = FacePhoto.from_file(content, person="", use=file.use, align=align)
                except InputError:
                    self._done[file] = file._replace(faces=0)
                else:
                    self._waiting.append((file, face))
                if len(self._waiting) == _BATCH:
                    self._embed()
                if time.monotonic() > saved_at + _SAVED_EVERY_SECONDS:
                    self._save()
                    saved_at = time.monotonic()
            self._embed()
        finally:
            self._save()
        if read < len(wanted):
            raise ChangedError("Its files were moved or changed while they were being read.")
        return True

    def _embed(self) -> None:
        if self._waiting:
            files, faces = zip(*self._waiting, strict=True)
            self._census.index.add_faces(zip(files, embed_all(self._model, faces), strict=True))
            for file, face in self._waiting:
                self._done[file] = file._replace(
                    faces=1 + len(face.others), fingerprint=face.fingerprint
                )
            self._waiting.clear()

    def _save(self) -> None:
        census, people = self._census, {file.pseudonym for file in self._done}
        entries = defaultdict[str, list[IndexedFile]](list)
        for position, file in enumerate(census.files):
            if file.pseudonym in people:
                census.files[position] = self._done.get(file, file)
                entries[file.pseudonym].append(census.files[position])
        for pseudonym, theirs in entries.items():
            census.index.rewrite(pseudonym, theirs)
        self._done.clear()
