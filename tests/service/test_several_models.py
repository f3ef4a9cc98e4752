"""One case erases from any number of models, and ends in one certificate or in none."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from uuid import uuid4

import pytest
from django.db import connection
from pydantic import ValidationError

from tests.service.browsing import Visitor, chromium
from tests.service.calling import Api, content_of, serving
from tests.service.generator_steps import A_STYLE, hurry, named, register
from tests.service.steps import approved, decide, do, filed, keep_no_training_sets, listing, work
from tests.tiny import TinyEraser, TinyModel
from unlearning.errors import InputError
from unlearning.progress import silent
from vestige.accounts.models import Role
from vestige.cases.models import Case
from vestige.cases.plan import Plan
from vestige.certificates.models import Certificate
from vestige.certificates.statement import Statement
from vestige.certificates.verifying import VerificationError, verify_certificate
from vestige.registry.models import RegisteredModel
from vestige.workflow.access.team import issue_credentials
from vestige.workflow.casework.planning import retries
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.registry.declarations import declare
from vestige.workflow.registry.registration import register_model

SUBJECT = "orl-21"


def add_model(name):
    handed = listing(SUBJECT, is_complete=True)
    version = register_model(name=name, opened=TinyModel.called(name), handed=handed)
    reindex([version.model], silent)
    keep_no_training_sets()
    return version.model


@pytest.fixture
def models(gallery):
    """A door's and a phone app's, in the order in which they are erased from."""
    return sorted(map(add_model, ("Door", "Phone app")), key=lambda model: model.id)


def numbers(models):
    return [model.live.number for model in models]


def check_speaks_for(pdf, installation, models, old_files):
    trust = installation.home.trust_root.read_bytes()
    for model, old in zip(models, old_files, strict=True):
        statement = verify_certificate(pdf, trust=trust, model=model.live.path).statement
        with pytest.raises(VerificationError, match="from before the erasure"):
            verify_certificate(pdf, trust=trust, model=old)
    assert Certificate.objects.count() == 1
    return {each.name: (each.policy, each.method) for each in statement.erasures}


@pytest.mark.slow
def test_both_go_live_together_once_each_is_accepted(gallery, models, client_of):
    old = [model.live.path.read_bytes() for model in models]
    decide(case := work(approved(SUBJECT)), "accept")
    assert (work(case).state, numbers(models)) == ("in_review", [1, 1])
    decide(case, "again")
    decide(work(case), "qualify", "A short run.")

    assert (work(case).state, numbers(models)) == ("certified", [2, 2])
    assert set(check_speaks_for(case.certificate.read(), gallery, models, old)) == {
        "Door",
        "Phone app",
    }
    statement = case.certificate.content
    assert (statement.opinion, statement.exceptions) == ("qualified", ["A short run."])
    assert [each.audits for each in statement.erasures] == [1, 2]
    page = client_of("dpo").get(case.get_absolute_url()).text
    assert f"For <bdi>{models[1]}</bdi>: “A short run.”" in page


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["rejected", "failed", "damaged"])
def test_trouble_with_the_second_costs_the_first_nothing(models, monkeypatch, trouble):
    decide(case := work(approved(SUBJECT)), "accept")
    first = case.reports.get().candidate
    with monkeypatch.context() as patch:
        if trouble == "failed":
            patch.setattr(TinyEraser, "erase", staticmethod(lambda *_, **__: 1 / 0))
        work(case)
    if trouble == "rejected":
        decide(case, "reject")
    if trouble == "damaged":
        case.reports.last().candidate.path.write_bytes(b"damaged")
        decide(case, "accept")
    else:
        assert (work(case).is_open, numbers(models)) == (True, [1, 1])
        do(retries.retry, case, method="disperse")
    assert (work(case).state, Certificate.objects.exists()) == ("in_review", False)
    decide(case, "accept")

    assert (work(case).state, models[0].live) == ("certified", first)
    assert [each.attempts for each in case.certificate.content.erasures] == [1, 2]


@pytest.mark.slow
def test_a_model_that_turns_up_before_the_release_joins_the_plan(models):
    for _ in models:
        decide(case := work(Case.objects.first() or approved(SUBJECT)), "accept")
    declare((late := RegisteredModel.objects.get(name="dlib")).live.sha256, listing(SUBJECT))
    assert "dlib, version 1 has come to be on record" in work(case).jobs.last().error

    do(retries.retry, case)
    for _ in (*models, late):
        decide(work(case), "accept")
    assert len(work(case).certificate.content.erasures) == 3


@pytest.mark.slow
def test_no_statement_passes_over_a_further_models_failure(models):
    case = approved(SUBJECT)
    for _ in models:
        decide(work(case), "accept")
    statement = work(case).certificate.statement
    statement["further_models"][0]["findings"]["no_trace"]["result"] = "fail"

    with pytest.raises(ValidationError, match="did not pass"):
        Statement.model_validate(statement)


def test_a_choice_for_a_model_outside_the_plan_is_refused(models):
    stranger = {"model_id": RegisteredModel.objects.get(name="dlib").id, "policy": "strict"}
    with pytest.raises(InputError, match="not to be erased from"):
        approved(SUBJECT, erasures=[stranger])


def test_a_plan_of_the_first_release_reads_as_a_list():
    studio, door = uuid4(), uuid4()
    cited = {"version": 1, "sha256": "", "source": ""}
    plan = Plan.read(
        {
            **{"policy": "influence", "model_id": door, "method": "fuse", "settings": {"steps": 3}},
            "generators": [
                {"model_id": studio, "name": "Studio", "policy": "concept", "method": "uce"}
            ],
            "declarations": [
                {"model": "Clean", "membership": "not_trained", **cited},
                {"model": "Door", "membership": "unknown", **cited},
            ],
            **{"known_photos": [], "probes": []},
        }
    )

    assert [tuple(dict(each).values()) for each in plan.erasures] == [
        (studio, "Studio", "generator", "concept", "uce", {}),
        (door, "Door", "recogniser", "influence", "fuse", {"steps": 3}),
    ]


def by_rest(installation, case, door):
    officer, auditor = Api("dpo"), Api("auditor")
    own = {"model_id": str(door.id), "policy": "influence", "method": "fuse"}
    officer.do(f"requests/{case.id}/approve/", erasures=[own])
    plan = officer.get(f"requests/{case.id}/plan/").json()["plan"]
    assert sorted(each["kind"] for each in plan["erasures"]) == ["generator", *["recogniser"] * 2]
    for _ in plan["erasures"]:
        work()
        (report,) = auditor.all("reports/", awaits_review="true")
        auditor.do(f"reports/{report['id']}/review/", decision="qualify", reason="A short run.")
    work()
    return content_of(officer.get(f"certificates/{case.id}/pdf/"))


def in_a_browser(installation, case, door):
    passwords = {
        r: issue_credentials(username=r.value, role=r).password for r in (Role.DPO, Role.AUDITOR)
    }
    # Playwright runs an event loop, beside which Django refuses to use the database.
    with serving(installation) as address, ThreadPoolExecutor(1) as worker, chromium() as browser:
        officer, auditor = Visitor(browser, address), Visitor(browser, address)
        for visitor, role in zip((officer, auditor), passwords, strict=True):
            visitor.sign_in(role.value, passwords[role])
        officer.go(case.get_absolute_url())
        officer.press("Review the plan")
        officer.page.get_by_text("More options").click()
        officer.page.get_by_role("group", name="must show for Door").get_by_label(
            "no trace of them"
        ).check()
        blocking = officer.page.get_by_role("group", name="instead for Door")
        blocking.get_by_label("with FUSE").check()
        officer.check("several-approve")
        officer.press("Approve and erase")
        for _ in range(3):
            worker.submit(work).result()
            auditor.go(case.get_absolute_url())
            auditor.press("Review the audit")
            auditor.press("Make your decision")
            auditor.fill({"Accept with an exception": True, "Reason (optional)": "A short run."})
            auditor.press("Continue")
            auditor.press("Record the decision")
        worker.submit(work).result()
        worker.submit(lambda: connection.close()).result()
        officer.go(case.get_absolute_url())
        officer.check("several-certified")
        return officer.download("Download the certificate").read_bytes()


@pytest.mark.thorough
@pytest.mark.parametrize("way", [by_rest, in_a_browser])
def test_two_recognisers_and_a_generator_end_in_one_certificate(gallery, models, monkeypatch, way):
    hurry(monkeypatch)
    every = [*models, register()]
    old = [model.live.path.read_bytes() for model in every]
    case = named(filed(SUBJECT), A_STYLE.name, kind="style", method="uce")

    pdf = way(gallery, case, RegisteredModel.objects.get(name="Door"))

    assert check_speaks_for(pdf, gallery, every, old) == {
        "Door": ("influence", "fuse"),
        "Phone app": ("forgotten", "untrain"),
        "Studio": ("concept", "uce"),
    }
    if folder := os.environ.get("PICTURES"):
        Path(folder, "several.pdf").write_bytes(pdf)
