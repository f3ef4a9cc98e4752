"""Restore a backup. Nothing is served until every later erasure has been replayed."""

from dataclasses import dataclass
from pathlib import Path

from django.apps import apps
from django.conf import settings
from django.core.management import call_command
from django.db import connection, transaction

from unlearning.progress import Progress
from vectorstore.base import ScrubError
from vestige.cases.models import Case
from vestige.cases.states import UNDER_WAY, State
from vestige.core import file_storage
from vestige.core.errors import InputError
from vestige.core.file_storage import StoredPath
from vestige.gallery import vectors
from vestige.gallery.descriptions import rebuild
from vestige.gallery.models import Person
from vestige.intake import uploads
from vestige.jobs.models import Job
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.recovery import backups, journalling, rows
from vestige.training_sets import index
from vestige.training_sets.sets import TrainingSet
from vestige.workflow import replay, restored_files
from vestige.workflow.moves import advance
from vestige.workflow.training_sets import registering


@dataclass(frozen=True)
class Restored:
    people: int
    requests_replayed: int
    warnings: list[str]


@journalling.paused()
def restore(path: Path | None, progress: Progress) -> Restored:
    """Without a path, the database and files have been put back some other way.

    If it is cut short, the same call finishes it.
    """
    unfinished: StoredPath = settings.HOME.unfinished_restore
    if path is not None:
        _load(path, progress)
    elif unfinished.exists() and unfinished.read_bytes():
        raise InputError("The restore of a backup was cut short. Name that backup again.")
    elif not _holds_rows():
        raise InputError("This installation is empty. Name the backup to restore.")
    else:
        file_storage.write(unfinished, b"")
    call_command("migrate", verbosity=0, skip_checks=True)
    up_to, replayed = ledger.head(), replay.replay_rows()
    warnings = restored_files.settle()
    uploads.destroy(uploads.strays())
    people = rebuild(progress)
    with vectors.open_store() as store:
        # An index from the past may hold somebody who has been erased since.
        index.drop_all(store)
        for each in TrainingSet.all():
            each.note(is_stale=True)
        try:
            store.scrub()
        except ScrubError as error:
            # A backup brings no vector of anybody erased, so only another kind of copy needs it.
            if path is None:
                raise InputError(f"Erased people's vectors may remain. {error}") from None
    ledger.append(Action.BACKUP_RESTORED, requests_replayed=replayed, up_to=up_to)
    _resume_cases()
    registering.index_unready()
    unfinished.unlink(missing_ok=True)
    return Restored(people, replayed, warnings)


def _load(path: Path, progress: Progress) -> None:
    unfinished: StoredPath = settings.HOME.unfinished_restore
    with backups.opened(path) as (archive, manifest):
        if manifest.installation != settings.HOME.installation:
            raise InputError(
                "The backup was made with another key folder. Set VESTIGE_KEY_FOLDER to its own."
            )
        mark = manifest.made_at.isoformat().encode()
        is_resumed = unfinished.exists() and unfinished.read_bytes() == mark
        if _holds_rows() and not is_resumed:
            raise InputError(
                "This installation holds data. Restore into a new VESTIGE_HOME and database."
            )
        file_storage.write(unfinished, mark)
        settings.HOME.note_other_home(manifest.home)
        if not _holds_rows():
            backups.load_rows(archive, manifest)
        backups.load_files(archive, manifest, progress)


def _holds_rows() -> bool:
    tables = set(connection.introspection.table_names())
    models = [model for model in rows.our_models(apps) if model._meta.db_table in tables]
    return any(model._base_manager.exists() for model in models)


@transaction.atomic
def _resume_cases() -> None:
    """No candidate survives a restore, so whatever was not yet released starts over."""
    for case in Case.objects.filter(state__in=UNDER_WAY):
        if case.jobs.filter(state__in=Job.ACTIVE).exists():
            continue
        is_sealed = Person.objects.filter(id=case.record_id, state=Person.State.SEALED).exists()
        advance(case, State.SEALING if is_sealed else State.FINALISING)
        case.log(Action.REQUEST_RESUMED)
    # What held a pending one up may have been lost with the machine.
    Case.objects.rescan_soon()
