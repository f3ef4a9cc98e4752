from datetime import date, timedelta

import pytest
from django.utils import timezone
from pypdf import PdfReader

from tests.service.steps import (
    MEMBER,
    STRANGER,
    approved,
    decide,
    enrol,
    filed,
    photos_of,
    unverified,
    user,
    verified,
    work,
)
from unlearning.errors import InputError
from unlearning.face.people import Use
from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, NotAllowedError, UnknownSubjectError
from vestige.gallery.models import Photo
from vestige.gallery.vectors import open_store, templates_collection
from vestige.jobs.models import Job
from vestige.ledger.models import Entry
from vestige.reviews.models import Review
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.casework.planning.planner import draft_plan
from vestige.workflow.runner import run_job


def test_the_deadline_is_a_calendar_month(enrolled):
    for subject, received, due in [
        ("orl-03", date(2025, 8, 31), date(2025, 9, 30)),
        ("orl-04", date(2024, 2, 1), date(2024, 3, 1)),
    ]:
        assert file_case(actor=user("dpo"), subject=subject, received=received).due == due


def test_refused_requests_change_nothing(enrolled):
    filed(MEMBER)
    entries = Entry.objects.count()
    with pytest.raises(UnknownSubjectError):
        filed("nobody")
    with pytest.raises(ConflictError, match="already open"):
        filed(f" {MEMBER} ")
    tomorrow = timezone.localdate() + timedelta(days=1)
    with pytest.raises(InputError, match="date of receipt"):
        file_case(actor=user("dpo"), subject=STRANGER, received=tomorrow)
    assert (Case.objects.count(), Entry.objects.count()) == (1, entries)


def test_approval_needs_verification_and_happens_once(enrolled):
    arguments = {"actor": user("dpo"), "case_id": (case := unverified()).id}
    with pytest.raises(ConflictError, match="Confirm"):
        approval.approve(**arguments)
    assert not Job.objects.exists()
    verified(case)
    plan = approval.approve(**arguments).plan
    with pytest.raises(ConflictError, match="already"):
        approval.approve(**arguments)
    assert Job.objects.count() == 1
    assert [(e.policy, e.method) for e in plan.erasures] == [("forgotten", "untrain")]
    assert len(plan.known_photos) == 5
    assert {photo.use for photo in Photo.objects.filter(id__in=plan.probes)} == {Use.HOLDOUT}


def test_templates_go_before_any_model_work(enrolled):
    case = approved()
    run_job(case.jobs.get().id)
    templates = open_store().fetch(templates_collection(case.model_id))
    assert len(templates) == 19
    assert str(case.person_id) not in {entry.person for entry in templates}
    assert case.model.versions.count() == 1


def test_data_only_is_for_those_declared_not_trained(enrolled):
    member, stranger = filed(MEMBER), filed(STRANGER)
    with pytest.raises(InputError, match="data_only is barred"):
        draft_plan(member, policy="data_only")
    assert draft_plan(stranger).erasures == []
    enrol("undeclared", photos_of(STRANGER)[:1], Use.UNKNOWN)
    assert draft_plan(filed("undeclared")).erasures[0].policy == "forgotten"


@pytest.mark.slow
@pytest.mark.real
def test_reviews_that_would_overstate_or_leak_are_refused(case):
    with pytest.raises(InputError, match="outright"):
        decide(case, "accept")
    with pytest.raises(InputError, match="Give the reason"):
        decide(case, "qualify", reason=" ")
    with pytest.raises(InputError, match="must not name them"):
        decide(case, "qualify", reason=f"For {MEMBER.upper()} this is enough.")
    User.objects.filter(username="dpo").update(role="auditor")
    with pytest.raises(NotAllowedError, match="Whoever approved"):
        decide(case, "qualify", by="dpo")
    assert not Review.objects.exists()
    decide(case, "qualify")
    with pytest.raises(ConflictError, match="already"):
        decide(case, "reject")


@pytest.mark.thorough
@pytest.mark.real
def test_a_rejected_attempt_is_discarded_but_still_counted(case):
    first = case.reports.get().candidate
    decide(case, "reject")
    assert (first.path.exists(), case.model.live.number, work(case).state) == (False, 1, "rejected")

    # Three steps erase nothing, so this also shows how an accepted failure reads.
    blocking = {"method": "fuse", "policy": "strict", "settings": {"steps": 3}}
    case.frozen_plan["erasures"][0] |= blocking
    case.save()
    retries.retry(actor=user("dpo"), case_id=case.id)
    decide(work(case), "qualify", reason="<b>Accepted</b> & noted")
    statement = work(case).certificate.statement
    assert (statement["erased_model"]["attempts"], statement["opinion"]) == (2, "qualified")

    first_page = PdfReader(case.certificate.path).pages[0].extract_text()
    assert "This claim failed its test" in first_page
    assert "<b>Accepted</b> & noted" in first_page
