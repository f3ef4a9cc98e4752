"""The `stores` finding, from what a scan saw before and after deletion."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum

from audits.findings import Figure, Finding, Result

_NAMES_SHOWN = 5


class Place(StrEnum):
    PHOTO_RECORDS = "photo_records"
    VAULT = "vault"
    REQUEST_FILES = "request_files"
    UPLOADS = "uploads"
    VECTORS = "vectors"
    TRAINING_SETS = "training_sets"
    VECTOR_FILES = "vector_files"
    WEIGHTS = "weights"
    SHARDS = "shards"
    DECODERS = "decoders"
    BACKUP_KEYS = "backup_keys"
    NEW_KEYS = "new_keys"
    ANY_FILE = "any_file"
    SNAPSHOTS = "snapshots"
    DEPLOYMENTS = "deployments"
    OUTSIDE_SYSTEMS = "outside_systems"
    EXPORTS = "exports"


_LABELS = {
    Place.PHOTO_RECORDS: "Photo records in the database",
    Place.VAULT: "Encrypted files in the vault",
    Place.REQUEST_FILES: "Attachments and photos sent with their requests",
    Place.UPLOADS: "Uploads that may hold them",
    Place.VECTORS: "Vectors, by exact look-up",
    Place.TRAINING_SETS: "Files of theirs in the training sets' indexes",
    Place.VECTOR_FILES: "Vector-store files that hold their bytes",
    Place.WEIGHTS: "Model versions that may hold them unerased",
    Place.SHARDS: "Shards of a model that list them",
    Place.DECODERS: "Audit decoders that may have learnt from them",
    Place.BACKUP_KEYS: "Keys to backups of those weights",
    Place.NEW_KEYS: "New keys of models, which would make an old template work again",
    Place.ANY_FILE: "Installation files with their bytes or those weights",
    Place.SNAPSHOTS: "Snapshots and log archives, as declared",
    Place.DEPLOYMENTS: "Deployments of a version that may hold them, as recorded",
    Place.OUTSIDE_SYSTEMS: "Outside systems not yet confirmed clear",
    Place.EXPORTS: "Auditors' exports not yet confirmed deleted",
}


@dataclass(frozen=True)
class Sighting:
    found: Sequence[str] = ()
    obstacle: str = ""


def stores_finding(
    control: Mapping[Place, int],
    scan: Mapping[Place, Sighting],
    *,
    expected: Sequence[Place] = (Place.PHOTO_RECORDS, Place.VAULT),
    hosted_days: int | None = None,
) -> Finding:
    """`control` counts what the same searches found before anything was deleted.

    It must have found something in each place that is `expected`. `hosted_days` declares that the
    vector store's files are a provider's, who keeps deleted data that long and lets nobody look.
    """
    figures = {
        place.value: Figure(
            label=_LABELS[place],
            unit="count",
            before=control.get(place),
            value=len(scan[place].found),
        )
        for place in Place
        if place in scan and not scan[place].obstacle
    }
    is_hosted = bool(hosted_days) and Place.VECTOR_FILES not in scan
    required = [place for place in Place if not (is_hosted and place is Place.VECTOR_FILES)]
    if control.get(Place.VECTORS) and not is_hosted:
        expected = [*expected, Place.VECTOR_FILES]
    result, summary = _judge(control, scan, required, expected)
    if is_hosted and result is Result.PASS:
        summary += (
            " The database's disk was not inspected. Its provider is declared to keep deleted data "
            f"for {hosted_days} day{'s' * (hosted_days != 1)}, and that time has passed."
        )
    return Finding(result=result, summary=summary, figures=figures)


def _judge(
    control: Mapping[Place, int],
    scan: Mapping[Place, Sighting],
    required: Sequence[Place],
    expected: Sequence[Place],
) -> tuple[Result, str]:
    remnants = [
        f"{_LABELS[place]}: {', '.join(sorted(set(seen.found))[:_NAMES_SHOWN])}."
        for place, seen in scan.items()
        if seen.found
    ]
    if remnants:
        # What blocks a search is often also why something remains.
        obstacles = sorted({seen.obstacle for seen in scan.values() if seen.obstacle})
        return Result.FAIL, " ".join(["Something of the person remains.", *remnants, *obstacles])
    for place in required:
        if place not in scan or scan[place].obstacle:
            cause = scan[place].obstacle if place in scan else ""
            return Result.INCONCLUSIVE, f"Not searched: {_LABELS[place].lower()}. {cause}".strip()
    for place in expected:
        if not control.get(place):
            return Result.INCONCLUSIVE, (
                f"One search found nothing even before deletion ({_LABELS[place].lower()}), "
                "so its finding nothing now proves nothing."
            )
    return Result.PASS, "The scan found the person before deletion, and found nothing after it."
