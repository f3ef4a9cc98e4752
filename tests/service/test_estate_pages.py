"""Training sets, selfies, sites and releases, through the pages' own forms."""

import io
import re
import zipfile
from datetime import timedelta

from django.urls import reverse
from django.utils import timezone

from tests import tiny
from tests.service.calling import Api, content_of
from tests.service.sets import OTHERS, files_in, settings_for
from tests.service.steps import claimed, listing, send, settled, user, work
from vestige.cases.discovery import discover
from vestige.gallery.sites import sites_of
from vestige.organisation.models import OutsideSystem
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.arrival.filing import find_person
from vestige.workflow.registry import deployments
from vestige.workflow.registry.declarations import declare

SOON = timezone.localdate() + timedelta(days=20)


def test_from_a_selfie_to_a_replacement(folder, client_of):
    engineer, dpo = client_of("engineer"), client_of("dpo")
    send(engineer, reverse("set-register"), **settings_for(folder))
    work()
    assert "4 people" in engineer.get(reverse("models")).text

    case = claimed(photos=[tiny.photo(1, "selfie")])
    search, lookalikes = (reverse(f"case-{x}", args=[case.id]) for x in ("search", "lookalikes"))
    assert search in dpo.get(case.get_absolute_url()).text
    send(dpo, search)
    (found,) = discover(work(case)).undecided
    assert send(dpo, lookalikes).text.count('alt="The record, number') == 3
    send(dpo, lookalikes, person_id=found.id, verdict="same_person", decide="")
    send(dpo, reverse("case-approve", args=[case.id]), way="replace", replace_by=SOON)
    case.refresh_from_db()

    assert (settled(case).state, case.replace_by, files_in(folder)) == ("pending", SOON, OTHERS)
    assert "would be replaced by" in dpo.get(case.get_absolute_url()).text


def test_sites_records_copies_and_leavers(gallery, client_of):
    admin, dpo = client_of("admin"), client_of("dpo")
    OutsideSystem.objects.create(name="Lockers")
    send(admin, reverse("site-add"), name="North")
    send(admin, reverse("site-place"), system="Lockers", site="North")
    assert OutsideSystem.objects.get().site == "North"

    table, model = io.BytesIO(b"person,site\n0042,North"), RegisteredModel.objects.get()
    send(admin, reverse("import-records"), file=table, model=model.id)
    work()
    assert sites_of([find_person("0042").id]) == ["North"]

    copy = send(dpo, reverse("person-copy"), identifier="0042", proof="document", is_checked=True)
    assert b"North" in zipfile.ZipFile(io.BytesIO(content_of(copy))).read("data.json")
    send(dpo, reverse("person-remove"), identifier="0042")
    assert find_person("0042") is None


def test_a_deployments_key_and_a_release_day(gallery, client_of):
    engineer, model = client_of("engineer"), RegisteredModel.objects.get()
    declare(model.live.sha256, listing(is_complete=True))
    door = deployments.record(actor=user("engineer"), version=model.live, name="D", kind="device")

    send(engineer, reverse("model-release-day", args=[model.id]), release_day=SOON, release_weeks=2)
    page = send(engineer, reverse("deployment-key", args=[door.id])).text

    assert Api("viewer").get(f"models/{model.id}/").json()["release_day"] == SOON.isoformat()
    key = {"Authorization": f"Bearer {re.search(r'vst_[A-Za-z0-9_-]{20,}', page)[0]}"}
    assert client_of(None).get("/api/v1/release/", headers=key).json()["runs"] == 1
