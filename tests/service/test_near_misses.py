"""An identifier as people type it is never merged with another, and never passed over."""

import io
import json
import unicodedata
import zipfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from tests.service.calling import Api
from tests.service.steps import (
    approved,
    do,
    enrol,
    filed,
    listing,
    photos_of,
    send,
    standing,
    user,
    work,
)
from tests.service.test_opendsr import REQUESTS, request_for
from vestige.cases.case_file import Details
from vestige.cases.discovery import discover
from vestige.cases.models import Case
from vestige.cli.main import main
from vestige.core.errors import ConflictError, InputError, NearMissError
from vestige.gallery import spellings
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.gallery.spellings import are_alike
from vestige.intake.training_lists import Matching, read_list
from vestige.jobs.models import Job
from vestige.provenance import near_misses
from vestige.registry.models import RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.endings import nothing_held
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning import approval
from vestige.workflow.registry.declarations import declare


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("anna.weber@example.org", "Anna.Weber@example.org"),
        ("Zoë", unicodedata.normalize("NFD", "Zoë")),
        ("A-17", "\uff21\uff0d\uff11\uff17"),
        ("Al_Gore", "Al Gore"),
        ("0042", "42"),
        ("staff-007", "STAFF7"),
        ("0042", "0042.JPG"),
        *(("21", each) for each in ("21.0", "21,00", "21.", "2.1e+01", "2.100000000000000000e+01")),
        *(("21", each) for each in ("b'21'", "[21.0]", "np.float64(21.0)", "tensor(21.)")),
        ("0021", "21.0.jpg"),
        ("100000", "1e+05"),
        ("1234", "1,234.00"),
        ("staff-21", "staff_21.0"),
        ("21-0", "21.0"),
    ],
)
def test_these_may_be_one_identifier(one, other):
    assert are_alike(one, other)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("42", "420"),
        ("orl-21", "orl-12"),
        ("कम", "काम"),
        ("-", "_"),
        ("0", "1"),
        ("21", "21.5"),
        ("1200000", "12e5"),
    ],
)
def test_these_are_two(one, other):
    assert not are_alike(one, other)


def typed(**details):
    return file_case(actor=user("dpo"), details=Details(**details), proof="document")


def weights():
    return RegisteredModel.objects.get().live.sha256


@pytest.mark.parametrize("field", ["identifier", "email"])
def test_nobody_hears_that_there_is_no_record_until_an_officer_has_ruled(gallery, client_of, field):
    enrol("anna.weber@example.org", photos_of("orl-30")[:2])
    case = typed(**{field: "Anna.Weber@example.org"})
    assert case.person_id is None

    address = f"{case.get_absolute_url()}not-found/"
    assert "almost like the record anna.weber@example.org" in send(client_of("dpo"), address).text
    assert not case.notices.filter(kind="not_found")
    send(client_of("dpo"), address, similar_are_others="on")
    assert case.notices.filter(kind="not_found")


def test_a_controllers_near_miss_is_not_completed(gallery):
    Api("Shop", ["opendsr"]).post(REQUESTS, request_for("ORL 021"))
    case, officer = Case.objects.get(), Api("dpo")

    refusal = officer.post(f"requests/{case.id}/not-found/")
    assert (refusal.status_code, "orl-21" in refusal.json()["detail"]) == (409, True)
    assert "like orl-21" in officer.post("people/lookup/", {"identifier": "ORL21"}).json()["detail"]


def test_somebody_who_is_only_on_a_training_list_has_a_record(gallery):
    declare(weights(), listing("Al_Gore"))

    with pytest.raises(ConflictError, match="was trained on them"):
        do(nothing_held.close_as_not_found, typed(identifier="Al_Gore"), similar_are_others=True)
    with pytest.raises(NearMissError, match="a row in the training list"):
        do(nothing_held.close_as_not_found, typed(identifier="al gore"))


