"""Each connector lists, deletes and looks again, and an unconfirmed deletion holds all up."""

import uuid

import pytest
from botocore.stub import Stubber
from django.test import override_settings
from django.utils import timezone

from tests.service import fakes
from tests.service.calling import Api
from tests.service.installations import new_machine
from tests.service.steps import (
    do,
    enrol,
    filed,
    photos_of,
    rescanned,
    send,
    unlike_anybody,
    unverified,
    user,
    verified,
    work,
)
from unlearning.errors import InputError
from unlearning.progress import silent
from vestige.cases.case_file import Details
from vestige.cases.models import Case, Task
from vestige.certificates.models import Certificate
from vestige.connectors.compreface import CompreFace
from vestige.connectors.matches import Record
from vestige.connectors.notes import Notes
from vestige.connectors.rekognition import Rekognition
from vestige.core import stored_secrets
from vestige.core.errors import ConflictError, NearMissError, NotAllowedError
from vestige.gallery.models import Person, Photo
from vestige.gallery.vault import Shelf
from vestige.ledger.models import Entry
from vestige.organisation.models import SECRET, OutsideSystem
from vestige.outbound.calls import CallError
from vestige.outbound.models import AllowedHost
from vestige.recovery.backups import back_up
from vestige.workflow.access import allowed_hosts, systems
from vestige.workflow.casework.endings import nothing_held
from vestige.workflow.casework.handling import holds
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.casework.planning.retries import retry
from vestige.workflow.casework.systems import connector_tasks, match_rulings, tasks
from vestige.workflow.casework.systems.enquiries import check_none_lists
from vestige.workflow.restores import restore

ANN, BOB = "orl-21", "orl-22"
EVERY_WAY = ["identifier", "similar_identifiers", "face"]
AWS = {"region": "eu-west-1", "collection": "staff", "access_key": "AKIATEST"}


def connect(peer, way, secret, **given):
    allowed_hosts.allow(actor=user("admin"), address=peer.url)
    return systems.connect(
        actor=user("admin"), name="Doors", way=way, address=peer.url, secret=secret, **given
    )


@pytest.fixture
def compreface(gallery):
    with fakes.CompreFace() as peer:
        peer.theirs, peer.others = peer.add(ANN, photos_of(ANN)[:3]), peer.add(BOB, [b"Bob"])
        peer.held = lambda: set(peer.images)
        connect(peer, "compreface", peer.KEY)
        yield peer


@pytest.fixture
def rekognition(gallery):
    with fakes.Rekognition() as peer:
        peer.others = peer.add(3, ExternalImageId=BOB, UserId=BOB)
        peer.theirs = peer.add(2, UserId=ANN) + peer.add(1, ExternalImageId=ANN)
        peer.held = lambda: set(peer.faces)
        connect(peer, "rekognition", "a-secret-key", details=AWS)
        yield peer


@pytest.fixture
def signed_call(gallery):
    with fakes.Answering() as peer:
        peer.theirs, peer.others = peer.add(ANN, 3), peer.add(BOB, 1)
        peer.held = lambda: set(peer.records)
        connect(peer, "signed_call", peer.SECRET)
        yield peer


@pytest.fixture(params=["compreface", "rekognition", "signed_call"])
def peer(request):
    return request.getfixturevalue(request.param)


def tried(case):
    """As a worker would, when the next try is due."""
    case.tasks.exclude(next_try_at=None).update(next_try_at=timezone.now())
    connector_tasks.erase_due()
    return case.tasks.get(system="Doors")


def erased(subject=ANN, **plan):
    tried(case := do(approve, filed(subject), **plan))
    return work(case)


def test_it_erases_the_person_alone_and_the_certificate_says_how(peer):
    case = do(approve, filed(ANN))
    assert tried(case).outcome == "erased"
    assert peer.held() == set(peer.others)
    (said,) = work(case).certificate.content.outside_systems
    assert (said.confirmed_by, said.records >= 3) == (OutsideSystem.objects.get().way, True)
    assert ("not ours to change" in said.wording) == (said.confirmed_by != "signed_call")
    assert not Shelf.REMOTE.owners()
    ways = ["identifier"] if said.confirmed_by == "signed_call" else EVERY_WAY
    assert case.tasks.get().searched_by == ways
    assert peer.theirs[0] not in str(list(Task.objects.values()))
    assert OutsideSystem.objects.get().secret not in str(list(OutsideSystem.objects.values()))


