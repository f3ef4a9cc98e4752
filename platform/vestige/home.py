"""The folder that holds an installation's state."""

import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from unlearning.errors import InputError
from unlearning.files import write_atomically


@dataclass(frozen=True)
class Home:
    root: Path

    @classmethod
    def from_environment(cls) -> "Home":
        return cls(Path(os.environ.get("VESTIGE_HOME") or "~/.vestige").expanduser().resolve())

    @property
    def database(self) -> Path:
        return self.root / "vestige.sqlite3"

    @property
    def keys(self) -> Path:
        return self.root / "keys"

    @property
    def session_secret(self) -> Path:
        return self.keys / "session.secret"

    @property
    def pseudonym_secret(self) -> Path:
        return self.keys / "pseudonym.secret"

    @property
    def trust_root(self) -> Path:
        return self.keys / "root.pem"

    @property
    def vault(self) -> Path:
        return self.root / "vault"

    @property
    def vectors(self) -> Path:
        return self.root / "vectors"

    @property
    def models(self) -> Path:
        return self.root / "models"

    @property
    def certificates(self) -> Path:
        return self.root / "certificates"

    def create(self) -> None:
        """Make whatever is missing, and leave the rest."""
        try:
            self.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            for secret in (self.session_secret, self.pseudonym_secret):
                write_atomically(secret, secrets.token_hex(32).encode(), replace=False)
        except OSError as error:
            raise InputError(
                f"VESTIGE_HOME ({self.root}) cannot be written: {error.strerror}."
            ) from None
