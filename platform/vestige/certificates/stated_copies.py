"""What a certificate says of deployments, outside systems and old weights."""

from datetime import date, datetime
from typing import Literal

from audits.findings import Record
from vestige.cases.plan import SetGaps


class DeployedCopy(Record):
    """A deployment, and the file that it confirmed. A build's `sha256` is not its version's."""

    name: str
    kind: str
    model: str
    version: int
    sha256: str
    # For a build: whether Vestige told it from a build of the version before.
    is_checked: bool | None = None


class ClearedSystem(Record):
    """An outside system. Only a connector counts the `records` that it found and deleted."""

    name: str
    outcome: Literal["erased", "nothing"]
    confirmed_by: Literal[
        "staff",
        "itself",
        "compreface",
        "rekognition",
        "signed_call",
        "sql_table",
        "training_set",
        "checkpoints",
    ]
    confirmed_at: datetime
    records: int
    searched_by: list[Literal["identifier", "similar_identifiers", "face"]] = []
    holds_training_photos: bool = False
    holds_checkpoints: bool = False
    gaps: SetGaps = SetGaps()

    @property
    def how(self) -> str:
        """For page one."""
        if self.confirmed_by == "training_set":
            deleted = f"Files of yours that were found and are now gone: {self.records}"
            return f"{deleted if self.records else 'No file of yours was found'}. We looked again."
        if self.confirmed_by == "checkpoints":
            placed = " That rests partly on our staff's word." * bool(self.gaps.said_to_hold_nobody)
            return f"We listed it, and it has no weights that may hold you.{placed}"
        if self.holds_training_photos or self.holds_checkpoints:
            return "Our staff confirmed that none of you is left. Vestige did not check that."
        if who := {"staff": "Our staff", "itself": "The system itself"}.get(self.confirmed_by):
            return f"{who} confirmed that it holds no record of you. Vestige did not search it."
        ways = ["your identifier"]
        ways += ["similar spellings"] * ("similar_identifiers" in self.searched_by)
        if "face" in self.searched_by:
            return f"Searched by {', '.join(ways)} and your face. It lists no record of you now."
        return (
            f"Searched by {' and '.join(ways)}, and it lists none now. It was not searched by "
            "face, so it may hold you under another label."
        )

    @property
    def wording(self) -> str:
        if who := {"staff": "staff", "itself": "the system itself"}.get(self.confirmed_by):
            result = "erased there" if self.outcome == "erased" else "held nothing"
            return f"{result}, as {who} confirmed."
        if self.confirmed_by == "training_set":
            ruled = self.gaps.said_to_hold_nobody
            said = f" Files that Vestige did not clear, and that staff say hold nobody: {ruled}."
            return f"all of it was listed, and no file was the person's.{said * bool(ruled)}"
        if self.confirmed_by == "checkpoints":
            return (
                f"all of it was listed. Files that may have held the person, and are gone: "
                f"{self.records}. Files whose training is only declared: "
                f"{self.gaps.said_to_hold_nobody}."
            )
        listed = "it listed nothing under the identifier."
        if self.records:
            listed = f"deleted what it listed ({self.records}), and it then listed nothing."
        product = {"compreface": "CompreFace", "rekognition": "Amazon Rekognition"}
        if name := product.get(self.confirmed_by):
            return f"{listed} {name}'s own model is not ours to change, and was not tested."
        return listed


class HeldVersion(Record):
    """Old weights that are kept. The record says that they do not hold the person."""

    model: str
    version: int
    until: date
