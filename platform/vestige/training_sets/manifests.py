"""A set's manifest: whose each file is, and the same table without some of them."""

import codecs
import io
import posixpath
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from unlearning.face import manifest
from unlearning.face.people import Use
from unlearning.readers.encodings import encoding_of
from unlearning.readers.tables import Row, clean_cell
from vestige.core.errors import InputError
from vestige.training_sets.storage import SetError

_NAME = Path("Its manifest")
_BY_HAND = "Vestige cannot take rows out of this manifest and leave the rest as it is."


@dataclass(frozen=True)
class Line:
    name: str
    person: str
    use: Use


def plain_name(written: str) -> str:
    """As a manifest's cell would have it, and the same for Windows' backslashes."""
    return posixpath.normpath(clean_cell(written).replace("\\", "/"))


class Manifest:
    """Its paths start from `folder`, within the set, or are whole ones that start with `root`."""

    def __init__(self, content: bytes, folder: str, root: str, encoding: str) -> None:
        self._content, self._folder, self._root = content, folder, root
        try:
            self.encoding = encoding_of(content, encoding)
            self._rows = manifest.LAYOUT.parse(content, _NAME, encoding)
            self.lines = list(map(self._line, self._rows))
        except InputError as error:
            raise SetError(str(error)) from None

    def without(self, lines: Collection[Line]) -> bytes:
        """Every other byte stays."""
        if self._content.startswith(b"PK"):
            raise SetError(_BY_HAND)
        gone = [line in lines for line in self.lines]
        dropped = {row.line for row, is_gone in zip(self._rows, gone, strict=True) if is_gone}
        codec = self._exact_codec()
        text = io.StringIO(self._content.decode(codec), newline="")
        kept = "".join(line for n, line in enumerate(text, start=1) if n not in dropped).encode(
            codec
        )
        left = [line for line, is_gone in zip(self.lines, gone, strict=True) if not is_gone]
        try:
            is_exact = Manifest(kept, self._folder, self._root, self.encoding).lines == left
        except SetError:
            is_exact = False
        if not is_exact:
            raise SetError(_BY_HAND)
        return kept

    def _exact_codec(self) -> str:
        """One that finds the ends of lines, and gives the same bytes back."""
        if self.encoding in ("utf-16", "utf-32"):
            is_big_endian = self._content.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
            return f"{self.encoding}-{'be' if is_big_endian else 'le'}"
        return self.encoding if self.encoding.startswith(("utf-16", "utf-32")) else "latin-1"

    def _line(self, row: Row) -> Line:
        if not (written := row.cells["path"]):
            raise InputError(f"{_NAME}: line {row.line} has no path.")
        name = plain_name(posixpath.join(self._folder, plain_name(written)))
        return Line(name.removeprefix(f"{self._root}/"), *manifest.person_and_use(row, _NAME))
