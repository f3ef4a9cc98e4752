"""What an import has to say, beside what it took in."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Remark:
    """`line` is the row of a table, and `file` a photo. Neither is set if it is about the whole."""

    message: str
    line: int | None = None
    file: str | None = None

    def __str__(self) -> str:
        place = ", ".join(filter(None, [f"Line {self.line}" if self.line else "", self.file]))
        return f"{place}: {self.message}" if place else self.message


@dataclass
class Remarks:
    errors: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)
