"""A file to read that lies on no disk."""

import io


class Seekable(io.RawIOBase):
    """A subclass reads from `_position`, and moves it."""

    def __init__(self, size: int) -> None:
        self.size, self._position = size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self.size)[whence]) < 0:
            raise OSError("A position before the file's start.")
        self._position = position
        return position
