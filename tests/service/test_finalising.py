"""No certificate while anything of the person remains."""

import io
import shutil

import pytest
from pypdf import PdfReader

from tests.service.steps import (
    OTHER_MEMBER,
    STRANGER,
    approved,
    decide,
    do,
    enrol,
    filed,
    photos_of,
    rescanned,
    unlike_anybody,
    user,
    work,
)
from tests.tiny import TinyEraser
from unlearning.errors import InputError
from unlearning.face.orl import orl_photos
from vestige.certificates.models import Certificate
from vestige.gallery.identifiers import identifier_of, pseudonym_of
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Vault
from vestige.gallery.vectors import open_store, templates_collection, version_collection
from vestige.jobs.queue import claimable
from vestige.ledger.models import Entry
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.casework.systems import tasks
from vestige.workflow.erasure import certification, destruction, scans
from vestige.workflow.registry.registration import register_model


def test_release_destroys_the_person_and_the_old_weights_and_nothing_else(case, audited):
    templates = open_store().fetch(templates_collection(case.model_id))
    decide(case, "qualify")
    assert work(case).state == "certified"
    assert (identifier_of(case.person_id), case.days_left, Vault(case.person_id).exists()) == (
        None,
        None,
        False,
    )
    assert list(case.model.folder.iterdir()) == [case.reports.get().candidate.path]
    assert (Person.objects.count(), Photo.objects.count()) == (39, 388)
    kept = open_store().fetch(templates_collection(case.model_id))
    assert [e.vector.tobytes() for e in kept] == [e.vector.tobytes() for e in templates]
    figures = case.certificate.statement["findings"]["stores"]["figures"]
    for never_there in (
        *("decoders", "backup_keys", "snapshots", "request_files", "uploads"),
        *("deployments", "outside_systems", "exports", "new_keys", "training_sets", "shards"),
    ):
        assert figures.pop(never_there)["value"] == 0
    for figure in figures.values():
        assert figure["before"] > figure["value"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("remnant", ["photo", "vector", "weights"])
def test_a_stray_copy_keeps_the_erasure_pending_until_it_goes(case, audited, remnant):
    vectors = open_store().fetch(
        version_collection(case.model.live.id), people=[str(case.person_id)]
    )
    stray = audited.home.root / "stray.bin"
    stray.write_bytes(
        {
            "photo": orl_photos()[7].content,
            "vector": b"header" + vectors[0].vector.tobytes(),
            "weights": case.model.live.path.read_bytes(),
        }[remnant]
    )
    decide(case, "qualify")
    assert work(case).state == "pending"
    assert "stray.bin" in case.stores_finding["summary"]
    assert not Certificate.objects.exists()

    stray.unlink()
    retries.retry(actor=user("dpo"), case_id=case.id)
    assert work(case).state == "certified"


def test_a_store_that_only_claims_to_delete_is_caught(case, monkeypatch):
    for method in ("remove", "drop"):
        monkeypatch.setattr(type(open_store()), method, lambda *arguments: None)
    decide(case, "qualify")
    assert work(case).state == "pending"
    assert "Vectors, by exact look-up" in case.stores_finding["summary"]


def test_a_model_registered_after_the_release_keeps_the_erasure_pending(case, untrained):
    task = case.tasks.create(system="Archive")
    decide(case, "qualify")
    work(case)
    register_model(name="newcomer", opened=untrained, sample=[])
    tasks.complete(actor=user("dpo"), task_id=task.id, outcome="erased", identifiers=["orl-01"])
    assert rescanned(case).state == "pending"
    assert "newcomer, version 1" in case.stores_finding["summary"]


def test_a_candidate_swapped_after_its_audit_is_not_released(case):
    swapped = case.reports.get().candidate
    shutil.copy(case.model.live.path, swapped.path)
    decide(case, "qualify")
    assert (work(case).state, case.reports.last().attempt) == ("in_review", 2)
    assert (swapped.path.exists(), Certificate.objects.exists()) == (False, False)
    assert Entry.objects.filter(action="candidate.damaged").count() == 1
    assert (case.model.live.number, case.model.live.path.exists()) == (1, True)
    assert Photo.objects.filter(person_id=case.person_id).count() == 10


@pytest.mark.parametrize(
    ("stage", "step"),
    [
        *((destruction, step) for step in ("_destroy", "_record", "destroy_keys")),
        *((certification, step) for step in ("sign", "_issue")),
    ],
)
def test_a_crash_after_any_step_still_gives_exactly_one_certificate(
    case, audited, monkeypatch, stage, step
):
    real = getattr(stage, step)

    def crash_once(*arguments):
        monkeypatch.setattr(stage, step, real)
        real(*arguments)
        raise OSError

    monkeypatch.setattr(stage, step, crash_once)
    decide(case, "qualify")
    assert (work(case).state, case.jobs.last().tries) == ("certified", 2)
    assert [path.read_bytes() for path in audited.home.certificates.iterdir()] == [
        case.certificate.read()
    ]
    for action in ("model.released", "key.destroyed", "certificate.issued"):
        assert Entry.objects.filter(action=action).count() == 1


def test_someone_never_trained_on_is_certified_while_another_case_waits(case):
    stranger = work(approved(STRANGER))
    statement = stranger.certificate.statement
    assert (statement["opinion"], statement["policy"]) == ("unqualified", "data_only")
    assert (list(statement["findings"]), statement["erased_model"]) == (["stores"], None)
    assert len(list(case.model.folder.iterdir())) == 2


def test_a_second_erasure_waits_and_then_starts_from_the_released_model(case):
    second = work(approved(OTHER_MEMBER, settings={"untraining_steps": 3}))
    assert (second.state, second.jobs.last().state, claimable().exists()) == (
        "erasing",
        "queued",
        False,
    )
    decide(case, "qualify")
    work(second)
    assert second.reports.get().content.before_sha256 == case.reports.get().content.after_sha256


def test_an_erasure_never_trains_on_someone_declared_not_trained(enrolled, monkeypatch):
    stranger = Person.objects.get(pseudonym=pseudonym_of(STRANGER))
    stranger.photos.update(use="enrolled")
    given = []

    def erase_face(model, photos, **options):
        given.extend(face.person for face in photos)
        raise InputError("That is all that was to be seen.")

    monkeypatch.setattr(TinyEraser, "erase", staticmethod(erase_face))
    work(approved())
    assert (len(given), str(stranger.id) in given) == (100, False)


def first_page(case):
    return " ".join(PdfReader(io.BytesIO(case.certificate.read())).pages[0].extract_text().split())


def test_a_confirmation_during_the_scan_is_not_left_until_tomorrow(gallery, monkeypatch):
    case, scan = filed("orl-21"), scans.final_scan
    task = case.tasks.create(system="Archive")

    def overtaken(*given):
        finding = scan(*given)
        monkeypatch.undo()
        tasks.complete(actor=user("dpo"), task_id=task.id, outcome="erased", identifiers=["orl-21"])
        return finding

    monkeypatch.setattr(scans, "final_scan", overtaken)
    assert work(do(approval.approve, case)).state == "pending"
    assert rescanned(case).state == "certified"


def test_page_one_owns_up_to_a_record_that_the_search_never_saw(gallery):
    case = filed("orl-21")
    task = case.tasks.create(system="Archive")
    assert work(do(approval.approve, case)).state == "pending"
    enrol("somebody-new", photos_of("orl-21")[3:5])
    tasks.complete(actor=user("dpo"), task_id=task.id, outcome="erased", identifiers=["orl-21"])

    assert "1 record was added or given photos after our search" in first_page(rescanned(case))


def test_page_one_owns_up_to_a_search_that_failed_its_control(gallery):
    enrol("mixed", [photos_of("orl-30")[0], photos_of("orl-35")[0]])
    case = work(do(approval.approve, unlike_anybody(filed("mixed"))))

    assert "2 photos of you, our search by face found only 0" in first_page(case)


def test_a_certificate_that_could_not_be_printed_destroys_nothing(gallery, monkeypatch):
    monkeypatch.setattr("vestige.certificates.rendering._written", lambda page: (b"", {"北"}))
    case = work(approved("orl-21"))

    assert (case.has_failed, "Noto Sans CJK" in case.jobs.last().error) == (True, True)
    assert Photo.objects.filter(person_id=case.person_id).count() == 3
    monkeypatch.undo()
    assert work(do(retries.retry, case)).state == "certified"
