"""Whatever is done to one person's requests, in any order, they are answered and told.

Whatever slip is made on the way, it can be undone, and it ends in their certificate alone.
"""

import os
import sys
import uuid
from contextlib import suppress
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests import tiny
from tests.service.steps import do, enrol, settled, unverified, user, verified, work
from vestige.cases.case_file import Details
from vestige.cases.deadlines import worded
from vestige.cases.discovery import discover
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import pseudonym_of
from vestige.ledger.models import Entry
from vestige.notices.models import Notice
from vestige.workflow.casework import delivery
from vestige.workflow.casework.arrival.filing import find_person
from vestige.workflow.casework.endings import closing, duplicates, purging
from vestige.workflow.casework.endings.reopening import reopen
from vestige.workflow.casework.handling import attachments, clocks, corrections, holds
from vestige.workflow.casework.matching import lookalikes, search, wrong_person
from vestige.workflow.casework.planning.approval import approve

WHICH, DAYS, LAWS = st.integers(0, 5), st.integers(0, 40), st.sampled_from(["gdpr", "ccpa"])
SENDERS = st.sampled_from(["confirmed", "confirmed", "by letter", "unconfirmed", "stranger"])
ANSWERS = ("refusal", "withdrawal", "completed")
BYSTANDER, FACE = "orl-21", 1


