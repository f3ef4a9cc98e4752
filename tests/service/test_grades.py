"""A certificate says "Erased" only of somebody whom no model in use ever saw."""

import re
from datetime import timedelta

import pytest
from django.db import transaction
from django.test import override_settings
from django.utils import timezone
from pydantic import ValidationError

from audits.findings import Finding, Result
from tests import tiny
from tests.service import sets
from tests.service.calling import Api
from tests.service.steps import (
    MEMBER,
    OTHER_MEMBER,
    approved,
    decide,
    do,
    enrol,
    listing,
    page_one,
    photos_of,
    settled,
    user,
    work,
)
from tests.tiny import TinyEraser, TinyModel
from unlearning.face.people import Use, choose_probes
from unlearning.progress import silent
from vestige.certificates.doubts import standing_of
from vestige.certificates.statement import Statement
from vestige.gallery.models import Photo
from vestige.notices.letters import status_link
from vestige.notices.models import Kind
from vestige.registry.models import RegisteredModel
from vestige.workflow.admitting import admit
from vestige.workflow.casework.endings.after_issue import tell_of_rebuilt_models
from vestige.workflow.casework.planning import retries
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.registry import deployments
from vestige.workflow.registry.registration import keep_base
from vestige.workflow.registry.versions import destroy_unheld

ADJUSTED = "data is erased. The model was adjusted, and not rebuilt"
DECLARED = "Erased, on the organisation's word for the model"


def model():
    return RegisteredModel.objects.get()


def erased(subject=MEMBER, **plan):
    case = approved(subject, **plan)
    case.file.keep(case.file.details().model_copy(update={"email": "zoe@example.org"}))
    return settled(case)


def admitted(name, *trained, base=None):
    version = admit(model(), opened=TinyModel.called(name), handed=listing(*trained), base=base)
    reindex([model()], silent)
    destroy_unheld()
    return version


def grade(case):
    return standing_of(case.certificate).outcome.grade


def news(case):
    tell_of_rebuilt_models()
    return [notice.letter.body for notice in case.notices.filter(kind=Kind.REBUILT)]


@pytest.fixture
def based(enrolled, trained):
    with transaction.atomic():
        keep_base(model(), TinyModel.called("base"), trained)


@pytest.fixture
def text_of(client_of):
    def text_of(address, role=""):
        page = client_of(role).get(address).text
        return page.replace("&#x27;", "'"), re.search(r' class="card ?(\w*)', page)[1]

    return text_of


@pytest.fixture
def findings(monkeypatch):
    """What is put in here replaces the audit's passes."""
    changed = {}

    def audit(*given, **options):
        report = tiny.passing_audit(*given, **options)
        found = {name: Finding(result=result, summary="So.") for name, result in changed.items()}
        return report.model_copy(update={"findings": report.findings | found})

    monkeypatch.setattr(TinyEraser, "audit", staticmethod(audit))
    return changed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "leaves"),
    [("untrain", "could still tell that it once learnt from"), ("fuse", "learn who was erased")],
)
def test_an_adjusted_model_is_never_called_erased(enrolled, text_of, method, leaves):
    case = erased(method=method)
    (public, tone), (private, _) = text_of(f"/verify/{case.id}/"), text_of(status_link(case))
    letter = case.notices.get(kind=Kind.COMPLETED).letter.body

    for words in (page_one(case), public, private, letter):
        assert (ADJUSTED in words, leaves in words) == (True, True)
    assert (tone, case.certificate.statement["grade"]) == ("next", "adjusted")
    assert Api("dpo").get(f"certificates/{case.id}/").json()["grade"] == "adjusted"
    listed = text_of(model().get_absolute_url(), "engineer")[0].partition('id="adjusted"')[2]
    assert case.reference in listed.partition("</section>")[0]
    assert news(case) == []
    with pytest.raises(ValidationError, match="weakest model"):
        Statement.model_validate(case.certificate.statement | {"grade": "exact"})


@pytest.mark.slow
def test_a_retraining_is_exact_for_all_who_went_before_once_it_is_live_everywhere(
    based, findings, text_of
):
    findings["unlinked"] = Result.NOT_APPLICABLE
    first = erased()
    engineer = user("engineer")
    doors = deployments.record(actor=engineer, version=model().live, name="Doors", kind="device")
    second = erased(OTHER_MEMBER, method="retrain")
    assert (second.state, grade(first), news(first)) == ("pending", "adjusted", [])
    assert 'id="adjusted"' not in text_of(model().get_absolute_url(), "engineer")[0]

    sha256 = model().live.sha256
    deployments.confirm(actor=engineer, deployment=doors, sha256=sha256, old_is_deleted=True)
    assert settled(second).certificate.content.headline == "Erased"
    page, tone = text_of(f"/verify/{first.id}/")
    assert (tone, "<h2>Erased</h2>" in page, "anew without the person" in page) == ("good", 1, 1)
    (told,) = news(first) and news(first)
    assert ("trained anew without you" in told, "P.S." in told, news(second)) == (True, False, [])

    adjusted = model().versions.get(number=2)
    deployments.record(actor=engineer, version=adjusted, name="Gate", kind="device")
    assert (grade(first), "no longer holds" in news(first)[0]) == ("adjusted", True)


