"""Delete somebody's files from a training set, and their rows from its manifest."""

from collections.abc import Collection, Iterator, Set
from contextlib import contextmanager

from django.conf import settings
from filelock import FileLock

from vestige.connectors.base import Connector, RecordsLeftError, ids_of
from vestige.connectors.matches import Record
from vestige.gallery import vectors
from vestige.outbound.calls import CallError
from vestige.training_sets.contents import MISSING, Contents
from vestige.training_sets.index import Index, digest_of, pseudonym_for
from vestige.training_sets.packed import Packed
from vestige.training_sets.sets import TrainingSet
from vestige.training_sets.storage import SetError

FILE = "file"


class TrainingSetFiles(Connector):
    def find(self, identifiers: Collection[str], known: Set[Record]) -> set[Record]:
        with self._opened() as (training_set, contents):
            indexed, source = training_set.details.indexed, contents.source
            if not (indexed and training_set.is_ready):
                raise CallError("It is not yet indexed.")
            if isinstance(source, Packed) and source.stamp != indexed.stamp:
                raise CallError("It has been packed again. Index it, so that it can be checked.")
            if not contents.holds_files() and indexed.files > len(known):
                raise CallError("It seems to be empty. Check that its volume is mounted.")
            names = {file.name for file in contents.of(identifiers)}
            names |= set(filter(contents.still_has, ids_of(FILE, known)))
            if known and not names and training_set.details.may_delete:
                contents.storage.check_forgets()
        return {Record(FILE, name) for name in names}

    def delete(self, records: Set[Record]) -> None:
        names = ids_of(FILE, records)
        # Two workers would each write the manifest without the other's change.
        lock = FileLock(settings.HOME.keys / f".training-set-{self.system.pk}.lock")
        with lock, self._opened() as (training_set, contents), vectors.open_store() as store:
            if not training_set.details.may_delete:
                raise RecordsLeftError(
                    f"Vestige may not change it. Its owner must delete the listed files "
                    f"({len(names)}), and any rows of the manifest that name them."
                )
            owners = {pseudonym_for(contents.person_of(name), name) for name in names}
            indexed = Index(store, training_set).files_of(owners)
            digests, gone = {file.name: file.digest for file in indexed}, []
            for name in names:
                self.pulse()
                if (file := contents.file(name)).stamp != MISSING:
                    content = contents.read(file)
                    if content is None or digest_of(content) != digests.get(file.name):
                        continue
                    contents.storage.delete(file.name)
                gone.append(name)
            contents.unlist(gone)
        if left := len(names) - len(gone):
            raise RecordsLeftError(
                f"Files of theirs that are links, or are not as they were indexed: {left}. "
                "Index the set again, or delete them by hand."
            )

    @contextmanager
    def _opened(self) -> Iterator[tuple[TrainingSet, Contents]]:
        self.pulse()
        if (training_set := TrainingSet.named(self.system.name)) is None:
            raise CallError("It is no longer registered.")
        try:
            with training_set.opened() as contents:
                yield training_set, contents
        except SetError as error:
            raise CallError(str(error)) from None
