"""Index a training set in place. A second run reads only what the first did not."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice

from django.utils import timezone

from unlearning.encodings import is_decoded
from unlearning.face.people import FacePhoto
from vestige.cases.models import Case, Task
from vestige.core.errors import ConflictError, InputError
from vestige.gallery import descriptions, vectors
from vestige.gallery.embedder import embed_all
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.intake import uploads
from vestige.intake.outcome import Remark, Remarks
from vestige.jobs.leases import Lease
from vestige.kinds.loading import open_version
from vestige.ledger import services as ledger
from vestige.recovery import journal
from vestige.training_sets.contents import MISSING, Contents, Listing
from vestige.training_sets.index import Index, IndexedFile, digest_of, pseudonym_for
from vestige.training_sets.packed import Packed
from vestige.training_sets.sets import Indexed, TrainingSet
from vestige.workflow import provenance

MOST_FILES_OF_A_PERSON = 10_000
_LONGEST_NAME_BYTES = 1024
_BATCH, _DECLARED_AT_ONCE, _MOST_REMARKS = 32, 5000, 200
_FEW_PEOPLE = 3


def index_set(lease: Lease) -> None:
    if (training_set := TrainingSet.named(lease.job.settings["set"])) is None:
        raise ConflictError("That training set has been removed.")
    if training_set.model.is_reindexing:
        lease.put_off(f"Waiting for the templates of {training_set.model}")
        return
    earlier = training_set.details.indexed
    with lease.fenced():
        training_set.note(indexed=None)
    with vectors.open_store() as store, training_set.opened() as contents:
        index = Index(store, training_set)
        # A run that was cut short may have removed vectors, and not scrubbed them.
        was_cut_short = earlier is None and bool(index.people())
        indexer = _Indexer(index, contents, lease)
        try:
            indexer.run(earlier.files if earlier else 0)
        finally:
            if indexer.remarks.warnings:
                uploads.keep_remarks(lease.job, indexer.remarks)
        if index.drop(outdated_only=True) | indexer.has_removed or was_cut_short:
            store.scrub()
    if training_set.model.space != index.model.space:
        lease.put_off("Starting again, since its model has changed")
        return
    found = indexer.summary()
    outcome = (
        f"People: {found.people:,}. Files: {found.files:,}, of which {indexer.counts['read']:,} "
        f"were read. Without a face: {found.faceless:,}. Filed under nobody: {found.unfiled:,}."
    )
    outcome += f" Erased people who are in it: {len(found.erased):,}." * bool(found.erased)
    with lease.ending(outcome=outcome):
        training_set.note(indexed=found, is_declared=True, read_as=indexer.encoding)
        ledger.append("training_set.indexed", system=training_set.system.pk, files=found.files)
        waiting = Task.objects.filter(system=training_set.name, next_try_at__isnull=False)
        waiting.filter(done_at=None).update(next_try_at=timezone.now())
        Case.objects.rescan_soon()
    journal.record_systems()


class _Indexer:
    def __init__(self, index: Index, contents: Contents, lease: Lease) -> None:
        self._index, self._contents, self._lease = index, contents, lease
        self._model = open_version(index.model.live)
        self._align, self._waiting = self._model.aligner(), list[tuple[IndexedFile, FacePhoto]]()
        self.counts, self.remarks, self.has_removed = Counter[str](), Remarks(), False
        self._gone = _erased_pseudonyms()
        self._unseen, self._seen, self._erased = set(index.people()), set[str](), list[str]()
        self._to_enter: dict[str, bool] = {}
        details = index.training_set.details
        self.encoding = contents.manifest.encoding if details.manifest else details.encoding

    def run(self, expected: int) -> None:
        self._enter_respelt()
        for pseudonym, theirs in self._people():
            self._person(pseudonym, theirs)
            done = min(1, self.counts["files"] / expected) if expected else 0
            self._lease.report(f"Indexing, past file {self.counts['files'] // 1000 * 1000:,}", done)
        self._store_waiting()
        self._enter_people(self._to_enter)
        if not self.counts["people"]:
            raise InputError(
                "It has no folder for each person. Check the location, or name a manifest."
            )
        if self.counts["people"] <= _FEW_PEOPLE < self.counts["subfolders"]:
            raise InputError("Its folders hold further folders, so they seem not to be the people.")
        for pseudonym in self._unseen:
            self._forget(pseudonym)

    def summary(self) -> Indexed:
        source = self._contents.source
        return Indexed(
            at=timezone.now(),
            space=self._index.model.space,
            erased=self._erased,
            stamp=source.stamp if isinstance(source, Packed) else "",
            **{name: self.counts[name] for name in ("people", "files", "faceless", "unfiled")},
        )

    def _people(self) -> Iterator[tuple[str, list[Listing]]]:
        listings = self._contents.everything()
        for pseudonym, group in groupby(listings, lambda x: pseudonym_for(x.person, x.file.name)):
            if (
                len(theirs := list(islice(group, MOST_FILES_OF_A_PERSON + 1)))
                > MOST_FILES_OF_A_PERSON
            ):
                self._remark(theirs[0], "This person has too many files.")
                raise InputError(f"A person has at most {MOST_FILES_OF_A_PERSON:,} files.")
            yield pseudonym, theirs

    def _person(self, pseudonym: str, theirs: Sequence[Listing]) -> None:
        held = {file.name: file for file in self._index.files_of([pseudonym])}
        with_faces = set(map(descriptions.photo_of, self._index.faces_of([pseudonym])))
        is_erased, kept = pseudonym in self._gone, dict[str, IndexedFile]()
        for listing in theirs:
            if (file := held.get(listing.file.name)) and file.stamp == listing.file.stamp:
                is_whole = file.faces == 0 or file.id in with_faces or not file.digest
                if is_whole or is_erased:
                    kept[file.name] = file
        # Two folders may be one person's, and need not lie side by side.
        names = {listing.file.name for listing in theirs}
        stale = (
            held.keys() - kept.keys()
            if pseudonym not in self._seen
            else held.keys() & names - kept.keys()
        )
        if stale:
            self._forget(pseudonym, {str(held[name].id) for name in stale})
        for listing in theirs:
            if file := kept.get(listing.file.name):
                self._count(file)
            else:
                self._read(listing, seeks_faces=not is_erased)
        if pseudonym not in self._seen and theirs[0].person:
            self._note_person(theirs, is_erased=is_erased)
        self._seen.add(pseudonym)
        self._unseen.discard(pseudonym)

    def _note_person(self, theirs: Sequence[Listing], *, is_erased: bool) -> None:
        self.counts["people"] += 1
        if not self._index.training_set.details.manifest:
            self.counts["subfolders"] += len({x.file.name.rpartition("/")[0] for x in theirs}) - 1
        if is_erased:
            self._erased.append(pseudonym_of(theirs[0].person))
            self._remark(theirs[0], "This person has asked to be erased, or has been.")
        self._to_enter[theirs[0].person] = any(listing.use.may_be_trained for listing in theirs)
        if len(self._to_enter) == _DECLARED_AT_ONCE:
            self._enter_people(self._to_enter)

    def _read(self, listing: Listing, *, seeks_faces: bool) -> None:
        name = listing.file.name
        if fault := _fault_in(name):
            self._remark(listing, "Rename this file.")
            raise InputError(f"A file's name {fault}.")
        file = IndexedFile(
            person=listing.person, name=name, stamp=listing.file.stamp, use=listing.use
        )
        if (content := self._contents.read(listing.file)) is None:
            cause = "missing" if file.stamp == MISSING else "a link, too large or outside the set"
            self._remark(listing, f"It was not read, since it is {cause}.")
        else:
            self.counts["read"] += 1
            file.digest = digest_of(content)
        if content is not None and seeks_faces:
            try:
                face = FacePhoto.from_file(content, person="", use=file.use, align=self._align)
            except InputError:
                file.faces = 0
            else:
                file.faces, file.fingerprint = 1 + len(face.others), face.fingerprint
                self._waiting.append((file, face))
        self._count(file)
        if not file.faces:
            self._index.add([(file, ())])
        elif len(self._waiting) == _BATCH:
            self._store_waiting()

    def _store_waiting(self) -> None:
        if self._waiting:
            files, faces = zip(*self._waiting, strict=True)
            self._index.add(list(zip(files, embed_all(self._model, faces), strict=True)))
            self._waiting.clear()

    def _enter_respelt(self) -> None:
        """Whoever went on record under a misread identifier was trained on under the right one."""
        details = self._index.training_set.details
        is_certain = details.read_as.startswith("utf") or details.read_as == self.encoding
        if details.is_declared and not is_certain:
            respelt = {
                each.person: True
                for each in self._contents.everything()
                if each.use.may_be_trained and not each.person.isascii()
                if pseudonym_of(each.person) not in self._unseen
            }
            self._enter_people(respelt, were_misread=True)

    def _enter_people(self, people: dict[str, bool], *, were_misread: bool = False) -> None:
        """Their spellings, to catch near misses. The first time, also who learnt from them."""
        training_set = self._index.training_set
        if not people:
            return
        with self._lease.fenced():
            entry = ledger.append("training_set.listed", system=training_set.system.pk)
            provenance.add_spellings(entry, people)
            rows = {pseudonym_of(person): True for person in people if people[person]}
            is_new = were_misread or not training_set.details.is_declared
            when = "read again in another encoding" if were_misread else "registered"
            for weights in training_set.details.trained if is_new else ():
                source = f"The training set “{training_set}”, as it was {when}"
                provenance.add_list(entry, weights, rows, source=source)
        people.clear()

    def _forget(self, pseudonym: str, only: set[str] | None = None) -> None:
        self._index.forget(pseudonym, only)
        self.has_removed = True

    def _count(self, file: IndexedFile) -> None:
        self.counts.update(files=1, faceless=file.faces == 0, unfiled=not file.person)

    def _remark(self, listing: Listing, message: str) -> None:
        if len(self.remarks.warnings) < _MOST_REMARKS:
            shown = listing.file.name.encode(errors="replace").decode()
            self.remarks.warnings.append(Remark(message, file=shown))


def _fault_in(name: str) -> str:
    if not is_decoded(name):
        return "is not UTF-8 text. Rename it or, if the set is a tar file, give its encoding"
    if "\n" in name:
        return "holds a line break, so no list of files to delete could name it"
    if len(name.encode()) > _LONGEST_NAME_BYTES:
        return f"is longer than {_LONGEST_NAME_BYTES:,} bytes, the limit"
    return ""


def _erased_pseudonyms() -> set[str]:
    """Their files are noted, so that they can be deleted. No face of theirs is kept."""
    held = Person.objects.filter(state__in=Person.SEARCHABLE).values("pseudonym")
    erased = Case.objects.approved().exclude(pseudonym__in=held)
    return set(erased.values_list("pseudonym", flat=True))
