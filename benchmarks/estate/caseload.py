"""Made-up requests in bulk: copies of one that really went from filing to its certificate."""

import hashlib
import json
import os
import random
import uuid
from collections.abc import Iterator
from datetime import timedelta
from itertools import takewhile
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone

from benchmarks.estate import people
from unlearning.face.orl_testbed import pretrained_model
from vestige.accounts.models import Role
from vestige.cases.case_file import Details
from vestige.cases.models import Case
from vestige.cases.name_search import add_words
from vestige.cases.states import State
from vestige.certificates.models import Certificate
from vestige.gallery.identifiers import pseudonym_of, search_key
from vestige.gallery.models import Person
from vestige.intake.training_lists import HandedList
from vestige.jobs.queue import claimable
from vestige.ledger.chain import hash_of
from vestige.ledger.models import Entry
from vestige.recovery import checkpoints, journal, journal_files
from vestige.registry.models import RegisteredModel
from vestige.workflow.access.team import issue_credentials
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.matching.identity import verify
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.registry.declarations import declare
from vestige.workflow.registry.registration import register_model
from vestige.workflow.runner import run_job

_OPEN_EVERY, _BATCH = 5, 2000
Row = TypeVar("Row", bound=Model)


def grow(size: int) -> None:
    grow_around(Case.objects.filter(pseudonym=pseudonym_of("first")).first() or _certified(), size)


def grow_around(first: Case, size: int) -> None:
    """To that many people and certificates. A fifth of the requests are open besides."""
    for start in range(Person.objects.count(), size, _BATCH):
        people.enrol([f"member-{uuid.uuid4()}" for _ in range(start, min(start + _BATCH, size))])
    _add_requests(first, size * _OPEN_EVERY // (_OPEN_EVERY - 1))
    if connection.vendor == "postgresql":
        # Autovacuum would have done this by now.
        connection.cursor().execute("VACUUM ANALYZE")
    os.sync()


def _certified() -> Case:
    officer = issue_credentials(username="dpo", role=Role.DPO).user
    version = register_model(name="dlib", opened=pretrained_model())
    RegisteredModel.objects.update(has_no_training_set=True, has_no_checkpoints=True)
    declare(version.sha256, HandedList(is_complete=True, source="A benchmark"))
    people.enrol(["first"])
    case = file_case(actor=officer, subject="first", details=Details(email="a@example.org"))
    verify(actor=officer, case_id=case.id, proof="document")
    approve(actor=officer, case_id=case.id)
    while job := claimable().first():
        run_job(job.id)
    return Case.objects.get(id=case.id)


def _add_requests(original: Case, total: int) -> None:
    """Every copy has its encrypted file. A closed one has all of the original's rows too."""
    if Case.objects.count() >= total:
        return
    history, draw = list(Entry.objects.filter(case_id=original.id)), random.Random(total)
    owned: list[Model] = [*original.jobs.all(), *original.notices.all()]
    head = Entry.objects.latest("sequence")
    pieces = [p for p in _pieces(history) if p["entries"][-1]["sequence"] >= history[0].sequence]
    documents = [*journal_files.read(f"cases/{original.id}"), *pieces]
    journalled = [json.dumps(document).encode() for document in documents]
    for start in range(Case.objects.count(), total, _BATCH):
        rows, named = list[Model](), list[tuple[Case, int]]()
        for number in range(start, min(start + _BATCH, total)):
            rows.append(case := _request(original, number, draw))
            named.append((case, number))
            for entry in history[:1] if case.is_open else history:
                own = {"sequence": head.sequence + 1, "previous": head.sha256, "case_id": case.id}
                rows.append(head := _copy(entry, **own))
                head.sha256 = hash_of(head.fields)
            if not case.is_open:
                rows.append(_certificate(original, case, head.sequence, journalled))
                rows += [_copy(row, id=uuid.uuid4(), case_id=case.id) for row in owned]
        with transaction.atomic():
            for kind in dict.fromkeys(type(row) for row in rows):
                kind._default_manager.bulk_create(row for row in rows if type(row) is kind)
            for case, number in named:
                add_words(case, f"Name {number}")
    # Their documents in the journal are the original's, so it is told that it has them all.
    journal_files.write("head", sequence=head.sequence, sha256=head.sha256)
    with patch.object(checkpoints, "check", lambda **_: (head.sequence, head.sha256)):
        checkpoints.make()


def _pieces(history: list[Entry]) -> Iterator[dict[str, Any]]:
    """The journal's files of the ledger, up to the end of that history."""
    return takewhile(
        lambda piece: piece["entries"][0]["sequence"] <= history[-1].sequence,
        journal_files.read("ledger/*"),
    )


def _certificate(original: Case, case: Case, last: int, journalled: list[bytes]) -> Certificate:
    """With the original's documents in the journal. The PDF is short, since it is read once."""
    pdf = b"%PDF-" + os.urandom(500)
    issued = _copy(original.certificate, case_id=case.id, sha256=hashlib.sha256(pdf).hexdigest())
    for path in (issued.path, journal.certificate_copy(issued)):
        Path(str(path)).write_bytes(pdf)
    pieces = (f"ledger/{last - back:012}" for back in reversed(range(len(journalled) - 1)))
    for name, document in zip((f"cases/{case.id}", *pieces), journalled, strict=True):
        with (journal_files.folder() / str(journal_files._pack_of(name))).open("ab") as pack:
            pack.write(b"%s %s\n" % (Path(name).name.encode(), document))
    return issued


def _request(original: Case, number: int, draw: random.Random) -> Case:
    details = Details(identifier=f"p{number}", name=f"Name {number}", email=f"{number}@example.org")
    is_open = number % _OPEN_EVERY == 0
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
    with patch("os.fsync", lambda handle: None):
        case.file.begin(details)
    return case


def _copy(row: Row, **changed: object) -> Row:
    values = {field.attname: getattr(row, field.attname) for field in row._meta.concrete_fields}
    return type(row)(**values | changed)
