import csv
import io
import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from tests.service.steps import approved, do, enrol, filed, photos_of, send, unverified, user, work
from vestige.cases import name_search
from vestige.cases.case_file import Details
from vestige.cases.models import Case, NameWord
from vestige.workflow.casework.endings import closing, purging
from vestige.workflow.casework.handling import assignment, attachments
from vestige.workflow.casework.overview import figures
from vestige.workflow.casework.planning import approval


def received(days_ago):
    return timezone.localdate() - timedelta(days_ago)


def listed(client, query):
    return re.findall(r">(ER-\w+)</a>", client.get(f"/requests/?{query}").text)


def test_views_search_and_filters(gallery, client_of):
    late = unverified("orl-21", received=received(50), details=Details(name="Zoë  Quill"))
    soon = unverified("orl-22", received=received(27), details=Details(name="Łukasz O'Brien"))
    new = filed("orl-23", regime="ccpa")
    closed = do(closing.withdraw, unverified("orl-24", received=received(60)))
    do(approval.approve, new)
    dpo = client_of("dpo")
    for query, expected in (
        ("", [late, soon, new]),
        ("show=overdue", [late]),
        ("show=soon", [soon]),
        ("show=mine", [late, soon]),
        ("show=closed", [closed]),
        ("state=withdrawn", [closed]),
        ("regime=ccpa", [new]),
        (f"show=all&until={received(50)}", [late, closed]),
        ("q=orl-24", [closed]),
        ("q=ZOË quill", [late]),
        ("q=zoe", [late]),
        ("q=QUILL zoe", [late]),
        ("q=brien", [soon]),
        ("q=obrien lukasz", [soon]),
        ("q=quill lukasz", []),
        ("q=qui", [late]),
        ("q=qu", []),
        (f"q={soon.reference.lower()}", [soon]),
        (f"q={soon.reference[3:].lower()}", [soon]),
        ("show=acknowledge", [new]),
        ("q=%25' OR 1=1", []),
    ):
        assert listed(dpo, query) == [case.reference for case in expected], query
    assert (
        listed(client_of("viewer"), "q=Zoë Quill")
        == listed(client_of("auditor"), "show=mine")
        == []
    )
    assert dpo.get("/requests/?since=soon").status_code == 400


def test_a_bulk_approval_passes_over_the_unverified(gallery, client_of):
    proved, unproved, dpo = filed("orl-21"), unverified("orl-22"), client_of("dpo")
    asked = {"action": "approve", "case": [proved.id, unproved.id]}
    review = dpo.post("/requests/bulk/", asked).text
    assert ("3 photos are destroyed" in review, "Confirm who made" in review) == (True, True)
    assert not Case.objects.approved().exists()
    assert f"{unproved} was left out" in send(dpo, "/requests/bulk/", **asked).text
    assert list(Case.objects.approved()) == [proved]

    send(dpo, "/requests/bulk/", **asked | {"action": "assign", "assignee": user("dpo").pk})
    assert Case.objects.filter(assignee=user("dpo")).count() == 2
    send(dpo, "/requests/bulk/", **asked | {"action": "unproved", "reason": "We heard nothing."})
    assert list(Case.objects.filter(state="refused")) == [unproved]


def test_csv_cells_stay_text_and_only_the_officer_gets_names(gallery, client_of):
    name = '=HYPERLINK("x");@Zoë, "Z"'
    unverified("", details=Details(identifier="0042", name=name, email="+zoe@example.org"))

    def row(role):
        content = client_of(role).get("/requests/export/").getvalue().decode("utf-8-sig")
        (only,) = csv.DictReader(io.StringIO(content))
        return only["subject"], only["name"], only["email"]

    assert row("dpo") == ("'0042", f"'{name}", "'+zoe@example.org")
    assert row("viewer") == ("'0042", "", "")


def test_the_years_figures(gallery, client_of):
    today = timezone.localdate()
    work(do(approval.approve, filed("orl-21")))
    do(closing.refuse, filed("orl-22"), ground="claims", reason="A suit.")
    unverified("orl-23")
    do(closing.withdraw, unverified("orl-24", received=today.replace(today.year - 2, day=1)))
    now, then = figures.of_year(today.year), figures.of_year(today.year - 2)
    assert [
        now["Requests"][name] for name in ("Received", "Closed by the deadline", "Still open")
    ] == [3, 2, 1]
    assert (now["Outcomes"], now["Certificates"]) == (
        {"Certified": 1, "Refused": 1},
        {"Every required test passed": 1},
    )
    assert (
        then["Requests"]["Closed late"],
        then["Days from receipt to closing"]["Median"] > 700,
    ) == (1, True)
    assert b'"Outcomes","Refused","1"' in client_of("viewer").get("/figures/?csv").getvalue()


@pytest.mark.slow
def test_a_list_of_certificates_takes_no_query_for_each(gallery, client_of):
    dpo, counts = client_of("dpo"), []
    for number in (21, 22, 23):
        work(approved(f"orl-{number}"))
        with CaptureQueriesContext(connection) as captured:
            page = dpo.get("/requests/?show=closed").text
        counts.append((len(captured), page.count('tag certified">Erased<')))
    assert counts == [(counts[0][0], shown) for shown in (1, 2, 3)]


def test_the_pages_queries_do_not_grow_with_the_caseload(gallery, client_of):
    case, dpo = filed("orl-21", received=received(50)), client_of("dpo")

    def queries():
        counts = []
        for address in ("/", "/requests/", case.get_absolute_url()):
            with CaptureQueriesContext(connection) as captured:
                dpo.get(address)
            counts.append(len(captured))
        return counts

    unverified("", details=Details(identifier="orl-21"))
    few = queries()
    for number in range(12):
        other = unverified("", details=Details(identifier="orl-21"), received=received(50))
        do(assignment.assign, other, assignee=user("dpo"))
        do(attachments.comment, case, text=f"Comment {number}")
    assert queries() == few


def test_a_names_words_are_made_for_old_requests_and_go_with_the_details(gallery, on_day):
    case = do(closing.withdraw, unverified("orl-21", details=Details(name="Zoë Quill")))
    NameWord.objects.all().delete()
    for _ in range(2):
        name_search.catch_up()
    assert (NameWord.objects.count(), Case.objects.get(name_search.with_every_word("zoe"))) == (
        len({"zoe", "qui", "quil", "quill"}),
        case,
    )
    on_day(30)
    purging.purge_due()
    name_search.catch_up()
    assert not NameWord.objects.exists()


def test_a_bulk_approval_names_an_undecided_look_alike_beforehand(gallery, client_of):
    enrol("twin", photos_of("orl-21")[:3])
    asked = {"action": "approve", "case": [filed("orl-21").id]}
    review = client_of("dpo").post("/requests/bulk/", asked).text
    assert ("Left out" in review, "Decide on each" in review) == (True, True)
