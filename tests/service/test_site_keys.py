"""A site's key reaches that site, whatever is removed, moved, renamed or restored."""

import json
import re
import uuid

import pytest
from django.core.management import call_command
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.urls import reverse

from tests import tiny
from tests.service.calling import Api, encoded
from tests.service.installations import new_machine
from tests.service.sets import settings_for
from tests.service.steps import approved, do, filed, send, settled, user, work
from tests.service.test_records import enrolled, template, vectors_of
from unlearning.progress import silent
from vestige.accounts.models import ApiKey, Role, scopes_of
from vestige.api.site_keys import ALIKE_EVERYWHERE, KEPT_TO_THE_SITE
from vestige.cases.discovery import discover
from vestige.cases.models import Case
from vestige.cli.main import main
from vestige.core.errors import ConflictError, InputError
from vestige.events import outbox
from vestige.events.models import Delivery
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.organisation.models import OutsideSystem
from vestige.recovery.backups import back_up
from vestige.registry.models import RegisteredModel
from vestige.urls import OPERATIONS
from vestige.web.next_action import next_action
from vestige.workflow.access import allowed_hosts, api_keys, sites, systems
from vestige.workflow.casework.arrival.filing import find_person
from vestige.workflow.casework.matching import identity
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.registry import deployments
from vestige.workflow.restores import restore

NO_TASKS = sorted(set(scopes_of(Role.SYSTEM)) - {"tasks"})


@pytest.fixture
def estate(gallery, saw_nobody):
    for site in ("North", "South"):
        sites.add(actor=None, name=site)
        enrolled(Api("engineer"), f"at-{site}", site=site)
    return gallery


def placed(site):
    api = Api(f"{site} doors")
    sites.place(actor=None, system=f"{site} doors", site=site)
    return api


def listed(api):
    """None if the key has ended."""
    if api.get("people/").status_code != 401:
        return {person["identifier"] for person in api.all("people/")}
    return None


def remove(name):
    systems.remove(actor=user("admin"), system=OutsideSystem.objects.get(name=name))


def deployed(name, **facts):
    live = RegisteredModel.objects.get().live
    return deployments.record(
        actor=user("engineer"), version=live, name=name, kind="device", **facts
    )


def corrected(deployment, **facts):
    given = {"version": deployment.version, "name": deployment.name} | facts
    deployments.correct(actor=user("engineer"), deployment=deployment, **given)


def stored(identifier):
    return {(e.kind, *e.vector.round(4)) for e in vectors_of(find_person(identifier).id)}


def photos(face, label):
    return [{"content": encoded(tiny.photo(face, label))}]


def test_removing_a_system_ends_its_keys(estate, client_of):
    north, admin = placed("North"), client_of("admin")
    path = reverse("system-remove", args=[OutsideSystem.objects.get().pk])
    warning = admin.get(path).text
    send(admin, path)

    assert north.post("people/remove/", {"identifier": "at-South"}).status_code == 401
    assert "Its API keys (1) stop working" in warning
    assert find_person("at-South")
    assert (listed(Api("North doors")), listed(north)) == ({"at-North"}, None)


def test_a_key_without_tasks_is_limited_when_it_is_issued_or_later(estate, client_of, capsys):
    kiosk = Api("Kiosk", NO_TASKS)
    sites.place(actor=None, system="Kiosk", site="South")
    assert listed(kiosk) == listed(Api("Kiosk", NO_TASKS)) == {"at-South"}

    given = {"name": "Till", "site": "North", "scopes": ["people:read"], "calls_a_minute": 60}
    page = send(admin := client_of("admin"), reverse("api-key-system"), **given).text
    kiosk.client.defaults["HTTP_AUTHORIZATION"] = "Bearer " + re.search(r"vst_[\w-]+", page)[0]
    assert listed(kiosk) == {"at-North"}
    assert not OutsideSystem.objects.exists()
    assert "only North" in page
    assert "only North" in admin.get(reverse("api-keys")).text
    main(["key", "issue", "Desk", "--site", "South", "--scope", "people:read"])
    assert main(["key", "issue", "Mine", "--site", "South", "--user", "dpo"]) != 0
    main(["key", "list"])
    assert "Desk  people:read  only South" in capsys.readouterr().out
    with pytest.raises(InputError, match="no site of that name"):
        Api("Lift", site="Norht")


