"""A request that names somebody else's record destroys nothing, and can be mended."""

import io
import json
import zipfile

import pytest

from tests import tiny
from tests.service import sets
from tests.service.calling import Api, content_of
from tests.service.installations import new_machine
from tests.service.steps import (
    do,
    enrol,
    filed,
    listing,
    photos_of,
    send,
    settled,
    sought,
    user,
    verified,
    work,
)
from unlearning.face.people import Use
from unlearning.progress import silent
from vestige.cases.case_file import Details
from vestige.cases.discovery import discover
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.gallery.models import Person, Photo
from vestige.intake import uploads
from vestige.jobs.models import Job
from vestige.kinds.recogniser_inputs import photos_for
from vestige.recovery.backups import back_up
from vestige.registry.models import RegisteredModel
from vestige.workflow import restores
from vestige.workflow.casework import delivery
from vestige.workflow.casework.arrival.filing import find_person
from vestige.workflow.casework.endings import closing
from vestige.workflow.casework.handling import attachments, restrictions
from vestige.workflow.casework.matching import lookalikes, search
from vestige.workflow.casework.matching.wrong_person import (
    MISMATCH,
    UNCOMPARED,
    confirm_photos,
    photo_doubt,
    unmatch,
)
from vestige.workflow.casework.overview import timeline
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.registry.declarations import declare

STRANGER, SENDER = "orl-21", "orl-22"
ZOE = Details(name="Zoë Quill", email="zoe@example.org")


def with_selfie(identifier, of=SENDER):
    return do(attachments.add_photos, filed(identifier, details=ZOE), photos=photos_of(of)[8:9])


def post_all(case):
    for notice in case.notices.waiting():
        delivery.mark_sent(actor=user("dpo"), notice_id=notice.id)
    case.refresh_from_db()


def copy_for(identifier, client):
    given = {"identifier": identifier, "proof": "document", "is_checked": "on"}
    return zipfile.ZipFile(io.BytesIO(content_of(send(client, "/requests/copy/", **given))))


def test_a_selfie_that_is_unlike_the_record_stops_the_approval(gallery):
    case, api = with_selfie(STRANGER), Api("dpo")
    for doubt in (UNCOMPARED, MISMATCH):
        assert api.post(f"requests/{case.id}/approve/").status_code == 409
        faces = api.do(f"requests/{case.id}/same-face/faces/")
        assert (len(faces["sent"]), len(faces["record"]), faces["doubt"]) == (1, 3, doubt)
        work(do(search.begin, case))

    api.do(f"requests/{case.id}/wrong-record/", identifier=SENDER, note="A digit was mistyped.")
    case = verified(Case.objects.get(), identifier=SENDER)

    assert settled(do(approve, case)).state == "certified"
    assert (find_person(STRANGER).photos.count(), find_person(SENDER)) == (3, None)


def test_a_ruling_covers_only_that_record_and_the_photos_that_were_seen(gallery):
    case = do(confirm_photos, with_selfie(STRANGER))
    assert not photo_doubt(case)
    assert photo_doubt(do(attachments.add_photos, case, photos=photos_of(SENDER)[7:8]))

    do(unmatch, do(confirm_photos, case), note="I was wrong.")
    assert photo_doubt(verified(case, identifier=STRANGER))


def test_the_stranger_s_copy_has_nothing_of_the_sender_and_the_sender_s_has_the_selfie(
    gallery, client_of
):
    post_all(case := with_selfie(STRANGER))
    assert json.loads(copy_for(STRANGER, client_of("dpo")).read("data.json"))["requests"] == []

    do(unmatch, do(confirm_photos, case), note="Mistyped.")
    assert b"Quill" not in copy_for(STRANGER, client_of("dpo")).read("data.json")

    case = work(do(search.begin, verified(case, identifier=SENDER)))
    copy = copy_for(SENDER, client_of("dpo"))
    (request,) = json.loads(copy.read("data.json"))["requests"]
    assert copy.read(request["photos"][0]) == photos_of(SENDER)[8]
    assert request["letters"]
    assert case.file.details().status_token not in str(request)
    assert timeline.events(case)[-1].what == "A copy of their data was given out"


