"""Deployments' own keys, signed manifests, release days, and requests that wait for a new model."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from tests.service.calling import Api, content_of
from tests.service.steps import approved, do, listing, page_one, settled, user, work
from tests.tiny import TinyModel
from unlearning.errors import InputError
from unlearning.progress import silent
from vestige.cases.deadlines import worded
from vestige.cases.models import Case
from vestige.cli.main import main
from vestige.core.errors import ConflictError
from vestige.registry.models import RegisteredModel
from vestige.workflow.admitting import admit
from vestige.workflow.casework.overview.listing import waiting_for
from vestige.workflow.casework.planning import replacements
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.registry import deployments, releases
from vestige.workflow.registry.declarations import declare

TRAINED = ("orl-21", "orl-22")


def model():
    return RegisteredModel.objects.get()


def in_days(days):
    return timezone.localdate() + timedelta(days)


@pytest.fixture
def door(gallery):
    """It calls with its own key."""
    declare(model().live.sha256, listing(*TRAINED, is_complete=True))
    row = deployments.record(actor=user("engineer"), version=model().live, name="D", kind="device")
    key = (door := Api("engineer")).do(f"deployments/{row.id}/key/")["key"]
    door.client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {key}"
    return door


def roll_out(door):
    door.post("release/weights/").close()
    door.do("release/confirm/", sha256=door.get("release/").json()["sha256"], old_is_deleted=True)


@pytest.mark.slow
def test_a_deployments_key_fetches_and_confirms_and_does_nothing_else(door):
    assert door.get("release/").json()["version"] is None
    case = settled(approved("orl-21"))
    assert (case.state, door.get("release/").json()["version"]) == ("pending", 2)
    assert {door.get(path).status_code for path in ("models/", "requests/", "people/")} == {403}
    assert door.post(f"versions/{model().live.id}/roll-back/").status_code == 403

    roll_out(door)
    assert settled(case).state == "certified"

    main(["key", "deployment", "D"])
    assert door.get("release/").status_code == 401


def test_a_manifest_verifies_offline_unless_it_or_the_weights_were_changed(door, gallery, tmp_path):
    signed = content_of(door.get("release/manifest/"))
    (weights := tmp_path / "weights").write_bytes(content_of(door.post("release/weights/")))
    (forged := json.loads(signed))["release"]["model_version"] = 9

    def verify(content, model=weights):
        (path := tmp_path / "release.json").write_bytes(content)
        return main(["verify", str(path), f"--trust={gallery.home.trust_root}", f"--model={model}"])

    assert verify(signed) == verify(signed.decode().encode("utf-16")) == 0
    assert verify(json.dumps(forged).encode()) != 0
    assert verify(signed, model=gallery.home.trust_root) != 0
    assert verify(signed[:-9]) != 0


@pytest.mark.slow
def test_erasures_gather_for_the_release_day(door, on_day):
    main(["model", "release-day", "dlib", in_days(5).isoformat(), "--weeks=4"])
    cases = [settled(approved(subject)) for subject in TRAINED]
    offer = door.get("release/").json()
    assert (offer["version"], offer["next_release"]) == (None, in_days(5).isoformat())
    assert door.post("release/weights/").status_code == 409

    on_day(5)
    releases.offer_due()
    assert door.get("release/").json()["version"] == 3
    roll_out(door)
    assert [settled(case).state for case in cases] == ["certified"] * 2


def test_a_release_day_gives_way_to_a_deadline(door):
    Api("engineer").do(f"models/{model().id}/release-day/", release_day=in_days(90).isoformat())

    case = settled(approved("orl-21"))

    assert releases.offered_on(model()) == case.due - releases.TIME_TO_ROLL_OUT


@pytest.mark.slow
def test_all_who_waited_for_a_replacement_are_certified_once_it_is_rolled_out(door, on_day):
    with pytest.raises(InputError, match="Give the day"):
        approved("orl-21", method="replace")
    cases = [settled(approved("orl-22", method="replace", replace_by=in_days(60)))]
    assert (cases[0].state, model().live.number) == ("pending", 1)
    assert worded(in_days(60)) in cases[0].notices.get(kind="pending").letter.body
    assert Api("dpo").do("exclusions/", identifiers=["orl-22"])["excluded"] == ["orl-22"]
    first = Case.objects.get(state="received")
    cases.append(settled(do(approve, first, method="replace", replace_by=in_days(60))))
    do(replacements.move, first, until=in_days(70), reason="Training takes longer.")
    assert worded(in_days(70)) in first.notices.get(kind="new_day").letter.body
    assert not waiting_for(user("dpo"))
    on_day(58)
    assert list(waiting_for(user("dpo"))) == cases[:1]

    with pytest.raises(ConflictError):
        admit(model(), opened=TinyModel.called("v2"), handed=listing("orl-21", is_complete=True))
    admit(model(), opened=TinyModel.called("v2"), handed=listing("orl-23", is_complete=True))
    reindex([model()], silent)
    assert [settled(case).state for case in cases] == ["pending"] * 2

    roll_out(door)
    work()
    for case in cases:
        assert "“dlib” was replaced. The organisation declares" in page_one(settled(case))