def test_a_system_that_is_added_at_a_site_limits_the_keys_of_its_name(estate):
    lockers = Api("Lockers", NO_TASKS)
    systems.add(actor=user("dpo"), name="Lockers", site="North")
    assert listed(lockers) == {"at-North"}


def test_nothing_of_a_keys_name_may_serve_beyond_its_site(estate, folder):
    """It would get tasks for other sites' people, and the key would read them."""
    kiosk, unnamed = Api("Kiosk", NO_TASKS, site="North"), deployed("Gate")
    for widen in (
        lambda: sites.place(actor=None, system="Kiosk", site=""),
        lambda: sites.place(actor=None, system="Kiosk", site="South"),
        lambda: systems.add(actor=user("dpo"), name="Kiosk"),
        lambda: deployed("Kiosk", holds_templates=True),
        lambda: Api("Kiosk", site="South"),
        lambda: corrected(unnamed, name="Kiosk"),
    ):
        with pytest.raises(ConflictError):
            widen()
    refusal = Api("engineer").post("training-sets/", settings_for(folder, name="Kiosk"))
    assert (refusal.status_code, "only North" in refusal.text) == (409, True)
    own = deployed("Kiosk", holds_templates=True, site="North")
    with pytest.raises(ConflictError, match="only North"):
        corrected(own, holds_templates=True, site="")
    Api("Everywhere")
    with pytest.raises(ConflictError, match="serves every site"):
        Api("Everywhere", site="North")

    corrected(own, name="Booth", site="North")
    deployments.retire(actor=user("engineer"), deployment=own, is_deleted=True)
    assert listed(kiosk) == {"at-North"}


def test_a_renamed_key_does_not_come_into_a_removed_systems_requests(estate):
    systems.add(actor=user("dpo"), name="Lockers", site="South")
    settled(approved("at-South"))
    remove("Lockers")
    Api("Kiosk", NO_TASKS, site="North")
    with pytest.raises(ConflictError, match="had tasks"):
        corrected(deployed("Kiosk"), name="Lockers")


def test_a_system_that_moves_starts_afresh(estate):
    before = Api("Doors", site="North")
    before.do("requests/", subject="at-North")
    api_keys.revoke(actor=None, key=before.key)
    sites.place(actor=None, system="Doors", site="South")
    assert (listed(after := Api("Doors")), after.all("requests/")) == ({"at-South"}, [])


def test_a_site_replaces_only_its_own_template(estate):
    north, south = placed("North"), placed("South")
    enrolled(south, "badge", templates=[template(40)])
    theirs = stored("badge")

    enrolled(north, "badge", templates=[template(41)])
    assert theirs < (first := stored("badge"))
    enrolled(north, "badge", templates=[template(21)])
    assert theirs == stored("badge") & first
    assert len(stored("badge")) == len(first)
    for subject, other in (("badge", "orl-21"), ("orl-21", "badge")):
        assert [found.identifier for found in discover(filed(subject)).candidates] == [other]


def test_staff_replace_the_templates_of_every_site(estate):
    for site, face in (("North", 40), ("South", 41), ("", 42)):
        enrolled(Api("engineer"), "badge", templates=[template(face)], site=site)
    assert {entry.vector.argmax() for entry in vectors_of(find_person("badge").id)} == {42}


def test_a_site_adds_no_other_face_to_a_record_that_it_shares(estate):
    north, south = placed("North"), placed("South")
    enrolled(south, "badge", templates=[template(40)])
    for identifier in ("badge", "orl-21"):
        theirs = stored(identifier)
        assert "another face" in enrolled(north, identifier, photos=photos(41, "a")).error
        assert stored(identifier) == theirs
    # It holds something under that identifier all the same, so it must hear of an erasure.
    assert north.do("people/lookup/", identifier="badge")["sites"] == ["North", "South"]
    assert enrolled(north, "badge", photos=photos(40, "a")).outcome == "Photos added: 1."


