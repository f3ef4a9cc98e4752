"""Erase a request's person from a set. Gone is what one census saw, and a later one did not."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from vestige.cases.models import Case, Task
from vestige.cases.plan import SetGaps
from vestige.connectors.matches import Match, Record
from vestige.connectors.notes import Notes
from vestige.core.errors import ConflictError
from vestige.gallery import vectors
from vestige.gallery.identifiers import keyed
from vestige.training_sets.content_types import ContentType
from vestige.training_sets.files import IndexedFile, Pile, Tie, waiver_of
from vestige.training_sets.index import Index, Ruling
from vestige.training_sets.ownership import is_photo, stem_of, stems_before
from vestige.training_sets.set_notes import Obstacle, SetNotes, cause_of
from vestige.training_sets.sets import TrainingSet
from vestige.training_sets.storage import SetError
from vestige.workflow.training_sets import censuses, training_files, unread

_ROUNDS = 6
# A shorter one, or a shorter number, turns up in any text by chance.
_SOUGHT_IDENTIFIER = re.compile(r"(?!\d+$).{3,}|\d{4,}")
_SUFFIX = re.compile(r"[^/](\.[a-z0-9]{1,10})$")


@dataclass
class _Survey:
    """What the index has of them, by what is to be done with it."""

    theirs: list[IndexedFile] = field(default_factory=list)
    disputed: list[IndexedFile] = field(default_factory=list)
    # Ruled to be somebody else's.
    spared: list[IndexedFile] = field(default_factory=list)

    @property
    def files(self) -> list[IndexedFile]:
        there = (file for file in self.theirs if file.type is not ContentType.MISSING)
        return list({file.name: file for file in there}.values())

    @property
    def bare_rows(self) -> list[IndexedFile]:
        """Rows of theirs whose file is missing, or is to stay."""
        missing = [file for file in self.theirs if file.type is ContentType.MISSING]
        return missing + [file for file in self.spared if file.tie is Tie.FILED]


class Erasure:
    """One go at one task."""

    def __init__(self, task: Task, training_set: TrainingSet, pulse: Callable[[], None]) -> None:
        self._case, self._set, self._pulse = task.case, training_set, pulse
        self._notes = Notes(task.id)
        self.seen, self._own = self._notes.on_files(), task.case.pseudonyms()
        if self.seen == SetNotes():
            self.seen.earlier_files = task.records
            self.seen.earlier_unseen = SetGaps.model_validate(task.gaps).unseen

    def remember(self) -> None:
        """Note what is theirs now, so that it is followed wherever it goes."""
        with vectors.open_store() as store:
            self._note(index := Index(store, self._set), self._survey(index))

    def run(self, identifiers: Collection[str], since: datetime | None) -> SetGaps:
        """It raises unless a census finds nothing of theirs, and nothing unaccounted for."""
        taker, tried = censuses.Taker(self._set, self._pulse), set[IndexedFile]()
        for _ in range(_ROUNDS):
            try:
                taker.refresh(since)
            except SetError:
                # Nobody is to delete by a list that may be out of date.
                self._notes.keep_on_files(self.seen.model_copy(update={"waiting": {}}))
                raise
            with vectors.open_store() as store:
                self._note(index := Index(store, self._set), found := self._survey(index))
                if not (self._waive(index, found) or self._delete(found, tried)):
                    return self._judge(index, found, identifiers)
            since = None
        raise SetError("Files of theirs keep coming back.")

    def _survey(self, index: Index) -> _Survey:
        seen, found, waivers = self.seen, _Survey(), index.waivers()
        ticked = _with_sidecars(index, training_files.ticked(self._case, index))
        cleared = training_files.cleared(self._case, index)
        rulings = {one: r.is_theirs for r in self._notes.rulings() for one in r.match.records}
        seen.granted |= {file.digest for file in ticked}
        names, erased = {file.name for file in ticked}, self._own | censuses.erased_pseudonyms()
        found.theirs += ticked
        own = index.with_claims(self._own)
        # A label under which nothing known is left may have passed to somebody else.
        is_reused = bool(seen.copies) and not any(f.digest in seen.copies for f in own if f.person)
        held = {file.name for file in own if file.is_owned}
        rivals = index.files_of({rival for file in own for rival in file.rivals} - self._own)
        listed_twice = held.intersection(file.name for file in rivals)
        for file in (file for file in own if file.is_owned or file.name not in held):
            ruling = rulings.get(_record_of(file))
            is_waived = waiver_of(file.pseudonym, file.digest) in waivers
            is_new = is_reused and file.tie is Tie.FILED and file.digest not in seen.claims
            is_free = file.is_owned and erased.issuperset(file.rivals) and not is_new
            # It is still filed under them after a waiver only if the other person has a copy.
            is_copy = is_waived and file.tie is Tie.FILED and file.name not in listed_twice
            if is_free or is_copy or file.name in names:
                found.theirs.append(file)
            elif ruling is False or str(file.id) in cleared or is_waived:
                found.spared.append(file)
            elif ruling or file.digest in seen.granted or file.type is ContentType.MISSING:
                found.theirs.append(file)
            else:
                found.disputed.append(file)
        return found

    def _note(self, index: Index, found: _Survey) -> None:
        seen, files = self.seen, found.files
        seen.claims |= {digest: min(people) for digest, people in index.former(self._own).items()}
        for file in (file for file in files if file.may_show_a_face):
            is_own = file.pseudonym in self._own
            seen.claims.setdefault(file.digest, file.pseudonym if is_own else self._case.pseudonym)
        for file in found.spared:
            seen.copies.pop(file.digest, None)
        seen.copies = Counter(seen.copies) | Counter(file.digest for file in files)
        missing = {file.shown for file in found.theirs if file.type is ContentType.MISSING}
        seen.unseen |= missing - seen.names
        seen.unseen -= (names := {file.shown for file in files})
        seen.unseen |= {file.shown for file in files if self._leads_outside(file)}
        seen.names |= names
        self._notes.keep_on_files(seen)

    def _leads_outside(self, file: IndexedFile) -> bool:
        return file.is_linked or (file.type is ContentType.CLOSED and not self._set.is_packed)

    def _waive(self, index: Index, found: _Survey) -> bool:
        """So that no later census takes those files for theirs."""
        wanted = {waiver_of(own, file.digest) for file in found.spared for own in self._own}
        if new := wanted - index.waivers():
            index.add_waivers(new)
        return bool(new)

    def _delete(self, found: _Survey, tried: set[IndexedFile]) -> bool:
        """It says whether there was anything left to try."""
        files = [file for file in found.files if not self._leads_outside(file)]
        self.seen.to_delete |= {file.digest for file in found.files}
        self._notes.keep_on_files(self.seen)
        if not self._set.details.may_delete:
            return False
        with censuses.locked(self._set), self._set.opened() as contents:
            is_cleared = contents.clear_partials()
            if tried.issuperset(wanted := [*files, *found.bare_rows]):
                return is_cleared
            tried.update(wanted)
            rows = {(file.pseudonym, file.name) for file in found.bare_rows}
            deleted = set()
            for file in files:
                self._pulse()
                deleted |= {file.name} if contents.delete(file) else set()
            for file in (file for file in found.theirs if file.name in deleted):
                rows |= {(each, file.name) for each in (file.pseudonym, *file.rivals)}
            contents.unlist(rows)
        return True

    def _judge(self, index: Index, found: _Survey, identifiers: Collection[str]) -> SetGaps:
        seen, rulings = self.seen, index.rulings()
        naming = self._naming(index, identifiers)
        seen.naming = {file.digest for file in naming}
        theirs = {file.name for file in (*found.theirs, *found.disputed)}
        unknown = [file for file in unread.unreadable(index) if file.name not in theirs]
        waiting = {
            Obstacle.FILES: [file for file in found.files if not self._leads_outside(file)],
            Obstacle.LINKS: list(filter(self._leads_outside, found.files)),
            Obstacle.ROWS: found.bare_rows,
            Obstacle.DISPUTED: found.disputed,
            Obstacle.TEXTS: [file for file in naming if file.digest not in rulings],
            Obstacle.UNREAD: [file for file in unknown if file.digest not in rulings],
        }
        seen.waiting = {
            obstacle: sorted({file.shown for file in files})
            for obstacle, files in waiting.items()
            if files
        }
        self._notes.keep_on_files(seen)
        self._notes.keep_matches(list(_matches(index, found.disputed)))
        if seen.waiting:
            raise SetError(cause_of(seen.waiting))
        kept = [file for file in (*naming, *unknown) if rulings[file.digest] is Ruling.UNKNOWN]
        suffixes = {match[1] for file in kept if (match := _SUFFIX.search(file.name.lower()))}
        return SetGaps(
            unread=len(kept),
            unread_kinds=sorted(suffixes)[:5],
            said_to_hold_nobody=len(naming) + len(unknown) - len(kept),
            unseen=max(len(seen.unseen), seen.earlier_unseen),
        )

    def _naming(self, index: Index, identifiers: Collection[str]) -> list[IndexedFile]:
        """Texts that are nobody's, such as a list or an old manifest, and name them or a file."""
        texts, pattern = (
            index.files_of([Pile.TEXT.pseudonym]),
            _pattern(self.seen.names, identifiers),
        )
        if not (texts and pattern):
            return []
        sought = keyed(f"\0sought {pattern.pattern!r}")[:16]
        known = self.seen.texts if sought == self.seen.sought else {}
        with self._set.opened() as contents:
            for file, content in contents.read(t for t in texts if t.digest not in known):
                self._pulse()
                known[file.digest] = bool(pattern.search(re.sub(rb"\\+/?", b"/", content)))
        self.seen.sought, self.seen.texts = sought, known
        return [file for file in texts if known.get(file.digest, True)]


