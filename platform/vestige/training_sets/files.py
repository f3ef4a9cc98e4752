"""What a set's index says of one file."""

from enum import StrEnum
from typing import NamedTuple
from uuid import UUID

from unlearning.face.people import Use
from vestige.gallery.identifiers import keyed
from vestige.training_sets.content_types import ContentType

NO_FINGERPRINT = "00" * 32


class Tie(StrEnum):
    """How a file is somebody's."""

    # It is in their folder, or their row names it.
    FILED = "filed"
    # It is filed under nobody, and is a copy of a file of theirs or lies beside one.
    TRACED = "traced"
    # It may be theirs, but is somebody else's or nobody's too. Only a ruling can say.
    CLAIMED = "claimed"
    NONE = "none"


class IndexedFile(NamedTuple):
    """A file has one for each person whose it may be. `rivals` are the pseudonyms of the others.

    `person` is the identifier that it is filed under. `digest` is a keyed hash of its content.
    `faces` is None where none were sought.
    """

    pseudonym: str
    person: str
    name: str
    stamp: str
    use: Use = Use.TRAIN
    digest: str = ""
    # None in an entry of release 0.2.0, whose file is then read again.
    type: ContentType | None = None
    tie: Tie = Tie.NONE
    rivals: tuple[str, ...] = ()
    faces: int | None = None
    fingerprint: str = NO_FINGERPRINT
    is_linked: bool = False
    # Release 0.2.0 made an id of the name alone, and an officer's ticks refer to those.
    has_plain_id: bool = False

    @property
    def id(self) -> UUID:
        """Another content has another, so a tick covers only the photo that was seen."""
        content = "" if self.has_plain_id else f"\0{self.digest}"
        return UUID(keyed(f"\0training file {self.name}{content}")[:32])

    @property
    def is_owned(self) -> bool:
        return self.tie is Tie.FILED or self.tie is Tie.TRACED

    @property
    def may_show_a_face(self) -> bool:
        return bool(self.faces) or self.is_unsought

    @property
    def is_unsought(self) -> bool:
        return self.faces is None and self.type is ContentType.PHOTO

    @property
    def may_be_trained(self) -> bool:
        return bool(self.person and self.faces and self.use.may_be_trained)

    @property
    def shown(self) -> str:
        """Its name, as text that can be printed."""
        return self.name.encode(errors="backslashreplace").decode()


class Pile(StrEnum):
    """Files that are nobody's, and no photos, are kept together."""

    UNREAD = "unread"
    TEXT = "text"
    BLANK = "blank"

    @property
    def pseudonym(self) -> str:
        return keyed(f"\0pile {self}")


def unfiled_pseudonym(name: str) -> str:
    """A photo that is nobody's stands alone."""
    return keyed(f"\0unfiled {name}")


def waiver_of(pseudonym: str, digest: str) -> str:
    """Stands for a ruling that this content is not this person's."""
    return keyed(f"\0waiver {pseudonym} {digest}")[:32]
