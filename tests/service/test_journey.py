"""From an empty installation to a downloaded certificate, in real Chromium, with a real worker."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from tests.service.browsing import PHONE, Visitor, chromium
from tests.service.installations import Installation, wait_until
from tests.service.peers import Mailbox
from tests.service.steps import MEMBER, photos_of
from unlearning.face.orl import orl_photos
from unlearning.face.people import Use

pytestmark = pytest.mark.slow

PASSWORD, PERSON = "a few plain words", "zoe@example.org"


def inputs(folder, tuned, pretrained):
    """The person's last three photos are left out, for them to send."""
    sent = photos_of(MEMBER)[-3:]
    rows = ["path,person,use"]
    with (
        zipfile.ZipFile(folder / "people.zip", "w") as people,
        zipfile.ZipFile(folder / "references.zip", "w") as references,
    ):
        for number, photo in enumerate(p for p in orl_photos() if p.content not in sent):
            name, is_reference = f"{photo.person}/{number}.pgm", photo.use is Use.REFERENCE
            (references if is_reference else people).writestr(name, photo.content)
            if not is_reference:
                rows.append(f"{name},{photo.person},{'holdout' * (photo.use is Use.HOLDOUT)}")
        people.writestr("people.csv", "\n".join(rows))
    (folder / "trained.csv").write_text(
        "\n".join(["person", *(f"orl-{n:02}" for n in range(1, 21))])
    )
    (folder / "model.dat").write_bytes(tuned.content)
    (folder / "base.dat").write_bytes(pretrained.content)
    for number, content in enumerate(sent):
        (folder / f"me-{number}.pgm").write_bytes(content)


def set_up(admin, welcome, folder):
    admin.go(welcome)
    admin.check("welcome")
    admin.fill({"Name of the organisation": "Example Ltd", "Full name": "Administrator"})
    admin.fill({"Username": "admin", "Email address": "admin@example.org", "password": PASSWORD})
    admin.press("Start")
    admin.check("setup-empty")
    admin.press("Name the organisation and its contact")
    admin.fill({"Address that people can write to": "privacy@example.org"})
    admin.press("Save")
    for name, role in (("dpo", "Data protection officer"), ("auditor", "Auditor")):
        admin.press("Invite a data protection officer and an auditor")
        admin.fill(
            {"Full name": role, "Username": name, "Email": f"{name}@example.org", f"{role}:": True}
        )
        admin.press("Invite")
        admin.check("invited")
        admin.press("See what is next")

    admin.press("Register a model")
    admin.fill({"Name": "Gate", "Model file": folder / "model.dat", "To confirm": True})
    admin.fill({"Base model": folder / "base.dat"})
    admin.press("Register")
    admin.press("See what is next")
    admin.press("Import photos, or say where your people are")
    admin.fill({"ZIP archive": folder / "people.zip"})
    admin.press("Import")
    admin.sees("20 enrolled")
    admin.check("imported")
    admin.press("See what is next")
    admin.sees("People not yet declared: 20")
    admin.sees("and has 0")
    admin.check("setup-partly")
    admin.press("Declare who Gate was trained on")
    admin.fill({"Everyone that": folder / "trained.csv", "Who declares": "The training run's log"})
    admin.press("Continue")
    admin.press("Declare")
    admin.go("/models/")
    admin.press("Gate")
    admin.press("Choose how people are erased")
    admin.fill({"We keep none of its training photos": True})
    admin.press("Save")
    admin.press("Say whether you keep checkpoints")
    admin.fill({"We keep no checkpoint": True})
    admin.press("Save")
    admin.go("/settings/organisation/")
    admin.fill({"We keep none of the folders": True})
    admin.press("Save")
    admin.press("Add reference people")
    admin.fill({"ZIP archive": folder / "references.zip", "Who declares": "The training run's log"})
    admin.press("Import")
    admin.press("See what is next")
    missing = admin.page.get_by_role("listitem").filter(has_text="To do").all_inner_texts()
    assert ["VESTIGE_" in need for need in missing] == [True, True]


