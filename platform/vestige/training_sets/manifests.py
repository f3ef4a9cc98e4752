"""A set's manifest: whose each file is, and the same table without some of them."""

import codecs
import io
import posixpath
import unicodedata
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from unlearning.face import manifest
from unlearning.face.people import Use
from unlearning.tables import Row
from vestige.core.errors import InputError
from vestige.training_sets.storage import SetError

_NAME = Path("Its manifest")
_WIDE = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_BY_HAND = "Vestige cannot take rows out of this manifest and leave the rest as it is."


@dataclass(frozen=True)
class Line:
    name: str
    person: str
    use: Use


def plain_name(written: str) -> str:
    """The same for Windows' backslashes and for macOS's decomposed accents."""
    return posixpath.normpath(unicodedata.normalize("NFC", written).replace("\\", "/"))


class Manifest:
    """Its paths start from `folder`, within the set, or are whole ones that start with `root`."""

    def __init__(self, content: bytes, folder: str, root: str) -> None:
        self._content, self._folder, self._root = content, folder, root
        try:
            self._rows = manifest.LAYOUT.parse(content, _NAME)
            self.lines = list(map(self._line, self._rows))
        except InputError as error:
            raise SetError(str(error)) from None

    def without(self, names: Collection[str]) -> bytes:
        """Every other byte stays."""
        if self._content.startswith(b"PK"):
            raise SetError(_BY_HAND)
        gone = [line.name in names for line in self.lines]
        dropped = {row.line for row, is_gone in zip(self._rows, gone, strict=True) if is_gone}
        # In any other encoding a line ends in the same bytes, and Latin-1 keeps all the rest.
        codec = _WIDE.get(self._content[:2], "latin-1")
        text = io.StringIO(self._content.decode(codec), newline="")
        kept = "".join(line for n, line in enumerate(text, start=1) if n not in dropped)
        left = [line for line, is_gone in zip(self.lines, gone, strict=True) if not is_gone]
        try:
            is_exact = Manifest(kept.encode(codec), self._folder, self._root).lines == left
        except SetError:
            is_exact = False
        if not is_exact:
            raise SetError(_BY_HAND)
        return kept.encode(codec)

    def _line(self, row: Row) -> Line:
        if not (written := row.cells["path"]):
            raise InputError(f"{_NAME}: line {row.line} has no path.")
        name = plain_name(posixpath.join(self._folder, plain_name(written)))
        return Line(name.removeprefix(f"{self._root}/"), *manifest.person_and_use(row, _NAME))
