"""Whatever breaks, each request ends with one certificate, and no half-written model is live."""

import os
import pkgutil
import re
import select
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest
import torch
from django.db import Error, connection
from django.test import override_settings
from django.utils import timezone

from tests.service.brokers import broker_for
from tests.service.installations import SERVER, Installation, on_server, wait_until
from tests.service.steps import decide, do, filed, listing, rescanned, unlike_anybody, user, work
from tests.support import program
from tests.tiny import TinyEraser
from vestige.cases.models import Case
from vestige.certificates.verifying import verify_certificate
from vestige.core.errors import ConflictError
from vestige.gallery.models import Person
from vestige.jobs import presence
from vestige.jobs.models import Job
from vestige.jobs.queue import claimable, send
from vestige.ledger.models import Entry
from vestige.recovery import checkpoints
from vestige.registry import services as registry
from vestige.registry.models import RegisteredModel
from vestige.workflow import runner
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.moves import rescan_pending
from vestige.workflow.registry.declarations import declare

pytestmark = [pytest.mark.slow, pytest.mark.database]

QUICKLY = {"policy": "unrecognisable", "method": "disperse", "settings": {"steps": 2}}
# Each returns in the middle of a stage, and most within a transaction.
STAGES = (
    "vestige.workflow.erasure.templates:absorb",
    "tests.tiny:TinyEraser.erase_and_audit",
    "vestige.workflow.erasure.attempts:_submit",
    "vestige.workflow.registry.releases:offer_or_withhold",
    "vestige.workflow.erasure.destruction:_destroy",
    "vestige.workflow.erasure.scans:final_scan",
    "vestige.recovery.backup_keys:destroy_orphans",
    "vestige.workflow.erasure.certification:sign",
    "vestige.workflow.erasure.certification:_issue",
)


def live():
    return RegisteredModel.objects.get().live


def train_on_everybody():
    everybody = [f"orl-{number}" for number in range(21, 29)]
    declare(live().sha256, listing(*everybody, is_complete=True))


@pytest.fixture
def broker(gallery):
    train_on_everybody()
    gallery.environment |= {"VESTIGE_LEASE_SECONDS": "10", "VESTIGE_BATCH_SIZE": "1"}
    with broker_for(gallery) as broker:
        yield broker


def approved(subject="orl-21"):
    return do(approval.approve, filed(subject), **QUICKLY)


def hasten():
    """Stand in for the time that a lease takes to lapse, or a pending erasure to be due."""
    long_ago = timezone.now() - timedelta(hours=1)
    Job.objects.update(lease_expires_at=long_ago, sent_at=long_ago, not_before=None)
    Case.objects.rescan_soon()


def tend(*cases):
    """Be the auditor and the officer, who starts things again. Says whether all have ended."""
    registry.check_weights(live())
    for case in cases:
        case.refresh_from_db()
        if case.state == "in_review":
            decide(case, "qualify")
        elif case.state == "lookalike":
            # Whether one turns up depends on which of two erasures won the race.
            do(retries.retry, unlike_anybody(case))
        elif case.has_failed:
            # The second is what a connection to SQLite gives once a test has closed it.
            assert re.search("stopped 3 times|ProgrammingError", case.jobs.last().error)
            do(retries.retry, case)
    return not any(case.is_open for case in cases)


def finish(case):
    for _ in range(4):
        hasten()
        tend(rescanned(case))


def check_ended_well(installation, *cases):
    """Each certificate speaks for a model that was made from the one before."""
    statements = []
    for case in cases:
        case.refresh_from_db()
        assert case.state == "certified", (case.jobs.last().error, case.stores_finding)
        assert Entry.objects.filter(case_id=case.id, action="certificate.issued").count() == 1
        trust = installation.home.trust_root.read_bytes()
        statements.append(verify_certificate(case.certificate.read(), trust=trust).statement)
    erased = sorted((s.erased_model for s in statements), key=lambda model: model.version)
    first = live().model.versions.get(number=1).sha256
    chain = [first, *(model.after_sha256 for model in erased)]
    assert [*(model.before_sha256 for model in erased), live().sha256] == chain
    registry.check_weights(live())
    assert [path for path in live().model.folder.iterdir() if path.is_file()] == [live().path]
    assert len(list(installation.home.certificates.iterdir())) == len(cases)
    assert Person.objects.count() == 8 - len(cases)
    checkpoints.check()


def test_a_worker_is_killed_at_each_stage(gallery, broker):
    case, command = approved(), [sys.executable, "-m", "tests.service.doomed"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, env=gallery.environment, **pipes) as workers:
        for stage in STAGES:
            workers.stdin.write(f"{stage}\n".encode())
            worker = int(workers.stdout.readline())
            try:
                wait_until(lambda: tend(case) or select.select([workers.stdout], [], [], 0)[0])
                assert case.is_open, stage
            except BaseException:
                os.kill(worker, signal.SIGKILL)
                raise
            assert int(workers.stdout.readline()) == -signal.SIGKILL
            hasten()
    with gallery.running("worker"):
        wait_until(lambda: tend(case))
    check_ended_well(gallery, case)


def test_two_workers_erase_two_people_while_messages_are_doubled_and_the_broker_forgets(
    gallery, broker
):
    first = approved("orl-21")
    broker.stop()
    second = approved("orl-22")
    broker.start()
    doubled = set()

    def meddle():
        for job in Job.objects.exclude(id__in=doubled):
            doubled.add(job.id)
            assert [send(job), send(job)] == [True, True]
            if job.kind == "finalise":
                broker.stop()
                broker.start()
        # On PostgreSQL, the other's erasure can keep a scrub from its tables.
        Case.objects.rescan_soon()
        return tend(first, second)

    with gallery.running("worker"), gallery.running("worker", "--queue", "gpu"):
        wait_until(meddle)
        wait_until(lambda: all(presence.served().values()))
    check_ended_well(gallery, first, second)
    assert Entry.objects.filter(action="candidate.audited").count() == 2


