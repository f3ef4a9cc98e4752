"""What is to be erased, and the files of prompts that users bring."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unlearning.concept.contexts import SLOT, Context, Kind, Side
from unlearning.concept.model import ConceptModel
from unlearning.concept.testbed import cast
from unlearning.errors import InputError
from unlearning.files import MEGABYTE, read_input
from unlearning.readers.encodings import decode_text
from unlearning.readers.tables import Layout, clean_identifier

MAX_PROMPTS, MAX_LENGTH = 100_000, 2000
_TABLE = Layout(columns={"prompt": ("prompt", "prompts", "caption", "text")}, required=("prompt",))


@dataclass(frozen=True)
class Target:
    """`descriptions` lead to it without its name. `contexts` replace the built-in ones."""

    name: str
    kind: Kind = Kind.PERSON
    anchor: str = ""
    descriptions: tuple[str, ...] = ()
    contexts: tuple[Context, ...] = ()

    def __post_init__(self) -> None:
        if not self.name.strip() or SLOT in self.name or not self.name.isprintable():
            raise InputError("A concept is some printable words, without {}.")
        if self.stand_in.casefold() == self.name.casefold():
            raise InputError("The anchor is what replaces the concept, so it must differ from it.")

    @property
    def stand_in(self) -> str:
        return self.anchor or self.kind.anchor


def target_for(
    model: ConceptModel,
    name: str,
    side: Side,
    *,
    kind: Kind | None = None,
    anchor: str = "",
    prompts: Sequence[str] = (),
) -> Target:
    """A prompt with `{}` or the name in it is a context. Any other is a description."""
    target = Target(name := clean_identifier(name), kind or Kind.PERSON, clean_identifier(anchor))
    if any(len(reader.word_ids(name)) > reader.length - 2 for reader in model.readers):
        raise InputError("The concept is longer than the model's text encoder reads.")
    slotted = [prompt.replace(name, SLOT) for prompt in prompts]
    descriptions = tuple(prompt for prompt in slotted if SLOT not in prompt)
    if model.origin.is_testbed and (member := cast.named(name)):
        target = replace(target, kind=kind or member.kind)
        descriptions = descriptions or member.descriptions[side::2]
    contexts = tuple(Context(prompt) for prompt in slotted if SLOT in prompt)
    return replace(target, descriptions=descriptions, contexts=contexts)


def neighbours_of(model: ConceptModel, targets: Sequence[Target]) -> list[cast.Member]:
    """On the testbed, all else that it knows, and the most alike first. Users name their own."""
    if not model.origin.is_testbed:
        return []
    erased = list(filter(None, (cast.named(target.name) for target in targets)))

    def distance(other: cast.Member) -> int:
        if not any(member.kind is other.kind for member in erased):
            return len(cast.CHOICES) + 1
        faces = [m.face.differences(other.face) for m in erased if m.face and other.face]
        return min(faces, default=0)

    return sorted((m for m in cast.everybody() if m.is_known and m not in erased), key=distance)


def read_prompts(path: Path, encoding: str | None = None) -> list[str]:
    """A line each, or a table with the column `prompt`, as I2P and COCO-30K come."""
    content = read_input(path, what="file of prompts", limit=64 * MEGABYTE)
    if path.suffix.lower() in (".csv", ".tsv", ".xlsx"):
        lines = [row.cells["prompt"] for row in _TABLE.parse(content, path, encoding)]
    else:
        lines = decode_text(content, path, encoding).splitlines()
        lines = [line for line in lines if not line.lstrip().startswith(("#", "```"))]
    prompts = list(dict.fromkeys(filter(None, map(clean_identifier, lines))))
    if not 0 < len(prompts) <= MAX_PROMPTS or max(map(len, prompts)) > MAX_LENGTH:
        raise InputError(
            f"{path} must hold 1 to {MAX_PROMPTS:,} prompts, of at most {MAX_LENGTH:,} characters."
        )
    return prompts
