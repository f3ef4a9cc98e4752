"""The job that indexes a training set in place, and puts its people on record as trained on."""

from collections.abc import Collection, Iterable, Sequence

from vestige.cases.models import Case, Task
from vestige.core.errors import ConflictError, InputError
from vestige.gallery import vectors
from vestige.gallery.identifiers import pseudonym_of
from vestige.intake import uploads
from vestige.intake.outcome import Remark, Remarks
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.training_sets.absence import WHOLESALE, NotThereError
from vestige.training_sets.census import Census
from vestige.training_sets.content_types import ContentType, has_photo_suffix
from vestige.training_sets.contents import MISSING, Listing
from vestige.training_sets.files import IndexedFile, Pile, Tie
from vestige.training_sets.index import Index
from vestige.training_sets.sets import TrainingSet
from vestige.training_sets.storage import SetError
from vestige.workflow import provenance
from vestige.workflow.training_sets import censuses
from vestige.workflow.training_sets.faces import WAITING, FaceSeeker

_DECLARED_AT_ONCE, _MOST_REMARKS = 5000, 200
_FEW_PEOPLE = 3
_NOT_READ = {
    ContentType.MISSING: "It was not read, since it is missing.",
    ContentType.CLOSED: "It was not read, since it is a link or lies outside the set.",
}


def index_set(lease: Lease) -> None:
    if (training_set := TrainingSet.named(lease.job.settings["set"])) is None:
        raise ConflictError("That training set has been removed.")
    if (model := training_set.model).is_reindexing:
        lease.put_off(f"Waiting for the templates of {model}")
        return
    indexer = _Indexer(training_set, lease)
    try:
        with censuses.locked(training_set):
            indexer.run()
    except censuses.BusyError:
        lease.put_off(WAITING)
        return
    if training_set.model.space != model.space:
        lease.put_off("Starting again, since its model has changed")
        return
    found = training_set.details.indexed
    assert found is not None
    outcome = (
        f"People: {found.people:,}. Files: {found.files:,}, of which {len(indexer.read):,} "
        f"were read. Without a face: {found.faceless:,}. Filed under nobody: {found.unfiled:,}."
    )
    outcome += f" Files that cannot be read: {found.unread:,}." * bool(found.unread)
    outcome += f" Erased people who are in it: {len(found.erased):,}." * bool(found.erased)
    with lease.ending(outcome=outcome):
        left = [each for each in training_set.undeclared if each not in indexer.declared]
        training_set.note(
            is_stale=False, is_declared=True, declare_next=left, read_as=indexer.encoding
        )
        ledger.append(Action.TRAINING_SET_INDEXED, system=training_set.system.pk, files=found.files)
        Task.objects.try_soon(training_set.name)
        Job.objects.filter(state=Job.State.QUEUED, stage=WAITING).update(not_before=None)
        Case.objects.rescan_soon()


