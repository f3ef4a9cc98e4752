"""Which systems hear of somebody: those of every site that they have ever been at."""

import pytest

from tests import tiny
from tests.service.calling import Api
from tests.service.sets import register, write
from tests.service.steps import approved, do, filed, page_one, settled, sought, user, work
from vestige.cases.discovery import discover
from vestige.cli.main import main
from vestige.registry.models import RegisteredModel
from vestige.workflow.access import sites
from vestige.workflow.casework import delivery
from vestige.workflow.casework.handling import restrictions
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.enrolment import leavers
from vestige.workflow.enrolment.enroller import Enroller


@pytest.fixture
def doors(saw_nobody):
    found = {}
    for site in ("North", "South", "West"):
        sites.add(actor=None, name=site)
        found[site] = Api(f"{site} doors", ["tasks", "people:write", "events"], site=site)
    return found


def enrol_at(site, identifier="ann"):
    with Enroller(RegisteredModel.objects.get().live) as enroller:
        enroller.take_without_photos(identifier=identifier, site=site)


def told(case):
    return sorted(task.system.split()[0] for task in case.tasks.all())


@pytest.mark.parametrize("first", ["North", ""])
def test_a_site_that_they_left_with_their_whole_record_hears_too(doors, first):
    enrol_at(first)
    leavers.remove(actor=None, identifier="ann")
    work()
    enrol_at("South")

    assert told(approved("ann")) == ["North", "South", *["West"] * (not first)]


def test_so_does_one_that_they_left_for_another(doors):
    for site in ("North", "South"):
        enrol_at(site)
    leavers.remove(actor=doors["North"].key.user, identifier="ann")

    assert told(approved("ann")) == ["North", "South"]


def test_somebody_who_is_only_in_a_set_is_given_no_site(folder):
    sites.add(actor=None, name="North")
    Api("North doors", ["tasks"], site="North")
    register(folder)

    assert do(approve, sought("ann")).plan.sites is None


def test_staff_can_import_the_sites_of_people_who_had_none(doors, tmp_path):
    (path := tmp_path / "sites.csv").write_text("person,site\norl-21,North\norl-22,North\norl-22,")
    enrol_at("North", "orl-23")

    assert main(["import", "records", str(path)]) == 0

    assert [len(told(approved(f"orl-{number}"))) for number in (21, 22, 23)] == [1, 3, 3]


@pytest.mark.slow
def test_doors_that_cannot_be_asked_are_named(folder, doors):
    write(folder, {"stray.png": tiny.photo(9, 0)})
    register(folder, trained=[])
    case = sought(photos=[tiny.photo(9, "selfie")])
    (found,) = discover(case).undecided
    do(lookalikes.decide, case, person_id=found.id, verdict="some_photos", photos=found.photos)

    case = settled(do(approve, case))

    for text in (page_one(case), case.notices.get(kind="completed").letter.body):
        assert "which may hold you: North doors, South doors, West doors." in text


def test_a_restriction_reaches_the_doors_and_deletes_nothing(doors):
    enrol_at("North")
    north, case = doors["North"], do(restrictions.restrict, filed("ann"))
    (due,) = north.get("restrictions/").json()["results"]
    assert (due["identifier"], due["is_lifted"], north.all("tasks/")) == ("ann", False, [])
    assert "until it has:\n- North doors" in case.notices.get(kind="restriction").letter.body
    heard = {site: "restriction.due" in api.get("events/").text for site, api in doors.items()}
    assert heard == {"North": True, "South": False, "West": False}
    followed = {"request_id": due["request_id"], "is_lifted": False}
    assert doors["South"].get("restrictions/").json()["results"] == []
    assert doors["South"].post("restrictions/confirm/", followed).status_code == 404

    north.do("restrictions/confirm/", **followed)
    assert restrictions.due(case) == []

    do(restrictions.announce_lifting, case, reason="The suit is over.")
    for notice in case.notices.filter(kind="restriction_lifting"):
        delivery.mark_sent(actor=user("dpo"), notice_id=notice.id)
    assert north.post("restrictions/confirm/", followed).status_code == 409
    assert restrictions.due(do(restrictions.confirm_by_hand, case, system="North doors")) == []
