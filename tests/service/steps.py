"""Short ways to move a request along."""

import io

from django.utils import timezone
from pypdf import PdfReader

from tests.service.installations import wait_until
from unlearning.face.orl import orl_photos
from unlearning.face.people import FacePhoto, Use
from vestige.accounts.models import User
from vestige.cases.case_file import Details
from vestige.cases.discovery import discover
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.intake.training_lists import HandedList
from vestige.jobs.queue import claimable
from vestige.organisation.models import Organisation
from vestige.provenance.queries import record_of
from vestige.registry.models import RegisteredModel
from vestige.reviews import services as reviews
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.matching import lookalikes, search
from vestige.workflow.casework.matching.identity import verify
from vestige.workflow.casework.planning import approval
from vestige.workflow.casework.review import decisions
from vestige.workflow.casework.systems import connector_tasks
from vestige.workflow.enrolment.enroller import Enroller
from vestige.workflow.moves import rescan_pending
from vestige.workflow.runner import run_job

MEMBER, OTHER_MEMBER, STRANGER = "orl-01", "orl-02", "orl-40"


def user(name):
    return User.objects.get(username=name)


def photos_of(person):
    return [photo.content for photo in orl_photos() if photo.person == person]


def enrol(identifier, contents, use=Use.ENROLLED, consent=""):
    with Enroller(RegisteredModel.objects.get().live) as enroller:
        faces = [FacePhoto.from_file(c, person="", use=use, align=enroller.align) for c in contents]
        photos = list(zip(faces, contents, strict=True))
        enroller.take(identifier=identifier, photos=photos, declared_in="A test", consent=consent)
    return Person.objects.get(pseudonym=pseudonym_of(identifier))


def keep_no_training_sets():
    """Nor checkpoints, nor the files of imports. Otherwise each erasure waits for tasks."""
    RegisteredModel.objects.update(has_no_training_set=True, has_no_checkpoints=True)
    Organisation.objects.update_or_create(pk=1, defaults={"keeps_no_imports": True})


def unverified(subject=MEMBER, **given):
    return file_case(actor=user("dpo"), subject=subject, **given)


def verified(case, **given):
    return verify(actor=user("dpo"), case_id=case.id, proof="document", **given)


def filed(subject=MEMBER, **given):
    return verified(unverified(subject, **given))


def unlike_anybody(case):
    for other in discover(case).undecided:
        do(lookalikes.decide, case, person_id=other.person.id, verdict="someone_else")
    return case


def do(service, case, by="dpo", **given):
    """Call a service on a request, and bring our copy of that up to date."""
    service(actor=user(by), case_id=case.id, **given)
    case.refresh_from_db()
    return case


def rescanned(case):
    rescan_pending()
    return work(case)


def send(client, address, /, **data):
    """Post a form, past its review page if it has one."""
    return client.post(address, data | {"confirmed": "yes"}, follow=True)


def approved(subject=MEMBER, **plan):
    return approval.approve(actor=user("dpo"), case_id=filed(subject).id, **plan)


def decide(case, decision, reason="The link is cut.", by="auditor"):
    return decisions.review(
        actor=user(by),
        report_id=case.reports.last().id,
        decision=reviews.Decision(decision),
        reason=reason,
    )


def work(case=None):
    """Be the worker, in this process, until no job can run."""
    while job := claimable().first():
        run_job(job.id)
    if case:
        case.refresh_from_db()
    return case


def wait_for_worker(case):
    wait_until(lambda: not case.jobs.last().is_active)
    case.refresh_from_db()
    return case


def standing(identifier, version=None):
    pseudonym, version = pseudonym_of(identifier), version or RegisteredModel.objects.get().live
    alone = record_of(pseudonym).membership(version.sha256, pseudonym)
    # The record of many people is read in another way.
    among_many = record_of(pseudonym, *map(str, range(2000)))
    assert among_many.membership(version.sha256, pseudonym) == alone
    return alone


def listing(*trained, is_complete=False, source="A test", **more):
    lines = {identifier: line for line, identifier in enumerate(trained, start=2)}
    return HandedList(lines, is_complete=is_complete, source=source, **more)


def settled(case):
    """Be the worker and a willing auditor, until the request can go no further."""
    for _ in range(3):
        case.tasks.exclude(next_try_at=None).update(next_try_at=timezone.now())
        connector_tasks.erase_due()
        while rescanned(case).state == "in_review":
            decide(case, "accept")
        if not case.is_open:
            break
    return case


def claimed(identifier="", photos=(), name="Somebody"):
    """A confirmed request that need not name a record."""
    case = verified(unverified("", details=Details(identifier=identifier, name=name)))
    return do(attachments.add_photos, case, photos=photos) if photos else case


def sought(*given, site="", **more):
    return work(do(search.begin, claimed(*given, **more), site=site))


def page_one(case):
    reader = PdfReader(io.BytesIO(case.certificate.read()))
    return " ".join(reader.pages[0].extract_text().split())
