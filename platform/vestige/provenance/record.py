"""May these weights hold this person? Every decision asks `Record.membership`, and nothing else.

Weights are known by their file's hash, and people by keyed hash. Nothing here reads a database.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum
from math import inf

from unlearning.methods import Grade


class Status(StrEnum):
    """From the mildest to the gravest."""

    NOT_TRAINED = "not_trained"
    ERASED = "erased"
    UNKNOWN = "unknown"
    TRAINED = "trained"

    @property
    def may_hold(self) -> bool:
        return self in (Status.UNKNOWN, Status.TRAINED)

    @property
    def wording(self) -> str:
        return self.replace("_", " ").replace("trained", "trained on")


class Making(StrEnum):
    """How weights came from their parent."""

    TRAINING = "training"
    ERASURE = "erasure"
    # An erasure by training anew, which undoes what earlier ones did to cut a link.
    RETRAINING = "retraining"
    # An exact erasure: the person's shards were trained again, and the rest stayed.
    REBUILD = "rebuild"
    # Trained here in shards, on a list of our own: in place of other weights, or of earlier shards.
    CONVERSION = "conversion"
    UPDATE = "update"
    BUILD = "build"
    # The parent was at hand as a base model, and may have been drawn on.
    BASE = "base"
    # Its training is stated to have begun from nothing.
    SCRATCH = "scratch"
    # Nobody said where its training began, so it may have been from this earlier version.
    UNSTATED = "unstated"
    # Its weights carry the parent's change, whatever was stated.
    FOUND = "found"


class Relation(StrEnum):
    """What somebody ruled of two identifiers."""

    SAME_PERSON = "same_person"
    SPELLING = "spelling"
    DIFFERENT = "different"
    # Photos of the first were filed under the second.
    MISFILED = "misfiled"


_GRAVITY = {status: rank for rank, status in enumerate(Status)}
_IN_SHARDS = (Making.CONVERSION, Making.UPDATE)
# Weights made in these ways share their parent's training.
_EDITS = (Making.ERASURE, Making.RETRAINING, Making.REBUILD, Making.BUILD)
_PERHAPS = (Making.BASE, Making.UNSTATED, Making.FOUND)


@dataclass(frozen=True)
class Membership:
    status: Status
    source: str = ""
    # It is unknown because a list names an identifier that is spelt almost like theirs.
    is_near_miss: bool = False
    # How far the weights are without them. It says nothing if they may hold them.
    grade: Grade = Grade.DECLARED

    @property
    def may_hold(self) -> bool:
        return self.status.may_hold

    @property
    def is_only_adjusted(self) -> bool:
        return self.grade is Grade.ADJUSTED and not self.may_hold

    @property
    def gravity(self) -> tuple[int, bool]:
        return _GRAVITY[self.status], self.is_near_miss


@dataclass(frozen=True)
class Claim:
    """A training list, less its rows. With `is_own_run`, it is of photos that an erasure used."""

    weights: str
    source: str
    at: datetime
    is_complete: bool = False
    is_own_run: bool = False


@dataclass(frozen=True)
class Strand:
    """One way for a person to get into weights: under `pseudonym`, in training up to `until`.

    An erasure takes it out under its `id`.
    """

    id: str
    pseudonym: str
    until: datetime | None = None

    def covers(self, at: datetime | None) -> bool:
        return self.until is None or at is None or at <= self.until


@dataclass(frozen=True)
class _Line:
    """Some weights and those that they were edited from, by distance, up to a training."""

    depths: dict[str, int]
    root: str
    # Whatever else went into any of them, with the nearest that it went into.
    others: dict[tuple[str, Making], int]
    # The distance of the nearest that was trained anew.
    retrained: float


class Record:
    """Add entries in the order in which they were made."""

    def __init__(self) -> None:
        self._descents = defaultdict[str, list[tuple[str, Making]]](list)
        self._first_seen: dict[str, datetime] = {}
        self._complete: list[Claim] = []
        self._rows = defaultdict[str, list[tuple[Claim, bool]]](list)
        self._erasures = defaultdict[str, list[tuple[str, str, str]]](list)
        self._rulings = defaultdict[str, dict[str, Relation]](dict)
        self._misfiled = defaultdict[str, list[Strand]](list)
        self._spellings = defaultdict[str, set[str]](set)
        self._spelt = defaultdict[str, set[str]](set)
        self._returns = defaultdict[str, list[datetime]](list)
        self._lines: dict[str, _Line] = {}

    def add_descent(self, weights: str, parent: str, making: Making, at: datetime) -> None:
        """`parent` is empty for weights that began from nothing, or from nothing known here."""
        self._first_seen.setdefault(weights, at)
        if parent != weights:
            descents = self._descents[weights]
            # Erasures in another order give the same bytes. The last way there is the one in use.
            descents[:] = [d for d in descents if not making is d[1] is Making.REBUILD]
            descents.append((parent, making))
        self._lines.clear()

    def add_claim(self, claim: Claim) -> None:
        if claim.is_complete:
            self._complete.append(claim)

    def add_row(self, claim: Claim, pseudonym: str, is_trained: bool) -> None:
        self._rows[pseudonym].append((claim, is_trained))

    def add_erasure(self, strand_id: str, before: str, after: str, source: str) -> None:
        """`before` is empty if an exact erasure found that no shard with weights had them."""
        if before != after:
            self._erasures[strand_id].append((before, after, source))

    def add_ruling(
        self, ruling_id: str, one: str, other: str, relation: Relation, at: datetime
    ) -> None:
        """Of two rulings on whether they are one person, the later counts."""
        if relation is Relation.MISFILED:
            self._misfiled[one].append(Strand(ruling_id, other, until=at))
        else:
            self._rulings[one][other] = self._rulings[other][one] = relation

    def add_spelling(self, pseudonym: str, key: str) -> None:
        self._spellings[pseudonym].add(key)
        self._spelt[key].add(pseudonym)

    def add_return(self, pseudonym: str, at: datetime) -> None:
        self._returns[pseudonym].append(at)

    def membership(
        self, weights: str, pseudonym: str, *, erased_at: datetime | None = None
    ) -> Membership:
        """The gravest, over all of the person's identifiers.

        With `erased_at`, it leaves out training that came after they next consented anew.
        """
        strands = self.strands(pseudonym, erased_at)
        return _gravest([self._standing(weights, strand, frozenset()) for strand in strands])

    def strands(self, pseudonym: str, erased_at: datetime | None = None) -> list[Strand]:
        theirs = self.identifiers(pseudonym)
        returns = (at for each in theirs for at in self._returns.get(each, ()))
        back = min((at for at in returns if erased_at and at >= erased_at), default=None)
        misfiled = (strand for each in theirs for strand in self._misfiled.get(each, ()))
        return [
            *(Strand(each, each, back) for each in theirs),
            *(strand for strand in misfiled if not (back and strand.until and strand.until > back)),
        ]

    def identifiers(self, pseudonym: str) -> list[str]:
        """Of every record that was ruled to be the person's."""
        found = [pseudonym]
        for each in found:
            found += sorted(self._ruled(each, Relation.SAME_PERSON) - set(found))
        return found

    def labels(self, pseudonym: str) -> list[str]:
        """All that a training list may have them under: those, and their other spellings."""
        theirs = self.identifiers(pseudonym)
        return sorted(
            {*theirs, *(other for each in theirs for other in self.other_spellings(each))}
        )

    def near_misses(self, pseudonym: str) -> set[str]:
        """Identifiers that are spelt almost like it, and on which nobody has ruled."""
        alike = {other for key in self._spellings.get(pseudonym, ()) for other in self._spelt[key]}
        return alike - {pseudonym, *self._rulings.get(pseudonym, ())}

    def other_spellings(self, pseudonym: str) -> set[str]:
        return self._ruled(pseudonym, Relation.SPELLING)

    def listed(self) -> set[str]:
        return set(self._rows)

    def named(self) -> set[str]:
        """All that have a spelling, or are in a ruling."""
        misfiled = (strand.pseudonym for each in self._misfiled.values() for strand in each)
        return {*self._spellings, *self._rulings, *misfiled}

    def spelling_keys(self) -> set[str]:
        return set(self._spelt)

    def root(self, weights: str) -> str:
        """Those that they were edited from, which a training made."""
        return self._line(weights).root

    def knows(self, weights: str) -> bool:
        return weights in self._first_seen

    def parents(self, weights: str) -> list[tuple[str, Making]]:
        """Once a start is stated, the guesses at it no longer count."""
        descents = self._descents.get(weights, [])
        is_stated = any(m is Making.SCRATCH or (p and m is Making.TRAINING) for p, m in descents)
        return [each for each in descents if not (is_stated and each[1] is Making.UNSTATED)]

    def ancestry(self, weights: str) -> list[str]:
        """They, and all that went into them."""
        found = [weights]
        for each in found:
            found += {parent for parent, _ in self.parents(each)} - {"", *found}
        return found

    def is_trained_anew(self, weights: str) -> bool:
        return self._is_made(weights, Making.TRAINING, Making.RETRAINING, Making.CONVERSION)

    def _is_made(self, weights: str, *ways: Making) -> bool:
        return any(making in ways for _, making in self._descents.get(weights, ()))

    def _ruled(self, pseudonym: str, relation: Relation) -> set[str]:
        return {other for other, r in self._rulings.get(pseudonym, {}).items() if r is relation}

    def _standing(self, weights: str, strand: Strand, asking: frozenset[str]) -> Membership:
        """What weights learnt, those made from them hold until an erasure."""
        line = self._line(weights)
        erasures = (
            (line.depths[after], source)
            for before, after, source in self._erasures.get(strand.id, ())
            if after in line.depths and (before in line.depths or not before)
        )
        cut, source = min(erasures, default=(inf, ""))
        # A retraining starts afresh, and leaves out all who were erased before it too.
        grade = Grade.EXACT if line.retrained <= cut else Grade.ADJUSTED
        if cut == inf:
            found = [self._training(line, strand)]
        else:
            found = [Membership(Status.ERASED, source, grade=grade)]
        found += [
            Membership(Status.TRAINED, claim.source)
            for claim, _ in self._rows.get(strand.pseudonym, ())
            if claim.is_own_run and claim.weights in line.depths
            if line.depths[claim.weights] <= cut and strand.covers(claim.at)
        ]
        for (parent, making), depth in line.others.items():
            # Declarations can form a circle, which adds nothing the second time round.
            if depth > cut or parent in asking:
                continue
            inherited = self._standing(parent, strand, asking | {weights})
            if making not in _PERHAPS or inherited.is_only_adjusted:
                found.append(inherited)
            elif inherited.may_hold:
                found.append(Membership(Status.UNKNOWN))
        return _gravest(found)

    def _training(self, line: _Line, strand: Strand) -> Membership:
        """Of the one training that a line began with."""
        if not strand.covers(self._first_seen.get(line.root)):
            return Membership(Status.NOT_TRAINED)
        own = strand.pseudonym
        for claim in self._naming(line, {own, *self.other_spellings(own)}):
            return Membership(Status.TRAINED, claim.source)
        for claim in self._naming(line, self.near_misses(own)):
            return Membership(Status.UNKNOWN, claim.source, is_near_miss=True)
        # A certificate has said that it may have held them, so no later list clears it.
        erased_from = (before for before, _, _ in self._erasures.get(strand.id, ()))
        if any(self._line(before).root == line.root for before in erased_from):
            return Membership(Status.UNKNOWN)
        words = [claim for claim, is_trained in self._rows.get(own, ()) if not is_trained]
        grade = Grade.EXACT if self._is_made(line.root, *_IN_SHARDS) else Grade.DECLARED
        for claim in (*words, *self._complete):
            if claim.weights in line.depths:
                return Membership(Status.NOT_TRAINED, claim.source, grade=grade)
        return Membership(Status.UNKNOWN)

    def _naming(self, line: _Line, pseudonyms: set[str]) -> Iterator[Claim]:
        """An edit trains on nobody new, so a list for any edit speaks of their common training."""
        for pseudonym in sorted(pseudonyms):
            for claim, is_trained in self._rows.get(pseudonym, ()):
                is_declared = is_trained and not claim.is_own_run
                if is_declared and self._line(claim.weights).root == line.root:
                    yield claim

    def _line(self, weights: str) -> _Line:
        if weights not in self._lines:
            line, depths, others = [weights], {weights: 0}, dict[tuple[str, Making], int]()
            retrained = inf
            for depth, each in enumerate(line):
                for parent, making in self.parents(each):
                    if not parent or parent in depths:
                        continue
                    if making in _EDITS and line[-1] == each:
                        line.append(parent)
                        depths[parent] = depth + 1
                        if making in (Making.RETRAINING, Making.REBUILD):
                            retrained = min(retrained, depth)
                    else:
                        others.setdefault((parent, making), depth)
            if self._is_made(line[-1], *_IN_SHARDS):
                retrained = min(retrained, len(line) - 1)
            self._lines[weights] = _Line(depths, line[-1], others, retrained)
        return self._lines[weights]


def _gravest(memberships: list[Membership]) -> Membership:
    if len(memberships) == 1:
        return memberships[0]
    gravest = max(memberships, key=lambda membership: membership.gravity)
    return replace(gravest, grade=Grade.weakest(*(each.grade for each in memberships)))
