"""A long list is read by a job, stored in parts, and takes effect whole or not at all."""

import re
import zipfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command
from django.db import connection
from django.utils import timezone

from tests.service.browsing import Visitor, chromium
from tests.service.busy import write_lock_held
from tests.service.calling import Api, serving
from tests.service.installations import Installation, new_machine
from tests.service.searching import files_with
from tests.service.steps import approved, enrol, listing, photos_of, standing, work
from tests.service.test_near_misses import as_release_0_2_0
from tests.tiny import TinyModel
from unlearning.progress import silent
from vestige.accounts.models import Role
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.vault import Shelf
from vestige.intake.training_lists import HandedList
from vestige.jobs.models import Job
from vestige.ledger import services as ledger
from vestige.provenance.models import Listed, TrainingList
from vestige.provenance.near_misses import Hashed, others_like
from vestige.provenance.queries import may_hold_anybody
from vestige.recovery import backups, journalling
from vestige.registry.models import RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.access.team import issue_credentials
from vestige.workflow.registry import declarations, forms, model_jobs
from vestige.workflow.restores import restore

PEOPLE = ["orl-21", *(f"outsider-{letter}" for letter in "abcdefghi")]
LIST = "\n".join(["person", *PEOPLE]).encode()


@pytest.fixture(autouse=True)
def _ten_rows_are_long(monkeypatch):
    monkeypatch.setattr(forms, "LONG_LIST_BYTES", 50)
    monkeypatch.setattr(provenance, "_ROWS_A_PART", 3)


def live():
    return RegisteredModel.objects.get(name="dlib").live


def declared(api, content=LIST, ending="", key=None, **more):
    body = {"manifest": api.upload(content), "declared_in": "Run 7"} | more
    return api.post(f"models/{live().model_id}/declare/{ending}", body, key)


def finished(api, answer):
    assert answer.status_code == 202, answer.text
    work()
    return api.get(answer["Location"]).json()


def statuses(people=PEOPLE[1:], version=None):
    return {standing(each, version).status for each in people}


def test_the_api_previews_it_as_it_would_a_short_one(gallery, monkeypatch):
    api, content = Api("engineer"), LIST + b"\nORL-22"
    asked = declared(api, content, "preview/")
    assert api.get(f"{asked['Location']}preview/").status_code == 409
    assert finished(api, asked)["state"] == "done"
    with write_lock_held():
        effect = api.get(f"{asked['Location']}preview/").json()

    assert (effect["listed"], effect["unmatched_count"], effect["near_miss_count"]) == (11, 9, 1)
    assert Api("admin").get(f"{asked['Location']}preview/").status_code == 404
    assert Api("engineer", ["models:write"]).get(f"{asked['Location']}preview/").status_code == 403
    assert (files_with([b"outsider-a"], [gallery.home.root]), statuses()) == ("", {"unknown"})
    monkeypatch.setattr(declarations, "MOST_NAMED", 2)
    finished(api, cut := declared(api, content, "preview/"))
    shown = api.get(f"{cut['Location']}preview/").json()
    assert shown == effect | {"unmatched": effect["unmatched"][:2]}
    monkeypatch.setattr(forms, "LONG_LIST_BYTES", 1000)
    assert declared(api, content, "preview/").json() == effect


def test_an_erasure_destroys_a_preview(gallery):
    api = Api("engineer")
    finished(api, asked := declared(api, ending="preview/"))
    api.delete(f"uploads/{api.all('uploads/')[0]['id']}/")

    assert work(approved("orl-21")).state == "certified"
    assert "has been destroyed" in api.get(f"{asked['Location']}preview/").text


def test_the_api_declares_and_checks_it_by_a_job(gallery):
    api = Api("engineer")
    for content, cause in ((b"\nORL-22", "first on line 12"), (b"\n1E+20", "line 12: A script")):
        assert cause in finished(api, declared(api, LIST + content))["error"]
    assert not Listed.objects.filter(pseudonym=pseudonym_of(PEOPLE[1]))

    answer = declared(api, key="once")
    assert statuses() == {"unknown"}
    assert finished(api, answer)["outcome"].startswith("Declared who")
    assert (statuses(PEOPLE), Shelf.UPLOADS.owners()) == ({"trained"}, set())
    assert finished(api, declared(api))["state"] == "done"

    def checked():
        return finished(api, api.post("models/check-manifest/", {"manifest": api.upload(LIST)}))

    assert "lists nobody who is erased" in checked()["outcome"]
    approved("orl-21")
    assert "erased or restricted (1), first on line 2" in checked()["error"]


