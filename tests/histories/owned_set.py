"""Histories of one training set: its owner, truthful staff, and a judge who reads the disk."""

import random
from contextlib import suppress

from django.utils import timezone

from tests.histories.office import REFUSALS, NotNowError, Office
from tests.histories.owner import CAST, KINDS, MANIFEST, Owner, person_of
from vestige.cases.case_file import Details
from vestige.cases.discovery import discover
from vestige.cases.models import Case, Task
from vestige.certificates import doubts
from vestige.certificates.models import Certificate
from vestige.connectors.notes import Notes
from vestige.jobs.models import Job
from vestige.notices.models import Kind
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.endings import nothing_held
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.matching import identity, lookalikes, search
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.casework.systems import match_rulings, tasks
from vestige.workflow.runner import run_job
from vestige.workflow.training_sets import registering, unread

STEPS = 12
_OTHER_SYSTEM = "Archive"


class SetOffice(Office):
    def begin(self, kind, may_delete):
        self.register("gate", "v1", [], True)
        self.owner, self.requests = Owner(self._folder.resolve(), kind), {}
        given = {"name": "set", "location": str(self.owner.location), "may_delete": may_delete}
        given |= {"model": self._model("gate"), "manifest": MANIFEST * (kind == "manifest")}
        run_job(registering.register(actor=self.engineer, **given).id)

    def behind_our_back(self, action, *given):
        getattr(self.owner, action)(*given)

    def index(self):
        """The engineer accepts that files are missing only where that is so."""
        found, accepts = TrainingSet.named("set"), self.owner.is_mounted
        run_job(registering.index(actor=None, training_set=found, accept_missing=accepts).id)
        self.after_job()

    def ask(self, who, waits=False):
        """With `waits`, another system keeps the erasure pending."""
        if (case := self.requests.get(who)) is None:
            case = file_case(actor=self.dpo, details=Details(identifier=self.owner.identifier(who)))
            self._do(identity.verify, case, proof="document", identifier=self.owner.identifier(who))
            self.requests[who] = case
        self._do(search.begin, case)
        run_job(case.jobs.last().id)
        case.refresh_from_db()
        if not case.person_id:
            self._do(nothing_held.close_as_not_found, case)
            return
        self._rule_on_faces(who, case)
        self._do(approval.approve, case)
        if waits:
            self._do(tasks.add, case, system=_OTHER_SYSTEM)

    def wait(self):
        """Time passes, so that whatever was put off is tried again."""
        Job.objects.update(not_before=None)
        Task.objects.exclude(next_try_at=None).update(next_try_at=timezone.now())
        self.work()
        self.after_job()

    def answer(self):
        """Staff rule on whatever waits for them, and say what is so."""
        for who, case in self._open():
            if case.state == "lookalike":
                self._rule_on_faces(who, case)
                self._do(retries.retry, case)
            for task in case.tasks.filter(done_at=None):
                with suppress(*REFUSALS):
                    self._answer_for(who, task)

    def obey(self):
        self.wait()
        for who, case in self._open():
            for task in case.tasks.filter(system="set", done_at=None):
                with suppress(NotNowError):
                    self.owner.obey(Notes(task.id).on_files().waiting, (who, f"{who}-2"))

    def keep_archives(self):
        self.index()
        found = TrainingSet.named("set")
        keys = [group.key for group in unread.groups_in(found)]
        unread.rule(actor=self.engineer, training_set=found, unknown=keys)

    def finish(self):
        """Everybody does as they are told. Then nothing may be left waiting."""
        with suppress(NotNowError):
            self.owner.mount()
        for _ in range(6):
            if not any(case.approved_by for _, case in self._open()):
                return
            if any("mounted" in cause for cause in Task.objects.values_list("cause", flat=True)):
                self.index()
            if not TrainingSet.named("set").is_ready:
                self.index()
            self.obey()
            with suppress(*REFUSALS):
                self.answer()
            self.wait()
        stuck = [
            (c.state, [t.cause for t in c.tasks.all()]) for _, c in self._open() if c.approved_by
        ]
        assert not stuck, f"An erasure waits for good: {stuck}"

    def _open(self):
        cases = {who: Case.objects.get(id=case.id) for who, case in self.requests.items()}
        return [(who, case) for who, case in cases.items() if case.is_open]

    def _do(self, step, case, **given):
        step(actor=self.dpo, case_id=case.id, **given)
        case.refresh_from_db()

    def _shows(self, who, name):
        return self.owner.whose.get(self.owner.files().get(self.owner.named(name))) == who

    def _rule_on_faces(self, who, case):
        """They see the photos as they are now, so the index must be up to date."""
        self.index()
        for found in discover(case).undecided:
            theirs = [file.id for file in found.files if file.faces and self._shows(who, file.name)]
            verdict = "some_photos" if theirs else "someone_else"
            if person_of(found.identifier or "") == who:
                verdict = "same_person"
            if not self.owner.is_mounted:
                raise NotNowError
            self._do(lookalikes.decide, case, person_id=found.id, verdict=verdict, photos=theirs)

    def _answer_for(self, who, task):
        if task.system == _OTHER_SYSTEM:
            done = {"outcome": "erased", "identifiers": tasks.identifiers_of(task.case)}
            tasks.complete(actor=self.dpo, task_id=task.id, **done)
            return
        keys = {True: [], False: []}
        for match in Notes(task.id).undecided():
            (record,) = match.records
            if self.owner.named(record.id) in self.owner.files():
                keys[self._shows(who, record.id)].append(match.key)
        match_rulings.rule(actor=self.dpo, task_id=task.id, theirs=keys[True], others=keys[False])


