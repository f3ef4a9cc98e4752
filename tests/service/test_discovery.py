"""The same face under another id, and the same photo filed twice."""

import re

import numpy as np
import pytest

from audits.face.lookalikes import least_cosine
from tests.service.steps import enrol, filed, photos_of, send, user, work
from tests.support import opened, saved
from unlearning.errors import InputError
from unlearning.face.people import Use
from vestige.cases.discovery import discover
from vestige.cases.models import Case, Lookalike
from vestige.core.errors import ConflictError, ErasedError, NotAllowedError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.gallery.vectors import PHOTOS, open_store, templates_collection
from vestige.ledger.models import Entry
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.casework.planning.planner import draft_plan

pytestmark = pytest.mark.real

ANN, BOB = photos_of("orl-38"), photos_of("orl-39")


@pytest.fixture
def case(gallery):
    enrol("ann", ANN[:4])
    return filed("ann")


def approve(case):
    return approval.approve(actor=user("dpo"), case_id=case.id)


def decide(case, person, verdict, photos=(), by="dpo"):
    lookalikes.decide(
        actor=user(by), case_id=case.id, person_id=person.id, verdict=verdict, photos=photos
    )


def template_of(person):
    name = templates_collection(RegisteredModel.objects.get().id)
    return [entry.vector for entry in open_store().fetch(name, people=[str(person.id)])]


def test_a_second_record_waits_for_a_human_and_then_goes_with_the_first(case):
    again = enrol("ann-2", ANN[4:7])
    its_own_request = filed("ann-2")
    with pytest.raises(ConflictError, match="Decide on each"):
        approve(case)
    with pytest.raises(NotAllowedError):
        decide(case, again, "same_person", by="auditor")
    decide(case, again, "same_person")
    assert template_of(again)

    statement = work(approve(case)).certificate.statement
    assert (statement["search"]["records_joined"], statement["search"]["own_photos"]) == (1, 7)
    its_own_request.refresh_from_db()
    assert (its_own_request.state, its_own_request.days_left) == ("joined", None)
    assert not any([Vault(again.id).exists(), template_of(again), Lookalike.objects.exists()])
    with pytest.raises(ErasedError):
        enrol("ann-2", ANN[4:7])


def test_a_look_alike_who_is_someone_else_loses_nothing(case):
    twin = enrol("twin", ANN[4:7])
    decide(case, twin, "someone_else")
    assert work(approve(case)).certificate.statement["search"]["records_of_others"] == 1
    assert (twin.photos.count(), len(template_of(twin))) == (3, 1)


def test_a_photo_filed_twice_is_taken_out_of_the_other_record_and_its_template(case):
    copy = saved(opened(ANN[0]).resize((138, 168)), "JPEG")
    mixed, clean = enrol("bob", [*BOB[:3], copy]), enrol("clean", BOB[:3])
    (candidate,) = discover(case).candidates
    assert (candidate.person, len(candidate.same_photo), candidate.same_face) == (mixed, 1, set())
    with pytest.raises(InputError, match="at least one"):
        decide(case, mixed, "some_photos")
    decide(case, mixed, "some_photos", candidate.photos)
    assert work(approve(case)).state == "certified"
    assert {Vault(mixed.id).read(p.vault_name) for p in mixed.photos.all()} == set(BOB[:3])
    assert np.allclose(template_of(mixed), template_of(clean), atol=1e-5)


def test_somebody_elses_photo_in_the_persons_record_stays_in_its_own(gallery):
    bob, _ = enrol("bob", BOB[:3]), enrol("cy", [*photos_of("orl-37")[:4], BOB[0]])
    case = filed("cy")
    found = [candidate.person for candidate in discover(case).candidates]
    assert bob in found
    for person in found:
        decide(case, person, "someone_else")
    assert (work(approve(case)).state, bob.photos.count()) == ("certified", 3)


def test_a_second_record_that_was_trained_on_bars_a_plain_deletion(case):
    again = enrol("ann-2", ANN[4:7], Use.TRAIN)
    assert draft_plan(case).erasures == []
    decide(case, again, "same_person")
    plan = draft_plan(case)
    assert (plan.erasures[0].policy, len(plan.known_photos)) == ("forgotten", 7)


def test_a_record_made_after_approval_stops_the_destruction(case):
    case = approve(case)
    again = enrol("ann-2", ANN[4:7], Use.REFERENCE)
    assert (work(case).state, Person.objects.get(id=case.person_id).photos.count()) == (
        "lookalike",
        4,
    )
    with pytest.raises(ConflictError, match="Decide on each"):
        retries.retry(actor=user("dpo"), case_id=case.id)
    decide(case, again, "same_person")
    retries.retry(actor=user("dpo"), case_id=case.id)
    assert work(case).state == "certified"
    assert not Person.objects.filter(id=again.id).exists()


@pytest.mark.slow
def test_a_search_that_cannot_see_everybody_approves_nothing(case, gallery):
    enrol("ann-2", ANN[4:7])
    open_store().drop(PHOTOS)
    with pytest.raises(ConflictError, match="vestige reindex"):
        approve(case)
    assert gallery.run("reindex").returncode == 0
    assert len(discover(case).undecided) == 1


@pytest.mark.slow
def test_an_erased_id_returns_only_with_new_consent(case):
    with pytest.raises(ErasedError, match="asked to be erased"):
        enrol("ann", ANN[4:], consent="Form 12")
    work(approve(case))
    with pytest.raises(ErasedError, match=case.reference):
        enrol("ann", ANN[4:])
    assert enrol("ann", ANN[4:], consent="Form 12").pseudonym == pseudonym_of("ann")
    assert work(approve(filed("ann"))).state == "certified"
    assert Case.objects.count() == 2


def test_the_page_shows_both_records_to_the_officer_alone(case, client_of):
    again, dpo = enrol("<b>ann</b>", ANN[4:7]), client_of("dpo")
    address = dpo.get(f"{case.get_absolute_url()}approve/").url
    assert client_of("viewer").get(address).status_code == 403
    assert "data:image" not in dpo.get(address).text
    page = dpo.post(address, {"person_id": again.id})
    assert "no-store" in page["Cache-Control"]
    assert (len(re.findall("data:image/jpeg", page.text)), "<b>" in page.text) == (7, False)
    assert dpo.post(address, {"person_id": again.id, "decide": ""}).status_code == 400
    after = send(dpo, address, person_id=again.id, verdict="same_person", decide="")
    assert Entry.objects.filter(action="faces.viewed", actor=user("dpo")).count() == 2
    assert "erase this record with theirs" in after.text


def test_the_bar_rises_with_the_gallery_and_not_with_duplicates():
    strangers = np.random.default_rng(0).normal(0, 0.05, 1000)
    small, large = least_cosine(strangers, 1000), least_cosine(strangers, 1_000_000)
    assert 0.15 < small < large < 0.3
    assert least_cosine(np.append(strangers, [0.9] * 50), 1000) < 1.15 * small