def test_a_registration_and_an_admission_store_it_the_same_way(gallery, monkeypatch):
    api, models = Api("engineer"), {each.content: each for each in map(TinyModel.called, "12")}
    monkeypatch.setattr(model_jobs, "read_model", lambda content, profile: models[content])
    files = list(models)

    def given(file):
        return {"file": api.upload(file), "manifest": api.upload(LIST), "declared_in": "Run 7"}

    admission = f"models/{live().model_id}/versions/"
    for path, body in (
        ("models/", given(files[0]) | {"name": "B", "search": "1:1"}),
        (admission, given(files[1]) | {"from_scratch": True}),
    ):
        finished(api, asked := api.post(f"{path}preview/", body))
        assert api.get(f"{asked['Location']}preview/").json()["listed"] == 10
        assert finished(api, api.post(path, body))["error"] == ""
    for model in RegisteredModel.objects.all():
        assert statuses(PEOPLE, model.live) == {"trained"}
        made = TrainingList.objects.get(weights=model.live.sha256)
        assert made.rows.filter(sequence__lt=made.sequence).count() == 10


def test_the_page_waits_for_the_preview_and_then_for_the_declaration(gallery, client_of):
    engineer, address = client_of("engineer"), f"{live().model.get_absolute_url()}declare/"

    def previewed(content):
        given = {"manifest": SimpleUploadedFile("people.csv", content), "declared_in": "Run 7"}
        waiting = engineer.post(address, given).url
        assert "In progress" in engineer.get(waiting).text
        work()
        return waiting, engineer.get(waiting).text

    assert "line 12: A script or a spreadsheet" in previewed(LIST + b"\n1E+20")[1]
    waiting, review = previewed(LIST)
    assert "Matching nobody: 9" in review
    assert client_of("admin").get(waiting).status_code == 404
    assert engineer.get(f"{address}?preview=none").status_code == 404
    assert not Job.objects.filter(kind="declare")

    hidden = dict(re.findall(r'<input type="hidden" name="([^"]+)" value="([^"]*)"', review))
    job = engineer.post(waiting, hidden).url
    assert ("Declared" in engineer.get(job).text, statuses()) == (False, {"unknown"})
    work()
    assert ("Declared who" in engineer.get(job).text, statuses()) == (True, {"trained"})


@pytest.mark.thorough
def test_in_a_browser_each_waiting_page_moves_on_by_itself(gallery, monkeypatch, tmp_path):
    monkeypatch.setattr(provenance, "_ROWS_A_PART", 10_000)
    rows = ["person", "orl-21", "ORL_22", *(f"outsider-{n:06}" for n in range(20_000))]
    (file := tmp_path / "people.csv").write_text("\n".join(rows))
    password = issue_credentials(username="engineer", role=Role.ENGINEER).password
    address = f"{live().model.get_absolute_url()}declare/"

    # Playwright runs an event loop, beside which Django refuses to use the database.
    with serving(gallery) as site, ThreadPoolExecutor(1) as worker, chromium() as browser:
        (engineer := Visitor(browser, site)).sign_in("engineer", password)
        engineer.go(address)
        engineer.fill({"Everyone that it was trained on": file, "Who declares": "Run 7"})
        engineer.page.get_by_label("Rows that are spelt").select_option("same")
        engineer.press("Continue")
        engineer.sees("In progress")
        worker.submit(work).result()
        engineer.sees("Matching nobody: 20,000")
        engineer.check("long-list-preview")
        engineer.press("Declare")
        engineer.sees("In progress")
        worker.submit(work).result()
        worker.submit(lambda: connection.close()).result()
        engineer.sees("Declared who")

    assert statuses(["orl-21", "orl-22", "outsider-019999"]) == {"trained"}


def killed(monkeypatch, name, after):
    """The worker ends as that call returns, with no chance to tidy up."""
    original, calls = getattr(provenance, name), []

    def last_act(*arguments, **named):
        calls.append(original(*arguments, **named))
        if len(calls) == after:
            raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(provenance, name, last_act)
        work()
    Job.objects.filter(state="running").update(lease_expires_at=timezone.now())


