"""What it takes to find a person elsewhere. It lies in the key folder, so no restore loses it."""

from collections.abc import Sequence, Set
from uuid import UUID

from pydantic import TypeAdapter

from vestige.connectors.matches import Match, Record, Ruling, undecided
from vestige.gallery.vault import Shelf, Vault
from vestige.training_sets.set_notes import SetNotes

_IDENTIFIER, _RECORDS, _PROBE = "identifier", "records", "probe-"
_MATCHES, _RULINGS, _FILES = "matches", "rulings", "files"
_STORED = TypeAdapter(set[Record])
_STORED_MATCHES, _STORED_RULINGS = TypeAdapter(list[Match]), TypeAdapter(list[Ruling])


class Notes:
    """Those of a request hold its identifier, and those of a task what its connector found."""

    def __init__(self, owner: UUID) -> None:
        self._vault = Vault(owner, Shelf.REMOTE)

    def identifier(self) -> str:
        return (self._vault.find(_IDENTIFIER) or b"").decode()

    def keep_identifier(self, identifier: str) -> None:
        self._write(_IDENTIFIER, identifier.encode())

    def records(self) -> set[Record]:
        """Those that are theirs, by an identifier or by a ruling."""
        ruled = {one for r in self.rulings() if r.is_theirs for one in r.match.records}
        if _RECORDS not in self._vault.names():
            return ruled
        return ruled | _STORED.validate_json(self._vault.read(_RECORDS))

    def keep_records(self, records: Set[Record]) -> None:
        self._write(_RECORDS, _STORED.dump_json(set(records)))

    def on_files(self) -> SetNotes:
        return SetNotes.model_validate_json(self._vault.find(_FILES) or b"{}")

    def keep_on_files(self, notes: SetNotes) -> None:
        self._write(_FILES, notes.model_dump_json().encode())

    def undecided(self) -> list[Match]:
        matches = _STORED_MATCHES.validate_json(self._vault.find(_MATCHES) or b"[]")
        return undecided(matches, self.rulings())

    def keep_matches(self, matches: list[Match]) -> None:
        self._write(_MATCHES, _STORED_MATCHES.dump_json(matches))

    def rulings(self) -> list[Ruling]:
        return _STORED_RULINGS.validate_json(self._vault.find(_RULINGS) or b"[]")

    def add_rulings(self, rulings: Sequence[Ruling]) -> None:
        self._write(_RULINGS, _STORED_RULINGS.dump_json([*self.rulings(), *rulings]))

    def drop_rulings_against(self) -> None:
        """Records that were ruled theirs may be gone by now, so those rulings stay."""
        if rulings := self.rulings():
            self._write(_RULINGS, _STORED_RULINGS.dump_json([r for r in rulings if r.is_theirs]))

    def probes(self) -> list[bytes]:
        return list(filter(None, map(self._vault.find, self._probe_names())))

    def add_probes(self, photos: Sequence[bytes]) -> None:
        for number, photo in enumerate(photos, start=len(self._probe_names())):
            self._write(f"{_PROBE}{number}", photo)

    def destroy_probes(self) -> None:
        if names := self._probe_names():
            self._vault.revoke(names)

    def destroy(self) -> None:
        self._vault.destroy()

    def _write(self, name: str, content: bytes) -> None:
        self._vault.create_key()
        self._vault.write(name, content)

    def _probe_names(self) -> list[str]:
        return [name for name in self._vault.names() if name.startswith(_PROBE)]
