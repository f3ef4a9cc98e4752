"""Make up a history, one step at a time, and cut a failing one down to what matters."""

import random
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from django.utils import timezone

from tests.histories import owned_set
from tests.histories.judge import Judge
from tests.histories.office import FACES, MISSPELT, REFUSALS, NotNowError, Office, spelt
from vestige.cases.models import Case, Task
from vestige.certificates.models import Certificate
from vestige.jobs.models import Job
from vestige.jobs.queue import claimable
from vestige.registry.models import Conversion, ModelVersion

STEPS = 30
_USES = ("train", "enrolled", "enrolled", "unknown")


class Chance:
    """Each history leans its own way, since a deep fault needs the same few things many times."""

    def __init__(self, office, seed):
        self._office, self._truth, self._random = office, office.truth, random.Random(seed)
        self._cast = self._random.sample(sorted(FACES), self._random.choice((2, 2, 3)))
        self._cast += [other for other in FACES if FACES[other] == FACES[self._cast[0]]]
        self._weights = {
            choose: weight * self._random.choice((0.3, 1, 1, 3))
            for choose, weight in {
                self._register: 0.7,
                self._admit: 3,
                self._declare: 3,
                self._give_base: 0.4,
                self._shard: 3,
                self._convert: 0.7,
                self._release_shards: 2,
                self._hold: 2,
                self._end_hold: 1,
                self._roll_back: 2,
                self._deploy: 1.3,
                self._confirm: 2,
                self._retire: 0.7,
                self._fetch: 0.7,
                self._set_release_day: 0.3,
                self._register_set: 1.2,
                self._enrol_without_photos: 0.8,
                self._remove_leaver: 0.8,
                self._enrol: 7,
                self._import: 1.2,
                self._erase: 7,
                self._file: 0.7,
                self._answer: 2,
                self._retry: 8,
                self._review: 16,
                self._revoke: 0.2,
                self._work: 16,
                self._attach_build: 0.7,
                self._confirm_old_build: 1,
                self._keep_checkpoint: 1,
                self._clear_checkpoints: 2,
                self._fall_due: 2,
                self._change_way: 3,
                self._back_up: 0.8,
                self._restore: 1,
            }.items()
        }

    def step(self, number):
        """An action's name, and its arguments."""
        self._number = number
        if not self._truth.live:
            return self._register()
        while True:
            (choose,) = self._random.choices(list(self._weights), list(self._weights.values()))
            try:
                return choose()
            except IndexError:  # There is nothing of that kind to choose from.
                continue

    def _any(self, options):
        return self._random.choice(sorted(options))

    def _sometimes(self, share):
        return self._random.random() < share

    def _rows(self):
        misspelt = {meant: typed for typed, meant in MISSPELT.items()}
        rows = [each for each in sorted(set(self._cast)) if self._sometimes(0.35)]
        return [misspelt.get(row, row) if self._sometimes(0.3) else row for row in rows]

    def _version(self, **conditions):
        versions = ModelVersion.objects.filter(state__in=ModelVersion.RELEASED, **conditions)
        model, sha256 = self._any(versions.values_list("model__name", "sha256"))
        return model, self._office.name_of(sha256)

    def _old_or_outside(self):
        return self._any(self._truth.files) if self._sometimes(0.8) else f"outside{self._number}"

    def _open(self, **conditions):
        cases = Case.objects.open().filter(**conditions)
        return self._any(spelt(case.claimed) for case in cases)

    def _register(self):
        is_old = self._truth.files and self._sometimes(0.6)
        file = self._any(self._truth.files) if is_old else f"v{self._number}"
        trained = self._rows() if self._sometimes(0.75) else None
        base = f"outside{self._number}" if self._sometimes(0.1) else None
        return "register", (f"gate{self._number}", file, trained, self._sometimes(0.7), base)

    def _admit(self):
        base = self._old_or_outside() if self._sometimes(0.4) else None
        rows, threshold = self._rows() * self._sometimes(0.6), self._any((0.7, 0.8, 0.9))
        return "admit", (self._any(self._truth.live), f"v{self._number}", rows, base, threshold)

    def _declare(self):
        version = self._version(state="live") if self._sometimes(0.7) else self._version()
        return "declare", (*version, self._rows(), self._sometimes(0.5))

    def _give_base(self):
        return "give_base", (self._any(self._truth.live), self._old_or_outside())

    def _shard(self):
        return "shard", (self._any(self._truth.live), self._any(((), (), (1,), (2,), (3,))))

    def _convert(self):
        return "convert", self._shard()[1]

    def _release_shards(self):
        return "release_shards", (self._any(each.model.name for each in Conversion.objects.all()),)

    def _hold(self):
        return "hold", (self._any(self._truth.live),)

    def _end_hold(self):
        return "end_hold", self._version(held_until__isnull=False)

    def _roll_back(self):
        return "roll_back", self._version(held_until__isnull=False, state="superseded")

    def _deploy(self):
        return "deploy", (f"door{self._number}", *self._version(), self._sometimes(0.2))

    def _confirm(self):
        version = self._version(state="live") if self._sometimes(0.7) else self._version()
        return "confirm", (self._any(self._truth.deployed), version[1])

    def _retire(self):
        return "retire", (self._any(self._truth.deployed),)

    def _fetch(self):
        return "fetch", (self._any(self._truth.deployed),)

    def _set_release_day(self):
        return "set_release_day", (self._any(self._truth.live), self._any((0, 5)))

    def _register_set(self):
        people = sorted({self._any(self._cast) for _ in range(2)})
        model = self._any(self._truth.live)
        return "register_set", (f"set{self._number}", model, people, self._sometimes(0.7))

    def _enrol_without_photos(self):
        given = (self._any(self._cast), self._any(self._truth.live), self._sometimes(0.5))
        return "enrol_without_photos", given

    def _remove_leaver(self):
        return "remove_leaver", (self._any(self._office.enrolled()),)

    def _enrol(self):
        misfiled = self._random.choice(self._cast) if self._sometimes(0.1) else None
        seen, model = self._truth.enrolled_at, self._any(self._truth.live)
        person = self._any(self._cast if self._sometimes(0.4) else set(self._cast) - set(seen))
        return "enrol", (person, model, self._any(_USES), self._sometimes(0.5), misfiled)

    def _import(self):
        uses = {person: self._any(_USES) for person in self._cast if self._sometimes(0.6)}
        return "import_photos", (self._any(self._truth.live), uses or {self._cast[0]: "train"})

    def _erase(self):
        free = [name for name, row in self._office.enrolled().items() if row.state == "enrolled"]
        free = {*free, *self._office.in_sets()} - {spelt(c.claimed) for c in Case.objects.open()}
        if self._sometimes(0.12):
            return "approve", (self._any(free), True)
        return "erase" if self._sometimes(0.7) else "approve", (self._any(free),)

    def _file(self):
        typed = [typed for typed, meant in MISSPELT.items() if meant in self._cast]
        return "file", (self._any([*self._cast, *typed, *typed]), self._sometimes(0.4))

    def _answer(self):
        return "answer", (self._open(state="received"),)

    def _retry(self):
        stopped = (
            {"has_failed": True}
            if self._sometimes(0.5)
            else {"state__in": ("rejected", "lookalike")}
        )
        return "retry", (self._open(**stopped),)

    def _review(self):
        self._open(state="in_review")
        return "review", ("reject" if self._sometimes(0.1) else "accept",)

    def _revoke(self):
        cases = Case.objects.filter(state="certified")
        return "revoke", (self._any(spelt(case.claimed) for case in cases),)

    def _work(self):
        due = Case.objects.filter(state="pending", pending_until__lte=timezone.localdate())
        asked = Task.objects.filter(done_at=None).values_list("system")
        self._any([*claimable().values_list("kind"), *due.values_list("state"), *asked])
        return "work", (self._any((1, 99, 99, 99)),)

    def _attach_build(self):
        return "attach_build", (self._any(self._truth.live),)

    def _confirm_old_build(self):
        return "confirm_old_build", (self._any(self._truth.deployed), self._version()[1])

    def _keep_checkpoint(self):
        return "keep_checkpoint", self._version()

    def _clear_checkpoints(self):
        self._any(self._office.checkpoints())
        return "clear_checkpoints", ()

    def _fall_due(self):
        return "fall_due", (self._any(self._office.enrolled()), self._sometimes(0.5))

    def _change_way(self):
        waiting = self._open(state__in=("sealing", "erasing", "in_review", "accepted", "rejected"))
        return "change_way", (waiting, self._any(("replace", "replace", "relocate")))

    def _back_up(self):
        return "back_up", (f"backup{self._number}",)

    def _restore(self):
        return "restore", (self._any(self._office.backups),)


