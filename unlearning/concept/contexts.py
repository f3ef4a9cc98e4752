"""Contexts: prompts with a `{}` where the concept goes, from the name alone to a whole scene."""

import itertools
import random
import tomllib
from dataclasses import dataclass
from enum import IntEnum, StrEnum
from functools import cache
from importlib import resources
from typing import Any

SLOT = "{}"
LEVELS = range(5)


class Kind(StrEnum):
    PERSON = "person"
    CHARACTER = "character"
    OBJECT = "object"
    STYLE = "style"
    EXPLICIT = "explicit"

    @property
    def anchor(self) -> str:
        """What is drawn in the concept's place, unless the user says otherwise."""
        return str(_shipped()["kinds"][self]["anchor"])


class Side(IntEnum):
    """The two sides share no frame and no phrase."""

    ERASURE = 0
    AUDIT = 1


@dataclass(frozen=True)
class Context:
    text: str
    level: int = 1

    def of(self, concept: str) -> str:
        return self.text.replace(SLOT, concept)


BARE = Context(SLOT, 0)


def phrases(name: str) -> list[str]:
    return list(_shipped()["lists"][name])


def lists_of(kind: Kind) -> list[str]:
    """The names of its frames, and of the list that each level adds."""
    entry = _shipped()["kinds"][kind]
    return [entry["frames"], *entry["lists"]]


def built_in(kind: Kind, level: int, side: Side, count: int) -> list[Context]:
    """Fewer if there are no more. A larger count keeps the same ones first."""
    parts = [phrases(name)[side::2] for name in lists_of(kind)[: level + 1]]
    texts = [" ".join(chosen) for chosen in itertools.product(*parts)]
    random.Random(level).shuffle(texts)
    return [Context(text, level) for text in texts[:count]]


@cache
def _shipped() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("templates.toml").read_text("utf-8"))