@pytest.mark.slow
def test_a_stranger_who_was_restricted_is_free_again_even_after_a_restore(gallery, tmp_path):
    case = do(restrictions.restrict, filed(STRANGER, details=ZOE))
    back_up(tmp_path / "b.zip", silent)
    with pytest.raises(ConflictError, match="Lift the restriction"):
        do(unmatch, case, note="Mistyped.")
    post_all(do(restrictions.announce_lifting, case, reason="It was another's record."))
    do(unmatch, case, note="Mistyped.")

    with new_machine(gallery, tmp_path / "new"):
        restores.restore(tmp_path / "b.zip", silent)
        assert (find_person(STRANGER).state, Case.objects.get().person_id) == ("enrolled", None)


def same_person(case):
    (found,) = discover(case).undecided
    return do(lookalikes.decide, case, person_id=found.id, verdict="same_person")


def test_a_wrong_ruling_of_the_same_person_is_undone_with_the_record_that_it_opened(folder):
    sets.register(folder)
    case = same_person(sought(photos=[tiny.photo(1, "selfie")]))
    assert find_person("ann").state == "restricted"

    do(unmatch, case, note="A look-alike.")

    assert (find_person("ann"), case.is_open, case.file.details().identifier) == (None, True, "")


def test_a_second_record_that_was_wrongly_ruled_theirs_is_given_up(folder):
    sets.register(folder)
    enrol("twin", [tiny.photo(1, n) for n in "xy"])
    case = same_person(filed("twin"))

    do(lookalikes.decide, case, person_id=find_person("ann").id, verdict="someone_else")

    assert find_person("ann") is None
    assert [each.identifier for each in discover(case).undecided] == ["ann"]


def test_a_look_alike_is_judged_once_for_all_copies_of_a_set(folder):
    sets.write(copy := folder.with_name("copy"), sets.FILES)
    sets.write(other := folder.with_name("other"), {"ann/9.png": tiny.photo(1, "unseen")})
    for each in (folder, copy, other):
        sets.register(each, name=each.name)
    enrol("twin", [tiny.photo(1, n) for n in "xy"])
    case = filed("twin")
    found = {each.training_set: each for each in discover(case).undecided}
    ticked = [file.id for file in found["faces"].files if file.name == "ann/0.png"]

    do(lookalikes.decide, case, person_id=found["faces"].id, verdict="some_photos", photos=ticked)

    assert [each.training_set for each in discover(case).undecided] == ["other"]
    assert [len(row.misfiled) for row in case.lookalikes.all()] == [1, 1]


def add_references(people):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for person in people:
            for number, photo in enumerate(photos_of(person)[:3]):
                archive.writestr(f"{person}/{number}.pgm", photo)
    upload = uploads.whole(user("engineer"), content.getvalue())
    model = RegisteredModel.objects.get()
    return {"file-upload": upload.id, "model": model.id, "declared_in": "Our engineer"}


def test_nobody_who_is_enrolled_or_was_trained_on_becomes_a_reference(gallery, client_of):
    declare(RegisteredModel.objects.get().live.sha256, listing("orl-30"))

    send(
        client_of("engineer"),
        "/models/references/",
        **add_references([STRANGER, "orl-30", "orl-31"]),
    )
    work()

    references = Person.objects.filter(photos__use=Use.REFERENCE).distinct()
    assert list(references) == [find_person("orl-31")]
    errors = [each.message for each in uploads.remarks_of(Job.objects.get(kind="import")).errors]
    assert ("They are enrolled" in errors[0], "was trained on them" in errors[1]) == (True, True)


def test_the_audit_takes_for_a_stranger_only_whom_the_record_does(gallery):
    live = RegisteredModel.objects.get().live
    people = [enrol(name, photos_of(name)[:2], Use.REFERENCE) for name in ("orl-30", "orl-31")]
    declare(live.sha256, listing("orl-30"))

    references = photos_for(live).filter(use=Use.REFERENCE)

    assert set(references) == set(Photo.objects.filter(person=people[1]))


@pytest.mark.parametrize("is_withdrawn", [False, True])
@pytest.mark.parametrize("stranger", [STRANGER, "ann"])
def test_a_photo_that_was_never_compared_keeps_a_request_out_of_the_copy(
    folder, client_of, stranger, is_withdrawn
):
    """`ann` is only in a training set, so the request has no record to compare with."""
    sets.register(folder)
    details = ZOE.model_copy(update={"identifier": stranger})
    case = filed(stranger if stranger == STRANGER else None, details=details)
    case = do(attachments.add_photos, case, photos=photos_of(SENDER)[8:9])
    assert (bool(case.person_id), bool(case.verified_at)) == (stranger == STRANGER, True)
    if is_withdrawn:
        do(closing.withdraw, case)

    assert b"Quill" not in copy_for(stranger, client_of("dpo")).read("data.json")