def _pattern(names: Iterable[str], identifiers: Iterable[str]) -> re.Pattern[bytes] | None:
    """A name without its folder counts only where no other folder stands before it."""
    paths = {"/".join(name.split("/")[-2:]) for name in names}
    words = paths | set(filter(_SOUGHT_IDENTIFIER.fullmatch, identifiers))
    alone = {path.rpartition("/")[2] for path in paths}
    options = [*map(re.escape, words), *(f"(?<!/){re.escape(name)}" for name in alone)]
    either = "|".join(sorted(options))
    return re.compile(rf"(?<![\w.-])(?:{either})(?!\w)".encode()) if options else None


def _with_sidecars(index: Index, photos: Sequence[IndexedFile]) -> list[IndexedFile]:
    """A caption or a cached latent is of whomever its photo shows."""
    files = index.files_of({photo.pseudonym for photo in photos})
    stems = {stem_of(file.name): file in photos for file in files if is_photo(file)}

    def goes_with_one(file: IndexedFile) -> bool:
        return next((stems[stem] for stem in stems_before(file.name) if stem in stems), False)

    return [*photos, *(file for file in files if not is_photo(file) and goes_with_one(file))]


def _record_of(file: IndexedFile) -> Record:
    """With a part of its digest, so that a ruling covers only the file that was seen."""
    return Record(f"file {file.digest[:8]}", file.shown)


def _matches(index: Index, disputed: Sequence[IndexedFile]) -> Iterator[Match]:
    rivals = index.files_of({rival for file in disputed for rival in file.rivals})
    labels = {file.pseudonym: file.person for file in rivals if file.person}
    for file in disputed:
        named = tuple(labels[rival] for rival in file.rivals if rival in labels)
        yield Match(frozenset([_record_of(file)]), named)


def remember(case: Case) -> None:
    for task in case.tasks.filter(done_at=None):
        if training_set := TrainingSet.named(task.system):
            Erasure(task, training_set, lambda: None).remember()


def check_not_seen(task: Task) -> None:
    """Staff may answer for a set that Vestige cannot read, but not against what it sees there."""
    if (training_set := TrainingSet.named(task.system)) is None:
        return
    with vectors.open_store() as store:
        index = Index(store, training_set)
        theirs = [f for f in training_files.own(task.case, index) if not f.rivals]
        theirs += training_files.ticked(task.case, index)
    try:
        with training_set.opened() as contents:
            is_there = any(contents.read(theirs))
    except SetError:
        return
    if is_there:
        raise ConflictError("Files of theirs are still there. Delete them first.")