@pytest.mark.slow
def test_trouble_leaves_the_case_waiting_with_its_cause_and_ids_until_it_is_over(peer, client_of):
    peer.stubborn = {peer.theirs[0]}
    case = erased()
    assert peer.held() == {peer.theirs[0], *peer.others}
    assert not Photo.objects.filter(person_id=case.person_id).exists()
    causes = {
        None: "still lists|belong to a user",
        "down": "broke off|cannot be reached",
        "slow": "did not answer within 0.5 seconds",
        503: "answered",
    }
    for peer.trouble, cause in causes.items():
        with override_settings(CALL_SECONDS=0.5 if peer.trouble == "slow" else 600):
            task = tried(case)
        assert any(words in task.cause for words in cause.split("|")), task.cause
        assert {record.id for record in Notes(task.id).records()} >= set(peer.theirs)
        assert (rescanned(case).state, Certificate.objects.count()) == ("pending", 0)
        assert task.cause in client_of("viewer").get(case.get_absolute_url()).text
    assert Api("dpo").get(f"tasks/{task.id}/").json()["cause"] == task.cause

    peer.trouble, peer.stubborn = None, set()
    tried(case)
    assert (rescanned(case).state, peer.held()) == ("certified", set(peer.others))


def test_the_last_look_finds_whoever_was_enrolled_there_again(signed_call):
    tried(case := do(approve, filed(ANN)))
    signed_call.stubborn = set(signed_call.add(ANN, 1))
    assert work(case).state == "pending"
    signed_call.stubborn = set()
    tried(case)
    assert rescanned(case).certificate.content.outside_systems[0].records == 4


def test_a_crash_during_the_last_look_confirms_nothing(signed_call, monkeypatch):
    tried(case := do(approve, filed(ANN)))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(
            connector_tasks._Try, "_erase", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt)
        )
        connector_tasks.look_again(case)
    assert (work(case).state, tried(case).done_at) == ("pending", None)
    case.tasks.update(busy_until=timezone.now())
    tried(case)
    assert rescanned(case).state == "certified"


def test_an_empty_list_counts_only_if_it_is_signed_for_that_call(signed_call):
    signed_call.records, signed_call.signs_as = {}, "call_earlier"
    case = do(approve, filed(ANN))
    assert "not signed" in tried(case).cause
    signed_call.trouble = "dripping"
    with override_settings(CALL_SECONDS=0.5):
        assert "did not answer within" in tried(case).cause
    signed_call.trouble = signed_call.signs_as = None
    assert tried(case).outcome == "nothing"


def test_a_success_from_some_other_service_is_no_confirmation(peer):
    peer.trouble = 200
    assert "Its answer" in tried(do(approve, filed(ANN))).cause


def test_nothing_is_deleted_before_approval_under_a_hold_or_where_it_is_kept(signed_call):
    case, everything = do(tasks.add, filed(ANN), system="Doors"), signed_call.held()
    tried(case)
    do(approve, case)
    do(holds.place_hold, case, ground="claims", until=case.due, reason="A suit.")
    tried(case)
    assert signed_call.held() == everything
    assert tried(do(holds.lift_hold, case)).outcome == "erased"

    kept = erased(BOB, kept_in=["Doors"], kept_exemption="claims")
    assert (kept.state, signed_call.held()) == ("partial", set(signed_call.others))


def test_a_host_that_is_taken_off_the_list_gets_no_call(peer):
    allowed_hosts.remove(actor=user("admin"), host=AllowedHost.objects.get())
    peer.heard.clear()
    assert "No administrator has allowed" in erased().tasks.get().cause
    assert not peer.heard


