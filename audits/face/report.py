"""The face audit's report, as it is stored and printed. Free of torch."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from audits.findings import Figure, Finding, Record, Result

LIMIT_OF_AN_EDIT = "The parts of the model that were not changed still hold what they held."
LIMITS = (
    "Anyone with a photo of the person and any face model can still recognise them.",
    LIMIT_OF_AN_EDIT,
    "Whoever holds both the old and the new model can learn who was erased.",
)
# Under the policies that ask for a link to be cut.
LIMIT_OF_BLOCKING = (
    "To block a template, the model must still tell the person's face from others. Whoever "
    "examines it, or compares it with another, may learn who was erased and roughly how they look."
)
LIMIT_OF_A_KEY = (
    "Whoever holds the new key, the old model, or other people's templates from both before "
    "and after, can make old templates work again."
)

# The faces that an audit draws. The last are only of a model with a new key.
DRAWINGS = ("before", "after", "keyed")

# Halfway between the help of a stranger's embedding and that of the person's old one.
_HALF = 0.5
_CANNOT_TELL = "We cannot tell."
# What each family of attack tries to do.
_AIMS = {
    "Membership inference": "Telling whether the model was trained on somebody",
    "Attribute inference": "Learning other things about them",
    "Exfiltration": "Stealing the model or the templates",
    "Regurgitation": "Making the model repeat what it was trained on",
    "Model inversion": "Getting a face out of the model's file alone",
    "Reconstruction": "Drawing a face from the model's output",
}

Point = tuple[float, float]
AttackStatus = Literal["tested", "not_tested", "not_applicable"]


class Residual(Record):
    """`faces` holds PNG pictures of the person, so it is never written with the report."""

    status: Literal["measured", "not_run", "control_failed"]
    summary: str
    figures: dict[str, Figure] = {}
    faces: dict[str, bytes] = Field(default={}, exclude=True, repr=False)

    @property
    def answer(self) -> str:
        """To "Can their face still be drawn?". A new key is undone, as its holder could undo it."""
        share, drawn = self.figures.get("g_f"), self.figures.get("reconstructions_matched")
        if drawn is None:
            return _CANNOT_TELL
        if share is None:
            return "Yes." if drawn.value > _HALF * (drawn.sample or 0) else _CANNOT_TELL
        low, high = share.interval or (None, share.value)
        # A drawing can match by chance, so the share must agree.
        if (drawn.value and share.value > _HALF) or (low is not None and low > _HALF):
            return "Yes."
        # Without an interval, the drawings must have been recognised before.
        is_shown = bool(drawn.before) if low is None else low <= 0
        is_gone = is_shown and high < _HALF and not drawn.value
        return "No, not by this decoder." if is_gone else _CANNOT_TELL


class Attack(Record):
    family: str
    status: AttackStatus
    detail: str

    @property
    def wording(self) -> str:
        return self.status.replace("_", " ").capitalize()

    @property
    def aim(self) -> str:
        return _AIMS[self.family]


class Standing(Record):
    """One score under one model. The others' are sorted, so that none can be told by its place."""

    subject: float
    strangers: list[float]
    members: list[float] = []


class Comparison(Record):
    before: Standing
    after: Standing


class Scatter(Record):
    subject: list[Point]
    nearest: list[Point]
    strangers: list[Point]


class Cones(Record):
    """Directions, along the subject's old axis and across it. `spread` is in degrees."""

    spread: float
    before: Scatter
    after: Scatter


class Neighbour(Record):
    """Likeness is a cosine, or minus a distance: of their probes to their own old template."""

    before: float
    after: float


class Plots(Record):
    """A comparison's key starts with its finding's name. Nothing here names or restores a face."""

    comparisons: dict[str, Comparison]
    cones: Cones
    nearest: list[Neighbour]


class FaceReport(Record):
    format: Literal["vestige.face-audit"] = "vestige.face-audit"
    version: Literal[1] = 1
    created_at: datetime
    policy: str
    result: Result
    findings: dict[str, Finding]
    verification: dict[str, Figure]
    class_drift: dict[str, Figure]
    semantic_residual: Residual
    attacks: list[Attack]
    must_enrol_again: list[str]
    # Those in the shards who seem to have photos of the person.
    lookalikes: list[str] = []
    probe_independence: Literal["checked", "declared"]
    probes_refused: int
    notes: list[str]
    limits: list[str]
    before_sha256: str
    after_sha256: str
    base_sha256: str | None
    decoder_sha256: str | None
    photos_sha256: str
    metric: str
    threshold: float
    seed: int
    software: dict[str, str]
    plots: Plots

    @property
    def is_unchanged(self) -> bool:
        return self.before_sha256 == self.after_sha256

    @property
    def has_new_key(self) -> bool:
        return "revoked" in self.findings
