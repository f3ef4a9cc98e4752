"""A freshly trained version brings nobody back, and leaves no request at a dead end."""

from datetime import timedelta

import numpy as np
import pytest
from django.apps import apps
from django.db import transaction
from django.utils import timezone

from audits.findings import Figure, Finding, Result
from tests import tiny
from tests.service.calling import Api
from tests.service.steps import (
    MEMBER,
    OTHER_MEMBER,
    approved,
    decide,
    do,
    filed,
    listing,
    page_one,
    settled,
    standing,
    user,
    work,
)
from tests.tiny import TinyModel
from unlearning.errors import InputError
from unlearning.face.people import Use
from unlearning.progress import silent
from vestige.certificates import doubts
from vestige.cli.main import main
from vestige.core.errors import ConflictError, ErasedError
from vestige.gallery import descriptions
from vestige.gallery.models import Person, Photo
from vestige.kinds.loading import open_version
from vestige.provenance.record import Making
from vestige.recovery import unstated_starts
from vestige.registry.models import RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.admitting import admit
from vestige.workflow.casework.planning import method_changes
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.enrolment.enroller import Enroller
from vestige.workflow.registry import admission, versions
from vestige.workflow.registry.registration import enrolled_sample, keep_base, register_model

SOON = timezone.localdate() + timedelta(days=20)


def model():
    return RegisteredModel.objects.get()


def admitted(name, *trained, **more):
    version = admit(model(), opened=TinyModel.called(name), handed=listing(*trained), **more)
    reindex([model()], silent)
    versions.destroy_unheld()
    return version


def hold():
    versions.hold(actor=user("engineer"), version=(live := model().live), until=SOON)
    return live


def public(case, client_of):
    return " ".join(client_of(None).get(f"/verify/{case.id}/").text.split())


def test_every_way_in_asks_where_training_began(enrolled, capsys):
    with pytest.raises(SystemExit):
        main(["model", "admit", "m", "--model", "f", "--saw-nobody", "--declared-in", "A run"])
    assert "--base --from-scratch is required" in capsys.readouterr().err
    api = Api("engineer")
    given = {"file": api.upload(b"weights"), "saw_nobody": True, "declared_in": "A run"}
    for start in ({}, {"base": api.upload(b"base"), "from_scratch": True}):
        answer = api.post(f"models/{model().id}/versions/", given | start)
        assert (answer.status_code, "where its training began" in answer.text) == (422, True)


@pytest.mark.slow
def test_a_start_that_was_never_stated_may_hold_anybody_until_it_is(enrolled, monkeypatch):
    case = settled(approved())
    with monkeypatch.context() as as_in_0_2_0:
        as_in_0_2_0.setattr(
            admission,
            "enter_start",
            lambda entry, weights, _: provenance.add_descent(entry, weights, Making.TRAINING),
        )
        admitted("unstated")
    assert doubts.HELD_NOW not in doubts.doubts(case.certificate)

    for _ in range(2):
        unstated_starts.enter(apps, "default")
    assert doubts.HELD_NOW in doubts.doubts(case.certificate)
    assert standing(OTHER_MEMBER).status == "unknown"

    admitted("unstated")
    assert doubts.HELD_NOW not in doubts.doubts(case.certificate)


@pytest.mark.slow
def test_admitting_it_again_never_reports_success_for_a_start_that_holds_somebody(
    enrolled, trained
):
    case = settled(approved())
    admitted("next")

    with pytest.raises(ErasedError, match="is live already, and may hold"):
        admitted("next", base=trained)

    assert doubts.HELD_NOW in doubts.doubts(case.certificate)


@pytest.mark.slow
def test_the_public_page_follows_the_tested_file_out_of_service(enrolled, client_of):
    case = settled(approved())
    assert "no longer in service" not in public(case, client_of)
    settled(approved(OTHER_MEMBER))
    assert "Version 3 is, which dates from" in public(case, client_of)
    assert "It was made from it" in public(case, client_of)
    admitted("next")
    assert "as the organisation declares. It was not tested" in public(case, client_of)


@pytest.mark.slow
def test_after_a_rollback_somebody_elses_erasure_ends_no_doubt(enrolled):
    hold()
    fresh = admitted("without the first", OTHER_MEMBER)
    versions.hold(actor=user("engineer"), version=fresh, until=SOON)
    admitted("with both", MEMBER, OTHER_MEMBER)
    versions.end_hold(actor=user("engineer"), version=model().versions.get(number=1))
    case = settled(approved(method="relocate"))
    assert doubts.doubts(case.certificate) == []

    versions.roll_back(actor=user("engineer"), version=fresh)
    work()
    assert doubts.doubts(case.certificate) == [doubts.TRAINED_ANEW]
    settled(approved(OTHER_MEMBER))
    assert (model().live.parent, doubts.doubts(case.certificate)) == (fresh, [doubts.TRAINED_ANEW])