@pytest.mark.slow
def test_a_version_that_began_from_an_adjusted_one_is_adjusted_too(enrolled, text_of):
    case = erased()
    admitted("continued", OTHER_MEMBER, base=TinyModel(model().live.path.read_bytes()))
    assert (grade(case), news(case)) == ("adjusted", [])

    admitted("fresh", OTHER_MEMBER, base=TinyModel.called("public"))
    assert DECLARED in text_of(f"/verify/{case.id}/")[0]
    assert "That was not tested" in news(case)[0]


@pytest.mark.slow
def test_a_replaced_model_is_on_the_organisations_word(enrolled):
    case = erased(method="replace", replace_by=timezone.localdate() + timedelta(30))
    admitted("fresh", OTHER_MEMBER)
    assert (DECLARED in page_one(settled(case)), grade(case)) == (True, "declared")


@pytest.mark.slow
def test_a_second_request_does_not_make_an_adjustment_exact(enrolled):
    erased()
    enrol(MEMBER, photos_of(MEMBER)[:2], consent="A form")
    again = erased()
    assert (again.plan.erasures, again.certificate.content.grade) == ([], "adjusted")
    assert "after an earlier request" in page_one(again)


@pytest.mark.slow
def test_a_retraining_that_its_test_doubts_is_not_exact(based, findings):
    findings["retrained"] = Result.FAIL
    decide(case := work(approved(method="retrain")), "qualify")
    assert "did not confirm that this was without you" in page_one(work(case))
    assert (grade(case), news(case)) == ("adjusted", [])


@pytest.mark.slow
def test_the_auditor_sees_the_headline_beforehand_and_why_an_attempt_failed(
    enrolled, findings, text_of
):
    decide(case := work(approved()), "reject", reason="Too few photos.")
    findings["unlinked"] = Result.FAIL
    report = work(do(retries.retry, case)).reports.last()
    page = text_of(report.get_absolute_url(), "auditor")[0]
    assert ("Too few photos." in page, 'class="card good"' in page) == (True, False)
    form = text_of(f"{report.get_absolute_url()}decide/", "auditor")[0]

    decide(case, "accept")
    printed = work(case).certificate.content.headline
    assert ("with exceptions" in printed, printed in page, printed in form) == (True, True, True)


@pytest.fixture
def given(monkeypatch):
    """For each run of a method, the uses of the subjects' photos."""
    runs = []

    def erase(before, photos, *, subjects, **options):
        runs.append([photo.use for photo in photos if photo.person in subjects])
        return tiny.erased(before, photos, subjects=subjects, **options)

    monkeypatch.setattr(TinyEraser, "erase", staticmethod(erase))
    return runs


def test_photos_that_were_only_enrolled_are_untrained_once_a_version_learnt_them(gallery, given):
    admitted("second", "orl-21", "orl-22")
    assert "adjusted with 3 photos of you" in page_one(erased("orl-21"))
    assert given == [[Use.TRAIN] * 3]


def test_photos_of_unknown_use_are_not_halved_a_second_time(enrolled, monkeypatch):
    seen = set()

    def erase(before, photos, **options):
        seen.update(photo.use for photo in choose_probes(photos))
        return tiny.erased(before, photos, **options)

    monkeypatch.setattr(TinyEraser, "erase", staticmethod(erase))
    Photo.objects.filter(use=Use.TRAIN).update(use=Use.UNKNOWN)
    work(approved())
    assert seen == {Use.TRAIN}


@pytest.fixture
def reviewed(folder, given):
    """Ann waits for her review. Three more photos of her lie in a set that nobody has named."""
    admitted("second", "ann", "orl-22", "orl-23")
    enrol("ann", [tiny.photo(1, "badge")], use=Use.TRAIN)
    return work(approved("ann"))


@pytest.mark.slow
def test_photos_of_a_set_that_is_registered_during_review_reach_the_method(folder, reviewed, given):
    sets.register(folder)
    decide(reviewed, "accept")
    assert (work(reviewed).state, sets.files_in(folder)) == ("in_review", sets.FILES)
    assert list(map(len, given)) == [1, 4]

    assert "adjusted with 4 photos of you" in page_one(settled(reviewed))
    assert sets.files_in(folder) == sets.OTHERS


@pytest.mark.slow
def test_a_training_photo_that_cannot_be_fetched_is_counted(folder, reviewed):
    sets.register(folder)
    (folder / "ann/0.png").unlink()
    assert "could not be read to adjust it: 1." in page_one(settled(reviewed))


@pytest.mark.slow
def test_a_set_that_comes_after_the_release_is_said_to_be_too_late(folder, reviewed):
    with override_settings(SNAPSHOT_DAYS=1):
        assert settled(reviewed).state == "pending"
    sets.register(folder)
    do(retries.retry, reviewed)
    assert "too late to adjust it" in page_one(settled(reviewed))