class SetJudge:
    """`_known` has what a census has seen under its true person's label."""

    def __init__(self, office):
        self._office, self.signings, self.not_found, self.doubted = office, set(), set(), set()
        self._known, self._counted_at, self._before = set(), None, None
        self._links, self._back, self._machine = set(), {}, office.installation
        self._counted, self._tries = None, {}
        office.after_job = self.check

    def check(self):
        owner = self._owner = self._office.owner
        if self._machine is not self._office.installation:
            # A restore loses what the index knew, but for a task's own notes.
            self._machine = self._office.installation
            self._known = {held for held in self._known if self._is_sealed(owner.whose[held])}
        now = (owner.files(), set(owner.rows()))
        if self._before and self._before[2] == owner.changes:
            self._check_losses(*self._before[:2], *now)
        self._before = (*now, owner.changes)
        indexed = TrainingSet.named("set").details.indexed
        if indexed and indexed.at != self._counted_at:
            self._counted_at, self._counted = indexed.at, owner.changes
            self._note_census()
        self._check_lists()
        for who, case in self._office.requests.items():
            self._check_request(who, Case.objects.get(id=case.id))

    def _note_census(self):
        owner = self._owner
        filed = owner.filed()
        linked = {label for held, label in filed if held in self._known}
        for held, label in filed:
            # Their number has passed to somebody else, so only its face ties a photo to them.
            if owner.kind == "rec" and self._is_sealed(label) and label not in linked:
                continue
            if owner.whose.get(held) == label and not self._is_erased(label, "certified"):
                self._known.add(held)
            elif owner.kind != "rec" and self._is_erased(label, "certified"):
                self._back.setdefault(label, set()).update(
                    [held] * (owner.whose.get(held) == label)
                )
        there = self._known.intersection(owner.files().values())
        self._links |= {h for h in there & owner.hard_linked() if self._is_sealed(owner.whose[h])}

    def _state(self, who):
        case = self._office.requests.get(who)
        return Case.objects.get(id=case.id).state if case else "received"

    def _is_erased(self, who, *states):
        return (
            self._state(who) in states
            if states
            else self._state(who) not in ("received", "not_found")
        )

    def _is_sealed(self, who):
        return self._is_erased(who) and self._state(who) != "sealing"

    def _check_losses(self, files, rows, files_now, rows_now):
        """What lay under an erased label, and was never seen as another's, counts as theirs."""
        whose, erased = self._owner.whose, set(filter(self._is_erased, CAST))
        for name in files.keys() - files_now.keys():
            held = files[name]
            is_taken = held not in self._known and self._owner.was_under(held) & erased
            is_copy = held in files_now.values() and self._owner.was_under(held) & erased
            assert whose.get(held) in erased or is_taken or is_copy, f"{name} is deleted."
        for name, label in rows - rows_now:
            assert person_of(label) in erased or name not in files_now, f"A row of {label} is lost."
        assert all(files[name] == held for name, held in files_now.items()), "A file is changed."

    def _check_lists(self):
        """The same holds for what the owner is told to delete, while that is up to date."""
        owner = self._owner
        for who, case in self._office.requests.items() if self._counted == owner.changes else ():
            for task in Task.objects.filter(
                case=case.id, system="set", tries__gt=self._tries.get(who, 0)
            ):
                self._tries[who] = task.tries
                for name in tasks.listed_records(task):
                    held = owner.files().get(owner.named(name))
                    is_anothers = held in self._known and not self._is_erased(owner.whose[held])
                    is_copy = list(owner.files().values()).count(held) > 1
                    assert is_copy or not is_anothers, (
                        f"The owner is told to delete {name} for {who}."
                    )

    def _left_of(self, who):
        """What Vestige must know for theirs, and what only their face gives away."""
        owner = self._owner
        theirs = {held for held in owner.files().values() if owner.whose.get(held) == who}
        filed = {held for held, label in owner.filed() if label == who and owner.kind != "rec"}
        certain = theirs & (self._known | filed)
        return certain, {held for held in theirs - certain if held.startswith(b"\x89PNG")}

    def _check_request(self, who, case):
        certain, by_face = self._left_of(who)
        if case.state == "not_found" and case.id not in self.not_found:
            self.not_found.add(case.id)
            assert not certain, f"{who} is told that there is no record of them."
        if case.state == "pending" and case.tasks.filter(system="set", done_at=None):
            progress = outcomes.wording_for(case, Kind.INTERIM)["progress"]
            assert "Not yet done: Destroy our copies" in progress, "A letter says too much."
        if not (certificate := Certificate.objects.filter(case=case).first()):
            return
        if case.id not in self.signings:
            self.signings.add(case.id)
            self._check_signing(who, certificate, certain, by_face)
        if self._back.get(who, set()).intersection(self._owner.files().values()):
            assert doubts.IN_A_TRAINING_SET in doubts.doubts(certificate), "A doubt is missing."
            self.doubted.add(case.id)

    def _check_signing(self, who, certificate, certain, by_face):
        owner, text = self._owner, certificate.read().decode()
        assert not certain, f"{who} is certified, and files of theirs are in the set."
        if owner.kind == "manifest":
            rows = [name for name, label in owner.rows() if label == who]
            kept = [name for name in rows if owner.whose.get(owner.files().get(name), who) == who]
            assert not kept, f"{who} is certified, and has a row."
        owed = {
            ("not compared with you", "may have missed you"): by_face,
            ("that stay, and that may hold you",): who in map(owner.whose.get, owner.archived()),
            ("linked to a copy",): who
            in map(owner.whose.get, self._links & owner.linked_outside()),
        }
        letter = certificate.case.notices.get(kind="completed").letter.body
        for phrases in (phrases for phrases, is_owed in owed.items() if is_owed):
            for said in (text, letter):
                assert any(phrase in said for phrase in phrases), f"It does not say {phrases}."


