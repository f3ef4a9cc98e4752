"""A slip in the set-up is shown before it does harm, and can be mended on the record."""

import ast
import re
from datetime import UTC
from pathlib import Path

import pytest
from django.conf import settings
from django.core.files.uploadedfile import SimpleUploadedFile

from tests import tiny
from tests.service import sets
from tests.service.calling import Api, content_of
from tests.service.installations import new_machine
from tests.service.steps import approved, decide, filed, send, settled, standing, user, work
from unlearning.progress import silent
from vestige.accounts.models import Role
from vestige.cases.models import Case
from vestige.certificates import countersignatures, services
from vestige.certificates.doubts import doubts
from vestige.certificates.signing_keys import SigningKeys
from vestige.core.errors import ConflictError, NotAllowedError
from vestige.gallery.sites import sites_of
from vestige.intake import uploads
from vestige.intake.outcome import Remarks
from vestige.intake.request_file import read_requests
from vestige.organisation.models import OutsideSystem, Site
from vestige.recovery.backups import back_up
from vestige.registry.models import RegisteredModel
from vestige.workflow import restores
from vestige.workflow.access import sites, systems, team
from vestige.workflow.casework.arrival.filing import find_person
from vestige.workflow.casework.overview import listing
from vestige.workflow.casework.review import exports
from vestige.workflow.casework.systems import tasks
from vestige.workflow.enrolment import leavers
from vestige.workflow.enrolment.enroller import Enroller
from vestige.workflow.registry import deployments, slips


@pytest.mark.slow
def test_two_people_take_back_a_deployment_s_wrong_version(case, audited, client_of, tmp_path):
    old = case.model.live
    decide(case, "accept")
    certificate, engineer, dpo = work(case).certificate, Api("engineer"), Api("dpo")
    assert engineer.get(f"versions/{old.id}/doubts/").json() == {"certificate_ids": [str(case.id)]}
    given = {"name": "Doors", "kind": "fleet", "version": old.id}
    review = client_of("engineer").post(f"/models/{old.model_id}/deploy/", given)
    assert (case.reference in review.text, doubts(certificate)) == (True, [])

    doors = deployments.record(actor=None, **given | {"version": old})
    said = {"version_id": str(old.id), "reason": "Its log shows."}
    path = f"slips/deployments/{doors.id}/"
    assert "First confirm" in dpo.post(path, said).text
    dpo.do(f"deployments/{doors.id}/confirm/", sha256=old.model.live.sha256, old_is_deleted=True)
    back_up(tmp_path / "b.zip", silent)
    (own,) = dpo.do(path, **said)["results"]
    assert dpo.post(f"slips/{own['number']}/decide/", {"is_approved": True}).status_code == 403
    dpo.do(f"slips/{own['number']}/decide/", is_approved=False)
    (slip,) = engineer.do(path, **said)["results"]
    assert doubts(certificate)

    dpo.do(f"slips/{slip['number']}/decide/", is_approved=True)

    assert (doubts(certificate), slips.waiting()) == ([], [])
    with new_machine(audited, tmp_path / "new"):
        restores.restore(tmp_path / "b.zip", silent)
        assert doubts(Case.objects.get().certificate) == []


def test_two_people_take_back_a_wrong_folder_and_what_it_declared(folder, client_of):
    certificate = work(approved("orl-21")).certificate
    sets.write(folder, {"orl-21/0.png": tiny.photo(5, "another of that name")})
    given = sets.settings_for(folder, may_delete="", secret="", name="Faces")
    review = client_of("engineer").post("/models/sets/", given).text
    assert ("ann, bob, cy, dee, orl-21" in review, "who was erased: 1" in review) == (True, True)
    sets.register(folder)
    assert doubts(certificate)
    slip = slips.report_folder(
        actor=user("engineer"), system=OutsideSystem.objects.get(), reason="A."
    )
    with pytest.raises(NotAllowedError):
        slips.decide(actor=user("admin"), number=slip.number, is_approved=True)

    slips.decide(actor=user("dpo"), number=slip.number, is_approved=True)

    assert (doubts(certificate), standing("ann").status) == ([], "unknown")
    assert not OutsideSystem.objects.exists()