def joined(browser, address, mailbox, name):
    colleague = Visitor(browser, address, by_keyboard=True)
    colleague.go(re.search(r"http\S+", mailbox.to(f"{name}@example.org")[0])[0])
    colleague.fill({"password": PASSWORD})
    colleague.press("Save the password")
    colleague.sign_in(name, PASSWORD)
    return colleague


def ask(person, mailbox, folder):
    person.go("/erase/")
    person.press("Continue", stays=True)
    expect(person.page.get_by_role("alert")).to_be_focused(timeout=60_000)
    person.check("public-form-errors")
    person.fill({"Full name": "Zoë <b>Example</b>", "Email address": PERSON, "Your number": MEMBER})
    person.fill({"Photos of you": sorted(folder.glob("me-*"))})
    person.press("Continue")
    person.check("public-code")
    person.fill({"code": re.search(r"\d{6}", mailbox.to(PERSON)[0])[0]})
    person.press("Send my request")
    person.sees("We are dealing with it")
    person.check("status-open")


def approve(dpo):
    dpo.go("/")
    dpo.sees("Zoë <b>Example</b>")
    dpo.press(re.compile("^ER-"))
    dpo.check("case-received")
    dpo.press("Confirm identity")
    dpo.fill({"We checked an identity document": True})
    dpo.press("Confirm")
    for _ in ("the request's page", "the search's"):
        dpo.press("Look for them")
    dpo.press("Review the plan")
    dpo.sees("the 3 sent with the request")
    dpo.sees("There is evidence for every test")
    dpo.check("case-approve-model")
    dpo.press("Approve and erase")
    dpo.page.locator("#stage", has_text=re.compile("Untraining|Embedding")).wait_for()
    dpo.check("case-erasing")
    dpo.sees("Waiting for the auditor")


def review(auditor):
    auditor.go("/")
    auditor.press(re.compile("^ER-"))
    auditor.press("Review the audit")
    assert auditor.page.locator("#no_trace .tag").inner_text() == "Pass"
    assert auditor.page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == 7
    auditor.sees("recognised the person in 3")
    auditor.press("Make your decision")
    auditor.fill({"Accept with an exception": True, "Reason (optional)": "Too few photos."})
    auditor.press("Continue")
    auditor.check("report-decide-review")
    auditor.press("Record the decision")
    auditor.sees("The model was adjusted, with exceptions")
    auditor.check("case-qualified")


@pytest.mark.thorough
def test_first_use_and_one_request_as_the_person_the_officer_and_the_auditor(
    tmp_path, tuned, pretrained
):
    inputs(tmp_path, tuned, pretrained)
    with (
        Mailbox() as mailbox,
        Installation(tmp_path) as installation,
        (tmp_path / "log").open("w") as log,
        installation.running("serve", "--port", "0", log=log, **mailbox.environment) as server,
        chromium() as browser,
    ):
        address, welcome = (re.search(r"http\S+", server.stdout.readline())[0] for _ in range(2))
        address = address.rstrip("/")
        with installation.running(
            "worker", log=log, VESTIGE_PUBLIC_URL=address, **mailbox.environment
        ):
            set_up(Visitor(browser, address), welcome, tmp_path)
            person = Visitor(browser, address, screen=PHONE, by_keyboard=True)
            assert person.go(welcome).status == 404
            ask(person, mailbox, tmp_path)
            approve(joined(browser, address, mailbox, "dpo"))
            review(joined(browser, address, mailbox, "auditor"))
            wait_until(lambda: "Your certificate" in mailbox.to(PERSON)[-1])
        person.go(re.search(r"http\S+", mailbox.to(PERSON)[-1])[0])
        person.check("status-certified")
        pdf, home = person.download("Download your certificate"), installation.home
        (model,) = home.models.glob("*/*.dat")
        verified = installation.run("verify", pdf, "--trust", home.trust_root, "--model", model)
        assert (verified.returncode, "internal review" in verified.stdout) == (0, True)
        assert not list(home.uploads.iterdir())
        assert not re.search(f"Zo[eë]|zoe@|{MEMBER}|Traceback", (tmp_path / "log").read_text())
