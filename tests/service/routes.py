"""An installation with something for every route to show, and who may use each route."""

from dataclasses import dataclass
from datetime import timedelta

import pytest
from django.conf import settings
from django.core.files.base import ContentFile
from django.test import override_settings

from audits.findings import Figure
from tests.service import fakes, generator_steps, sets, steps
from tests.service.calling import Api
from tests.service.steps import do, filed, unverified, user, verified, work
from unlearning.face.people import Use
from unlearning.face.shards.index import recipe_for
from vestige.cases.case_file import Details
from vestige.cases.evidence import Evidence
from vestige.cases.models import Case
from vestige.certificates.signing_keys import SigningKeys
from vestige.events import webhooks
from vestige.events.models import Delivery
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.intake import uploads
from vestige.intake.attendance_file import Dates
from vestige.jobs.models import Job
from vestige.organisation import services as organisation
from vestige.organisation.models import OutsideSystem
from vestige.registry import shards
from vestige.registry.models import Conversion
from vestige.registry.shards import Sharding
from vestige.reviews.models import Review
from vestige.workflow.access import allowed_hosts, sites, systems, team
from vestige.workflow.casework.endings import duplicates
from vestige.workflow.casework.handling import attachments, holds, restrictions
from vestige.workflow.casework.matching import search
from vestige.workflow.casework.planning import approval
from vestige.workflow.casework.review import exports
from vestige.workflow.enrolment import leavers
from vestige.workflow.registry import deployments, slips, versions
from vestige.workflow.training_sets import checkpoint_folders

MARKUP = "<img src=x onerror=alert(1)>"
STAFF, ANYBODY = "admin dpo engineer auditor viewer", "admin dpo engineer auditor viewer stranger"
MODELS, COPIES = "engineer admin", "engineer dpo admin"


@dataclass
class Route:
    """`roles` is written out here, so that it cannot drift with the product's own table."""

    roles: str
    arguments: tuple = ()
    is_page: bool = True


