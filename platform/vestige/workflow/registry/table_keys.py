"""Migrate a connected table's templates to a new key, exactly once."""

from django.db import transaction

from vestige.accounts.models import Duty, User
from vestige.connectors.sql_templates import SqlTemplates
from vestige.core.errors import ConflictError
from vestige.gallery import model_keys
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import OutsideSystem, Way
from vestige.registry.models import ModelVersion
from vestige.workflow.registry import new_keys


def migratable(version: ModelVersion) -> dict[str, OutsideSystem]:
    tables = OutsideSystem.objects.filter(way=Way.SQL_TABLE, name__in=new_keys.waiting_for(version))
    return {table.name: table for table in tables if table.details.get("template_column")}


@transaction.atomic
def request(*, actor: User | None, version: ModelVersion, system: str) -> Job:
    """Its owner says when, since whatever reads the table must change to the version with it."""
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    new_keys.check_waits_for(version, system)
    if system not in migratable(version):
        raise ConflictError("Vestige migrates only a table whose column of templates it was given.")
    given = {"version": str(version.id), "system": system}
    # With the model to itself, so that no two migrate one table at once.
    job = enqueue(Job.Kind.MIGRATE, model=version.model, settings=given, actor=actor)
    ledger.append(Action.JOB_REQUESTED, actor=actor, kind=job.kind, job=str(job.id))
    return job


def migrate(lease: Lease) -> None:
    version, name = (
        ModelVersion.objects.get(id=lease.job.settings["version"]),
        lease.job.settings["system"],
    )
    key = model_keys.read(version.model_id, version.key_space or 0)
    if (system := migratable(version).get(name)) is None or key is None:
        raise ConflictError(f"The key of {version} is no longer waiting for that table.")

    table = SqlTemplates(system, lambda: lease.report("Migrating", 0.5))
    # A worker may have died between that database's commit and ours, and one table may be
    # connected under two names.
    parts, noted = table.parts(), version.key_transactions
    earlier = {part: noted[part] for part in (name, *parts) if part in noted}
    earlier = {part: each for part, each in earlier.items() if table.was_committed(each)}
    left = {} if name in earlier else {part: parts[part] for part in parts.keys() - earlier}

    def note_transaction(transaction_id: str) -> None:
        with lease.fenced():
            new_keys.check_waits_for(version, name)
            earlier.update(dict.fromkeys((name, *left), transaction_id))
            version.key_transactions |= earlier
            version.save(update_fields=["key_transactions"])
            ledger.append(Action.MODEL_TABLE_MIGRATING, sha256=version.sha256, system=system.pk)

    outcome = "An earlier try did it."
    if left:
        outcome = f"Templates migrated: {table.migrate(key, left.values(), note_transaction):,}."
    if late := table.count_written_since(earlier.values()):
        raise ConflictError(
            f"The table is migrated, but rows have been written to it since ({late}). If they hold "
            "old templates, mend them with 'vestige rekey'. Then confirm the migration by hand."
        )
    with lease.ending(outcome=outcome):
        new_keys.check_waits_for(version, name)
        new_keys.note_receipt(version, name, new_keys.CHECKED, lease.job.requested_by)
