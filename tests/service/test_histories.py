"""No sequence of ordinary actions makes a certificate or a letter untrue. See tests/histories."""

import pytest
from django.core.management import call_command

from tests.histories.chance import OF_A_SET, UntrueError, by_chance, live_through
from tests.histories.faults import FAULTS
from tests.service.installations import Installation

SEEDS = [*range(6), *(pytest.param(seed, marks=pytest.mark.slow) for seed in (6, 7, 8, 9, 94))]


@pytest.fixture(scope="module")
def empty(tmp_path_factory):
    with Installation(tmp_path_factory.mktemp("empty")) as installation:
        with installation.active():
            call_command("migrate", verbosity=0)
        yield installation


@pytest.fixture
def live(empty, tmp_path):
    return lambda history, *world: live_through(lambda office: history, empty, tmp_path, *world)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_a_history_by_chance_stays_true(seed, empty, tmp_path):
    tally = live_through(by_chance(seed), empty, tmp_path)

    assert sum(count for (_, outcome), count in tally.items() if outcome == "done") >= 10


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(4), 38, 356, 512, 863])
def test_a_sets_owner_makes_nothing_untrue(seed, empty, tmp_path):
    tally = live_through(OF_A_SET.by_chance(seed), empty, tmp_path, OF_A_SET)

    assert tally["finish", "done"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_known_history_stays_true_until_its_fault_is_put_back(fault, live):
    tally = live(*(given := (FAULTS[fault].history, FAULTS[fault].world)))
    assert tally["erase", "done"] + tally["finish", "done"] * tally["certificates", "signed"] >= 1

    with FAULTS[fault].put_back(), pytest.raises(UntrueError) as caught:
        live(*given)
    assert isinstance(caught.value.cause, AssertionError)


def test_old_weights_are_refused_but_for_a_copy_that_is_a_fact(live):
    tally = live(FAULTS["old weights come back"].history)

    refused = {action for action, outcome in tally if outcome == "refused"}
    assert refused == {"confirm", "give_base", "admit", "register"}
    assert tally["certificates", "doubted"] == 1


def test_a_rollback_takes_its_versions_threshold_along(live):
    tally = live(
        [
            *(("register", ("gate", "v1", [], True)), ("hold", ("gate",))),
            *(("admit", ("gate", "v2", [], None, 0.9)), ("roll_back", ("gate", "v1"))),
        ]
    )

    assert tally["roll_back", "done"] == 1


def test_a_model_that_saw_nobody_speaks_for_those_who_enrol_later(live):
    tally = live(
        [
            *(("register", ("gate", "v1", [], True)), ("enrol", ("ann-01", "gate", "unknown"))),
            *(("approve", ("ann-01",)), ("work", ())),
        ]
    )

    assert tally["certificates", "signed"] == 1


def test_an_erasure_that_drew_on_somebodys_photos_has_learnt_from_them(live):
    tally = live(
        [
            *(("register", ("gate", "v1")), ("enrol", ("ann-01", "gate", "train"))),
            *(("enrol", ("bob-02", "gate", "unknown")), ("erase", ("ann-01",))),
            *(("declare", ("gate", "v1", ["ann-01"], True)), ("approve", ("bob-02",))),
            ("work", ()),
        ]
    )

    assert (tally["declare", "done"], tally["certificates", "signed"]) == (1, 1)


def test_a_restore_copes_with_somebody_who_came_back_and_left_again(live):
    again = ("enrol", ("ann-01", "gate", "enrolled", True))
    tally = live(
        [
            *(("register", ("gate", "v1", [], True)), again, ("back_up", ("first",))),
            *(("erase", ("ann-01",)), again, ("file", ("ann-01",)), ("restore", ("first",))),
        ]
    )

    assert (tally["enrol", "done"], tally["restore", "done"]) == (2, 1)


@pytest.mark.parametrize("row", ["ann-01", "ANN_1"])
def test_a_letter_that_found_nothing_tells_of_a_later_list(live, row):
    tally = live(
        [
            *(("register", ("gate", "v1", [], True)), ("approve", ("ann-01",))),
            ("declare", ("gate", "v1", [row])),
        ]
    )

    assert (tally["no record", "sent"], tally["declare", "done"]) == (1, 1)


def test_nobody_is_told_of_no_record_by_a_request_whose_details_are_lost(live):
    tally = live(
        [
            *(("register", ("gate", "v1", ["ann-01"], True)), ("back_up", ("first",))),
            *(("file", ("ann-01",)), ("restore", ("first",)), ("answer", ("ann-01",))),
        ]
    )

    assert (tally["answer", "refused"], tally["no record", "sent"]) == (1, 0)


@pytest.mark.slow
def test_a_pending_erasure_goes_on_if_a_restore_loses_the_weights_that_held_it_up(live):
    tally = live(
        [
            *(("register", ("gate", "v1")), ("back_up", ("first",))),
            *(("enrol", ("ann-01", "gate")), ("erase", ("ann-01",)), ("hold", ("gate",))),
            *(("enrol", ("bob-02", "gate", "train")), ("erase", ("bob-02",))),
            *(("restore", ("first",)), ("work", ())),
        ]
    )

    assert (tally["restore", "done"], tally["certificates", "signed"]) == (1, 2)


@pytest.mark.slow
def test_remarks_whose_job_a_restore_lost_hold_up_no_certificate(live):
    tally = live(
        [
            *(("register", ("gate", "v1", [], True)), ("enrol", ("ann-01", "gate"))),
            *(("enrol", ("bob-02", "gate")), ("erase", ("bob-02",)), ("back_up", ("first",))),
            ("register_set", ("set", "gate", ["bob-02"], False)),
            *(("restore", ("first",)), ("erase", ("ann-01",))),
        ]
    )

    assert tally["certificates", "signed"] == 2


@pytest.mark.slow
def test_shards_are_erased_from_in_any_order_and_come_back_from_a_backup(live):
    enrolling = [("enrol", (who, "gate", "train")) for who in ("ann-01", "bob-02", "cy-3")]
    tally = live(
        [
            *(("register", ("gate", "v1")), *enrolling, ("erase", ("cy-3",))),
            *(("shard", ("gate", (2,))), ("back_up", ("first",)), ("erase", ("ann-01",))),
            *(("restore", ("first",)), ("erase", ("bob-02",))),
        ]
    )

    assert (tally["certificates", "signed"], tally["certificates", "exact"]) == (3, 2)


def test_an_erased_persons_files_that_came_back_are_not_said_to_be_searched(live):
    tally = live(
        [
            *(("register", ("gate", "v1", [], True)), ("enrol", ("ann.other", "gate"))),
            *(("erase", ("ann.other",)), ("enrol", ("ann-01", "gate"))),
            *(("register_set", ("set", "gate", ["ann.other"], False)), ("erase", ("ann-01",))),
        ]
    )

    assert tally["certificates", "signed"] == 2


def test_a_version_that_shards_replaced_comes_back_with_its_own_threshold(live):
    tally = live(
        [
            *(("register", ("gate", "v1")), ("admit", ("gate", "v2", [], None, 0.9))),
            *(("hold", ("gate",)), ("shard", ("gate",)), ("admit", ("gate", "v3", [], "v2", 0.7))),
            ("roll_back", ("gate", "v2")),
        ]
    )

    assert tally["shard", "done"] == tally["roll_back", "done"] == 1


def test_a_request_whose_file_a_restore_lost_takes_its_identifier_from_the_record(live):
    tally = live(
        [
            *(("register", ("gate", "v1", [], True)), ("enrol", ("ann-01", "gate", "enrolled"))),
            *(("back_up", ("early",)), ("file", ("ann-01",)), ("restore", ("early",))),
            *(("register_set", ("set", "gate", ["ann-01"], False)), ("answer", ("ann-01",))),
            ("work", ()),
        ]
    )

    assert tally["certificates", "signed"] == 1


@pytest.mark.slow
def test_an_erasure_that_gives_weights_without_somebody_who_waits_has_them_scanned_again(live):
    tally = live(
        [
            *(("register", ("gate", "v1")), ("shard", ("gate",))),
            *(("register_set", ("set", "gate", ["ann-01", "cy-003"])), ("hold", ("gate",))),
            *(("shard", ("gate",)), ("erase", ("ann-01",)), ("erase", ("cy-003",))),
        ]
    )

    assert tally["certificates", "signed"] == 2


def test_a_doubt_stays_once_the_checkpoint_that_raised_it_is_deleted(live):
    tally = live(
        [
            *(("register", ("gate", "v1", [], True)), ("enrol", ("ann-01", "gate"))),
            *(("keep_checkpoint", ("gate", "v1")), ("shard", ("gate",)), ("erase", ("ann-01",))),
            *(("declare", ("gate", "v1", ["ann-01"])), ("clear_checkpoints", ())),
        ]
    )

    assert tally["certificates", "signed"] == tally["certificates", "doubted"] == 1


def test_a_doubt_stays_once_the_door_that_had_fetched_the_weights_is_retired(live):
    tally = live(
        [
            *(("register", ("gate", "v1", [], True)), ("deploy", ("door", "gate", "v1"))),
            *(("admit", ("gate", "v2")), ("fetch", ("door",)), ("admit", ("gate", "v3"))),
            *(("enrol", ("ann-01", "gate")), ("erase", ("ann-01",))),
            *(("declare", ("gate", "v2", ["ann-01"])), ("retire", ("door",))),
        ]
    )

    assert tally["certificates", "signed"] == tally["certificates", "doubted"] == 1
