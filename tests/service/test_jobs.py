import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.test import override_settings
from django.utils import timezone

from tests.service.installations import wait_until
from tests.service.steps import STRANGER, approved, decide, user, wait_for_worker, work
from unlearning.errors import InputError
from vestige.certificates.models import Certificate
from vestige.jobs.leases import Lease, LeaseLostError
from vestige.jobs.models import Job
from vestige.jobs.queue import send, sweep
from vestige.ledger.models import Entry
from vestige.workflow import runner
from vestige.workflow.casework.planning import retries


def expire(job):
    long_ago = timezone.now() - timedelta(hours=1)
    Job.objects.filter(id=job.id).update(lease_expires_at=long_ago, sent_at=long_ago)


@pytest.mark.thorough
@pytest.mark.real
def test_through_a_killed_worker_the_audit_fails_a_barely_changed_model(enrolled):
    case = approved(method="fuse", settings={"steps": 2, "learning_rate": 1e-5})
    with enrolled.running("worker", VESTIGE_LEASE_SECONDS="5") as doomed:
        wait_until(lambda: case.jobs.filter(kind="erase", state="running").exists())
        doomed.kill()
    with enrolled.running("worker"):
        wait_for_worker(case)

    report = case.reports.get().content
    assert case.jobs.last().tries == 2
    assert (report.result, report.findings["unlinked"].result) == ("fail", "fail")
    with pytest.raises(InputError):
        decide(case, "accept")
    assert not Certificate.objects.exists()


@pytest.mark.slow
@pytest.mark.database
def test_a_worker_copes_with_lost_and_repeated_messages(enrolled):
    with override_settings(BROKER_URL="sqla+sqlite:////no/such/folder/broker"):
        lost = approved(STRANGER)
    assert lost.jobs.get().sent_at is None
    repeated = approved("orl-39")
    for _ in range(3):
        send(repeated.jobs.get())
    with enrolled.running("worker"):
        assert wait_for_worker(lost).state == wait_for_worker(repeated).state == "certified"
    assert Entry.objects.filter(action="templates.deleted").count() == 2


def test_of_many_claims_at_once_one_wins(enrolled):
    job, together = approved().jobs.get(), threading.Barrier(6)

    def claim(_):
        together.wait()
        try:
            return Lease.claim(job.id)
        finally:
            connection.close()

    with ThreadPoolExecutor(6) as pool:
        assert sum(lease is not None for lease in pool.map(claim, range(6))) == 1


def test_a_lapsed_lease_passes_on_and_its_old_holder_can_write_nothing(enrolled):
    job = approved().jobs.get()
    old = Lease.claim(job.id)
    assert (Lease.claim(job.id), sweep()) == (None, 0)
    expire(job)
    assert sweep() == 1
    new = Lease.claim(job.id)
    with pytest.raises(LeaseLostError):
        runner.JOBS[job.kind](old)
    runner.JOBS[job.kind](new)
    assert Entry.objects.filter(action="templates.deleted").count() == 1
    assert Lease.claim(job.id) is None


def test_the_heartbeat_renews_a_silent_jobs_lease(enrolled):
    job = approved().jobs.get()
    with override_settings(LEASE_SECONDS=0.4):
        lease = Lease.claim(job.id)
        first = lease.job.lease_expires_at
        with lease.kept_alive():
            wait_until(lambda: Job.objects.get().lease_expires_at > first)
    assert Job.objects.get().lease_expires_at > first


def test_tries_are_bounded_and_the_dpo_can_start_again(enrolled, monkeypatch):
    case = approved(STRANGER)
    with monkeypatch.context() as patch:
        patch.setitem(runner.JOBS, "seal", lambda lease: 1 / 0)
        job = work(case).jobs.get()
    assert (job.state, job.tries, "ZeroDivisionError" in job.error) == ("failed", 3, True)
    retries.retry(actor=user("dpo"), case_id=case.id)
    assert work(case).state == "certified"


def test_a_job_that_keeps_killing_workers_is_given_up(enrolled):
    job = approved().jobs.get()
    for _ in range(runner.MAX_TRIES):
        Lease.claim(job.id)
        expire(job)
    work()
    assert "stopped 3 times" in Job.objects.get().error
