"""No request is dropped on its way in, and no merge hides anything from its sender."""

from datetime import timedelta

import pytest
from django.utils import timezone

from tests.service import sets
from tests.service.calling import Api, encoded
from tests.service.steps import (
    approved,
    claimed,
    do,
    enrol,
    filed,
    photos_of,
    send,
    settled,
    unverified,
    user,
    verified,
    work,
)
from vestige.cases.case_file import Details
from vestige.cases.deadlines import worded
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.notices.letters import status_link
from vestige.web.next_action import next_action
from vestige.workflow.access import systems
from vestige.workflow.casework import delivery
from vestige.workflow.casework.endings import closing, duplicates, nothing_held
from vestige.workflow.casework.endings.reopening import reopen
from vestige.workflow.casework.handling import attachments, clocks, corrections, holds, restrictions
from vestige.workflow.casework.handling.correspondence import send_interim_statement
from vestige.workflow.casework.overview import figures, listing
from vestige.workflow.casework.systems import tasks

PERSON = "orl-21"


def ago(days):
    return timezone.localdate() - timedelta(days)


def imported(*rows, header="subject,received", **given):
    table = encoded("\n".join([header, *rows]).encode())
    outcome = Api("dpo").do("requests/import/", content=table, **given)
    return [row["status"] for row in outcome["rows"]]


def second(email="agent@example.org", is_confirmed=True, **given):
    case = unverified("", details=Details(identifier=PERSON, name="Zoë", email=email), **given)
    return verified(case, identifier=PERSON) if is_confirmed else case


def first(**given):
    return filed(PERSON, details=Details(name="Zoë", email="zoe@example.org"), **given)


def letters(case, kind):
    return [notice.letter.body for notice in case.notices.standing().filter(kind=kind)]


def test_a_running_register_files_the_new_request_of_somebody_whose_last_is_closed(gallery):
    imported(old := f"{PERSON},{ago(30)}")
    do(closing.withdraw, Case.objects.get())
    rows = [old, f"{PERSON},{ago(2)}", f"{PERSON},{ago(1)}"]

    for given in ({"dry_run": True}, {}):
        assert imported(*rows, **given) == ["already_filed", "filed", "already_filed"]
    assert imported(*rows) == ["already_filed"] * 3
    assert Case.objects.open().get().received == ago(2)


def test_a_row_needs_no_identifier_and_one_that_has_ended_is_passed_over(gallery):
    header, day = "subject,received,name,status", ago(3)
    rows = [f",{day},Zoë,", f",{day},,", f"{PERSON},{day},,Completed", f"orl-22,{day},,Incomplete"]

    assert imported(*rows, header=header) == ["filed", "refused", "passed_over", "filed"]
    assert imported(*rows, header=header)[0] == "already_filed"


def test_somebody_who_is_only_in_a_training_set_is_filed_by_the_form_and_the_import(
    folder, client_of
):
    sets.register(folder)
    given = {"received": ago(1), "regime": "gdpr", "ground": "unstated"}
    send(client_of("dpo"), "/requests/new/", subject="ann", **given)

    assert imported(f"bob,{ago(1)}", f"ann,{ago(1)}") == ["filed", "already_filed"]
    titles = [next_action(verified(case)).title for case in Case.objects.all()]
    assert titles == ["A training set has them"] * 2


def test_a_second_request_is_pointed_to_the_one_that_has_the_record(gallery):
    approved(PERSON)

    assert next_action(second()).title == "This repeats an open request"


def test_somebody_who_was_erased_and_writes_again_gets_their_certificate(gallery, client_of):
    earlier, again = work(approved(PERSON)), second()
    assert next_action(again).title == "They were erased before"
    with pytest.raises(ConflictError, match="erased before"):
        do(nothing_held.close_as_not_found, again)

    do(nothing_held.close_as_erased_before, again)

    assert earlier.reference in letters(again, "erased_before")[0]
    # The earlier model may only have been adjusted, so only the body speaks of the outcome.
    assert "erased" not in again.notices.get(kind="erased_before").letter.subject
    download = client_of(None).get(f"{status_link(again)}certificate/")
    assert b"".join(download.streaming_content) == earlier.certificate.read()


def test_no_old_certificate_answers_somebody_who_has_come_back(gallery):
    work(approved(PERSON))
    enrol(PERSON, photos_of(PERSON)[:2], consent="A new form")

    assert nothing_held.certificate_before(claimed(PERSON)) is None


