"""Take a set's census, before anything is concluded from its index."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.utils import timezone
from filelock import FileLock, Timeout

from unlearning.files import MEGABYTE
from vestige.cases.models import Case, Task
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError
from vestige.gallery import vectors
from vestige.gallery.models import Person
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.training_sets import absence
from vestige.training_sets.census import BehindError, Census, Requests
from vestige.training_sets.content_types import has_photo_suffix
from vestige.training_sets.contents import MISSING, Contents, Listing
from vestige.training_sets.files import IndexedFile, Pile, Tie
from vestige.training_sets.index import Index
from vestige.training_sets.ownership import is_photo
from vestige.training_sets.sets import Indexed, TrainingSet
from vestige.training_sets.storage import ChangedError, SetError
from vestige.workflow import provenance
from vestige.workflow.training_sets import registering

_TRIES, _PATIENCE_SECONDS = 3, 30
_SHARED_FOR = timedelta(minutes=1)
# More than this is left to an indexing job, so that no erasure's worker is tied up.
_MOST_BYTES = 2000 * MEGABYTE

Seeker = Callable[[Census, Contents], bool]
"""Seeks the faces that the index lacks, and says whether there were any photos to read."""


class BusyError(SetError):
    """Another census of the set is under way."""


def erased_pseudonyms() -> set[str]:
    """Their files are noted, so that they can be deleted. No face of theirs is kept."""
    held = Person.objects.filter(state__in=Person.SEARCHABLE).values("pseudonym")
    erased = Case.objects.approved().exclude(pseudonym__in=held)
    return set(erased.values_list("pseudonym", flat=True))


@contextmanager
def locked(training_set: TrainingSet) -> Iterator[None]:
    """One census or deletion at a time."""
    path = settings.HOME.keys / f".training-set-{training_set.system.pk}.lock"
    try:
        with FileLock(path, timeout=_PATIENCE_SECONDS):
            training_set.read_again()
            yield
    except Timeout:
        raise BusyError(f"The training set {training_set} is being indexed.") from None


class Taker:
    """`pulse` is called often, and raises if the work must stop."""

    most_bytes: int | None = _MOST_BYTES
    accepts_missing = False

    def __init__(
        self,
        training_set: TrainingSet,
        pulse: Callable[[], None] = lambda: None,
        seek: Seeker | None = None,
    ) -> None:
        self.training_set, self._pulse, self._seek = training_set, pulse, seek

    def refresh(self, since: datetime | None = None) -> None:
        """Requests that have waited `since` some time share any census that began after it."""
        if not self.training_set.is_ready:
            raise SetError(f"The training set {self.training_set} is not yet indexed.")
        try:
            with locked(self.training_set):
                if not (since and self._has_one(max(since, timezone.now() - _SHARED_FOR))):
                    self.take()
        except BehindError:
            registering.index(actor=None, training_set=self.training_set)
            raise SetError(
                f"The training set {self.training_set} has changed, and is being indexed."
            ) from None

    def take(self) -> None:
        """Call with the set's lock."""
        for _ in range(_TRIES - 1):
            with suppress(ChangedError):
                return self._take()
        return self._take()

    def is_current(self, stamp: str) -> bool:
        indexed = self.training_set.details.indexed
        return bool(indexed and indexed.stamp == stamp and not (self._seek and indexed.unsought))

    def before_reading(self, census: Census, listings: Sequence[Listing]) -> None:
        """For an indexing job."""

    def before_writing(self, census: Census, files: Sequence[IndexedFile]) -> None:
        """New people's spellings go on record, to catch near misses."""
        known = {file.person for file in census.files}
        if people := {file.person for file in files} - known - {""}:
            self.enter_spellings(people)

    def after_writing(self, census: Census) -> None:
        """For an indexing job."""

    def enter_spellings(self, people: Collection[str]) -> None:
        with transaction.atomic():
            entry = ledger.append(Action.TRAINING_SET_LISTED, system=self.training_set.system.pk)
            provenance.add_spellings(entry, people)

    def _has_one(self, since: datetime) -> bool:
        indexed = self.training_set.details.indexed
        if indexed is None or not indexed.stamp:
            return False
        return indexed.at >= since and self.is_current(indexed.stamp)

    def _take(self) -> None:
        training_set, began = self.training_set, timezone.now()
        with training_set.opened() as contents:
            stamp, indexed = stamp_of(training_set, contents), training_set.details.indexed
            if indexed and self.is_current(stamp):
                training_set.note(indexed=indexed.model_copy(update={"at": began}))
                return
            if self.most_bytes and contents.pack_size > self.most_bytes:
                raise BehindError
            with vectors.open_store() as store:
                index = Index(store, training_set)
                census = Census(index, _requests(training_set), self._pulse)
                self.before_reading(census, listings := contents.listings(self._pulse))
                self._count(census, contents, listings)
                # Whose a photo is can turn on whether it has a face.
                if self._seek and self._seek(census, contents):
                    self._count(census, contents, listings)
                self.after_writing(census)
            there = (x for x in listings if x.person and x.file.stamp != MISSING)
            training_set.note(
                indexed=_summary(census, contents, began, stamp),
                photos_filed=sum(has_photo_suffix(each.file.name) for each in there),
            )

    def _count(self, census: Census, contents: Contents, listings: Sequence[Listing]) -> None:
        found = census.look(contents, listings, self.most_bytes)
        if not self.accepts_missing:
            census.check_is_there(contents, found)
        self.before_writing(census, files := census.attribute(found))
        census.write(files)


