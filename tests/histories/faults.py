"""Ways to an untrue certificate: the history that takes each, and how to put its fault back.

A test that cannot find these would show nothing by passing.
"""

from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from unittest import mock

from tests.histories.chance import OF_A_SET, OF_MODELS, World
from vestige.cases import exclusions
from vestige.certificates import doubts
from vestige.gallery.models import Person
from vestige.intake.training_lists import Matching
from vestige.provenance import near_misses
from vestige.provenance.hashes import unpacked
from vestige.training_sets import absence, ownership
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.workflow import replay
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.systems import connector_tasks
from vestige.workflow.erasure import statements
from vestige.workflow.training_sets import unread


@dataclass(frozen=True)
class Fault:
    history: list
    patches: list
    world: World = OF_MODELS

    @contextmanager
    def put_back(self):
        with ExitStack() as stack:
            for owner, name, faulty in self.patches:
                stack.enter_context(mock.patch.object(owner, name, faulty))
            yield


def _nothing(*_):
    return None


def _rows_of(is_kept):
    whole = Matching.rows.fget

    def rows(matching):
        every = whole(matching)
        return every[[i for i, p in enumerate(unpacked(every["pseudonym"])) if is_kept(p)]]

    return property(rows)


def _is_enrolled(pseudonym):
    return Person.objects.filter(pseudonym=pseudonym).exists()


def _doubts_but(*dropped):
    whole = doubts.doubts
    return lambda *given: [doubt for doubt in whole(*given) if doubt not in dropped]


_CLEAN = ("register", ("gate", "v1", [], True))
_TRAINED = [("register", ("gate", "v1", ["ann-01"], True)), ("enrol", ("ann-01", "gate", "train"))]
_ENROL, _ERASE = ("enrol", ("ann-01", "gate", "enrolled")), ("erase", ("ann-01",))


def _owner(*action):
    return "behind_our_back", action


def _of_a_set(kind, may_delete, steps, *patches):
    return Fault([("begin", (kind, may_delete)), *steps, ("finish", ())], list(patches), OF_A_SET)


_ASK, _WAIT = ("ask", ("ann",)), ("wait", ())

FAULTS = {
    "a file is known only by where it is filed": _of_a_set(
        *("manifest", False, [_ASK, _WAIT, _owner("drop_rows", "ann"), _WAIT]),
        (ownership.Ownership, "_traced", lambda self, file, people: file),
        (ownership.Ownership, "_with_claims", lambda self, same, *_: same),
    ),
    "an unmounted volume is a deletion": _of_a_set(
        *("folders", False, [_ASK, _WAIT, _owner("unmount"), _WAIT]),
        (absence, "check_is_there", lambda *_, **__: None),
    ),
    "an archive goes unnoticed": _of_a_set(
        *("folders", True, [_owner("pack"), _ASK, _WAIT]),
        (unread, "unreadable", lambda index: []),
    ),
    "no census comes before the signature": _of_a_set(
        *("folders", True, [("ask", ("ann", True)), _WAIT, _WAIT, _owner("add", "ann")]),
        (connector_tasks, "look_in_sets", _nothing),
    ),
    "a file that two people claim is deleted": _of_a_set(
        *("folders", True, [_ASK, _owner("move", "bob/1.png", "ann"), _WAIT]),
        (ownership, "_few", lambda people: ()),
    ),
    "a number is taken for an identity": _of_a_set(
        *("rec", False, [_ASK, ("obey", ()), _WAIT, ("answer", ()), ("ask", ("bob",)), _WAIT]),
        (ownership, "renumbered", lambda files, *_: files),
        (ownership, "_few", lambda people: ()),
    ),
    "a misspelt list clears somebody": Fault(
        [_CLEAN, _ENROL, ("admit", ("gate", "v2", ["ANN_1"])), _ERASE],
        [(near_misses, "plain_forms", lambda identifier: {identifier})],
    ),
    "a list forgets those not yet enrolled": Fault(
        [_TRAINED[0], _ENROL, _ERASE],
        [(Matching, "rows", _rows_of(lambda p: _is_enrolled(p) or p in exclusions.barred()))],
    ),
    "a restore forgets a declaration": Fault(
        [
            *(_CLEAN, _ENROL, ("back_up", ("first",)), ("declare", ("gate", "v1", ["ann-01"]))),
            *(("restore", ("first",)), _ERASE),
        ],
        [(replay, "_put_provenance", _nothing)],
    ),
    "a merge forgets a held version": Fault(
        [
            *(_CLEAN, _ENROL, ("enrol", ("ann.other", "gate", "train")), ("hold", ("gate",))),
            *(("deploy", ("door", "gate", "v1")), ("admit", ("gate", "v2")), _ERASE),
        ],
        [(lookalikes, "enter_rulings", _nothing)],
    ),
    "old weights come back": Fault(
        [
            *(*_TRAINED, ("admit", ("gate", "v2")), _ERASE, ("deploy", ("door", "gate", "v1"))),
            *(("deploy", ("yard", "gate", "v2")), ("confirm", ("yard", "v1"))),
            *(("give_base", ("gate", "v1")), ("admit", ("gate", "v3", [], "v1"))),
            ("register", ("lobby", "v1", [], True)),
        ],
        [
            (exclusions, "check_holds_nobody_erased", _nothing),
            (doubts, "doubts", _doubts_but(doubts.FOUND_LATE, doubts.HELD_NOW)),
        ],
    ),
    "a list forgets those already certified": Fault(
        [_CLEAN, _ENROL, _ERASE, ("declare", ("gate", "v1", ["ann-01"]))],
        [(Matching, "rows", _rows_of(lambda p: p not in exclusions.barred()))],
    ),
    "checkpoints are nobody's business": Fault(
        [*_TRAINED, ("keep_checkpoint", ("gate", "v1")), _ERASE, ("work", ())],
        [(CheckpointFolder, "weights", {})],
    ),
    "training anew goes unsaid": Fault(
        [
            *(*_TRAINED, ("deploy", ("door", "gate", "v1")), _ERASE, ("admit", ("gate", "v2"))),
            *(("confirm", ("door", "v2")), ("work", ())),
        ],
        [(statements, "is_trained_anew", lambda *_: False)],
    ),
}