def test_nobody_is_told_that_no_record_exists_while_a_connected_system_has_one(signed_call):
    signed_call.add("visitor", 1)
    case = verified(unverified("", details=Details(identifier="visitor")))
    for signed_call.trouble, cause in ((503, "cannot say"), (None, "Doors holds them")):
        with pytest.raises(ConflictError, match=cause):
            do(nothing_held.close_as_not_found, case)
    signed_call.records = {}
    assert do(nothing_held.close_as_not_found, case).state == "not_found"


def test_only_an_officer_can_overrule_a_connector_and_the_certificate_says_so(
    signed_call, client_of
):
    signed_call.stubborn = set(signed_call.theirs)
    task = (case := erased()).tasks.get()
    given = {"task_id": task.id, "outcome": "erased", "identifiers": [ANN]}
    with pytest.raises(NotAllowedError):
        tasks.complete(actor=user("engineer"), note="I looked.", **given)
    with pytest.raises(InputError, match="how you checked"):
        tasks.complete(actor=user("dpo"), **given)
    with pytest.raises(InputError, match="did hold something"):
        tasks.complete(actor=user("dpo"), note="I looked.", **given | {"outcome": "nothing"})
    officer, page = client_of("dpo"), f"/requests/tasks/{task.id}/"
    assert signed_call.theirs[0] in officer.get(page).text
    send(officer, page, outcome="erased", note="It was shredded.", identifiers=f'["{ANN}"]')
    assert "as staff confirmed" in rescanned(case).certificate.content.outside_systems[0].wording


def test_a_second_record_is_erased_there_too_and_misfiled_photos_need_a_human(signed_call):
    tried(case := do(approve, filed(ANN)))
    twin = enrol("twin", photos_of(ANN)[3:6])
    mixed = enrol("mixed", [photos_of(ANN)[0], *photos_of("orl-30")[:2]])
    signed_call.add("twin", 2)
    assert work(case).state == "lookalike"
    do(lookalikes.decide, case, person_id=twin.id, verdict="same_person")
    (found,) = (c for c in lookalikes.discover(case).undecided if c.person == mixed)
    do(lookalikes.decide, case, person_id=mixed.id, verdict="some_photos", photos=found.photos)
    assert do(retry, case).tasks.filter(done_at=None).count() == 2
    assert (work(case).state, signed_call.held()) == ("pending", set(signed_call.others))
    assert case.tasks.get(done_at=None).system == tasks.MISFILED


@pytest.mark.slow
def test_a_restore_keeps_the_connector_and_the_ids_that_it_alone_knows(
    rekognition, gallery, tmp_path
):
    back_up(tmp_path / "b.zip", silent)
    rekognition.stubborn = set(rekognition.theirs[:2])
    case = erased()
    assert all(rekognition.faces[face] == {"FaceId": face} for face in rekognition.stubborn)
    rekognition.stubborn = set()
    with new_machine(gallery, tmp_path / "new"):
        restore(tmp_path / "b.zip", silent)
        assert tried(Case.objects.get(id=case.id)).outcome == "erased"
    assert rekognition.held() == set(rekognition.others)


def test_lost_ids_are_never_taken_for_a_deletion(rekognition):
    rekognition.stubborn = set(rekognition.theirs[:2])
    Notes((case := erased()).tasks.get().id).destroy()
    assert "are lost" in tried(case).cause


def test_compreface_takes_any_name_and_its_cache_is_probed(compreface):
    compreface.add("Zoë/7 ?#%", photos_of("orl-30")[:1])
    enrol("Zoë/7 ?#%", photos_of("orl-30")[:3])
    compreface.has_stale_cache = True
    case = erased("Zoë/7 ?#%")
    assert "still recognises" in case.tasks.get().cause
    assert compreface.subjects == [ANN, BOB]
    del compreface.cache["Zoë/7 ?#%"]
    compreface.sees_faces = False
    assert "sees a face" in tried(case).cause
    compreface.sees_faces = True
    tried(case)
    assert rescanned(case).state == "certified"


@pytest.mark.parametrize("name", ["", " "])
def test_compreface_is_never_told_to_delete_everybody(compreface, name):
    with pytest.raises(CallError, match="blank name"):
        CompreFace(OutsideSystem.objects.get()).delete({Record("subject", name)})
    assert compreface.subjects == [ANN, BOB]


