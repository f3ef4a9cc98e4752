"""Wherever a certificate or its letter is shown, it looks no better than it stands."""

import re

import pytest

from tests.service.calling import Api
from tests.service.installations import new_machine
from tests.service.steps import do, enrol, filed, photos_of, work
from unlearning.progress import silent
from vestige.cases.case_file import Details
from vestige.certificates.doubts import doubts
from vestige.certificates.signing_keys import SigningKeys
from vestige.notices.letters import status_link
from vestige.notices.models import Kind, Notice
from vestige.recovery.backups import back_up
from vestige.workflow.casework.delivery import deliver_due
from vestige.workflow.casework.endings import after_issue
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.overview.listing import notices_by_hand
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.restores import restore

ADDRESS = "zoe@example.org"


def certified():
    return work(do(approve, filed("orl-21", details=Details(email=ADDRESS))))


def revoked(case):
    return do(after_issue.revoke, case, ground="error", reason="A mistake.")


def cast_doubt(installation, case):
    keys = SigningKeys(installation.home)
    keys.revoke(keys.all()[0])
    return doubts(case.certificate)[0]


@pytest.fixture
def shown(client_of):
    def shown(case):
        """The colours of its three pages, its tag in the list, and its level by CSV and API."""
        dpo, addresses = client_of("dpo"), (f"/verify/{case.id}/", status_link(case))
        pages = [dpo.get(address).text for address in (*addresses, case.get_absolute_url())]
        (colour,) = {re.search(r'<section class="card (\w+)', page)[1] for page in pages}
        tag = re.search(r'class="tag (\w+)"', dpo.get("/requests/?show=all").text)[1]
        exported = dpo.get("/requests/export/?show=all").getvalue().decode().split('"')[-4]
        return pages, (colour, tag, exported, Api("dpo").all("certificates/")[0].get("standing"))

    return shown


def test_a_doubt_a_failure_and_a_revocation_each_show_everywhere(gallery, shown):
    case = certified()
    assert shown(case)[1][:2] == ("good", "certified")

    doubt = cast_doubt(gallery, case)
    pages, marks = shown(case)
    assert marks == ("caution", "inconclusive", "doubted", "doubted")
    assert all(f"<strong>{doubt}" in page for page in pages)

    case.certificate.statement["findings"]["no_scar"] = {"result": "fail", "summary": "A scar."}
    case.certificate.save()
    pages, marks = shown(case)
    assert (case.certificate.opinion, *marks) == ("unqualified", "trouble", "fail", *["failed"] * 2)
    assert all("failed its test, which the policy does not require" in page for page in pages)

    assert shown(revoked(case))[1] == ("trouble", "fail", "revoked", "revoked")


def test_the_letter_carries_the_doubts_of_the_day_on_which_it_is_read(gallery, mailbox, client_of):
    case = certified()
    notice = case.notices.get(kind=Kind.COMPLETED)

    def copies():
        listed = {one["id"]: one for one in Api("dpo").all(f"requests/{case.id}/notices/")}
        return [
            client_of("dpo").get(f"/requests/notices/{notice.id}/").text,
            client_of(None).get(status_link(case)).text,
            listed[str(notice.id)]["letter"]["body"],
        ]

    assert not any("P.S." in copy for copy in copies())
    postscript = f"P.S. About your certificate: {cast_doubt(gallery, case)}"
    deliver_due()
    assert [copy.count(postscript) for copy in (*copies(), mailbox.to(ADDRESS)[-1])] == [1] * 4
    revoked(case)
    assert all("P.S. We revoked your certificate on" in copy for copy in copies())


@pytest.mark.slow
def test_a_revocation_withdraws_the_unsent_letters_for_good(gallery, mailbox, client_of, tmp_path):
    twin = enrol("twin", photos_of("orl-21")[3:6])
    by_post = filed("twin")
    case = filed("orl-21", details=Details(email=ADDRESS))
    work(do(approve, do(lookalikes.decide, case, person_id=twin.id, verdict="same_person")))
    letter = notices_by_hand().get(kind=Kind.COMPLETED, case=by_post)
    back_up(tmp_path / "b.zip", silent)
    revoked(case)

    assert not notices_by_hand().filter(kind=Kind.COMPLETED).exists()
    dpo, api = client_of("dpo"), Api("dpo")
    page = dpo.get(f"/requests/notices/{letter.id}/").text
    assert ("Do not send this" in page, "I have sent this" in page) == (True, False)
    assert "Notice withdrawn" in dpo.get(by_post.get_absolute_url()).text
    assert api.post(f"notices/{letter.id}/sent/").status_code == 409
    (listed,) = (n for n in api.all(f"requests/{by_post.id}/notices/") if n["kind"] == "completed")
    assert (listed["is_withdrawn"], listed["is_by_hand"]) == (True, False)
    assert "We have finished" not in client_of(None).get(status_link(case)).text

    deliver_due()
    with new_machine(gallery, tmp_path / "new"):
        restore(tmp_path / "b.zip", silent)
        deliver_due()
        assert Notice.objects.filter(kind=Kind.COMPLETED, sent_at=None).count() == 2
        assert [notice.kind for notice in notices_by_hand()] == [Kind.REVOKED]
    mails = "".join(mailbox.to(ADDRESS))
    assert ("We have finished" in mails, "We have revoked" in mails) == (False, True)
