"""Leavers are erased everywhere when their time is up, and nobody else is."""

from datetime import timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.utils import timezone

from tests import tiny
from tests.service import sets
from tests.service.calling import Api
from tests.service.steps import do, enrol, filed, page_one, photos_of, send, settled, user, work
from vestige.cases.models import Case
from vestige.cli.main import main
from vestige.core.errors import ConflictError, ErasedError
from vestige.gallery.models import Person
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.notices.models import Notice
from vestige.workflow.access import sites
from vestige.workflow.casework import retention
from vestige.workflow.casework.handling import clocks, holds
from vestige.workflow.casework.overview import figures
from vestige.workflow.enrolment import leavers


def ago(days):
    return str(timezone.localdate() - timedelta(days))


@pytest.fixture
def schedule(saw_nobody):
    assert main(["retention", "--days-after-leaving=90", "--days-after-last-visit=1095"]) == 0


def report(identifier, by="HR", **dates):
    api = by if isinstance(by, Api) else Api(by, scopes=["people:remove"])
    return api.do("retention/dates/", people=[{"identifier": identifier, **dates}])


def due():
    return {each["identifier"]: each for each in Api("dpo").all("retention/due/")}


def erase(*identifiers, **more):
    people = [due()[each]["person_id"] for each in identifiers]
    return Api("dpo").do("retention/erase/", people=people, **more)["results"]


@pytest.mark.parametrize(
    ("reports", "rule"),
    [
        ([{"left_on": 90}], "90 days after leaving"),
        ([{"left_on": 89}], None),
        ([{"left_on": -30}], None),
        ([{"last_visit": 1095}], "1095 days after their last visit"),
        ([{"last_visit": 1094}], None),
        ([{"left_on": 10, "last_visit": 2000}], "1095 days after their last visit"),
        ([{"left_on": 200}, {"last_visit": 100}], None),
        ([{"left_on": 200}, {"last_visit": 200}], "90 days after leaving"),
        ([{"left_on": 200}, {"left_on": None}], None),
        ([{"last_visit": 3}, {"last_visit": 2000}], None),
    ],
)
def test_who_falls_due(schedule, reports, rule):
    for dates in reports:
        report("orl-21", **{name: days and ago(days) for name, days in dates.items()})
    assert [each["rule"] for each in due().values()] == [rule] * bool(rule)


def test_somebody_at_two_sites_is_due_once_they_have_left_both(schedule):
    keys = {}
    for site in ("North", "South"):
        sites.add(actor=None, name=site)
        keys[site] = Api(f"{site} doors", scopes=["people:remove", "people:write"], site=site)
        keys[site].do("people/", identifier="both")
    work()
    assert report("orl-21", keys["North"], left_on=ago(999))["unknown"] == ["orl-21"]
    report("both", keys["North"], left_on=ago(999), last_visit=ago(2000))
    assert due() == {}
    report("both", keys["South"], left_on=ago(100))
    assert due()["both"]["due_on"] == ago(10)


@pytest.mark.slow
def test_a_leaver_is_erased_everywhere_is_counted_apart_and_may_come_back(schedule, folder):
    sets.write(folder, {"orl-21/1.png": tiny.photo(21, "trained")})
    sets.register(folder, trained=[], may_delete=True)
    report("orl-21", left_on=ago(100))

    (outcome,) = erase("orl-21")

    case = settled(Case.objects.get(id=outcome["request_id"]))
    assert (outcome["status"], case.state, due()) == ("approved", "certified", {})
    assert not (folder / "orl-21").exists()
    text = page_one(case)
    assert ("under the retention schedule. Fell due" in text, "equest" in text) == (True, False), (
        text
    )
    assert not Notice.objects.exists()
    tables = figures.of_year(case.received.year)
    assert (tables["Requests"]["Received"], tables["Retention: files opened"]) == (
        0,
        {"Certified": 1},
    )
    with pytest.raises(ErasedError):
        enrol("orl-21", photos_of("orl-21")[:2])
    enrol("orl-21", photos_of("orl-21")[:2], consent="Her new contract")
    assert due() == {}


def test_holds_and_requests_are_respected(schedule):
    for identifier in ("orl-21", "orl-22", "orl-23"):
        report(identifier, left_on=ago(100))
    filed("orl-21")
    (opened,) = erase("orl-22", only_open=True)
    case = Case.objects.get(id=opened["request_id"])
    do(
        holds.place_hold,
        case,
        ground="claims",
        until=timezone.localdate() + timedelta(9),
        reason="A dispute.",
    )
    assert not clocks.extend.is_open(case)

    outcomes = erase("orl-21", "orl-22", "orl-23")

    assert [each["status"] for each in outcomes] == ["left_out", "left_out", "approved"]
    assert Person.objects.exclude(state="enrolled").count() == 1


def test_nobody_is_erased_who_came_back_or_on_dates_that_a_restore_may_have_lost(schedule):
    report("orl-21", left_on=ago(100))
    people = [due()["orl-21"]["person_id"]]
    ledger.append(Action.BACKUP_RESTORED)
    with pytest.raises(ConflictError, match="report their dates again"):
        retention.erase(actor=user("dpo"), people=people)
    report("orl-21", last_visit=ago(0))
    assert retention.erase(actor=user("dpo"), people=people)[0].cause == "They are not due."


def test_with_a_schedule_removing_a_leaver_starts_their_period(schedule, on_day):
    assert leavers.remove(actor=None, identifier="orl-21") is None
    assert retention.due() == []
    on_day(90)
    assert list(due()) == ["orl-21"]


@pytest.mark.slow
def test_by_table_and_page(schedule, client_of, tmp_path, capsys):
    (table := tmp_path / "dates.csv").write_text("Person;Leaving date\norl-21;03/04/2025\n")
    assert main(["import", "dates", str(table)]) == 2
    assert ("line 2" in capsys.readouterr().err, due()) == (True, {})
    assert main(["import", "dates", str(table), "--date-order", "dmy"]) == 0
    dpo = client_of("dpo")
    file = SimpleUploadedFile("d.csv", b"person,last seen\norl-22,2020-01-31\nnobody,2020-01-31\n")
    assert "enrolled under 1 of them: nobody" in send(dpo, "/models/leavers/dates/", file=file).text
    assert "See who is due" in dpo.get("/").text

    people = [each["person_id"] for each in due().values()]
    review = dpo.post("/requests/retention/", {"people": people}).text
    assert ("orl-21: due on 2 July 2025" in review, Case.objects.count()) == (True, 0)
    send(dpo, "/requests/retention/", people=people)
    assert [settled(case).state for case in Case.objects.all()] == ["certified"] * 2
    assert "See who is due" not in dpo.get("/").text
