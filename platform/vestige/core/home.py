"""Where an installation's state lies."""

import hmac
import json
import os
import secrets
from dataclasses import dataclass
from pathlib import Path

from unlearning.files import write_atomically
from vestige.core import environment, file_storage
from vestige.core.buckets import Object
from vestige.core.encrypted_objects import EncryptedObject
from vestige.core.errors import InputError
from vestige.core.file_storage import StoredPath


@dataclass(frozen=True)
class Home:
    """The key folder may lie elsewhere, on a volume of which no snapshots are taken."""

    root: Path
    key_folder: Path | None = None
    bucket: Object | None = None

    @classmethod
    def from_environment(cls) -> "Home":
        root, keys = os.environ.get("VESTIGE_HOME"), os.environ.get("VESTIGE_KEY_FOLDER")
        key_folder = _resolved(keys) if keys else None
        return cls(_resolved(root or "~/.vestige"), key_folder, environment.bucket())

    @property
    def stored(self) -> StoredPath:
        return self.bucket or self.root

    @property
    def scratch(self) -> Path:
        """For weights in the making. Every machine's scan must see it, whichever one wrote it."""
        return self.keys / "scratch" if self.bucket else self.root

    @property
    def folders(self) -> list[Path]:
        """All that the scan searches. A restore may have left another home with these keys."""
        others = json.loads(self._homes.read_bytes()) if self._homes.exists() else []
        roots = list(dict.fromkeys([self.root, *map(Path, others)]))
        return roots if any(map(self.keys.is_relative_to, roots)) else [*roots, self.keys]

    def note_other_home(self, root: Path) -> None:
        roots = {str(folder) for folder in (*self.folders, root) if folder != self.keys}
        write_atomically(self._homes, json.dumps(sorted(roots)).encode())

    @property
    def _homes(self) -> Path:
        return self.keys / "homes.json"

    @property
    def installation(self) -> str:
        """Tells one installation's keys from another's, and gives nothing of them away."""
        return hmac.new(self.pseudonym_secret.read_bytes(), b"\0installation", "sha256").hexdigest()

    @property
    def unfinished_restore(self) -> StoredPath:
        return self.stored / ".restoring"

    @property
    def database(self) -> Path:
        return self.root / "vestige.sqlite3"

    @property
    def keys(self) -> Path:
        return self.key_folder or self.root / "keys"

    @property
    def uploads(self) -> StoredPath:
        return self.stored / "uploads"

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
    def vault(self) -> StoredPath:
        return self.stored / "vault"

    @property
    def vectors(self) -> Path:
        return self.root / "vectors"

    @property
    def models(self) -> StoredPath:
        if self.bucket is None:
            return self.root / "models"
        top, keys = (self.bucket / "models").key, self.keys / "stored-weights"
        return EncryptedObject(self.bucket.bucket, top, keys=keys, top=top)

    def opened(self, path: StoredPath) -> StoredPath:
        """The same place, which encrypts and decrypts if it is one of a bucket's weights."""
        models = self.models
        is_model = str(path).startswith(f"{models}/")
        return models / file_storage.name_within(models, path) if is_model else path

    @property
    def inventories(self) -> Path:
        return self.keys / "inventories"

    @property
    def certificates(self) -> StoredPath:
        return self.stored / "certificates"

    def exists(self) -> bool:
        return self._mark.exists()

    def create(self) -> None:
        """Make whatever is missing, and leave the rest."""
        # With new keys, as on a volume that is not mounted, everybody would seem to be unknown.
        if self.exists() and not (
            self.pseudonym_secret.exists() and self._mark.read_bytes() == self.installation.encode()
        ):
            raise InputError(
                f"{self.keys} does not hold this installation's keys. Check VESTIGE_KEY_FOLDER."
            )
        try:
            for folder in (self.root, self.keys, self.scratch):
                folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            for secret in (self.session_secret, self.pseudonym_secret):
                write_atomically(secret, secrets.token_hex(32).encode(), replace=False)
            if not self.exists():
                file_storage.write(self._mark, self.installation.encode())
        except OSError as error:
            raise InputError(
                f"VESTIGE_HOME ({self.root}) or its key folder cannot be written: {error.strerror}."
            ) from None

    @property
    def _mark(self) -> StoredPath:
        return self.stored / "installation"


def _resolved(path: str) -> Path:
    return Path(path).expanduser().resolve()