@pytest.mark.slow
def test_no_certificate_says_that_a_wrong_folder_held_nothing(folder, gallery, tmp_path):
    sets.write(folder, {"orl-21/0.png": tiny.photo(5, "another of that name")})
    sets.register(folder, may_delete=False)
    case = settled(approved("orl-21"))
    assert (case.state, case.tasks.get().done_at) == ("pending", None)
    back_up(tmp_path / "b.zip", silent)
    system = OutsideSystem.objects.get()
    slip = slips.report_folder(actor=user("engineer"), system=system, reason="A.")

    slips.decide(actor=user("dpo"), number=slip.number, is_approved=True)

    assert settled(case).certificate.content.outside_systems == []
    with new_machine(gallery, tmp_path / "new"):
        restores.restore(tmp_path / "b.zip", silent)
        assert not Case.objects.get().tasks.exists()


@pytest.mark.slow
def test_only_whoever_repeated_the_audit_is_asked_to_countersign(case, client_of):
    outsider = team.issue_credentials(username="outsider", role=Role.AUDITOR).user
    bystander = team.issue_credentials(username="bystander", role=Role.AUDITOR).user
    export = exports.grant(actor=user("dpo"), report=case.reports.get(), auditor=outsider, days=1)
    client = client_of("outsider")
    assert (f"Download {export}" in client.get("/").text, list(listing.waiting_for(outsider))) == (
        True,
        [],
    )
    assert "cannot countersign" in client.get(f"{export.report.get_absolute_url()}decide/").text
    exports.download(actor=outsider, export_id=export.id)
    exports.confirm_deleted(actor=outsider, export=export)

    decide(case, "accept")

    assert f"Countersign the certificate of {work(case)}" in client.get("/").text
    with pytest.raises(NotAllowedError, match="downloaded its audit's export"):
        countersignatures.check_may_countersign(bystander, case.certificate)


def test_a_reference_is_found_as_it_is_printed_and_a_changed_file_is_not(gallery, client_of):
    case, stranger = work(approved("orl-21")), client_of(None)

    for printed in (f"Request {case}", f"certificate: {case}.".lower(), case.reference[3:]):
        assert stranger.post("/verify/", {"printed": printed}).url == f"/verify/{case.id}/"
    changed = SimpleUploadedFile("c.pdf", case.certificate.read() + b" ")
    assert "did not issue this file" in stranger.post("/verify/", {"file": changed}).text


def test_the_trust_root_is_not_empty_once_the_only_key_is_revoked(gallery, client_of):
    work(approved("orl-21"))
    (key,) = SigningKeys(settings.HOME).all()

    services.revoke_key(actor=user("admin"), key=key)

    root = content_of(client_of(None).get("/verify/root.pem")).decode()
    assert ("BEGIN CERTIFICATE" in root, key.root in root) == (True, False)


def at_sites(identifier, *names):
    with Enroller(RegisteredModel.objects.get().live) as enroller:
        for name in names:
            enroller.take_without_photos(identifier=identifier, site=name)
    return find_person(identifier)


@pytest.mark.slow
def test_a_renamed_site_still_hears_of_whoever_is_or_was_there(saw_nobody, gallery, tmp_path):
    admin = Api("admin")
    for name in ("North", "South"):
        admin.do("sites/", name=name)
        systems.add(actor=user("dpo"), name=f"{name} gate", site=name)
    person, key = at_sites("ann", "North", "South"), Api("North key", site="North").key
    leavers.remove(actor=key.user, identifier="ann")
    back_up(tmp_path / "b.zip", silent)

    admin.do("sites/rename/", site="South", name="Harbour")
    admin.do("sites/rename/", site="North", name="Hill")

    for taken in ("hill", "North"):
        assert admin.post("sites/", {"name": taken}).status_code == 409
    with new_machine(gallery, tmp_path / "new"):
        restores.restore(tmp_path / "b.zip", silent)
        key = type(key).objects.usable().get(pk=key.pk)
        assert (sites_of([person.id]), key.user.site) == (["Harbour"], "Hill")
        assert sorted(Site.objects.values_list("name", flat=True)) == ["Harbour", "Hill"]
        assert tasks.systems_for(filed("ann")) == ["North gate", "North key", "South gate"]


