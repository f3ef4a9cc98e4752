"""A request's contact details and free text. They are encrypted, and purged after it closes."""

import secrets
import uuid

from pydantic import BaseModel, ValidationError

from vestige.core.errors import ConflictError
from vestige.gallery.vault import Shelf, Vault

_DETAILS = "details"


class Details(BaseModel):
    """With an `agent`, the address is the agent's."""

    identifier: str = ""
    other_identifiers: list[str] = []
    name: str = ""
    email: str = ""
    agent: str = ""
    message: str = ""
    status_token: str = ""

    @property
    def addressee(self) -> str:
        return self.agent or self.name or "Sir or Madam"


class CaseFile:
    def __init__(self, case_id: uuid.UUID) -> None:
        self._vault = Vault(case_id, Shelf.CASES)

    def begin(self, details: Details) -> None:
        details = details.model_copy(update={"status_token": secrets.token_urlsafe(24)})
        if self.exists():  # The public form began it, and waited for its code.
            self.keep(details)
        else:
            self._vault.begin(_DETAILS, details.model_dump_json().encode())

    def keep(self, details: Details) -> None:
        self._vault.write(_DETAILS, details.model_dump_json().encode())

    def details(self) -> Details:
        """Empty once they are purged."""
        try:
            return Details.model_validate_json(self._vault.find(_DETAILS) or "")
        except ValidationError:
            return Details()

    def note(self, text: str) -> str | None:
        """Keep some words, and return the name by which the ledger may refer to them."""
        if not text.strip():
            return None
        if not self.exists():
            raise ConflictError("This request has had its details purged, so nothing can be added.")
        self._vault.write(name := f"note-{uuid.uuid4()}", text.strip().encode(errors="replace"))
        return name

    def text(self, name: str | None) -> str:
        return ((name and self._vault.find(name)) or b"").decode()

    @property
    def is_lost(self) -> bool:
        """A restore brings a later request back, but not its file."""
        return self.exists() and self.details() == Details()

    def exists(self) -> bool:
        return self._vault.has_key()

    def destroy(self) -> None:
        self._vault.destroy()
