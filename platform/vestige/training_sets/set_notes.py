"""What a task has seen of its person in a training set."""

from enum import StrEnum

from pydantic import BaseModel


class Obstacle(StrEnum):
    FILES = "files"
    LINKS = "links"
    ROWS = "rows"
    DISPUTED = "disputed"
    TEXTS = "texts"
    UNREAD = "unread"

    @property
    def heading(self) -> str:
        return _WORDING[self][0]

    @property
    def remedy(self) -> str:
        return _WORDING[self][1]


def cause_of(waiting: dict[Obstacle, list[str]]) -> str:
    """It names no file, since a task's cause is not encrypted."""
    counts = " ".join(f"{each.heading}: {len(names):,}." for each, names in waiting.items())
    return f"{counts} {next(iter(waiting)).remedy}" if len(waiting) == 1 else counts


_WORDING = {
    Obstacle.FILES: (
        "Files of theirs that are still there",
        "The set's owner must delete them, and any rows of the manifest that name them.",
    ),
    Obstacle.LINKS: (
        "Files of theirs that are linked to a copy outside the set",
        "Delete that copy. Delete a symbolic link too.",
    ),
    Obstacle.ROWS: (
        "Rows of theirs that are left in the manifest",
        "Take those rows out, and leave any file that they name.",
    ),
    Obstacle.DISPUTED: (
        "Files that may be theirs or somebody else's",
        "An officer must decide whose they are.",
    ),
    Obstacle.TEXTS: (
        "Texts that name them or their files",
        "Take those lines out, or rule on these files.",
    ),
    Obstacle.UNREAD: (
        "Files that Vestige cannot read, and that could hold them",
        "Delete these files, or rule on them.",
    ),
}


class SetNotes(BaseModel):
    """A content stands here as its digest."""

    # The contents that are followed for them, each with the pseudonym that had it.
    claims: dict[str, str] = {}
    # Those that an officer judged to show them.
    granted: set[str] = set()
    to_delete: set[str] = set()
    # Of each content of theirs, the most files that one census saw.
    copies: dict[str, int] = {}
    names: set[str] = set()
    # What the task had counted before these notes began.
    earlier_files: int = 0
    earlier_unseen: int = 0
    # The names of those that were missing from the start, or were last seen linked elsewhere.
    unseen: set[str] = set()
    # Whether each text names them, for as long as the same is `sought`.
    sought: str = ""
    texts: dict[str, bool] = {}
    naming: set[str] = set()
    waiting: dict[Obstacle, list[str]] = {}

    @property
    def files(self) -> int:
        return max(sum(self.copies.values()), self.earlier_files)
