"""Try each thing that an erasure needs, before somebody's data is half destroyed."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum

from django.conf import settings
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from unlearning.files import MEGABYTE
from vectorstore.base import ScrubError
from vestige.certificates.issuer import signing_key
from vestige.certificates.rendering import check_fonts
from vestige.core import file_search, file_storage
from vestige.core.errors import VestigeError
from vestige.gallery import vectors
from vestige.jobs import presence, queue
from vestige.organisation.models import Organisation
from vestige.recovery import checkpoints, journal
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion

_LITTLE_ROOM = 1000 * MEGABYTE


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"
    FAULT = "fault"


@dataclass(frozen=True)
class Verdict:
    level: Level
    words: str


def examine() -> Iterator[tuple[str, Verdict]]:
    for name, check in _CHECKS.items():
        try:
            yield name, check()
        except (VestigeError, ScrubError) as error:
            yield name, Verdict(Level.FAULT, str(error))
        except Exception as error:  # Each driver has errors of its own.
            yield name, Verdict(Level.FAULT, f"{type(error).__name__}: {error}")


def _database() -> Verdict:
    executor = MigrationExecutor(connection)
    if executor.migration_plan(executor.loader.graph.leaf_nodes()):
        return Verdict(Level.FAULT, "Its tables are out of date. Run 'vestige migrate'.")
    if journal.is_ahead():
        return Verdict(Level.FAULT, "It is older than the journal. Run 'vestige restore'.")
    return Verdict(Level.OK, f"{connection.display_name} answers.")


def _ledger() -> Verdict:
    return Verdict(Level.OK, f"Its chain holds through {checkpoints.check()[0]:,} entries.")


def _broker() -> Verdict:
    with queue.connected() as broker:
        broker.ensure_connection(max_retries=0)
        queue.app.amqp.queues["cpu"](broker.default_channel).declare()
    return Verdict(Level.OK, "It answers.")


def _workers() -> Verdict:
    if idle := [name for name, is_served in presence.served().items() if not is_served]:
        return Verdict(Level.WARNING, f"Nothing has lately served: {', '.join(idle)}.")
    return Verdict(Level.OK, "Both queues and the scheduler are served.")


def _device() -> Verdict:
    import torch

    from unlearning.devices import best_device

    device = best_device()
    device.run(torch.nn.Conv2d(3, 3, 3).to(device.name), torch.zeros(1, 3, 8, 8))
    if device.name == "cuda":
        return Verdict(Level.OK, f"{torch.cuda.get_device_name()} runs a network.")
    if torch.version.cuda:
        return Verdict(Level.WARNING, "torch is built for CUDA, and finds no card.")
    return Verdict(Level.OK, "The CPU runs a network.")


def _fonts() -> Verdict:
    check_fonts(f"Certificate “{Organisation.current().name}”")
    return Verdict(Level.OK, "The organisation's name can be printed.")


def _keys() -> Verdict:
    home = settings.HOME
    with signing_key() as (_, key):
        if home.keys.stat().st_mode & 0o007:
            return Verdict(Level.WARNING, f"Other users can open {home.keys}.")
    if home.keys.is_relative_to(home.root):
        return Verdict(Level.WARNING, "They lie within the home, so a snapshot of it holds them.")
    return Verdict(Level.OK, f"The {key.origin} signing key opens.")


def _storage() -> Verdict:
    folders = (settings.HOME.root, settings.HOME.keys)
    for folder in {*folders, settings.HOME.stored}:
        file_storage.write(trial := folder / f".doctor-{uuid.uuid4()}", b"trial")
        trial.unlink(missing_ok=True)
    for version in ModelVersion.objects.filter(state=ModelVersion.State.LIVE):
        registry.check_weights(version)
    free = min(shutil.disk_usage(folder).free for folder in folders)
    level = Level.OK if free >= _LITTLE_ROOM else Level.WARNING
    return Verdict(level, f"Each live model has its hash, and {free // MEGABYTE:,} MB are free.")


def _scrubbing() -> Verdict:
    if settings.HOME.bucket:
        file_search.check_forgets(settings.HOME.bucket)
    with vectors.open_store() as store:
        store.check_scrubbable()
        if days := settings.HOSTED_DATABASE_DAYS:
            return Verdict(
                Level.OK,
                f"The database is hosted. Each erasure waits for its retention: {days} days.",
            )
        if settings.SNAPSHOT_DAYS is None and store.has_copies_elsewhere():
            return Verdict(
                Level.FAULT, "The log is archived or streamed. Set VESTIGE_SNAPSHOT_DAYS."
            )
    return Verdict(Level.OK, "Deleted vectors can be cleared, and searched for.")


_CHECKS: Mapping[str, Callable[[], Verdict]] = {
    "database": _database,
    "ledger": _ledger,
    "broker": _broker,
    "workers": _workers,
    "device": _device,
    "fonts": _fonts,
    "keys": _keys,
    "storage": _storage,
    "scrubbing": _scrubbing,
}
