"""Short ways to move a request along."""

from tests.service.installations import wait_until
from vestige.accounts.models import User
from vestige.cases import services as cases
from vestige.jobs.queue import claimable
from vestige.jobs.runner import run_job
from vestige.reviews import services as reviews

MEMBER, OTHER_MEMBER, STRANGER = "orl-01", "orl-02", "orl-40"


def user(name):
    return User.objects.get(username=name)


def filed(subject=MEMBER):
    return cases.file_request(actor=user("dpo"), subject=subject)


def approved(subject=MEMBER, **plan):
    return cases.approve(
        actor=user("dpo"), case_id=filed(subject).id, identity_verified=True, **plan
    )


def decide(case, decision, reason="The link is cut.", by="auditor"):
    return reviews.review(
        actor=user(by),
        report_id=case.reports.last().id,
        decision=reviews.Decision(decision),
        reason=reason,
    )


def work(case=None):
    """Be the worker, in this process, until no job can run."""
    while job := claimable().first():
        run_job(job.id)
    if case:
        case.refresh_from_db()
    return case


def wait_for_worker(case):
    wait_until(lambda: not case.jobs.last().is_active)
    case.refresh_from_db()
    return case
