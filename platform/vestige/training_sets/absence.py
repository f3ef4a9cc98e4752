"""Tell a set that has lost files from one that is not all there, as when a volume is unmounted."""

from collections import defaultdict
from collections.abc import Collection, Sequence, Set

from vestige.gallery.identifiers import keyed
from vestige.training_sets.content_types import ContentType
from vestige.training_sets.files import IndexedFile, Tie
from vestige.training_sets.ownership import folders_above, is_photo
from vestige.training_sets.storage import SetError, Storage

WHOLESALE = 0.1


class NotThereError(SetError):
    def __init__(self, sign: str) -> None:
        super().__init__(
            f"{sign} Check that its volumes are mounted. If the files were deleted on purpose, "
            "index it again and accept that they are missing."
        )


def mount_keys(folders: Collection[str]) -> list[str]:
    """A folder's name may be a person's."""
    return sorted(keyed(f"\0mount {folder}")[:16] for folder in folders)


def check_is_there(
    held: Sequence[IndexedFile],
    found: Sequence[IndexedFile],
    storage: Storage,
    *,
    mounts: Collection[str],
    to_delete: Set[str],
) -> None:
    """`mounts` are the keys of the last census. `to_delete` are digests that were meant to go."""
    before = {file.name: file for file in held if file.tie is not Tie.CLAIMED}
    now = {file.name: file for file in found if file.type is not ContentType.MISSING}
    moved = {file.digest for name, file in now.items() if name not in before}
    gone = [
        file
        for name, file in before.items()
        if name not in now and file.type is not ContentType.MISSING and file.digest not in moved
    ]
    never_there = [file for file in found if file.name not in now and file.name not in before]
    if not (lost := [file for file in gone if file.digest not in to_delete] + never_there):
        return
    folders = {folder for file in lost for folder in ("", *folders_above(file.name))}
    if set(mounts).difference(mount_keys(storage.mounts)).intersection(mount_keys(folders)):
        raise NotThereError("A volume that held some of its files is no longer there.")
    photos, left = list(filter(is_photo, lost)), list(filter(is_photo, now.values()))
    expected = sum(is_photo(f) and f.type is not ContentType.MISSING for f in before.values())
    expected += len(never_there)
    is_wholesale = min(len(photos), expected - len(left)) >= WHOLESALE * expected
    if (photos and not left) or (is_wholesale and len({file.pseudonym for file in photos}) > 1):
        raise NotThereError(f"Of its {expected:,} photos, {len(photos):,} are missing.")
    people = defaultdict[str, set[str]](set)
    for file in filter(is_photo, gone):
        for folder in folders.intersection(folders_above(file.name)):
            people[folder].add(file.pseudonym)
    emptied = {folder for folder, theirs in people.items() if len(theirs) > 1}
    if emptied:
        emptied -= {folder for file in left for folder in folders_above(file.name)}
    if any(map(storage.has_folder, emptied)):
        raise NotThereError("A folder that held several people's photos now holds none.")