class _Indexer(censuses.Taker):
    most_bytes = None

    def __init__(self, training_set: TrainingSet, lease: Lease) -> None:
        super().__init__(training_set, self._report, FaceSeeker(lease))
        self._lease, self._remarks, self._entered = lease, Remarks(), set[str]()
        self.accepts_missing = bool(lease.job.settings.get("accept_missing"))
        self.read, self.declared, self._has_removed = set[str](), training_set.undeclared, False

    def run(self) -> None:
        training_set, details = self.training_set, self.training_set.details
        # A run that was cut short may have removed vectors, and not scrubbed them.
        self._has_removed = details.indexed is not None and not details.indexed.stamp
        if not training_set.is_ready:
            training_set.note(is_stale=True)
        with vectors.open_store() as store:
            (index := Index(store, training_set)).mark_undescribed()
            try:
                with training_set.opened() as contents:
                    self.encoding = (
                        contents.manifest.encoding if details.manifest else details.encoding
                    )
                self.take()
            except SetError as error:
                self._remarks.warnings += [Remark(str(error), file=error.file)] * bool(error.file)
                raise
            finally:
                if self._remarks.warnings:
                    uploads.keep_remarks(self._lease.job, self._remarks)
            if index.drop(outdated_only=True) | self._has_removed:
                store.scrub()

    def is_current(self, stamp: str) -> bool:
        return False

    def before_reading(self, census: Census, listings: Sequence[Listing]) -> None:
        """At the first time, all go on record at once, since a volume may go while it is read."""
        details = self.training_set.details
        photos = [each for each in listings if each.person and has_photo_suffix(each.file.name)]
        # With no index to hold it against, as after a restore, there is still the last count.
        there = sum(each.file.stamp != MISSING for each in photos)
        if there < (1 - WHOLESALE) * details.photos_filed and not (
            census.files or self.accepts_missing
        ):
            raise NotThereError(f"It had {details.photos_filed:,} photos, and has {there:,}.")
        if not details.is_declared:
            self._check_first(photos)
            self._enter(photos)
        elif not (details.read_as.startswith("utf") or details.read_as == self.encoding):
            self._enter_respelt(census, listings)

    def before_writing(self, census: Census, files: Sequence[IndexedFile]) -> None:
        filed = [file for file in files if file.person]
        if not (filed or self.training_set.details.is_declared):
            raise InputError(
                "It has no folder for each person. Check the location, or name a manifest."
            )
        self._enter(filed)

    def after_writing(self, census: Census) -> None:
        counted = {file.name for file in census.files if file.is_owned or file.faces}
        self.read, erased = census.read & counted, set(census.requests.erased)
        self._has_removed |= census.has_removed
        unread = Pile.UNREAD.pseudonym
        for file in sorted(census.files, key=lambda file: file.name):
            if file.pseudonym in erased:
                erased.remove(file.pseudonym)
                self._remark(file, "This person has asked to be erased, or has been.")
            elif file.pseudonym == unread:
                self._remark(file, "It cannot be read, so staff must say whether it holds anybody.")
            elif file.type in _NOT_READ and file.tie is not Tie.CLAIMED:
                self._remark(file, _NOT_READ[file.type])

    def _report(self) -> None:
        self._lease.report("Reading what has changed", 0)

    def _check_first(self, photos: Sequence[Listing]) -> None:
        details = self.training_set.details
        folders = {each.file.name.rpartition("/")[0] for each in photos}
        people = {each.person for each in photos}
        if not details.manifest and len(people) <= _FEW_PEOPLE < len(folders) - len(people):
            raise InputError(
                "Its folders hold further folders, so they seem not to be the people. Name the "
                "folder that has the people's, or a manifest."
            )
        self.training_set.note(photos_filed=sum(each.file.stamp != MISSING for each in photos))

    def _enter(self, filed: Iterable[Listing | IndexedFile]) -> None:
        filed = [each for each in filed if each.person not in self._entered]
        self._entered |= (people := {each.person for each in filed})
        for start in range(0, len(ordered := sorted(people)), _DECLARED_AT_ONCE):
            self.enter_spellings(ordered[start : start + _DECLARED_AT_ONCE])
        when = "indexed" if self.training_set.details.is_declared else "registered"
        self._declare({x.person for x in filed if x.use.may_be_trained}, self.declared, when)

    def _enter_respelt(self, census: Census, listings: Sequence[Listing]) -> None:
        """Whoever went on record under a misread identifier was trained on under the right one."""
        now, known = {each.person for each in listings}, {file.person for file in census.files}
        census.forget_labels(lambda person: not person.isascii() and person not in now)
        trained = {each.person for each in listings if each.use.may_be_trained}
        respelt = {person for person in trained - known if not person.isascii()}
        self._declare(respelt, self.training_set.details.trained, "read again in another encoding")

    def _declare(self, people: Collection[str], weights: Sequence[str], when: str) -> None:
        pseudonyms = sorted(map(pseudonym_of, people)) if weights else []
        source = f"The training set “{self.training_set}”, as it was {when}"
        for start in range(0, len(pseudonyms), _DECLARED_AT_ONCE):
            rows = dict.fromkeys(pseudonyms[start : start + _DECLARED_AT_ONCE], True)
            with self._lease.fenced():
                entry = ledger.append(
                    Action.TRAINING_SET_LISTED, system=self.training_set.system.pk
                )
                for each in weights:
                    provenance.add_list(entry, each, rows, source=source)

    def _remark(self, file: IndexedFile, message: str) -> None:
        if len(self._remarks.warnings) < _MOST_REMARKS:
            self._remarks.warnings.append(Remark(message, file=file.shown))