@pytest.mark.parametrize("name", [f"{BOB};J", "HR/2021/17", "..", f"a&subject={BOB}", "a+b #%"])
def test_compreface_loses_just_the_subject_that_is_meant(compreface, name):
    compreface.add(name, [])
    CompreFace(OutsideSystem.objects.get()).delete({Record("subject", name)})
    assert compreface.subjects == [ANN, BOB]


def test_a_wrong_key_is_not_a_missing_subject_and_is_not_repeated(compreface):
    with pytest.raises(InputError, match="does not know our API key"):
        connect(compreface, "compreface", "wrong")
    compreface.KEY = "changed"
    cause = erased().tasks.get().cause
    assert cause == "It does not know our API key."


@pytest.mark.thorough
def test_compreface_s_people_are_imported_once_and_the_erased_never(compreface, gallery):
    compreface.subjects, compreface.faces, compreface.cache = [], {}, {}
    compreface.add("Zoë", photos_of("orl-30")[:4])
    compreface.add("No pictures", [b""])
    compreface.add("No faces", [])
    case = erased()
    compreface.add(ANN, photos_of(ANN)[:1])

    api = Api("engineer")
    started = api.do("imports/system/", system="Doors")
    work()
    job = api.get(f"jobs/{started['id']}/").json()
    assert job["outcome"] == "People: 1 refused, 1 enrolled, 1 erased."
    assert all(any(w in r for r in job["remarks"]) for w in ("no image", "no photo", str(case)))
    assert len(api.do("people/lookup/", identifier="Zoë")["photos"]) == 4
    assert "1 unchanged" in gallery.run("import", "compreface", "Doors").stdout
    assert Person.objects.count() == 8


def test_rekognition_takes_a_user_of_their_faces_alone_and_spares_a_shared_one(rekognition):
    rekognition.add(2, ExternalImageId=ANN, UserId="user-7")
    (misfiled,) = rekognition.add(1, ExternalImageId=ANN, UserId=BOB)
    assert "belong to a user there: 1" in erased().tasks.get().cause
    assert (rekognition.users, rekognition.held()) == ({BOB}, {misfiled, *rekognition.others})


def test_rekognition_s_calls_fit_the_sdk_s_model_and_come_in_order(blank, monkeypatch):
    monkeypatch.setattr("vestige.connectors.rekognition._WAITS", [0])
    with fakes.Peer() as unused:
        allowed_hosts.allow(actor=None, address=unused.url)
        sealed = stored_secrets.seal(SECRET, "secret")
        connector = Rekognition(
            OutsideSystem(address=unused.url, details=AWS, sealed_secret=sealed)
        )
        ids, within = sorted(str(uuid.uuid4()) for _ in range(4097)), {"CollectionId": "staff"}
        faces, most = [{"FaceId": face, "UserId": ANN} for face in ids], {"MaxResults": 4096}
        failure = {"FaceId": ids[-1], "Reasons": ["ASSOCIATED_TO_AN_EXISTING_USER"]}
        with Stubber(connector.client) as stub:
            for operation, reply, expected in [
                ("list_faces", {"Faces": faces[:4096], "NextToken": "t"}, most),
                ("list_faces", {"Faces": faces[4096:]}, most | {"NextToken": "t"}),
                ("list_users", {"Users": [{"UserId": ANN}]}, {"MaxResults": 500}),
                ("delete_user", {}, {"UserId": ANN}),
                ("delete_faces", {"DeletedFaces": ids[:4096]}, {"FaceIds": ids[:4096]}),
                ("delete_faces", {"UnsuccessfulFaceDeletions": [failure]}, {"FaceIds": ids[4096:]}),
            ]:
                if "NextToken" in expected:
                    stub.add_client_error(operation, "ThrottlingException")
                stub.add_response(operation, reply, within | expected)
            for _ in range(2):
                stub.add_client_error("list_faces", "ThrottlingException", f"Slow down, {ANN}")
            with pytest.raises(CallError, match="belong to a user there: 1"):
                connector.delete(connector.find([ANN], set()))
            with pytest.raises(CallError, match=r"^It answered ThrottlingException\.$"):
                connector.find([ANN], set())
            stub.assert_no_pending_responses()
    assert not unused.heard