def test_a_site_lists_its_people_and_goes_once_it_has_no_system(gallery, client_of):
    admin = user("admin")
    sites.add(actor=admin, name="North/1")
    gate, person = systems.add(actor=admin, name="Gate", site="North/1"), at_sites("ann", "North/1")
    assert ">ann<" in client_of("dpo").get("/settings/sites/people/North/1/").text
    with pytest.raises(ConflictError, match="first: Gate"):
        sites.remove(actor=admin, site="North/1")
    systems.remove(actor=admin, system=gate)

    Api("admin").do("sites/remove/", site="North/1")

    assert (Site.objects.count(), sites_of([person.id])) == (0, None)


def test_retiring_a_deployment_finishes_its_task(gallery):
    live = RegisteredModel.objects.get().live
    given = {"name": "Doors", "kind": "fleet", "holds_templates": True}
    doors = deployments.record(actor=None, version=live, **given)
    case = settled(approved("orl-21"))
    assert case.state == "pending"

    deployments.retire(actor=user("engineer"), deployment=doors, is_deleted=True)

    assert settled(case).state == "certified"


def test_the_only_administrator_cannot_reset_their_own_sign_in(blank):
    with pytest.raises(ConflictError, match="only administrator"):
        team.reset_sign_in(actor=user("admin"), user=user("admin"))

    assert user("admin").has_usable_password()


def test_uploads_have_names_and_those_of_a_refused_admission_go(gallery, client_of):
    work(approved("orl-21"))
    engineer, address = client_of("engineer"), f"/models/{RegisteredModel.objects.get().id}/admit/"

    def offer(**given):
        file = SimpleUploadedFile("march.tiny", tiny.TinyModel.called("march").content)
        listed = SimpleUploadedFile("people.csv", b"person\norl-21\n")
        return send(engineer, address, file=file, manifest=listed, from_scratch="on", **given)

    offer()
    assert "march.tiny" in engineer.get("/models/uploads/unused/").text
    uploads.destroy([each.id for each in uploads.unused()])
    assert "erased" in offer(declared_in="Run 7").text
    assert not uploads.unused()


def test_the_officer_sees_which_training_set_holds_up_an_approval(folder, client_of):
    Api("engineer").do("training-sets/", **sets.settings_for(folder))

    page = client_of("dpo").get(f"{filed('orl-21').get_absolute_url()}approve/", follow=True)

    assert 'href="/models/#training-sets">the training set Faces</a>' in page.text


def test_a_task_that_was_marked_done_by_mistake_holds_up_the_certificate_again(gallery):
    for name in ("CRM", "Gate"):
        systems.add(actor=user("dpo"), name=name)
    case = settled(approved("orl-21"))
    crm, gate = case.tasks.order_by("system")
    done = {"actor": user("dpo"), "outcome": "erased", "identifiers": ["orl-21"]}
    tasks.complete(task_id=crm.id, **done)

    Api("dpo").do(f"requests/{case.id}/reopen-task/", task=str(crm.id), note="I meant the gate.")

    tasks.complete(task_id=gate.id, **done)
    assert settled(case).state == "pending"
    tasks.complete(task_id=crm.id, **done)
    assert settled(case).state == "certified"


def test_no_error_outside_the_command_line_names_a_flag():
    sources = [p for top in ("platform", "unlearning", "audits") for p in Path(top).rglob("*.py")]
    raised = [
        ast.unparse(node)
        for path in sources
        if "cli" not in path.parts
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Raise)
    ]
    table = b"subject,received\nann,03/04/2026\n"
    read_requests(Path("r.csv"), remarks := Remarks(), zone=UTC, content=table)

    assert len(raised) > 100
    assert [
        x for x in (*raised, remarks.errors[0].message) if re.search("(?<!install) --[a-z]", x)
    ] == []
