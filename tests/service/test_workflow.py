"""The rules of the workflow itself: its states, its steps, and what happens under a lock."""

import re
from pathlib import Path

import pytest
from django.db import connection

from tests.service.steps import approved, decide, filed, send, user, work
from vestige.cases import discovery
from vestige.cases.models import Case
from vestige.cases.states import TABLE, UNAPPROVED, State
from vestige.certificates.models import Certificate
from vestige.certificates.signing import Signatory
from vestige.core.errors import ConflictError
from vestige.jobs.models import Job
from vestige.registry import services as registry
from vestige.workflow.casework.planning import approval
from vestige.workflow.casework.steps import STEPS
from vestige.workflow.registry import deployments
from vestige.workflow.runner import JOBS


def test_the_manuals_diagram_is_the_table():
    manual = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    drawn = set(re.findall(r"^ +(\w+) --> (\w+)", manual, re.MULTILINE))
    moves = {(state, to) for state, row in TABLE.items() for to in row.moves}
    # The manual says these in words, since their arrows would hide the rest.
    again = {(state, state) for state, row in TABLE.items() if row.job}
    anew = {(state, "sealing") for state in TABLE if TABLE[state].stage and state != "pending"}
    reopened = {(state, "received") for state in UNAPPROVED if state != "received"}

    assert drawn | again | anew | reopened == moves
    assert set(TABLE) == set(State)


def test_each_job_has_its_function():
    assert set(JOBS) == set(Job.Kind) >= {row.job for row in TABLE.values() if row.job}


def test_a_state_changes_only_by_a_move_of_the_table(gallery):
    case = filed("orl-21")
    with pytest.raises(ConflictError, match="cannot become"):
        case.move_to(State.CERTIFIED)
    case.state = State.FINALISING
    case.save()
    with pytest.raises(ConflictError, match="cannot become"):
        case.move_to(State.CERTIFIED)

    assert Case.objects.get().state == "received"


@pytest.mark.slow
def test_a_step_is_offered_exactly_when_it_can_be_begun(gallery, client_of):
    officer, cases = (
        client_of("dpo"),
        [filed("orl-21"), work(approved("orl-22")), approved("orl-23")],
    )
    for case in cases:
        page = officer.get(case.get_absolute_url()).text
        for step in (step for step in STEPS if step is not approval.approve):
            address = f"{case.get_absolute_url()}{step.name}/"
            assert (address in page) == (officer.get(address).status_code == 200), address


def test_an_approval_searches_once(gallery, client_of, monkeypatch):
    case, searches, search = filed("orl-21"), [], discovery._spelt_alike
    monkeypatch.setattr(discovery, "_spelt_alike", lambda case: searches.append(1) or search(case))

    send(client_of("dpo"), f"{case.get_absolute_url()}approve/")

    assert (Case.objects.get().state, len(searches)) == ("sealing", 1)


def test_rejecting_a_version_that_has_gone_live_leaves_its_file(case):
    candidate = case.reports.get().candidate
    decide(case, "accept")
    work()

    registry.reject(candidate)

    assert (case.model.live, candidate.path.exists()) == (candidate, True)


@pytest.fixture
def while_signing(monkeypatch):
    def while_signing(act):
        def sign(signatory, pdf, real=Signatory.sign):
            monkeypatch.undo()
            assert not connection.in_atomic_block
            act()
            return real(signatory, pdf)

        monkeypatch.setattr(Signatory, "sign", sign)

    return while_signing


def deploy(version):
    deployments.record(actor=user("engineer"), version=version, name="Late", kind="device")


@pytest.mark.slow
def test_a_statement_that_is_outdated_by_its_signing_is_signed_again(case, while_signing):
    decide(case, "accept")
    while_signing(lambda: deploy(case.model.live))
    assert (work(case).state, Certificate.objects.exists()) == ("finalising", False)

    case.jobs.update(not_before=None)
    assert [copy.name for copy in work(case).certificate.content.deployments] == ["Late"]


def test_a_holder_that_turns_up_during_the_signing_stops_the_certificate(case, while_signing):
    old = case.model.live
    decide(case, "accept")
    while_signing(lambda: deploy(old))

    assert "Late has come to be on record" in work(case).jobs.last().error
    assert not Certificate.objects.exists()
