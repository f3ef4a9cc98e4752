"""What it takes to find a person elsewhere. It lies in the key folder, so no restore loses it."""

from collections.abc import Sequence, Set
from uuid import UUID

from pydantic import TypeAdapter

from vestige.connectors.base import Record
from vestige.gallery.vault import Shelf, Vault

_IDENTIFIER, _RECORDS, _PROBE = "identifier", "records", "probe-"
_STORED = TypeAdapter(set[Record])


class Notes:
    """Those of a request hold its identifier, and those of a task what its connector found."""

    def __init__(self, owner: UUID) -> None:
        self._vault = Vault(owner, Shelf.REMOTE)

    def identifier(self) -> str:
        return (self._vault.find(_IDENTIFIER) or b"").decode()

    def keep_identifier(self, identifier: str) -> None:
        self._vault.create_key()
        self._vault.write(_IDENTIFIER, identifier.encode())

    def records(self) -> set[Record]:
        if _RECORDS not in self._vault.names():
            return set()
        return _STORED.validate_json(self._vault.read(_RECORDS))

    def keep_records(self, records: Set[Record]) -> None:
        self._vault.create_key()
        self._vault.write(_RECORDS, _STORED.dump_json(set(records)))

    def probes(self) -> list[bytes]:
        return list(filter(None, map(self._vault.find, self._probe_names())))

    def add_probes(self, photos: Sequence[bytes]) -> None:
        for number, photo in enumerate(photos, start=len(self._probe_names())):
            self._vault.create_key()
            self._vault.write(f"{_PROBE}{number}", photo)

    def destroy_probes(self) -> None:
        if names := self._probe_names():
            self._vault.revoke(names)

    def destroy(self) -> None:
        self._vault.destroy()

    def _probe_names(self) -> list[str]:
        return [name for name in self._vault.names() if name.startswith(_PROBE)]
