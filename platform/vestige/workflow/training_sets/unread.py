"""Files of a set that could hold anybody. Staff rule on each once, by its content."""

import hashlib
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from django.db import transaction

from vestige.accounts.models import Duty, User
from vestige.cases.models import Case, Task
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError, InputError
from vestige.gallery import vectors
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.training_sets.files import IndexedFile, Pile
from vestige.training_sets.index import Index, Ruling
from vestige.training_sets.sets import TrainingSet


@dataclass(frozen=True)
class Group:
    """Those in one top folder, or one at the top, that have the same ruling or none."""

    name: str
    files: list[IndexedFile]
    ruling: Ruling | None

    @property
    def key(self) -> str:
        """It changes with the files, so that a ruling covers only what was seen."""
        seen = repr((self.name, sorted(file.digest for file in self.files)))
        return hashlib.sha256(seen.encode()).hexdigest()[:32]

    @property
    def names(self) -> list[str]:
        return sorted(file.shown for file in self.files)


def unreadable(index: Index) -> list[IndexedFile]:
    """A pack that is registered too is searched as a set of its own."""
    files, packs = index.with_claims([Pile.UNREAD.pseudonym]), index.training_set.packs_within
    return [file for file in files if file.name not in packs]


def count_unknown(training_set: TrainingSet) -> int:
    with vectors.open_store() as store:
        rulings = (index := Index(store, training_set)).rulings()
        return sum(rulings.get(file.digest) is not Ruling.NOBODY for file in unreadable(index))


def groups_in(training_set: TrainingSet) -> list[Group]:
    """With them come the texts that name somebody who waits to be erased."""
    waiting = Task.objects.filter(system=training_set.name, done_at=None)
    naming = {digest for task in waiting for digest in Notes(task.id).on_files().naming}
    with vectors.open_store() as store:
        index = Index(store, training_set)
        texts = index.files_of([Pile.TEXT.pseudonym])
        files, rulings = unreadable(index), index.rulings()
    groups = defaultdict[tuple[str, Ruling | None], list[IndexedFile]](list)
    for file in (*files, *(t for t in texts if t.digest in naming or t.digest in rulings)):
        groups["".join(file.shown.partition("/")[:2]), rulings.get(file.digest)].append(file)
    found = (Group(name, files, ruling) for (name, ruling), files in groups.items())
    return sorted(found, key=lambda group: (group.ruling or "", group.name))


def rule(
    *,
    actor: User | None,
    training_set: TrainingSet,
    nobody: Collection[str] = (),
    unknown: Collection[str] = (),
) -> None:
    """By the groups' keys. A later ruling replaces an earlier one."""
    if actor:
        actor.require(Duty.TRACK_COPIES)
    if not (nobody or unknown) or set(nobody) & set(unknown):
        raise InputError("Give one answer for at least one of the files.")
    groups = {group.key: group for group in groups_in(training_set)}
    if not {*nobody, *unknown} <= groups.keys():
        raise ConflictError("Those files have changed. Look at them again.")
    for ruling, keys in ((Ruling.NOBODY, nobody), (Ruling.UNKNOWN, unknown)):
        if digests := {file.digest for key in keys for file in groups[key].files}:
            pk, count = training_set.system.pk, len(digests)
            with transaction.atomic():
                ledger.append(
                    Action.TRAINING_SET_RULED, actor=actor, system=pk, ruling=ruling, files=count
                )
            with vectors.open_store() as store:
                Index(store, training_set).add_rulings(digests, ruling)
    Task.objects.try_soon(training_set.name)
    Case.objects.rescan_soon()
