"""What Vestige has been told, kept without any of its code. Files go by their names."""

from dataclasses import dataclass, field
from itertools import count
from math import inf


@dataclass(frozen=True)
class Trail:
    """A record's photos, as they were in any training up to `until`."""

    identifier: str
    until: float = inf


@dataclass
class File:
    told_at: int
    parent: "File | None" = None
    # An erasure or a build, and no training.
    is_edit: bool = False
    bases: list["File"] = field(default_factory=list)
    named: set[str] = field(default_factory=set)
    cleared: set[str] = field(default_factory=set)
    is_complete: bool = False
    used: set[str] = field(default_factory=set)
    erasing: set[Trail] = field(default_factory=set)
    is_released: bool = False
    # Whoever was taken out of this training. Their certificate says that it may have held them.
    taken_out: set[Trail] = field(default_factory=set)
    # An exact erasure found these in none of its shards, and so changed nothing.
    never_had: set[Trail] = field(default_factory=set)

    @property
    def training(self):
        return self.parent.training if self.is_edit else self

    def may_hold(self, trail, until=inf, is_cleared=False):
        """Training after `until` had their new consent."""
        who, counts = trail.identifier, self.told_at <= min(until, trail.until)
        if any(base.may_hold(trail, until) for base in self.bases):
            return True
        if trail in self.never_had:
            return False
        is_cleared = is_cleared or self.is_complete or who in self.cleared
        if self.is_edit:
            if self.is_released and trail in self.erasing:
                return False
            return (counts and who in self.used) or self.parent.may_hold(trail, until, is_cleared)
        own = who in self.named or trail in self.taken_out or not is_cleared
        return (counts and own) or bool(self.parent and self.parent.may_hold(trail, until))


class Truth:
    def __init__(self):
        self._clock = count(1)
        self.files = {}
        self.live, self.thresholds, self.deployed = {}, {}, {}
        self.trained_at, self.released_at, self.enrolled_at, self.received = {}, {}, {}, []
        self._trails, self._returns = {}, {}
        self.fetched, self._unchanged = {}, {}
        # By model and number, since two versions can have the same bytes and other thresholds.
        self.ran_at = {}

    def now(self):
        return next(self._clock)

    def file(self, name, **made):
        if name not in self.files:
            self.files[name] = File(self.now(), **made)
        return self.files[name]

    def base(self, name):
        """An outside file that is given as a base is declared to have seen nobody."""
        return self.file(name, is_complete=True)

    def declare(self, name, trained=(), cleared=(), is_complete=False):
        file = self.files[name]
        file.training.named |= set(trained)
        file.cleared |= set(cleared)
        file.is_complete |= is_complete

    def rebuild(self, name, parent, erasing):
        """Other erasures, in another order, may have given the same file."""
        if name == parent:
            self._unchanged[name] = erasing
            return
        file = self.file(name)
        file.parent, file.is_edit, file.is_released = self.files[parent], True, False
        file.erasing = erasing
        file.training.named |= file.named

    def release(self, name):
        file = self.files[name]
        file.never_had |= self._unchanged.pop(name, set())
        file.is_released = True
        file.training.taken_out |= file.erasing

    def trails(self, identifier):
        return self._trails.get(identifier, {Trail(identifier)})

    def merge(self, one, other):
        both = self.trails(one) | self.trails(other)
        self._trails |= {trail.identifier: both for trail in both if trail.until == inf}

    def misfile(self, identifier, under):
        self._trails[identifier] = self.trails(identifier) | {Trail(under, self.now())}
        self.merge(identifier, identifier)

    def come_back(self, identifier):
        self._returns.setdefault(identifier, []).append(self.now())

    def may_hold(self, name, identifier, erased_at=inf):
        trails = self.trails(identifier)
        own = [trail.identifier for trail in trails if trail.until == inf]
        returns = (at for each in own for at in self._returns.get(each, ()) if at > erased_at)
        back = min(returns, default=inf)
        return any(
            self.files[name].may_hold(trail, back)
            for trail in trails
            if trail.until == inf or trail.until < back
        )