def test_a_site_vouches_for_nobody_at_another(estate):
    north = placed("North")
    sent = {s: north.do("requests/", subject=s) for s in ("at-North", "orl-21", "at-South")}
    assert [each["is_matched"] for each in sent.values()] == [True, True, False]
    north.do(f"requests/{sent['at-South']['id']}/identity/", proof="account")

    case = Case.objects.get(id=sent["at-South"]["id"])
    assert (case.person_id, next_action(case).title) == (None, "A record has their identifier")
    do(identity.verify, case, proof="document", identifier="at-South")
    assert settled(do(approve, case)).state == "certified"


@pytest.mark.slow
def test_a_restore_keeps_each_keys_reach(estate, tmp_path):
    removed, narrowed, kept = placed("North"), Api("Kiosk", NO_TASKS), placed("South")
    enrolled(kept, "at-North")
    gate = Api("Gate", ["release"])
    own, other = deployed("Gate"), deployed("Other gate")
    back_up(tmp_path / "backup.zip", silent)
    kept.do("people/remove/", identifier="at-North")
    remove("North doors")
    sites.place(actor=None, system="Kiosk", site="North")
    for deployment, name in ((own, "Spare"), (other, "Gate"), (own, "Other gate")):
        corrected(deployment, name=name)

    with new_machine(estate, tmp_path / "new"):
        restore(tmp_path / "backup.zip", silent)
        assert list(map(listed, (removed, narrowed, kept))) == [None, {"at-North"}, {"at-South"}]
        assert gate.get("release/").json()["deployment_id"] == str(own.id)


@pytest.mark.slow
def test_a_restore_limits_keys_by_what_release_0_2_0_journalled(estate, tmp_path):
    """It removed and moved systems, and left their keys and accounts as they were."""
    keys = [placed("North"), placed("South"), Api("Kiosk")]
    back_up(tmp_path / "backup.zip", silent)
    gone = OutsideSystem.objects.get(name="North doors")
    ledger.append("system.removed", system=gone.pk)
    gone.delete()
    OutsideSystem.objects.update(site="North")
    sites.add(actor=None, name="East")

    with new_machine(estate, tmp_path / "new"):
        restore(tmp_path / "backup.zip", silent)
        assert list(map(listed, keys)) == [None, None, {"at-North"}]


@pytest.mark.parametrize("has_sites", [True, False])
def test_the_upgrade_gives_no_key_more_than_it_was_meant_to_have(blank, has_sites):
    keys = {name: Api(name) for name in ("Placed", "Unplaced", "Removed", "Added again")}
    keys |= {name: Api(name, NO_TASKS) for name in ("Plain", "Removed connector")}
    systems.add(actor=user("dpo"), name="Removed connector")
    if has_sites:
        sites.add(actor=None, name="North")
        for name in ("Placed", "Removed", "Added again", "Removed connector"):
            sites.place(actor=None, system=name, site="North")
    OutsideSystem.objects.exclude(name__in=["Placed", "Unplaced"]).delete()
    ledger.append("system.added", system=OutsideSystem.objects.create(name="Added again").pk)
    MigrationExecutor(connection).migrate([("accounts", "0003_connected_systems")])

    call_command("migrate", verbosity=0)

    usable = ApiKey.objects.usable().filter(user__role=Role.SYSTEM)
    assert dict(usable.values_list("name", "user__site")) == (
        {"Placed": "North", "Unplaced": "", "Plain": ""} if has_sites else dict.fromkeys(keys, "")
    )