def test_approving_twice_at_once_erases_once(gallery, broker):
    case, together = filed("orl-21"), threading.Barrier(2)

    def approve(_):
        together.wait()
        try:
            with suppress(ConflictError):
                return approval.approve(actor=user("dpo"), case_id=case.id, **QUICKLY)
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        assert sum(map(bool, pool.map(approve, range(2)))) == 1
    finish(case)
    check_ended_well(gallery, case)


def at_each_stage(case, monkeypatch, trouble, stages=STAGES):
    """`trouble` begins as a stage's function returns, and ends when that job has."""
    for stage in stages:
        original, begun = pkgutil.resolve_name(stage), []

        def then_trouble(*arguments, original=original, begun=begun, **named):
            result = original(*arguments, **named)
            begun.append(trouble())
            begun[-1].__enter__()
            return result

        with monkeypatch.context() as patch:
            patch.setattr(stage.replace(":", "."), then_trouble)
            while not (begun or tend(case)):
                hasten()
                rescan_pending()
                # A worker logs what a job cannot even record, and the lease then lapses.
                with suppress(Error, OSError):
                    runner.run_job(claimable().get().id)
                for each in begun:
                    each.__exit__(None, None, None)
                connection.close()
        assert begun, stage


def test_the_database_connection_drops_at_each_stage(gallery, broker, monkeypatch):
    @contextmanager
    def dropped():
        if SERVER:
            own = f"FROM pg_stat_activity WHERE datname = '{gallery.name}'"
            on_server(f"SELECT pg_terminate_backend(pid, 60000) {own}")
        else:
            connection.ensure_connection()
            connection.connection.close()
        yield

    at_each_stage(case := approved(), monkeypatch, dropped)
    finish(case)
    check_ended_well(gallery, case)


@pytest.fixture
def on_a_small_disk(tmp_path, states):
    mount = [program("mount"), "-t", "tmpfs", "-o", "size=160m", "tmpfs", tmp_path]
    if subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("only root can make a small disk")
    try:
        with (
            Installation(tmp_path, states("gallery", False)) as installation,
            installation.active(),
        ):
            train_on_everybody()
            yield installation
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)


def test_the_disk_fills_at_each_stage(on_a_small_disk, tmp_path, monkeypatch):
    @contextmanager
    def full():
        with (tmp_path / "ballast").open("wb") as ballast:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(tmp_path).free)
        yield
        (tmp_path / "ballast").unlink()

    # The scan writes no file, so on PostgreSQL it has run by the time that the full disk tells.
    stages = [stage for stage in STAGES if not stage.endswith("final_scan")]
    at_each_stage(case := approved(), monkeypatch, full, stages)
    finish(case)
    check_ended_well(on_a_small_disk, case)


def test_a_damaged_model_is_neither_erased_from_nor_released(gallery, broker):
    whole = live().path.read_bytes()
    live().path.write_bytes(whole[:-1])
    case = work(approved())
    assert (case.has_failed, "recorded hash" in case.jobs.last().error) == (True, True)
    live().path.write_bytes(whole)
    candidate = work(do(retries.retry, case)).reports.get().candidate
    decide(case, "qualify")
    candidate.path.write_bytes(whole)
    assert (work(case).state, live().number) == ("in_review", 1)
    finish(case)
    check_ended_well(gallery, case)
    assert case.certificate.content.erased_model.attempts == 3


def test_without_memory_it_tries_smaller_batches_and_then_says_so(gallery, broker, monkeypatch):
    tried = []

    def greedy(*arguments, settings, **named):
        tried.append(settings["batch_size"])
        torch.empty(1 << 50)

    monkeypatch.setattr(TinyEraser, "erase", staticmethod(greedy))
    assert "ran out of memory" in work(approved()).jobs.last().error
    assert tried == [tried[0], tried[0] // 2, tried[0] // 4]


@pytest.mark.parametrize("way", ["by hand", "time limit"])
def test_a_stopped_erasure_leaves_no_model_and_can_be_tried_again(
    gallery, broker, monkeypatch, way
):
    original, case = TinyEraser.erase, approved()
    with pytest.raises(ConflictError):
        do(retries.cancel, case)
    runner.run_job(case.jobs.get().id)

    def interrupted(*arguments, **named):
        if way == "by hand":
            do(retries.cancel, case, by="engineer")
        wait_until(lambda: Case.objects.get().has_failed)
        return original(*arguments, **named)

    limits = {"JOB_HOURS": 0, "LEASE_SECONDS": 0.4} if way == "time limit" else {}
    with monkeypatch.context() as patch, override_settings(**limits):
        patch.setattr(TinyEraser, "erase", staticmethod(interrupted))
        assert way in work(case).jobs.last().error
    assert live().model.versions.count() == 1
    finish(do(retries.retry, case))
    check_ended_well(gallery, case)


def test_a_worker_gives_up_on_a_stopped_job_that_never_ends(gallery, monkeypatch):
    case, gave_up = do(approval.approve, filed("orl-21")), threading.Event()
    monkeypatch.setitem(runner.JOBS, "seal", lambda lease: gave_up.wait(600))
    with override_settings(JOB_HOURS=0, LEASE_SECONDS=0.02):
        runner.run_job(case.jobs.get().id, when_hung=gave_up.set)
    assert (gave_up.is_set(), "time limit" in case.jobs.get().error) == (True, True)