def test_a_record_that_is_spelt_alike_waits_for_a_ruling_whatever_its_face(gallery):
    other = enrol("ORL-21", photos_of("orl-30")[:2])
    case = filed("orl-21")
    (found,) = discover(case).undecided
    assert (found.person, found.has_like_identifier, found.photos) == (other, True, set())

    with pytest.raises(ConflictError, match="Decide on each"):
        do(approval.approve, case)
    do(lookalikes.decide, case, person_id=other.id, verdict="someone_else")
    assert work(do(approval.approve, case)).state == "certified"
    assert other.photos.count() == 2


def test_an_erased_person_is_noticed_however_they_are_spelt(gallery, tmp_path, capsys):
    work(approved("orl-21"))
    (path := tmp_path / "people.csv").write_text("person\norl-22\nORL-21\n")

    assert main(["model", "check-manifest", str(path)]) == 1
    assert "Line 3: ORL-21 is spelt almost like an erased" in capsys.readouterr().out
    assert main(["model", "check-manifest", str(path), "--near-misses", "same"]) == 1
    assert main(["model", "check-manifest", str(path), "--near-misses", "different"]) == 0
    with pytest.raises(NearMissError, match="They were erased"):
        enrol("ORL-21", photos_of("orl-21")[:1])


def test_a_list_that_came_first_leaves_a_later_near_miss_unknown(gallery):
    declare(weights(), listing("Al_Gore", is_complete=True))
    enrol("Al Gore", photos_of("orl-30")[:1])

    assert (standing("Al Gore").status, standing("Al Gore").is_near_miss) == ("unknown", True)


LIST = b"person\norl-21\nORL-22\nnobody-yet\n"


def test_the_command_shows_what_a_list_changes_before_it_does(gallery, tmp_path, capsys):
    (path := tmp_path / "people.csv").write_bytes(LIST)
    command = ["model", "declare", "dlib", "--people", str(path), "--declared-in", "Run 7"]

    assert main([*command, "--dry-run"]) == 0
    shown = capsys.readouterr().out
    for words in (
        "trained on: 3. Matching somebody on record: 1.",
        "nobody-yet (line 4)",
        "ORL-22 (line 3, like orl-22)",
        "From not trained on to trained on (1): orl-21",
    ):
        assert words in shown
    assert main(command) == 1
    assert standing("orl-21").status == "not_trained"

    assert main([*command, "--near-misses", "same"]) == 0
    assert {standing(each).status for each in ("orl-21", "orl-22", "nobody-yet")} == {"trained"}


def test_the_page_and_the_api_show_it_too(gallery, client_of):
    model, engineer = RegisteredModel.objects.get(), Api("engineer")
    given = {"manifest": SimpleUploadedFile("people.csv", LIST), "declared_in": "Run 7"}
    page = client_of("engineer").post(f"{model.get_absolute_url()}declare/", given).text
    assert "Line 3: ORL-22 is like orl-22" in page
    assert "From not trained on to trained on: 1" in page

    body = {"manifest": engineer.upload(LIST), "declared_in": "Run 7"}
    effect = engineer.do(f"models/{model.id}/declare/preview/", **body)
    assert effect["unmatched"] == [{"line": 4, "identifier": "nobody-yet"}]
    assert engineer.post(f"models/{model.id}/declare/", body).status_code == 409
    assert standing("orl-21").status == "not_trained"

    engineer.do(f"models/{model.id}/declare/", **body, near_misses="different")
    assert [standing(each).status for each in ("orl-21", "orl-22")] == ["trained", "not_trained"]