def test_a_merge_is_undone_with_its_deadline_its_task_and_its_photo(gallery):
    staying, merged = first(), second(received=ago(20))
    own_due = staying.due
    do(attachments.add_photos, do(tasks.add, merged, system="CRM"), photos=photos_of(PERSON)[8:9])
    do(duplicates.merge, merged, original=staying)

    Api("dpo").do(f"requests/{merged.id}/reopen/", reason="It was her sister's.")

    staying, merged = (Case.objects.get(id=each.id) for each in (staying, merged))
    assert (merged.state, merged.duplicate_of, staying.due) == ("received", None, own_due)
    assert [each.evidence.photo_count() for each in (merged, staying)] == [1, 0]
    assert merged.tasks.get().system == "CRM"
    assert (len(letters(merged, "reopened")), letters(merged, "duplicate")) == (1, [])


def test_a_refusal_is_undone_and_an_erasure_is_not(gallery):
    case = do(closing.refuse, first(), ground="excessive", reason="A slip.")

    assert do(reopen, case, reason="We refused the wrong one.").person_id
    assert (case.refusal, letters(case, "refusal")) == ("", [])
    with pytest.raises(ConflictError, match="without an erasure"):
        do(reopen, work(approved("orl-22")), reason="Too late.")


def test_a_merge_hides_neither_an_extension_nor_a_restriction(gallery, client_of):
    merged = do(clocks.extend, do(restrictions.restrict, first()), reason="Many systems.")
    delivery.mark_sent(actor=user("dpo"), notice_id=merged.notices.get(kind="extension").id)
    do(duplicates.merge, merged, original=(staying := second()))

    page = client_of("dpo").get(staying.get_absolute_url()).text

    assert f"Extended under {merged}" in page
    assert "<strong>Restricted</strong> under" in page
    assert Api("dpo").get(f"requests/{staying.id}/").json()["is_restricted"]


def test_a_merged_sender_hears_of_the_hold_and_is_not_told_that_it_is_closed(gallery, client_of):
    held = do(holds.place_hold, first(), ground="claims", until=ago(-9), reason="A suit.")
    confirmed, unconfirmed = second(), second("zoe@example.org", is_confirmed=False)

    for each in (confirmed, unconfirmed):
        do(duplicates.merge, each, original=held)
        assert "is closed" not in client_of(None).get(status_link(each)).text
    assert "A suit." in letters(confirmed, "hold")[0]
    assert not letters(unconfirmed, "hold")


def test_a_system_withdraws_only_its_own_request(gallery):
    own = (doors := Api("Doors")).do("requests/", subject=PERSON, proof="account")
    merged = do(duplicates.merge, second(), original=Case.objects.get(id=own["id"]))

    doors.do(f"requests/{own['id']}/withdraw/")

    merged.refresh_from_db()
    assert (merged.is_open, bool(merged.person_id), letters(merged, "withdrawal")) == (
        True,
        True,
        [],
    )


def test_the_figures_count_a_merged_request_as_answered_when_the_other_is(gallery, on_day):
    staying = first()
    do(duplicates.merge, second(), original=staying)
    counted = figures.of_year(staying.received.year)["Requests"]

    assert (counted["Closed by the deadline"], counted["Still open"]) == (0, 2)


def test_an_unsent_acknowledgement_takes_the_corrected_dates_and_law(gallery):
    case = do(clocks.extend, first(), reason="Many systems.")

    do(corrections.correct, case, received=ago(10), regime="uk-gdpr", note="Misread.")

    (letter,) = letters(case, "acknowledgement")
    assert f"on {worded(ago(10))}, and will answer by {worded(case.due)}" in letter
    assert not letters(case, "new_deadline")


def test_a_uk_letter_to_an_agent_names_the_client_and_the_right_to_complain_to_us(gallery):
    details = Details(name="Zoë Quill", agent="Ash & Co", email="ash@example.org")
    case = do(clocks.extend, unverified(PERSON, details=details, regime="uk-gdpr"), reason="Many.")

    (letter,) = letters(
        do(corrections.correct, case, name="Zoë Quail", note="Misspelt."), "extension"
    )

    assert letter.startswith("This is about your client, Zoë Quail.")
    assert "complain to us, and to the Information Commissioner's Office" in letter


def test_a_letter_says_what_is_left_in_plain_words(gallery):
    systems.add(actor=user("dpo"), name="CRM")

    (letter,) = letters(do(send_interim_statement, settled(approved(PERSON))), "interim")

    assert "Still there: other systems that have yet to confirm" in letter


@pytest.mark.parametrize(
    ("name", "found_as", "not_as"),
    [
        ("Jörg Müller", ["Mül", "Mueller", "muller", "Joerg mull"], ["Mu", "üller", "Jörg Meier"]),
        ("Anna Mueller", ["Müller"], ["Miller"]),
        ("王小明", ["王", "小明", "王小明"], ["李", "王大明"]),
    ],
)
def test_a_name_is_found_by_its_start_its_other_spelling_or_a_character(
    blank, name, found_as, not_as
):
    unverified("", details=Details(name=name))

    found = [t for t in found_as + not_as if listing.matching(Case.objects.all(), t, by_name=True)]

    assert found == found_as