def by_chance(seed):
    return lambda office: map(Chance(office, seed).step, range(STEPS))


class World(NamedTuple):
    office: type
    judge: type
    by_chance: Callable


OF_MODELS = World(Office, Judge, by_chance)
OF_A_SET = World(owned_set.SetOffice, owned_set.SetJudge, owned_set.by_chance)


class UntrueError(AssertionError):
    def __init__(self, history, cause):
        self.history, self.cause = history, cause
        lines = (f"    office.{action}({', '.join(map(repr, given))})" for action, given in history)
        super().__init__("\n".join([f"{cause!r}, after:", *lines]))


def live_through(steps, empty, folder, world=OF_MODELS):
    """`steps` gives the steps for an office. Returns what came of them, as counts."""
    history, tally = [], Counter()
    with tempfile.TemporaryDirectory(dir=folder) as own, world.office(Path(own), empty) as office:
        judge = world.judge(office)
        for action, given in steps(office):
            history.append((action, given))
            try:
                tally[
                    given[0] if action == "behind_our_back" else action,
                    _outcome(office, action, given),
                ] += 1
                judge.check()
                _check_no_job_crashed()
            except Exception as error:
                raise UntrueError(history, error) from error
        tally["certificates", "signed"] = len(judge.signings)
        tally["certificates", "exact"] = Certificate.objects.filter(
            statement__policy="exact"
        ).count()
        tally["certificates", "doubted"] = len(judge.doubted)
        tally["no record", "sent"] = len(judge.not_found)
    return tally


def _outcome(office, action, given):
    try:
        getattr(office, action)(*given)
    except (*REFUSALS, NotNowError):
        return "refused"
    return "done"


def _check_no_job_crashed():
    assert not Job.objects.filter(error__contains="unexpected").exists(), "A job crashed."


def shortened(failure, empty, folder, world=OF_MODELS):
    for index in reversed(range(world is OF_A_SET, len(failure.history))):
        shorter = failure.history[:index] + failure.history[index + 1 :]
        try:
            live_through(lambda office, steps=shorter: steps, empty, folder, world)
        except UntrueError as error:
            if type(error.cause) is type(failure.cause):
                failure = error
    return failure