def test_every_way_to_hand_in_a_list_asks_for_its_encoding(gallery, client_of, tmp_path, capsys):
    enrol("Łukasz", photos_of("orl-30")[:1])
    (path := tmp_path / "people.csv").write_bytes(content := "person\nŁukasz\n".encode("cp1250"))
    model, engineer = RegisteredModel.objects.get(), Api("engineer")

    def by_command(encoding):
        flags = ["--people", str(path), "--declared-in", "Run 7", "--encoding", encoding]
        main(["model", "declare", "dlib", "--dry-run", *flags])
        return "".join(capsys.readouterr())

    def by_page(encoding):
        given = {"manifest": SimpleUploadedFile("p.csv", content), "declared_in": "Run 7"}
        address = f"{model.get_absolute_url()}declare/"
        return client_of("engineer").post(address, given | {"encoding": encoding}).text

    def by_api(encoding):
        body = {"manifest": engineer.upload(content), "declared_in": "Run 7", "encoding": encoding}
        return json.dumps(
            engineer.post(f"models/{model.id}/declare/preview/", body).json(), ensure_ascii=False
        )

    for way in (by_command, by_page, by_api):
        assert "the person on line 2 is not UTF-8 text" in way("")
        assert "Łukasz" in way("cp1250")


def test_an_uploaded_table_or_archive_takes_an_encoding(gallery):
    engineer, table = Api("engineer"), "path,person\na.pgm,Łukasz\n".encode("cp1250")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as packed:
        packed.writestr("people.csv", table)
        packed.writestr("a.pgm", photos_of("orl-30")[0])

    for kind, content in (("table", table), ("archive", archive.getvalue())):
        for encoding, state in (("", "failed"), ("cp1250", "done")):
            job = engineer.do(f"imports/{kind}/", file=engineer.upload(content), encoding=encoding)
            work()
            assert Job.objects.get(id=job["id"]).state == state
    assert Person.objects.get(pseudonym=pseudonym_of("Łukasz")).photos.count() == 1


def as_release_0_2_0(monkeypatch):
    """It kept the keys of an identifier as it stood."""
    monkeypatch.setattr(spellings, "_as_typed", lambda written: written)


@pytest.mark.parametrize(
    ("erased", "listed", "release"),
    [("21", "21.0", "0.2.0"), ("21.0", "21", "0.2.0"), ("0021", "2.1e+01", "0.1.0")],
)
def test_a_float_hides_nobody_whom_an_earlier_release_erased(
    gallery, monkeypatch, erased, listed, release
):
    with monkeypatch.context() as earlier:
        as_release_0_2_0(earlier)
        if release == "0.1.0":
            earlier.setattr(provenance, "spelling_keys_of", lambda identifier: {""})
        enrol(erased, photos_of("orl-30")[:2])
        assert work(approved(erased)).state == "certified"

    matching = Matching(read_list(f"person,use\n{listed},train\n22.0,train".encode(), Path("list")))
    assert matching.nearly_barred == [listed]
    with pytest.raises(NearMissError, match="line 2"):
        matching.check_trainable()
    assert Api("engineer").do("exclusions/", identifiers=[listed])["excluded"] == [listed]


def test_a_list_of_floats_that_was_declared_earlier_clears_nobody(gallery, monkeypatch):
    enrol("7654321", photos_of("orl-30")[:1])
    with monkeypatch.context() as earlier:
        as_release_0_2_0(earlier)
        earlier.setattr(near_misses, "as_floats", lambda identifier: set())
        declare(weights(), listing("7654321.0", "21.0", is_complete=True))
    assert standing("7654321").status == "not_trained"

    migration = import_module("vestige.provenance.migrations.0004_floats_are_near_misses")
    migration.add_keys(apps, SimpleNamespace(connection=connection))
    enrol("21", photos_of("orl-31")[:1])

    assert [standing(each).is_near_miss for each in ("7654321", "21")] == [True, True]


@pytest.mark.parametrize("rounded", ["1.23457e+11", "1.2345678901234568e+17", "9007199254740992.0"])
def test_a_float_that_may_have_lost_digits_is_refused(rounded):
    with pytest.raises(InputError, match="line 2: A script or a spreadsheet has turned"):
        read_list(f"person\n{rounded}".encode(), Path("list"))


def test_a_name_with_an_unseen_joiner_is_looked_for(gallery):
    declare(weights(), listing(name := "علی\u200cمحمد"))

    with pytest.raises(ConflictError, match="was trained on them"):
        do(nothing_held.close_as_not_found, typed(identifier=name))