@pytest.mark.thorough
def test_commands_and_pages_connect_a_system_once_its_host_is_allowed(blank, client_of):
    with fakes.Rekognition() as aws, fakes.CompreFace() as faces:
        blank.environment["VESTIGE_CONNECTOR_SECRET"] = "secret"
        flags = ["--address", aws.url, "--region", "eu-west-1", "--access-key", "AKIATEST"]
        command = ["connect", "rekognition", "Cloud", *flags, "--collection"]
        assert "No administrator has allowed" in blank.run(*command, "staff").stderr
        assert not aws.heard
        assert blank.run("host", "allow", aws.url).returncode == 0
        assert blank.run(*command, "staff").returncode == 0

        admin = client_of("admin")
        send(admin, "/settings/calls/", address=faces.url)
        given = {"name": "Doors", "address": f"{faces.url}/", "secret": faces.KEY}
        assert "is connected" in send(admin, "/settings/systems/connect/compreface/", **given).text
    assert set(OutsideSystem.objects.values_list("way", flat=True)) == {"rekognition", "compreface"}
    assert not Task.objects.exists()


@pytest.fixture(params=["compreface", "rekognition"])
def searchable(request):
    """`file` stores a face of somebody under a label, and gives its ids."""
    peer = request.getfixturevalue(request.param)
    if request.param == "compreface":
        peer.file = lambda label, person: peer.add(label, photos_of(person)[5:6])
    else:
        peer.file = lambda label, person: peer.add(1, person, ExternalImageId=label)
    return peer


def matches_of(case):
    return Notes(case.tasks.get().id).undecided()


def rule_all(case, answer):
    keys = [match.key for match in matches_of(case)]
    match_rulings.rule(actor=user("dpo"), task_id=case.tasks.get().id, **{answer: keys})
    return tried(case)


@pytest.mark.slow
def test_near_misses_and_their_face_hold_the_task_until_an_officer_rules_on_the_page(
    searchable, client_of, caplog
):
    theirs = searchable.file("ORL_021.jpg", "orl-31") + searchable.file("<i>guest", ANN)
    others = searchable.file("orl.21", "orl-32") + searchable.file("orl-210", "orl-33")
    task = (case := erased()).tasks.get()
    assert (case.state, task.searched_by, task.cause[-11:]) == ("pending", [], "Matches: 3.")
    assert searchable.held() == {*theirs, *others, *searchable.others}

    officer, page = client_of("dpo"), f"/requests/tasks/{task.id}/"
    shown = officer.get(page).text
    assert all(words in shown for words in ("ORL_021.jpg", "&lt;i&gt;guest", "face matches"))
    assert not any(words in shown for words in ("<i>guest", "orl-210"))
    assert client_of("engineer").get(page).status_code == 403
    assert "<i>guest" not in officer.post(page, {}).text
    answers = {m.key: "others" if "orl.21" in m.labels else "theirs" for m in matches_of(case)}
    review = officer.post(page, answers).text
    assert all(words in review for words in ("Check your answers", "<bdi>&lt;i&gt;guest"))
    assert len(matches_of(case)) == 3
    send(officer, page, **answers)

    tried(case)
    assert (rescanned(case).state, searchable.held()) == (
        "certified",
        {*others, *searchable.others},
    )
    assert case.tasks.get().searched_by == EVERY_WAY
    ruled = Entry.objects.filter(action__startswith="task.matches_", actor=user("dpo"))
    assert ruled.count() == 2
    in_the_clear = f"{list(Entry.objects.values())} {task.cause} {caplog.text}"
    assert not any(label in in_the_clear for label in ("ORL_021", "guest", "orl.21"))
    assert not Shelf.REMOTE.owners()