@pytest.mark.parametrize(
    ("name", "after", "stored"), [("_add_part", 3, 6), ("_put_in_force", 1, 10)]
)
def test_a_worker_that_dies_leaves_none_of_it_in_force_and_the_next_goes_on(
    gallery, monkeypatch, tmp_path, name, after, stored
):
    backups.back_up(tmp_path / "before.zip", silent)
    api, rows = Api("engineer"), Listed.objects.filter(sequence__gt=ledger.head())
    answer = declared(api, is_complete=True)
    killed(monkeypatch, name, after)
    assert rows.count() == stored
    assert (statuses([*PEOPLE[1:], "unlisted"]), statuses(["orl-21"])) == (
        {"unknown"},
        {"not_trained"},
    )
    backups.back_up(tmp_path / "halfway.zip", silent)

    assert finished(api, answer)["state"] == "done"
    assert (rows.count(), statuses(PEOPLE), statuses(["unlisted"])) == (
        10,
        {"trained"},
        {"not_trained"},
    )
    backup = tmp_path / ("halfway.zip" if stored < 10 else "before.zip")
    with new_machine(gallery, tmp_path / "new"):
        restore(backup, silent)
        assert (statuses(PEOPLE), statuses(["unlisted"])) == ({"trained"}, {"not_trained"})
        assert others_like(["OUTSIDER-I"])["OUTSIDER-I"].all == {pseudonym_of("outsider-i")}


def test_rows_that_were_stored_ahead_join_no_other_list(gallery):
    declarations.store_ahead(live().sha256, listing(*PEOPLE))
    declarations.declare_for(live(), listing(*PEOPLE[:-1], "another"))

    assert (statuses(PEOPLE[:-1]), statuses(PEOPLE[-1:])) == ({"trained"}, {"unknown"})


def test_a_near_miss_who_enrols_while_it_is_stored_is_trained_on(gallery):
    rows = dict.fromkeys(PEOPLE, 2)
    handed = HandedList(rows, ["Outsider A"], source="Run 7", near_misses="same")
    declarations.store_ahead(live().sha256, handed)
    enrol("Outsider A", photos_of("orl-30")[:1])
    declarations.declare(live().sha256, handed)

    theirs = Listed.objects.filter(
        pseudonym=pseudonym_of("Outsider A"), training_list__source="Run 7"
    )
    assert [row.is_trained for row in theirs] == [True]


def test_a_base_is_asked_about_people_who_are_only_on_a_list(gallery):
    declarations.declare("clean", listing(is_complete=True))
    declarations.declare("other", listing(*PEOPLE[1:], is_complete=True))
    declarations.store_ahead("clean", listing(*PEOPLE))

    assert [may_hold_anybody(each, ()) for each in ("clean", "other", "new")] == [False, True, True]


@pytest.mark.parametrize("release", ["this one", "0.2.0", "0.1.0"])
def test_the_sieve_lets_through_every_row_that_a_look_up_finds(gallery, monkeypatch, release):
    heads, numbers = ("", "Zoë-", "ZOE_", "a.b@"), ("0", "7", "007", "70", "\uff17", "1-02")
    ends = ("", ".0", ",00", ".jpg")
    rows = [*map("".join, product(heads, numbers, ends)), "np.int64(7)", "7e+00", "far away"]
    with monkeypatch.context() as earlier:
        if release != "this one":
            as_release_0_2_0(earlier)
        if release == "0.1.0":
            earlier.setattr(provenance, "spelling_keys_of", lambda identifier: {""})
        provenance.add_spellings(ledger.append("record.opened"), rows[:-1])
    hashed, found = Hashed(rows), others_like(rows)

    assert len(found) > len(rows) / 2
    for known in map(pseudonym_of, rows):
        sieved = set(hashed.perhaps_like({known}))
        assert {row for row, others in found.items() if known in others.all} <= sieved
        assert "far away" not in sieved


@journalling.paused()
def test_the_rows_of_release_0_2_0_get_their_list_s_ledger_entry(tmp_path):
    kept = Path(__file__).parents[1] / "releases/0.2.0"
    with zipfile.ZipFile(kept / "home.zip") as archive:
        archive.extractall(tmp_path / "home", [n for n in archive.namelist() if n[:5] == "keys/"])
    with Installation(tmp_path) as installation, installation.active():
        with backups.opened(kept / "backup.zip") as (archive, manifest):
            backups.load_rows(archive, manifest)
        call_command("migrate", verbosity=0)
        sequences = set(Listed.objects.values_list("sequence", "training_list__sequence"))

    assert sequences
    assert all(own == of_list > 0 for own, of_list in sequences)