@pytest.mark.slow
@pytest.mark.parametrize("decision", ["reject", None])
def test_an_officer_changes_to_a_replacement_at_any_point_before_the_release(case, decision):
    if decision:
        decide(case, decision)
    api = Api("dpo")
    assert api.post(f"requests/{case.id}/way/", {"method": "replace"}).status_code == 422
    api.do(f"requests/{case.id}/way/", method="replace", replace_by=str(SOON))

    assert (settled(case).state, case.pending_until) == ("pending", SOON)
    assert list(model().versions.order_by("number").values_list("state", flat=True)) == [
        "live",
        "rejected",
    ]
    assert not method_changes.change.is_open(case)
    admitted("next")
    assert settled(case).certificate.content.grade == "declared"
    assert "That was not tested" in page_one(case)


@pytest.mark.slow
def test_the_way_can_change_to_another_method_while_a_job_waits(enrolled):
    case = do(method_changes.change, approved(), method="relocate")
    assert settled(case).certificate.content.erased_model.method == "relocate"


@pytest.mark.slow
def test_a_model_that_never_saw_them_finishes_every_request_that_it_answers(case):
    decide(case, "reject")
    others = [work(approved(OTHER_MEMBER)), approved("orl-03")]

    admitted("next", "orl-04")

    for each in map(settled, (case, *others)):
        statement = each.certificate.content
        assert (statement.grade, statement.erasures, statement.replaced) == (
            "declared",
            [],
            [model().name],
        )
        assert "in the old version, and none in the new one" in page_one(each)
        assert "none was tested" not in page_one(each)


def test_a_file_that_shows_a_waiting_person_is_refused_for_good(case, monkeypatch):
    found = Finding(result=Result.FAIL, summary="They stand out.")
    with monkeypatch.context() as patch:
        patch.setattr(tiny.TinyEraser, "trace_in", lambda *_: found)
        with pytest.raises(ErasedError, match=r"found a trace .* They stand out"):
            admitted("next")
    assert (work(case).state, model().live.number) == ("in_review", 1)

    settled(do(method_changes.change, case, method="replace", replace_by=SOON))
    with pytest.raises(ErasedError, match="may hold the person"):
        admitted("next")


def test_a_refused_admission_leaves_a_request_as_it_was(case, trained):
    with pytest.raises(ErasedError):
        admitted("next", base=trained)
    assert (work(case).state, case.reports.get().candidate.state) == ("in_review", "candidate")


@pytest.fixture
def badge(gallery):
    """Gives the template of somebody who has no photo."""
    with Enroller(model().live) as enroller:
        enroller.take_without_photos(identifier="badge", templates=[np.eye(64)[50].tolist()])
    person = Person.objects.get(photos=None)
    return lambda: descriptions.given(person.id).faces.get(model().id)


def test_templates_without_photos_stay_if_they_are_shown_to_work(badge):
    before = badge()
    admitted("next")
    assert badge() == before is not None


def test_otherwise_they_go_only_by_agreement_and_a_rollback_brings_them_back(badge):
    before, first = badge(), hold()
    for person in Person.objects.exclude(photos=None)[1:]:
        person.delete()
    with pytest.raises(ConflictError, match="a template and no photo: 1"):
        admitted("next")

    admitted("next", drop_templates=True)
    assert badge() is None
    versions.roll_back(actor=user("engineer"), version=first)
    work()
    assert badge() == before


def test_the_forecast_goes_by_the_number_of_photos_and_advises_a_way(enrolled):
    with transaction.atomic():
        keep_base(model(), TinyModel.called("base"), open_version(model().live))
    case, api, seen = filed(), Api("dpo"), []
    for photos in (5, 2, 1):
        for photo in Photo.objects.filter(person=case.person_id, use=Use.TRAIN)[photos:]:
            photo.delete()
        proposal = api.get(f"requests/{case.id}/plan/").json()
        (outlooks,), (advice,) = proposal["forecast"].values(), proposal["advice"].values()
        seen.append((next(filter(None, (each["chance"] for each in outlooks)), None), advice))
    assert [advice for _, advice in seen] == ["untrain", "retrain", "retrain"]
    assert seen[0][0] > seen[1][0] > seen[2][0]


def test_a_threshold_is_set_on_strangers_alone(enrolled):
    opened = TinyModel.called("no threshold", threshold=None)
    sample = enrolled_sample(opened)
    members = [face for face in sample if face.use is not Use.REFERENCE]
    with pytest.raises(InputError, match="people whom it was not trained on"):
        register_model(name="other", opened=opened, sample=members)

    fitness = register_model(name="other", opened=opened).model.fitness

    assert (fitness["people"], fitness["strangers"]) == (40, 20)


def test_an_audit_that_finds_more_false_matches_says_so(enrolled, monkeypatch, client_of):
    RegisteredModel.objects.update(fitness={"false_match_rate": 0.001})

    def audit(*given, **more):
        report = tiny.passing_audit(*given, **more)
        figure = Figure(label="False matches", unit="share", before=0.011, value=0.011)
        harm = Finding(result=Result.PASS, summary="No.", figures={"false_match_rate": figure})
        return report.model_copy(update={"findings": report.findings | {"others_unharmed": harm}})

    monkeypatch.setattr(tiny.TinyEraser, "audit", staticmethod(audit))
    notes = work(approved()).reports.get().content.notes

    assert "1.1% of comparisons mistook" in notes[-1]
    assert "Check its threshold" in client_of("engineer").get(model().get_absolute_url()).text