def test_unlabelled_faces_are_ruled_on_by_the_api_and_never_passed_over_by_hand(rekognition):
    rekognition.faces, rekognition.users = {}, set()
    faces = rekognition.add(2, ANN)
    api, path = Api("dpo"), f"tasks/{(case := erased()).tasks.get().id}/"
    by_hand = {"outcome": "nothing", "identifiers": [ANN], "note": "I looked."}
    assert "Decide on them first" in api.post(f"{path}confirm/", by_hand).text
    assert Api("engineer").get(f"{path}matches/").status_code == 403
    one, other = api.all(f"{path}matches/")
    assert (one["labels"], one["similarity"]) == ([], 0.995)
    assert {match["records"][0]["id"] for match in (one, other)} == set(faces)
    for body, status in [
        ({}, 422),
        ({"theirs": [one["key"]], "others": [one["key"]]}, 422),
        ({"theirs": [one["key"], "unknown"]}, 409),
    ]:
        assert api.post(f"{path}decide/", body).status_code == status

    assert "Matches: 1" in api.do(f"{path}decide/", theirs=[one["key"]])["cause"]
    assert api.post(f"{path}decide/", {"others": [one["key"]]}).status_code == 409
    api.do(f"{path}decide/", others=[other["key"]])
    assert "did hold something" in api.post(f"{path}confirm/", by_hand).text
    assert (tried(case).outcome, rekognition.held()) == ("erased", {other["records"][0]["id"]})
    assert api.get(path).json()["searched_by"] == EVERY_WAY


def test_the_last_look_searches_by_face_after_the_vault_s_photos_have_gone(searchable):
    case = do(approve, do(tasks.add, filed(ANN), system="Archive"))
    assert tried(case).searched_by == EVERY_WAY
    assert (work(case).state, tasks.keeps_photos(case)) == ("pending", True)
    assert not Photo.objects.filter(person_id=case.person_id).exists()
    searchable.file("guest", ANN)
    archive = case.tasks.get(system="Archive")
    tasks.complete(actor=user("dpo"), task_id=archive.id, outcome="nothing", identifiers=[ANN])
    assert rescanned(case).state == "pending"
    doors = case.tasks.get(system="Doors")
    assert (doors.searched_by, doors.cause[-11:]) == ([], "Matches: 1.")


@pytest.mark.slow
def test_a_ruling_outlives_a_restore(searchable, gallery, tmp_path):
    back_up(tmp_path / "b.zip", silent)
    twin = searchable.file("twin", ANN)
    rule_all(case := erased(), "others")
    with new_machine(gallery, tmp_path / "new"):
        restore(tmp_path / "b.zip", silent)
        searchable.heard.clear()
        connector_tasks.look_again(case := Case.objects.get(id=case.id))
        assert searchable.heard
        assert case.tasks.get().searched_by == EVERY_WAY
    assert searchable.held() == {*twin, *searchable.others}


def test_a_try_that_a_ruling_overtakes_confirms_nothing(rekognition, monkeypatch):
    rekognition.add(1, ANN)
    task = tried(case := do(approve, filed(ANN)))
    keys, search = [match.key for match in matches_of(case)], Rekognition.labelled

    def overtaken(connector, is_sought):
        found = search(connector, is_sought)
        match_rulings.rule(actor=user("dpo"), task_id=task.id, theirs=keys)
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Rekognition, "labelled", overtaken)
        connector_tasks.look_again(case)
    assert case.tasks.get().done_at is None
    assert (tried(case).outcome, rekognition.held()) == ("erased", set(rekognition.others))


def test_a_held_task_takes_no_ruling_under_a_legal_hold_and_can_be_kept(rekognition, client_of):
    (face,) = rekognition.add(1, ANN)
    task = tried(case := do(approve, filed(ANN)))
    do(holds.place_hold, case, ground="claims", until=case.due, reason="A suit.")
    with pytest.raises(ConflictError, match="on hold"):
        rule_all(case, "theirs")
    do(holds.lift_hold, case)
    kept = {"outcome": "kept", "exemption": "claims", "note": "A suit."}
    send(client_of("dpo"), f"/requests/tasks/{task.id}/?by-hand", identifiers=f'["{ANN}"]', **kept)
    assert (case.tasks.get().searched_by, tasks.keeps_photos(case)) == ([], False)
    assert (work(case).state, face in rekognition.held()) == ("partial", True)