def by_chance(seed):
    chance = random.Random(seed)

    def one(options):
        return chance.choice(sorted(options) or [""])

    def steps(office):
        kind = KINDS[seed % 4] if seed % 3 else KINDS[seed % 2]
        yield "begin", (kind, kind in KINDS[:2] and chance.random() < 0.5)
        owner, labels = office.owner, [*CAST, "ann-2", ".trash"]
        first = chance.choice(("ann", "ann", "bob"))

        def somebody():
            return chance.choice((first, first, first, *CAST))

        def a_file(suffix=""):
            who = somebody()
            return one(n for n in owner.names(suffix) if owner.whose[owner.files()[n]] == who)

        changes = {
            "add": (
                3,
                lambda: (
                    who := somebody(),
                    chance.choice((who, f"{who}-2")) if kind != "rec" else who,
                ),
            ),
            "add_sidecar": (2, lambda: (a_file(".png"),)),
            "delete": (2, lambda: (a_file(),)),
            "move": (5, lambda: (a_file(), one(labels), chance.random() < 0.3)),
            "relabel": (1, lambda: (somebody(),)),
            "drop_rows": (2, lambda: (somebody(),)),
            "list_twice": (2, lambda: (a_file(".png"), one(CAST))),
            "link": (2, lambda: (a_file(), chance.random() < 0.5)),
            "pack": (1, tuple),
            "unmount": (1.5, lambda: (chance.randrange(2),)),
        }
        staff = {"index": 1, "ask": 1, "wait": 5, "answer": 2, "obey": 3}
        staff |= {"back_up": 0.3, "restore": 0.5}
        impossible = {"drop_rows", "list_twice"} if kind != "manifest" else set()
        impossible |= {"link", "unmount"} if owner.is_packed else set()
        impossible |= {"add_sidecar", "move", "relabel", "pack"} if kind == "rec" else set()
        changes = {action: how for action, how in changes.items() if action not in impossible}
        asks_at = chance.randrange(STEPS - 2)
        for number in range(STEPS):
            if number == asks_at:
                yield "ask", (first, chance.random() < 0.3)
            elif not owner.is_mounted and chance.random() < 0.25:
                yield "behind_our_back", ("mount",)
            elif owner.is_mounted and chance.random() < 0.45:
                (action,) = chance.choices(list(changes), [w for w, _ in changes.values()])
                yield "behind_our_back", (action, *changes[action][1]())
            else:
                staff["keep_archives"] = 5 * any(n.endswith(".tgz") for n in owner.files())
                (action,) = chance.choices(list(staff), list(staff.values()))
                given = {
                    "ask": (somebody(), chance.random() < 0.3),
                    "back_up": ("first",),
                    "restore": ("first",),
                }
                yield action, given.get(action, ())
        yield "finish", ()

    return steps
