"""People without photos, a site's view of them, leavers, and copies under Article 15."""

import io
import json
import zipfile

import numpy as np
import pytest

from tests import tiny
from tests.service.calling import Api, content_of
from tests.service.installations import new_machine
from tests.service.sets import FILES, register
from tests.service.steps import (
    approved,
    do,
    enrol,
    filed,
    listing,
    page_one,
    photos_of,
    settled,
    standing,
    work,
)
from unlearning.progress import silent
from vestige.cases.discovery import discover
from vestige.cli.main import main
from vestige.gallery import vectors
from vestige.gallery.vault import Vault
from vestige.jobs.models import Job
from vestige.recovery.backups import back_up
from vestige.registry.models import RegisteredModel
from vestige.workflow.access import sites
from vestige.workflow.casework.arrival.filing import find_person
from vestige.workflow.casework.handling import holds
from vestige.workflow.registry.declarations import declare
from vestige.workflow.restores import restore


def template(face):
    return (np.eye(64)[face] + np.random.default_rng(face).random(64) / 20).tolist()


def enrolled(api, identifier, **more):
    job = api.do("people/", identifier=identifier, **more)
    work()
    return Job.objects.get(id=job["id"])


def vectors_of(person):
    with vectors.open_store() as store:
        return [e for name in store.collections() for e in store.fetch(name, people=[str(person)])]


def test_a_template_finds_a_second_record_and_is_erased(saw_nobody):
    enrolled(api := Api("engineer"), "badge-1", templates=[template(21)])
    enrolled(api, "badge-2", templates=[template(40)])
    assert [found.identifier for found in discover(filed("orl-21")).candidates] == ["badge-1"]
    assert [found.identifier for found in discover(filed("badge-1")).candidates] == ["orl-21"]
    assert vectors_of(person := find_person("badge-2").id)

    case = settled(approved("badge-2"))

    assert (case.state, vectors_of(person)) == ("certified", [])
    assert "It held no photo of you" in page_one(case)
    assert "has 64 numbers" in enrolled(api, "badge-3", templates=[[1.0]]).error


def test_a_table_of_records_is_taken_whole_or_not_at_all(gallery, tmp_path):
    main(["site", "add", "North"])
    rows = ["person,site,template", f'0042,North,"{template(1)}"', "0043,,"]
    (path := tmp_path / "people.csv").write_text("\n".join([*rows, "0044,,oops"]))
    assert main(["import", "records", str(path)]) != 0
    assert find_person("0042") is None

    path.write_text("\n".join(rows))
    assert main(["import", "records", str(path)]) == 0
    found = [Api("dpo").do("people/lookup/", identifier=each) for each in ("0042", "0043")]
    assert [(each["sites"], each["photos"]) for each in found] == [(["North"], []), ([], [])]


def test_a_sites_system_sees_and_removes_only_its_own(saw_nobody):
    north, south = Api("North doors"), Api("South doors")
    for site, api in (("North", north), ("South", south)):
        sites.add(actor=None, name=site)
        main(["site", "place", f"{site} doors", site])
        enrolled(api, f"at-{site}")
        enrolled(api, "at-both")
    assert {each["identifier"] for each in north.all("people/")} == {"at-North", "at-both"}
    assert north.post("people/", {"identifier": "x", "site": "South"}).status_code == 403
    for path in ("people/lookup/", "people/remove/"):
        assert north.post(path, {"identifier": "at-South"}).status_code == 404

    heard = north.all("events/")
    settled(approved("at-South"))
    assert (north.all("tasks/"), north.all("requests/"), north.all("events/")) == ([], [], heard)
    assert len(south.all("tasks/")) == 1

    assert north.do("people/remove/", identifier="at-both") == {"job_id": None}
    assert south.do("people/lookup/", identifier="at-both")["sites"] == ["South"]


@pytest.mark.slow
def test_a_leaver_goes_may_return_and_stays_on_record_as_trained(gallery, tmp_path):
    declare(RegisteredModel.objects.get().live.sha256, listing("orl-21"))
    person, doors = find_person("orl-21").id, Api("Doors")
    back_up(tmp_path / "backup.zip", silent)

    doors.do("people/remove/", identifier="orl-21")
    work()

    assert (find_person("orl-21"), vectors_of(person), Vault(person).exists()) == (None, [], False)
    assert standing("orl-21").status == "trained"
    assert doors.do("exclusions/", identifiers=["orl-21"])["excluded"] == []
    with new_machine(gallery, tmp_path / "new"):
        restore(tmp_path / "backup.zip", silent)
        work()
        assert (find_person("orl-21"), vectors_of(person)) == (None, [])
        enrol("orl-21", photos_of("orl-21")[:2])
        assert standing("orl-21").status == "trained"


def test_nobody_is_removed_as_a_leaver_during_a_request_or_a_hold(gallery):
    filed("orl-21")
    held = filed("orl-22")
    do(holds.place_hold, held, ground="claims", until=held.due, reason="A claim.")

    for identifier in ("orl-21", "orl-22"):
        assert Api("Doors").post("people/remove/", {"identifier": identifier}).status_code == 409
        assert main(["person", "remove", identifier]) != 0
        assert find_person(identifier).photos.count() == 3


def test_a_copy_has_all_of_their_data_and_nobody_elses(folder):
    register(folder)
    enrol("ann", [badge := tiny.photo(1, "badge")])
    asked = {"identifier": "ann", "proof": "document", "is_checked": True}
    assert Api("engineer").post("people/copy/", asked).status_code == 403
    assert Api("dpo").post("people/copy/", asked | {"identifier": "nobody"}).status_code >= 400

    copy = zipfile.ZipFile(io.BytesIO(content_of(Api("dpo").post("people/copy/", asked))))

    photos = {copy.read(name) for name in copy.namelist() if name.endswith(".png")}
    assert photos == {badge, *(FILES[f"ann/{number}.png"] for number in range(3))}
    data = json.loads(text := copy.read("data.json"))
    assert [(m["model"], m["learnt_from_you"]) for m in data["models"]] == [("dlib", "yes")]
    assert len(data["record"]["templates"]["dlib"]) == 64
    assert not any(other in text for other in (b"bob", b"orl-"))


def test_reference_people_are_not_taken_from_rows_that_say_train(gallery):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("people.csv", "path,person,use\na.png,ann,train")
        archive.writestr("a.png", tiny.photo(1, "a"))
    api = Api("engineer")
    upload = api.upload(file.getvalue())
    job = api.do("imports/archive/", file=upload, are_references=True, declared_in="A log")
    work()

    assert "Line 2 of the manifest says 'train'" in api.get(f"jobs/{job['id']}/").text
    assert find_person("ann") is None
