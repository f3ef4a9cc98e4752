"""Made-up requests in bulk: copies of one that really went from filing to its certificate."""

import hashlib
import random
import uuid
from datetime import timedelta
from typing import TypeVar
from unittest.mock import patch

from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone

from unlearning.face.orl import orl_photos
from unlearning.face.orl_testbed import pretrained_model
from unlearning.face.people import Use
from vestige.accounts.models import User
from vestige.cases.case_file import Details
from vestige.cases.models import Case
from vestige.cases.states import State
from vestige.gallery.identifiers import pseudonym_of, search_key
from vestige.jobs.queue import claimable
from vestige.ledger.models import Entry
from vestige.workflow.casework.approval import approve
from vestige.workflow.casework.filing import file_case
from vestige.workflow.casework.identity import verify
from vestige.workflow.enrolment.enroller import Enroller, Upload
from vestige.workflow.lineage.registration import register_model
from vestige.workflow.runner import run_job

OPEN_SHARE = 0.2
_BATCH = 2000
Row = TypeVar("Row", bound=Model)


def certified_case(officer: User) -> Case:
    version = register_model(name="dlib", opened=pretrained_model())
    uploads = [Upload(photo.content, Use.ENROLLED) for photo in orl_photos()[:3]]
    with Enroller(version) as enroller:
        enroller.enrol(identifier="first", uploads=uploads, declared_in="A benchmark")
    case = file_case(actor=officer, subject="first", details=Details(email="a@example.org"))
    verify(actor=officer, case_id=case.id, proof="document")
    approve(actor=officer, case_id=case.id)
    while job := claimable().first():
        run_job(job.id)
    return Case.objects.get(id=case.id)


def grow(original: Case, total: int, draw: random.Random) -> None:
    """Every copy has its encrypted file. A closed one has all of the original's rows too."""
    history = list(Entry.objects.filter(case_id=original.id))
    owned: list[Model] = [*original.jobs.all(), *original.notices.all()]
    sequence = Entry.objects.latest("sequence").sequence
    for start in range(Case.objects.count(), total, _BATCH):
        rows: list[Model] = []
        for number in range(start, min(start + _BATCH, total)):
            rows.append(case := _request(original, number, draw))
            for entry in history[:1] if case.is_open else history:
                sequence += 1
                link = hashlib.sha256(str(sequence).encode()).hexdigest()
                rows.append(_copy(entry, sequence=sequence, previous=link, case_id=case.id))
            if not case.is_open:
                rows.append(_copy(original.certificate, case_id=case.id))
                rows += [_copy(row, id=uuid.uuid4(), case_id=case.id) for row in owned]
        with transaction.atomic():
            for kind in dict.fromkeys(type(row) for row in rows):
                kind._default_manager.bulk_create(row for row in rows if type(row) is kind)
    if connection.vendor == "postgresql":
        # Autovacuum would have done this by now.
        connection.cursor().execute("VACUUM ANALYZE")


def _request(original: Case, number: int, draw: random.Random) -> Case:
    details = Details(identifier=f"p{number}", name=f"Name {number}", email=f"{number}@example.org")
    is_open = draw.random() < OPEN_SHARE
    received = timezone.localdate() - timedelta(draw.randrange(40 if is_open else 1500))
    own = {
        "id": uuid.uuid4(),
        "person_id": uuid.uuid4(),
        **dict.fromkeys(("pseudonym", "claimed"), pseudonym_of(details.identifier)),
        "name_key": search_key(details.name),
        "email_key": search_key(details.email),
        **dict.fromkeys(("received", "counts_from"), received),
        "due": received + timedelta(30),
    }
    case = Case(**own, state=State.RECEIVED) if is_open else _copy(original, **own)
    with patch("os.fsync"):
        case.file.begin(details)
    return case


def _copy(row: Row, **changed: object) -> Row:
    values = {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}
    return type(row)(**values | changed)
