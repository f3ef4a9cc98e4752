"""Requests that share one erasure."""

from datetime import timedelta

import pytest
from django.test import override_settings
from django.utils import timezone

from tests.service.steps import decide, do, enrol, filed, photos_of, work
from tests.service.test_faults import QUICKLY, live, train_on_everybody
from tests.tiny import TinyEraser
from unlearning.errors import InputError
from vestige.cases.models import Case
from vestige.ledger.models import Entry
from vestige.workflow.casework.handling import holds
from vestige.workflow.casework.planning import approval, retries


def approved(*numbers, **plan):
    train_on_everybody()
    return [do(approval.approve, filed(f"orl-{n}"), **(QUICKLY | plan)) for n in numbers]


def states(*cases):
    work()
    return [work(case).state for case in cases]


def candidates(*cases):
    return [case.reports.last().candidate.number for case in cases]


@pytest.mark.slow
def test_one_model_is_released_for_all_once_each_is_accepted(gallery, client_of):
    first, second = cases = approved(21, 22)
    (other,) = approved(23, settings={"steps": 1})
    assert states(first, second, other) == ["in_review", "in_review", "erasing"]
    assert candidates(*cases) == [2, 2]
    decide(first, "qualify")
    assert (states(*cases), live().number) == (["accepted", "in_review"], 1)
    assert f"pass for {second}" in client_of("dpo").get(first.get_absolute_url()).text
    decide(second, "again")
    work()
    decide(second, "qualify")
    assert states(first, second, other) == ["certified", "certified", "in_review"]
    for case in cases:
        erased = case.certificate.content.erased_model
        assert (erased.after_sha256, erased.attempts) == (live().sha256, 1)
        assert "The same run erased 2 people" in " ".join(erased.notes)
        assert Entry.objects.filter(case_id=case.id, action="model.released").count() == 1
    page = client_of("dpo").get(live().model.get_absolute_url()).text
    assert all(case.reference in page for case in cases)


def test_after_a_rejection_each_goes_on_alone(gallery):
    first, second, third = cases = approved(21, 22, 23)
    work()
    decide(first, "qualify")
    decide(second, "reject")
    assert states(*cases) == ["in_review", "rejected", "erasing"]
    assert (candidates(*cases), first.reports.last().attempt, live().number) == ([3, 2, 2], 2, 1)
    assert not third.reports.get().awaits_review


def test_a_hold_keeps_the_person_in_the_model_and_nobody_waiting(gallery):
    first, second = approved(21, 22)
    work()
    decide(second, "qualify")
    review_on = timezone.localdate() + timedelta(9)
    do(holds.place_hold, second, ground="claims", until=review_on, reason="A suit.")
    assert states(first, second) == ["in_review", "erasing"]
    assert candidates(first, second) == [3, 2]


def test_nothing_is_released_while_a_companion_has_a_lookalike(gallery):
    cases = approved(21, 22)
    work()
    enrol("a second record", photos_of("orl-22")[3:6])
    for case in cases:
        decide(case, "qualify")
    assert (states(*cases), live().number) == (["accepted", "lookalike"], 1)


def test_the_urgent_go_first_and_wait_for_nobody_else(gallery):
    *later, urgent = cases = approved(21, 22, 23, 24)
    Case.objects.filter(id=urgent.id).update(due=timezone.localdate() + timedelta(3))
    assert states(*cases) == ["erasing", "erasing", "erasing", "in_review"]
    decide(urgent, "reject")
    with override_settings(BATCH_SIZE=2):
        assert states(*later) == ["in_review", "in_review", "erasing"]


@pytest.mark.parametrize("trouble", ["stopped", "unfit"])
def test_a_companions_trouble_does_not_fail_the_request(gallery, monkeypatch, trouble):
    (first, second), original = approved(21, 22), TinyEraser.erase

    def troubled(*arguments, subjects, **named):
        if len(subjects) > 1 and trouble == "unfit":
            raise InputError("The second cannot be erased.")
        if len(subjects) > 1:
            do(retries.cancel, second)
        return original(*arguments, subjects=subjects, **named)

    monkeypatch.setattr(TinyEraser, "erase", staticmethod(troubled))
    work()
    first.jobs.update(not_before=None)
    assert states(first, second) == ["in_review", "erasing"]
    assert not second.reports.exists()