@pytest.mark.slow
def test_no_operation_shows_or_changes_what_is_another_sites(estate):
    """Every operation that a system can call is tried, on every id that it could take."""
    north, south = Api("North doors", site="North"), Api("South doors", site="South")
    deployed("North doors", site="North")
    allowed_hosts.allow(actor=None, address="https://doors.example.org")
    hook = south.do("webhooks/", url="https://doors.example.org/south")
    job = enrolled(south, "left-South")
    certified = Case.objects.get(
        id=south.do("requests/", subject="left-South", proof="account")["id"]
    )
    work(do(approve, certified))
    south.do(
        f"tasks/{certified.tasks.get().id}/confirm/", outcome="erased", identifiers=["left-South"]
    )
    assert settled(certified).state == "certified"
    enrolled(south, "leaving-South")
    south.do("/v2/requests", **opendsr(sent := uuid.uuid4(), "leaving-South"))
    work(do(approve, waiting := Case.objects.open().get()))
    outbox.fan_out()
    model = RegisteredModel.objects.get()
    theirs = {
        "person_id": find_person("at-South").id,
        "request_id": waiting.id,
        "task_id": waiting.tasks.get().id,
        "job_id": job.id,
        "certificate_id": certified.id,
        "webhook_id": hook["id"],
        "delivery_id": Delivery.objects.filter(webhook=hook["id"]).first().id,
        "deployment_id": deployed("South gate", site="South").id,
        "subject_request_id": sent,
    }
    ids = theirs | {"model_id": model.id, "version_id": model.live.id}
    bodies = {
        **{name: {"identifier": "at-South"} for name in ("look_up_person", "remove_leaver")},
        "check_exclusions": {"identifiers": ["left-South"]},
        "search_requests": {"text": "leaving-South"},
        "report_dates": {"people": [{"identifier": "at-South", "left_on": "2020-01-01"}]},
        "verify_identity": {"proof": "account"},
        "add_photos": {"photos": ["AAAA"]},
        "confirm_task": {"outcome": "erased", "identifiers": ["leaving-South"]},
        "confirm_release": {"sha256": model.live.sha256, "old_is_deleted": True},
        "confirm_restriction": {"request_id": str(waiting.id), "is_lifted": False},
        "add_webhook": {"url": "https://doors.example.org/north"},
        "enrol_person": {"identifier": "at-South", "site": "South"},
        "file_request": {"subject": "at-South", "proof": "account"},
        **{name: opendsr(uuid.uuid4(), "at-South") for name in ("opendsr_send", "opengdpr_send")},
    }
    callable_ = [each for each in OPERATIONS if each.scope in scopes_of(Role.SYSTEM)]
    refused = {each.id for each in callable_} - KEPT_TO_THE_SITE - ALIKE_EVERYWHERE
    assert refused == {"check_exclusions", "get_figures", "get_timeline", "review_shards"}
    before = ledger.head()

    for operation in callable_:
        path = re.sub(r"<\w+:(\w+)>", lambda name: str(ids[name[1]]), operation.path)
        body = json.dumps(bodies[operation.id]) if operation.id in bodies else ""
        answer = north.client.generic(operation.method, f"/{path}", body, "application/json")
        said = answer.getvalue().decode(errors="replace")
        assert answer.status_code != 400, (operation.id, said)
        if operation.id in refused:
            assert answer.status_code == 403, operation.id
        elif any(name in operation.path for name in theirs):
            assert answer.status_code == 404, operation.id
        marks = [*map(str, theirs.values()), "left-South", "leaving-South"]
        assert not [mark for mark in marks if mark in said], operation.id

    assert south.do("people/lookup/", identifier="at-South")["sites"] == ["South"]
    own = Case.objects.filter(filed_by=north.key.user)
    assert [case.person_id for case in own] == [None] * 3
    touched = Entry.objects.filter(sequence__gt=before).exclude(case_id=None)
    assert {entry.case_id for entry in touched} == {case.id for case in own}


def opendsr(request_id, identifier):
    kind = {"identity_type": "controller_customer_id", "identity_format": "raw"}
    return {
        "subject_request_id": str(request_id),
        "subject_request_type": "erasure",
        "regulation": "gdpr",
        "submitted_time": "2026-01-05T09:00:00Z",
        "subject_identities": [kind | {"identity_value": identifier}],
    }