def test_the_other_faces_of_a_label_that_was_theirs_are_asked_about_too(rekognition):
    rekognition.add(1, ANN, UserId="user-7")
    unrecognised = rekognition.add(2, UserId="user-7")
    tried(case := do(approve, filed(ANN)))
    assert rule_all(case, "theirs").done_at is None
    (match,) = matches_of(case)
    assert {record.id for record in match.records} == set(unrecognised)
    assert "judged to be theirs" in match_rulings.reasons(case.tasks.get(), match)[0]
    assert rule_all(case, "theirs").outcome == "erased"
    assert (rekognition.users, rekognition.held()) == ({BOB}, set(rekognition.others))


def test_a_user_without_faces_can_be_a_near_miss(rekognition):
    rekognition.users.add("ORL21")
    tried(case := do(approve, filed(ANN)))
    assert (rule_all(case, "theirs").outcome, rekognition.users) == ("erased", {BOB})


@pytest.mark.parametrize("fault", ["AccessDeniedException", "InvalidParameterException"])
def test_a_face_search_that_cannot_be_made_strands_nothing_and_is_not_claimed(
    rekognition, fault, client_of
):
    rekognition.search_fault = "ThrottlingException"
    assert "Throttling" in tried(case := do(approve, filed(ANN))).cause
    rekognition.search_fault = fault
    assert work(case).state == "certified"
    assert case.tasks.get().searched_by == ["identifier", "similar_identifiers"]
    assert "not searched by face" in client_of("dpo").get(case.get_absolute_url()).text


@pytest.mark.slow
def test_a_face_is_asked_about_whatever_was_said_of_its_label_or_became_of_the_key(rekognition):
    rekognition.add(1, ANN, ExternalImageId="orl-21.jpg")
    rekognition.search_fault = "AccessDeniedException"
    tried(case := do(approve, filed(ANN)))
    assert rule_all(case, "others").outcome == "erased"
    for rekognition.search_fault in (None, "AccessDeniedException"):
        connector_tasks.look_again(case)
        assert [match.is_by_face for match in matches_of(case)] == [True]
        assert case.tasks.get().done_at is None


def test_only_a_face_search_clears_an_identifier_that_rekognition_could_not_hold(rekognition):
    enrol("zoe@example.org", photos_of("orl-30")[:3])
    rekognition.search_fault = "AccessDeniedException"
    assert "cannot be an id" in (case := erased("zoe@example.org")).tasks.get().cause
    rekognition.search_fault = None
    assert tried(case).searched_by == EVERY_WAY


def test_compreface_deletes_no_name_that_differs_in_case_unasked(compreface):
    enrol(ANN.upper(), photos_of("orl-30")[:3])
    tried(case := do(approve, unlike_anybody(filed(ANN.upper()))))
    (match,) = matches_of(case)
    assert "Somebody else is enrolled" in match_rulings.reasons(case.tasks.get(), match)[-1]
    assert rule_all(case, "others").outcome == "nothing"
    assert compreface.held() == {*compreface.theirs, *compreface.others}


def test_compreface_s_deletion_of_a_subject_takes_no_namesake_with_it(compreface):
    namesake = compreface.add(ANN.upper(), photos_of("orl-30")[:1])
    tried(case := do(approve, filed(ANN)))
    assert "but for letter case" in rule_all(case, "others").cause
    assert set(compreface.faces) == {*namesake, *compreface.others}


def test_compreface_s_match_goes_once_a_misfiled_photo_is_deleted_there(compreface):
    compreface.cache[BOB].append(ANN)
    tried(case := do(approve, filed(ANN)))
    assert [match.labels for match in matches_of(case)] == [(BOB,)]
    compreface.cache[BOB].remove(ANN)
    assert (tried(case).outcome, compreface.subjects) == ("erased", [BOB])


def test_no_record_found_does_not_pass_over_a_near_miss(searchable):
    searchable.file("Zoe_example.org", "orl-30")
    with pytest.raises(NearMissError, match=r"like Zoe_example\.org in Doors"):
        check_none_lists("zoe@example.org", "", similar_are_others=False)
    check_none_lists("zoe@example.org", "", similar_are_others=True)
    for similar_are_others in (False, True):
        with pytest.raises(ConflictError, match="Doors holds them"):
            check_none_lists(ANN, "", similar_are_others=similar_are_others)