class Office(RuleBasedStateMachine):
    def __init__(self, on_day):
        super().__init__()
        self.on_day, self.day, self.subject = on_day, 0, str(uuid.uuid4())
        self.ids, self.strangers, self.seen = [], set(), {}
        on_day(0)
        enrol(self.subject, [tiny.photo(FACE, f"{self.subject} {n}") for n in range(2)])

    def case(self, which):
        return Case.objects.get(id=self.ids[which % len(self.ids)])

    def attempt(self, step, which, **given):
        with suppress(ConflictError, InputError):
            do(step, self.case(which), **given)

    @initialize(first=st.tuples(SENDERS, DAYS, LAWS), second=st.tuples(SENDERS, DAYS, LAWS))
    def begin(self, first, second):
        self.file(*first)
        self.file(*second)

    @rule(sender=SENDERS, days=DAYS, law=LAWS)
    def file(self, sender, days, law):
        email = {"by letter": "", "stranger": f"{uuid.uuid4()}@example.org"}.get(
            sender, "z@example.org"
        )
        received = timezone.localdate() - timedelta(days)
        details = Details(identifier=self.subject, email=email)
        case = unverified("", details=details, received=received, regime=law)
        self.ids.append(case.id)
        if sender == "stranger":
            self.strangers.add(case.id)
        elif sender != "unconfirmed":
            verified(case, identifier=self.subject)

    @rule(is_searched=st.booleans())
    def mistype(self, is_searched):
        case = unverified("", details=Details(identifier=BYSTANDER, email="z@example.org"))
        self.ids.append(verified(case, identifier=BYSTANDER).id)
        self.attempt(attachments.add_photos, -1, photos=[tiny.photo(FACE, "selfie")])
        if is_searched:
            self.attempt(search.begin, -1)
            work()
        with pytest.raises(ConflictError):
            do(approve, case)

    @rule()
    def rule_wrongly(self):
        for case in self.mistyped().open().exclude(person_id=None):
            with suppress(ConflictError):
                do(wrong_person.confirm_photos, case)
                for found in discover(case).undecided:
                    do(lookalikes.decide, case, person_id=found.id, verdict="same_person")

    @rule()
    def undo_slips(self):
        for case in self.mistyped().filter(state="duplicate", is_purged=False):
            do(reopen, case, reason="It was merged by mistake.")
        for case in self.mistyped().filter(is_purged=False):
            if case.hold:
                do(holds.lift_hold, case)
            do(wrong_person.unmatch, case, identifier=self.subject, note="Mistyped.")
            if case.is_open:
                verified(case, identifier=self.subject)

    @rule(which=WHICH)
    def open_again(self, which):
        self.attempt(reopen, which, reason="It was closed by mistake.")

    def mistyped(self):
        return self.cases().filter(claimed=pseudonym_of(BYSTANDER))

    @rule(which=WHICH, is_posted=st.booleans())
    def extend(self, which, is_posted):
        self.attempt(clocks.extend, which, reason="Many systems.")
        if is_posted:
            self.post(which)

    @rule(which=WHICH)
    def post(self, which):
        for notice in self.case(which).notices.waiting():
            delivery.mark_sent(actor=user("dpo"), notice_id=notice.id)

    @rule(which=WHICH, step=st.integers(1, 3))
    def merge(self, which, step):
        staying = self.case(which + step).dealt_with_under
        self.attempt(duplicates.merge, which, original=staying)
        assert self.case(which + step).dealt_with_under.due <= staying.due or staying == self.case(
            which
        )

    @rule(which=WHICH)
    def hold_or_lift(self, which):
        if self.case(which).hold:
            self.attempt(holds.lift_hold, which)
        else:
            until = timezone.localdate() + timedelta(9)
            self.attempt(holds.place_hold, which, ground="claims", until=until, reason="A suit.")

    @rule(which=WHICH)
    def withdraw(self, which):
        case, confirmed = self.case(which), self.confirmed_and_unanswered()
        with suppress(ConflictError):
            closing.withdraw(actor=None, case_id=case.as_its_sender_sees_it.id)
        assert case.verified_at or self.confirmed_and_unanswered() == confirmed

    @rule(which=WHICH, days=DAYS, law=LAWS)
    def correct(self, which, days, law):
        received = timezone.localdate() - timedelta(days)
        self.attempt(corrections.correct, which, received=received, regime=law, note="Misread.")

    @rule(days=st.integers(1, 20))
    def wait(self, days):
        self.day += days
        self.on_day(self.day)
        purging.purge_due()

    def cases(self):
        return Case.objects.filter(id__in=self.ids)

    def confirmed_and_unanswered(self):
        return {c.id for c in self.cases() if c.verified_at and c.dealt_with_under.is_open}

    @invariant()
    def no_date_moves_unsaid(self):
        for case in self.cases():
            main = case.as_its_sender_sees_it
            lines = Entry.objects.filter(case_id=main.id, action__startswith="deadline.").count()
            was_under, was_due, had_lines = self.seen.get(case.id, (main.id, main.due, lines))
            self.seen[case.id] = main.id, main.due, lines
            if main.is_open and main.due != was_due:
                assert lines > had_lines or was_under != main.id
                dated = case.notices.standing().exclude(promises=None).exclude(kind="hold")
                assert worded(main.due) in dated.last().letter.body

    @invariant()
    def no_waiting_notice_is_out_of_date(self):
        for notice in Notice.objects.waiting().filter(case__in=self.ids):
            assert notice.kind in (*ANSWERS, "duplicate") or notice.case.dealt_with_under.is_open
            if notice.promises and notice.promises < timezone.localdate():
                assert f"by {worded(notice.promises)}" not in notice.letter.body

    @invariant()
    def whoever_is_confirmed_gets_the_outcome_and_a_stranger_learns_nothing(self):
        for case in self.cases().filter(is_purged=False):
            if case.id in self.strangers:
                assert case.with_followers() == [case] == [case.dealt_with_under]
            elif case.verified_at and not case.dealt_with_under.is_open:
                since = Entry.objects.filter(action="request.reopened").filter(
                    case_id__in=[case.id, case.dealt_with_under.id]
                )
                answers = case.notices.standing().filter(kind__in=ANSWERS)
                if reopened := since.last():
                    answers = answers.filter(created_at__gt=reopened.at)
                assert answers.count() == 1
        assert not any(c.dealt_with_under.is_open for c in self.cases().filter(is_purged=True))

    def teardown(self):
        if not self.ids or sys.exception():
            return
        self.undo_slips()
        for case in self.cases().open().exclude(hold=""):
            do(holds.lift_hold, case)
        for case in self.cases().open().filter(verified_at=None):
            do(closing.refuse, case, ground="unproved", reason="No proof came.")
        self.file("confirmed", 0, "gdpr")
        main = self.cases().open().get(person_id__isnull=False)
        for case in self.cases().open().exclude(id=main.id):
            do(duplicates.merge, case, original=main)

        assert settled(do(approve, work(do(search.begin, main)))).state == "certified"
        assert (find_person(self.subject), self.cases().open().count()) == (None, 0)
        assert (find_person(BYSTANDER).state, find_person(BYSTANDER).photos.count()) == (
            "enrolled",
            3,
        )
        self.whoever_is_confirmed_gets_the_outcome_and_a_stranger_learns_nothing()


@pytest.mark.slow
def test_in_any_order_nobody_goes_unanswered_and_no_date_moves_unsaid(gallery, on_day):
    chosen = settings(
        max_examples=int(os.environ.get("ORDERS", "12")),
        stateful_step_count=20,
        deadline=None,
        derandomize=True,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(lambda: Office(on_day), settings=chosen)
