"""Move an installation from SQLite and FAISS to PostgreSQL. If cut short, it is run again."""

import shutil

from django.conf import settings
from django.db import connection, connections, transaction
from django.db.backends.sqlite3.base import DatabaseWrapper
from django.db.migrations.executor import MigrationExecutor

from unlearning.progress import Progress
from vestige.core.errors import InputError
from vestige.gallery import vectors
from vestige.gallery.descriptions import rebuild
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.recovery import checkpoints, journalling, rows

_OLD = "embedded"


@journalling.paused()
def move_to_postgres(progress: Progress) -> int:
    """Returns how many people it holds. The old files go last, since they hold their vectors."""
    home = settings.HOME
    if not settings.DATABASE_URL:
        raise InputError("Name the new, empty PostgreSQL database in VESTIGE_DATABASE_URL.")
    if not home.database.exists():
        raise InputError("This installation has no SQLite database, so there is nothing to move.")
    with vectors.open_store() as store:
        store.check_scrubbable()
    named = {"ENGINE": "django.db.backends.sqlite3", "NAME": home.database, "OPTIONS": {}}
    connections[_OLD] = old = DatabaseWrapper(connection.settings_dict | named, _OLD)
    try:
        _copy_rows(old)
    finally:
        old.close()
    checkpoints.check()
    people = rebuild(progress)
    shutil.rmtree(home.vectors, ignore_errors=True)
    for path in sorted(home.root.glob(f"{home.database.name}*"), reverse=True):
        path.unlink()
    ledger.append(Action.DATABASE_MOVED)
    return people


def _copy_rows(old: DatabaseWrapper) -> None:
    executor = MigrationExecutor(old)
    executor.migrate(latest := executor.loader.graph.leaf_nodes())
    models = rows.our_models(MigrationExecutor(connection).migrate(latest).apps, passing_too=True)
    with transaction.atomic():
        if any(model._base_manager.exists() for model in models):
            heads = (
                Entry.objects.using(name).values("sha256").last() for name in (_OLD, "default")
            )
            ours, theirs = heads
            if ours is None or ours != theirs:
                raise InputError("That PostgreSQL database holds other data. Name an empty one.")
            return
        for model in models:
            rows.insert(model, model._base_manager.using(_OLD).values().iterator())
        rows.renumber(models)
