"""Files that come with a request. Any of them may show the person, so they go when they do."""

import uuid
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from unlearning.face.images import check_photo
from unlearning.files import MEGABYTE
from vestige.core.errors import InputError
from vestige.gallery.descriptions import Description, catch_up
from vestige.gallery.vault import Shelf, Vault

MAX_BYTES = 10 * MEGABYTE
MAX_PHOTOS = 12
_LONGEST_NAME = 200
_FILE, _NAME, _PHOTO = "attachment-", "name-of-attachment-", "photo-"
_SEARCHED = "searched-"


@dataclass(frozen=True)
class Attachment:
    id: uuid.UUID
    name: str


def check_photos(photos: Sequence[bytes], *, most: int = MAX_PHOTOS) -> None:
    if len(photos) > most:
        raise InputError(f"Send at most {most} photos.")
    for number, content in enumerate(photos, start=1):
        try:
            check_photo(content)
        except InputError as error:
            raise InputError(f"Photo {number}: {error}") from None


class Evidence:
    def __init__(self, case_id: uuid.UUID) -> None:
        self._vault = Vault(case_id, Shelf.EVIDENCE)

    def attach(self, name: str, content: bytes) -> Attachment:
        if not 0 < len(content) <= MAX_BYTES:
            raise InputError(f"An attachment is not empty, and at most {MAX_BYTES // MEGABYTE} MB.")
        shown = "".join(filter(str.isprintable, name))[-_LONGEST_NAME:] or "attachment"
        added = Attachment(uuid.uuid4(), shown)
        self._vault.create_key()
        self._vault.write(f"{_FILE}{added.id}", content)
        self._vault.write(f"{_NAME}{added.id}", added.name.encode())
        return added

    def attachments(self) -> list[Attachment]:
        found = (
            Attachment(uuid.UUID(name.removeprefix(_NAME)), shown.decode())
            for name in self._starting(_NAME)
            if (shown := self._vault.find(name))
        )
        return sorted(found, key=lambda attachment: attachment.name)

    def read(self, attachment: Attachment) -> bytes:
        return self._vault.read(f"{_FILE}{attachment.id}")

    def add_photos(self, photos: Sequence[bytes]) -> None:
        """They serve the search and the audit, and no erasure. Call `check_photos` first."""
        held = set(self.photos().values())
        new = [content for content in dict.fromkeys(photos) if content not in held]
        if len(held) + len(new) > MAX_PHOTOS:
            raise InputError(f"A request takes {MAX_PHOTOS} photos, and this one has {len(held)}.")
        for content in new:
            self._vault.create_key()
            self._vault.write(f"{_PHOTO}{uuid.uuid4()}", content)

    def take_photos(self, other: "Evidence") -> list[str]:
        """Those that are new and fit. They keep their names, by which they can be given back."""
        held = set(self.photos().values())
        new = [(name, photo) for name, photo in other.photos().items() if photo not in held]
        for name, photo in (taken := dict(new[: MAX_PHOTOS - len(held)])).items():
            self._vault.create_key()
            self._vault.write(name, photo)
        return list(taken)

    def photos(self) -> dict[str, bytes]:
        return {name: found for name in self._starting(_PHOTO) if (found := self._vault.find(name))}

    def photo_count(self) -> int:
        return len(self._starting(_PHOTO))

    def searched(self) -> dict[str, Description]:
        """What a search made of each photo. One in which it saw no face has no vector."""
        stored = {name: self._vault.find(_SEARCHED + name) for name in self._starting(_PHOTO)}
        found = {name: Description.model_validate_json(s) for name, s in stored.items() if s}
        catch_up(found.values())
        return found

    def keep_searched(self, name: str, description: Description) -> None:
        if name in self._starting(_PHOTO):
            self._vault.write(_SEARCHED + name, description.model_dump_json().encode())

    def destroy_photos(self, only: Collection[str] | None = None) -> None:
        photos = [name for name in self._starting(_PHOTO) if only is None or name in only]
        searched = {_SEARCHED + name for name in photos} & set(self._starting(_SEARCHED))
        if photos and self._vault.has_key():
            self._vault.revoke([*photos, *searched])

    def remains(self) -> list[str]:
        return self._vault.names() or ["a key to attachments"] * self._vault.has_key()

    def destroy(self) -> None:
        self._vault.destroy()

    def _starting(self, prefix: str) -> list[str]:
        return [name for name in self._vault.names() if name.startswith(prefix)]