def stamp_of(training_set: TrainingSet, contents: Contents) -> str:
    """It changes with anything that a census goes by."""
    return hashlib.sha256(repr((contents.stamp, training_set.packs_within)).encode()).hexdigest()


def check_unchanged(training_set: TrainingSet, *, with_faces: bool) -> None:
    """For a web process, which has no time to read files. A worker is set to do that."""
    training_set.check_ready()
    indexed = training_set.details.indexed
    assert indexed is not None
    with training_set.opened() as contents:
        is_unchanged = stamp_of(training_set, contents) == indexed.stamp
    if not is_unchanged or (with_faces and indexed.unsought):
        registering.index(actor=None, training_set=training_set)
        raise ConflictError(
            f"The training set {training_set} has changed, and is being indexed. "
            "Try again once that has ended."
        )


def _requests(training_set: TrainingSet) -> Requests:
    """A task's notes outlast the index's entries of its person, and a restore."""
    claims, to_delete = defaultdict[str, set[str]](set), set[str]()
    waiting = Task.objects.filter(system=training_set.name, case__in=Case.objects.open())
    for task in waiting.exclude(outcome=Task.Outcome.KEPT).select_related("case"):
        notes = Notes(task.id).on_files()
        to_delete |= notes.to_delete
        for digest, pseudonym in notes.claims.items():
            claims[digest].add(pseudonym)
    return Requests(erased_pseudonyms(), claims, to_delete)


def _summary(census: Census, contents: Contents, began: datetime, stamp: str) -> Indexed:
    own = [f for f in census.files if f.is_owned or (f.tie is Tie.NONE and is_photo(f))]
    erased, unread = census.requests.erased, Pile.UNREAD.pseudonym
    return Indexed(
        at=began,
        space=census.index.model.space,
        stamp=stamp,
        mounts=absence.mount_keys(contents.storage.mounts),
        erased=sorted({file.pseudonym for file in census.files} & erased),
        people=len({file.pseudonym for file in own if file.person}),
        files=len(own),
        faceless=sum(file.faces == 0 and is_photo(file) for file in own),
        unfiled=sum(not file.person and is_photo(file) for file in own),
        unsought=sum(file.is_unsought and file.pseudonym not in erased for file in own),
        unread=sum(file.pseudonym == unread for file in census.files),
    )
