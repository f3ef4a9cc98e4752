"""The record of erasures that outlives the database. It lies in the key folder.

It holds what a closed case holds, which is no face, vector or name; the ledger; who learnt
from whom; the copies elsewhere; and the live weights, since no backup from before can give those.
For the same reason it has their shards, still encrypted under keys that an erasure destroys.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from uuid import UUID

from django.db.models import Model

from unlearning.files import write_atomically
from vestige.accounts.models import User
from vestige.cases.models import Case, Lookalike, Task
from vestige.certificates.models import Certificate
from vestige.core import file_storage
from vestige.core.errors import CorruptionError
from vestige.core.file_storage import StoredPath
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.ledger.models import Entry
from vestige.notices.models import Notice
from vestige.organisation.models import OutsideSystem, Site
from vestige.outbound.models import AllowedHost
from vestige.provenance.models import TABLES, Listed, Spelling
from vestige.recovery import journal_files, rows
from vestige.registry import services as registry
from vestige.registry.models import Deployment, ModelVersion, Receipt, RegisteredModel
from vestige.registry.shards import Sharding
from vestige.reviews.models import AuditExport, AuditReport, Review

Tables = Mapping[str, tuple[type[Model], str]]

# Between a shard's id and the name of one of its files.
SHARD_OF = "-shard-"


# What a restore brings back: each kind of document, and the tables that it holds, by name.
# Those of a request or a model come with the way from a row to its owner.
SYSTEMS: Mapping[str, type[Model]] = {"systems": OutsideSystem, "sites": Site, "hosts": AllowedHost}
OF_A_MODEL: Tables = {
    "versions": (ModelVersion, "model"),
    "deployments": (Deployment, "version__model"),
    "receipts": (Receipt, "version__model"),
}
OF_A_CASE: Tables = {
    "lookalikes": (Lookalike, "case"),
    "jobs": (Job, "case"),
    "tasks": (Task, "case"),
    "reports": (AuditReport, "case"),
    "reviews": (Review, "report__case"),
    "exports": (AuditExport, "report__case"),
    "certificates": (Certificate, "case"),
}


def record(case_id: UUID) -> None:
    """Write a case down as it stands. Call outside any transaction, and before each deletion."""
    with _recording() as head:
        case = Case.objects.get(id=case_id)
        case = case.joined_to or case
        for model in RegisteredModel.objects.filter(
            id__in=case.plan.model_ids if case.frozen_plan else case.generator_ids
        ):
            _record_model(model, head, checks_files=True)
        for certificate in Certificate.objects.filter(case=case):
            if not (copy := certificate_copy(certificate)).exists():
                write_atomically(copy, certificate.read())
        requests = Case.objects.filter(id__in=[each.id for each in case.with_followers()])
        journal_files.write(
            f"cases/{case.id}",
            sequence=head.sequence,
            case=case.id,
            requests=rows.of(requests),
            person=rows.of(Person.objects.filter(id__in=filter(None, [case.person_id]))),
            notices=rows.of(Notice.objects.filter(case__in=requests)),
            **_rows_of(case, OF_A_CASE),
        )


def drop_search_keys(case: Case) -> None:
    """Whoever has the key folder could test a guessed name or address against them."""
    with journal_files.lock():
        leader: Case | None = case
        while leader:
            for content in journal_files.read(name := f"cases/{leader.id}"):
                for row in content["requests"]:
                    if row["id"] == str(case.id):
                        row.update(name_key="", email_key="", sender_key="")
                        row["claimed"] = row["pseudonym"]
                journal_files.write(name, **content)
            leader = leader.joined_to or leader.duplicate_of


def record_models() -> None:
    """Their deployments too: a restore that forgot one would lead to a false certificate."""
    with _recording() as head:
        for model in RegisteredModel.objects.filter(versions__state=ModelVersion.State.LIVE):
            _record_model(model, head, checks_files=False)


def record_systems() -> None:
    with _recording() as head:
        content = {name: rows.of(table._base_manager.all()) for name, table in SYSTEMS.items()}
        if _differs("systems", content):
            journal_files.write("systems", sequence=head.sequence, **content)


def record_ledger() -> None:
    """With the users, and the provenance that came with each entry."""
    with _recording():
        pass


def record_all() -> None:
    """For whatever a process committed, and died before it could journal."""
    record_systems()
    record_models()


def record_carried_over() -> None:
    """The entries that were made from the rows of release 0.1.0 came with no ledger entry."""
    journal_files.write("carried-over", provenance=_provenance(0, 0))


def _provenance(first: int, last: int) -> dict[str, list[rows.Row]]:
    made = {table: table._base_manager.filter(sequence__range=(first, last)) for table in TABLES}
    return {
        table.__name__: rows.as_stored(new) if table in (Listed, Spelling) else list(new.values())
        for table, new in made.items()
    }


@contextmanager
def _recording() -> Iterator[Entry]:
    with journal_files.lock(), rows.snapshot():
        head, recorded = Entry.objects.last() or Entry(sequence=0), last_entry()[0]
        if is_ahead():
            raise CorruptionError("The ledger is older than the journal. Run 'vestige restore'.")
        # A password that starts with "!" is one that nobody can sign in with.
        users = {"users": [user | {"password": "!"} for user in rows.of(User.objects.all())]}
        if _differs("users", users):
            journal_files.write("users", **users)
        if not (journal_files.folder() / "carried-over.json").exists():
            record_carried_over()
        if entries := rows.of(Entry.objects.filter(sequence__gt=recorded)):
            provenance = _provenance(recorded + 1, head.sequence)
            journal_files.write(
                f"ledger/{recorded + 1:012}", entries=entries, provenance=provenance
            )
        yield head
        if entries:
            journal_files.write("head", sequence=head.sequence, sha256=head.sha256)


def _record_model(model: RegisteredModel, head: Entry, *, checks_files: bool) -> None:
    name, row = f"models/{model.id}", rows.of(RegisteredModel.objects.filter(id=model.id))[0]
    content = {"model": row, **_rows_of(model, OF_A_MODEL)}
    if not ((has_changed := _differs(name, content)) or checks_files):
        return
    live = model.live
    weights = weights_path(live)
    if live.number > 1 and not weights.exists():
        registry.check_weights(live)
        file_storage.copy(live.path, weights)
    copies = shard_copies(live)
    for stored, copy in copies.items():
        if not copy.exists() and stored.exists():
            file_storage.copy(stored, copy)
    if has_changed:
        journal_files.write(name, sequence=head.sequence, **content)
    for path in set(weights.parent.glob("*")) - {weights, *copies.values()}:
        path.unlink()


def _rows_of(owner: Model, tables: Tables) -> dict[str, list[rows.Row]]:
    return {
        name: rows.of(table._base_manager.filter(**{way: owner}))
        for name, (table, way) in tables.items()
    }


def _differs(name: str, content: Mapping[str, object]) -> bool:
    kept = next(journal_files.read(name), {})
    return rows.encoded(content) != rows.encoded({key: kept.get(key) for key in content})


def last_entry() -> tuple[int, str]:
    """The number and hash of the last ledger entry that it holds."""
    head = next(journal_files.read("head"), None)
    return (head["sequence"], head["sha256"]) if head else (0, "")


def is_ahead() -> bool:
    """Whether it knows of something that the database does not."""
    sequence, sha256 = last_entry()
    return bool(sequence) and not Entry.objects.filter(sequence=sequence, sha256=sha256).exists()


def weights_path(version: ModelVersion) -> Path:
    return journal_files.folder() / "weights" / str(version.model_id) / version.sha256


def shard_copies(version: ModelVersion) -> dict[StoredPath, Path]:
    """Each file of its shards, and where the journal keeps that."""
    stored = sharding.shards.values() if (sharding := Sharding.of(version)) else ()
    folder = weights_path(version).parent
    return {
        path: folder / f"{each.id}{SHARD_OF}{path.name}" for each in stored for path in each.paths
    }


def certificate_copy(certificate: Certificate) -> Path:
    return journal_files.folder() / "certificates" / certificate.path.name