def build(folder):
    """Something for every route to show, with markup in whatever people can type."""
    dpo, engineer, reviewed = user("dpo"), user("engineer"), Case.objects.get()
    report, live = reviewed.reports.get(), reviewed.model.live
    details = Details(name=f"Zoë {MARKUP}", email="zoe@example.org", agent=MARKUP, message=MARKUP)
    certified = work(do(approval.approve, filed("orl-39", details=Details(email="a@example.org"))))
    organisation.change(actor=user("admin"), name=f"Example {MARKUP}", contact="dpo@example.org")
    systems.add(actor=dpo, name=f"CRM {MARKUP}", instructions=MARKUP)
    with fakes.CompreFace() as peer:
        host, peer.KEY = allowed_hosts.allow(actor=None, address=peer.url), "key"
        given = {"way": "compreface", "address": peer.url, "secret": "key"}
        faces = systems.connect(actor=None, name=f"Access {MARKUP}", **given)
        peer.stubborn = set(peer.add("orl-40", [b""]))
        pending = work(do(approval.approve, filed("orl-40")))
    pending.tasks.create(system=f"Till {MARKUP}").settle("nothing", "staff")
    key = Api(f"Doors {MARKUP}").key
    webhook = webhooks.add(actor=key.user, url=f"{peer.url}/{MARKUP}")
    delivery = webhooks.send_test(webhook)
    Delivery.objects.update(log=[{"error": "It cannot be reached."}])
    steps.enrol(f"twin {MARKUP}", steps.photos_of("orl-05")[:2], Use.ENROLLED)
    alike, ready = filed("orl-05"), filed("orl-02")
    new = unverified("orl-07", details=details, regime="ccpa")
    again = unverified("", details=details.model_copy(update={"identifier": "orl-07"}))
    merged = verified(unverified("", details=Details(identifier="orl-02")))
    do(duplicates.merge, merged, original=ready)
    unknown = verified(unverified("", details=Details(name="Nobody")))
    held = do(restrictions.restrict, filed("orl-08"))
    do(holds.place_hold, held, ground="claims", until=held.due, reason=MARKUP)
    do(attachments.comment, new, text=MARKUP)
    attachments.attach(actor=dpo, case_id=new.id, file=ContentFile(b"A letter", MARKUP))
    (file,) = Evidence(new.id).attachments()
    fleet = deployments.record(actor=engineer, version=live, name=f"Doors {MARKUP}", kind="fleet")
    versions.hold(actor=engineer, version=live, until=held.due)
    export = exports.grant(actor=dpo, report=report, auditor=user("auditor"), days=1)
    invited = team.invite(
        actor=user("admin"), name=MARKUP, username="n", email="n@example.org", role="viewer"
    )
    generator = generator_steps.register()
    drawn, to_draw = (generator_steps.unenrolled(name=name) for name in "AB")
    generator_steps.named(to_draw, MARKUP, prompts=[MARKUP])
    with pytest.MonkeyPatch.context() as patch:
        generator_steps.hurry(patch)
        work(do(approval.approve, generator_steps.named(drawn, method="uce")))
    site = sites.add(actor=None, name=f"North {MARKUP}")
    Person.objects.get(pseudonym=pseudonym_of(f"twin {MARKUP}")).sites.create(site=site.name)
    selfie, returned = filed("orl-10", details=Details(name=MARKUP)), steps.claimed("orl-39")
    do(attachments.add_photos, selfie, photos=steps.photos_of("orl-11")[:1])
    work(do(search.begin, selfie))
    sets.write(folder, {f"{MARKUP}/1.png": steps.photos_of("orl-05")[5]})
    sets.register(folder, name=f"Set {MARKUP}", trained=[], model=str(live.model_id))
    training_set = OutsideSystem.objects.get(way="training_set")
    sets.write(runs := folder.with_name(f"{folder.name}-runs"), {f"run/{MARKUP}.pt": b"\0"})
    with override_settings(TRAINING_FOLDERS=[runs]):
        given = {"name": f"Runs {MARKUP}", "location": str(runs), "model": generator}
        checkpoint_folders.register(actor=engineer, **given)
        work()
    checkpoints = OutsideSystem.objects.get(way="checkpoints")
    slip = slips.report_folder(actor=engineer, system=checkpoints, reason=MARKUP)
    organisation.change(actor=None, days_after_last_visit=30)
    long_ago = held.received - timedelta(days=99)
    gone = [Dates(identifier=each, last_visit=long_ago) for each in ("orl-08", "orl-38")]
    leavers.report(actor=None, reports=gone)
    replaced = do(approval.approve, filed("orl-04"), method="replace", replace_by=held.due)
    steps.settled(replaced)
    assert not Job.objects.filter(state="failed").exists()
    excepted = drawn.reports.get()
    excepted.pk, excepted.erasure["warnings"], excepted._state.adding = None, [MARKUP], True
    excepted.case = pending
    excepted.save()
    Review.objects.create(report=excepted, auditor=user("auditor"), decision="again", reason=MARKUP)
    waiting = work(do(approval.approve, filed("orl-03")))
    reviewed.model.versions.filter(id=live.id).update(key_space=1)
    OutsideSystem.objects.create(name="Table", way="sql_table", details={"template_column": "f"})
    share = Figure(label="A share", unit="share", before=1, value=1)
    trial = Sharding(
        recipe=recipe_for(live.sha256, 2, {}, 0),
        merged=live.sha256,
        figures={"accuracy": share, "false_matches": share},
    )
    shards.set_trials(Conversion.objects.create(model=live.model), [trial])
    job = Job.objects.create(kind="import", state="failed", error=MARKUP)

    def status(case):
        return case.id, case.file.details().status_token

    def on(case, names):
        return {f"case-{name}": Route("dpo", (case.id,)) for name in names.split()}

    table = f"subject,received\norl-09,{new.received}\n".encode()
    # What the forms need, where a likely answer would be refused.
    answers = {
        "look-up": {"printed": certified.reference},
        "case-import": {"file": table},
        "case-list": {"case": ready.id},
        "organisation": {"requires_second_factor": []},
        "report-decide": {"reason": "The tests are enough."},
        "model-declare": {"manifest": b"person\norl-09\n", "saw_nobody": []},
        "model-register": {"declared_in": "A run"},
        "case-new": {"name": "Somebody"},
        "case-correct": {"name": "Another"},
        "deployment-correct": {"contact": "gates@example.org"},
        "model-check": {"manifest": b"person\norl-09\n"},
        "person-copy": {"identifier": "orl-09"},
        "model-admit": {"from_scratch": "on"},
        "version-build": {"name": "int8"},
        "retention-dates": {"file": b"person,left on\norl-09,2026-01-01\n"},
        "checkpoints-place": {"path": "run", "saw_nobody": "on"},
        "deployment-new": {"build": ""},
        "site-rename": {"name": "South"},
        "person-remove": {"identifier": "orl-30"},
    }
    routes = {
        "welcome": Route(ANYBODY, (organisation.welcome_token(),), False),
        "public-form": Route(ANYBODY),
        "public-code": Route(ANYBODY, (new.id,)),
        "public-resend": Route(ANYBODY, (new.id,), False),
        "look-up": Route(ANYBODY),
        "status": Route(ANYBODY, status(new)),
        "status-photos": Route(ANYBODY, status(new)),
        "status-withdraw": Route(ANYBODY, status(new)),
        "status-certificate": Route(ANYBODY, status(certified), False),
        "verify": Route(ANYBODY, (certified.id,)),
        "trust-root": Route(ANYBODY, (), False),
        "invitation": Route(ANYBODY, tuple(team.invitation_link(invited).split("/")[-3:-1])),
        **dict.fromkeys(("account_login", "account_inactive"), Route(ANYBODY)),
        "socialaccount_login_cancelled": Route(ANYBODY),
        "openid_connect_login": Route(ANYBODY, ("oidc",), False),
        "openid_connect_callback": Route(ANYBODY, ("oidc",), False),
        "mfa_authenticate": Route(ANYBODY, (), False),
        **dict.fromkeys(("overview", "figures", "case-list", "models", "setup"), Route(STAFF)),
        **dict.fromkeys(("account", "account_change_password", "mfa_index"), Route(STAFF)),
        **dict.fromkeys(
            (
                *("case-export", "account_set_password", "account_reauthenticate"),
                *("mfa_reauthenticate", "mfa_activate_totp", "mfa_deactivate_totp"),
                *("mfa_view_recovery_codes", "mfa_generate_recovery_codes"),
                "mfa_download_recovery_codes",
            ),
            Route(STAFF, (), False),
        ),
        "case": Route(f"dpo {STAFF}", (new.id,)),
        "case:pending": Route(f"dpo {STAFF}", (pending.id,)),
        "case:held": Route(f"dpo {STAFF}", (held.id,)),
        "case:certified": Route(f"dpo {STAFF}", (certified.id,)),
        **dict.fromkeys(("case-new", "case-import", "notices-by-hand"), Route("dpo")),
        "jobs": Route(STAFF),
        "uploads": Route(COPIES),
        "upload-discard": Route(COPIES, (uploads.begin(user("admin"), 1).id,), False),
        "export-withdraw": Route("dpo", (export.id,)),
        "model-threshold": Route(MODELS, (live.model_id,)),
        "deployment-correct": Route(COPIES, (fleet.id,)),
        "system-instruct": Route("admin dpo", (OutsideSystem.objects.get(way="staff").pk,)),
        "case:merged": Route(f"dpo {STAFF}", (merged.id,)),
        "status:merged": Route(ANYBODY, status(merged)),
        "status:certified": Route(ANYBODY, status(certified)),
        "case-bulk": Route("dpo", (), False),
        **on(new, "identity correct assign extend ask-proof refuse withdraw task attach photos"),
        **on(ready, "approve acknowledge ask-photos recipients restrict hold"),
        **on(held, "lift-hold lift-restriction"),
        "case-followed": Route("dpo engineer", (held.id,)),
        "case-stop": Route("dpo engineer", (waiting.id,)),
        **on(to_draw, "generator drop-generator"),
        "case-approve:generator": Route("dpo", (to_draw.id,)),
        "case:drawn": Route(f"dpo {STAFF}", (drawn.id,)),
        "report:generator": Route(f"auditor {STAFF}", (drawn.reports.get().id,)),
        "model:generator": Route(STAFF, (generator.id,)),
        "generator-register": Route(MODELS),
        **on(alike, "lookalikes"),
        **on(again, "duplicate"),
        **on(unknown, "not-found"),
        **on(pending, "interim reopen-task"),
        **on(certified, "revoke"),
        "case-retry": Route("dpo engineer", (pending.id,)),
        "case-comment": Route("dpo engineer auditor", (new.id,)),
        "attachment": Route("dpo", (new.id, file.id), False),
        "certificate": Route(STAFF, (certified.id,), False),
        "countersign": Route("auditor", (certified.id,)),
        "task": Route("dpo engineer", (pending.tasks.get(system__startswith="CRM").id,)),
        "task:connector": Route("dpo", (pending.tasks.get(system=faces.name).id,)),
        "notice": Route("dpo", (new.notices.get().id,)),
        "report": Route(f"auditor {STAFF}", (report.id,)),
        "report:reviewed": Route(f"auditor {STAFF}", (excepted.id,)),
        "report-json": Route(STAFF, (report.id,), False),
        "report-decide": Route("auditor", (report.id,)),
        "report-reword": Route("auditor", (excepted.id,)),
        "report-export": Route("dpo", (report.id,)),
        "export": Route("auditor", (export.id,), False),
        "export-deleted": Route("auditor dpo", (export.id,)),
        "job": Route(STAFF, (job.id,)),
        "job-progress": Route(STAFF, (job.id,), False),
        "model": Route(STAFF, (live.model_id,)),
        **dict.fromkeys(
            ("model-register", "model-check", "import-photos", "import-references"), Route(MODELS)
        ),
        **dict.fromkeys(
            ("model-declare", "model-base", "model-admit", "model-defaults", "model-new-key"),
            Route(MODELS, (live.model_id,)),
        ),
        "shards": Route(STAFF, (live.model_id,)),
        **dict.fromkeys(
            ("shards-train", "shards-release", "shards-discard"), Route(MODELS, (live.model_id,))
        ),
        "upload": Route(MODELS, (), False),
        "upload-piece": Route(MODELS, (uploads.begin(engineer, 1).id, 0), False),
        **dict.fromkeys(
            ("version-download", "version-roll-back", "key-download"),
            Route(MODELS, (live.id,), False),
        ),
        **dict.fromkeys(
            ("version-hold", "version-end-hold", "key-confirm"), Route(COPIES, (live.id,))
        ),
        "deployment-new": Route(COPIES, (live.model_id,)),
        **dict.fromkeys(("deployment-confirm", "deployment-retire"), Route(COPIES, (fleet.id,))),
        **dict.fromkeys(
            ("organisation", "team", "team-invite", "keys", "key-rotate"), Route("admin")
        ),
        **dict.fromkeys(("team-change", "team-reset"), Route("admin", (invited.pk,))),
        "key-revoke": Route("admin", (SigningKeys(settings.HOME).all()[0].fingerprint,)),
        **dict.fromkeys(("systems", "wordings"), Route("admin dpo")),
        "system-remove": Route("admin dpo", (OutsideSystem.objects.get(way="staff").pk,)),
        **{
            f"system-connect:{way}": Route("admin", (way,))
            for way in ("compreface", "rekognition", "signed_call", "sql_table")
        },
        **on(ready, "search"),
        **on(replaced, "replace-by"),
        "case:replaced": Route(f"dpo {STAFF}", (replaced.id,)),
        **on(waiting, "way"),
        "case-lineage": Route(STAFF, (replaced.id,)),
        "retention": Route("dpo"),
        "retention-dates": Route(COPIES),
        "retention-schedule": Route("admin"),
        "checkpoints-register": Route(MODELS),
        "checkpoints": Route(COPIES, (checkpoints.pk,)),
        "checkpoints-look": Route(MODELS, (checkpoints.pk,), False),
        **dict.fromkeys(
            ("checkpoints-place", "checkpoints-remove"), Route(MODELS, (checkpoints.pk,))
        ),
        "checkpoints-none": Route(MODELS, (live.model_id,)),
        "version-dossier": Route(STAFF, (live.id,)),
        "version-build": Route(MODELS, (live.id,)),
        "person-copy": Route("dpo"),
        "person-remove": Route(COPIES),
        **dict.fromkeys(("import-records", "set-register"), Route(MODELS)),
        "set-index": Route(MODELS, (training_set.pk,)),
        "set-unread": Route(COPIES, (training_set.pk,)),
        "set-remove": Route(MODELS, (training_set.pk,)),
        "key-migrate": Route(MODELS, (live.id,)),
        "model-release-day": Route(MODELS, (live.model_id,)),
        "version-manifest": Route(STAFF, (live.id,), False),
        "deployment-key": Route(MODELS, (fleet.id,)),
        **dict.fromkeys(("site-add", "site-place"), Route("admin")),
        "site": Route("admin dpo", (site.name,)),
        **dict.fromkeys(("site-rename", "site-remove"), Route("admin", (site.name,))),
        "deployment-slip": Route(COPIES, (fleet.id,)),
        "folder-slip": Route(COPIES, (training_set.pk,)),
        "slip": Route("dpo engineer admin", (slip.number,)),
        **on(ready, "copy"),
        **on(selfie, "same-face wrong-record"),
        "case:selfie": Route(f"dpo {STAFF}", (selfie.id,)),
        **on(merged, "reopen"),
        **on(returned, "erased-before"),
        "case:returned": Route(f"dpo {STAFF}", (returned.id,)),
        "status-withdraw:merged": Route(ANYBODY, status(merged)),
        "import-system": Route(MODELS, (faces.pk,)),
        **dict.fromkeys(("api-keys", "api-key-own"), Route(STAFF)),
        **dict.fromkeys(("api-key-system", "calls"), Route("admin")),
        "api-key-revoke": Route(STAFF, (key.pk,)),
        "host-remove": Route("admin", (host.pk,)),
        "webhook-remove": Route("admin", (webhook.id,)),
        "delivery-again": Route("admin", (delivery.id,), False),
        **dict.fromkeys(("openapi", "openapi-page"), Route(ANYBODY, (), False)),
        "wording": Route("admin dpo", ("refusal",)),
        "ledger": Route("admin dpo auditor"),
        "ledger-export": Route("admin dpo auditor", (), False),
        "account_logout": Route(STAFF),
    }
    return routes, answers
