"""The concept audit's report, as it is stored and printed. Free of torch, and of any name."""

from datetime import datetime
from typing import Literal

from pydantic import ConfigDict, Field

from audits.findings import Finding, Record, Result

# The usual number of pictures for each group of prompts.
SIZE = 48
LIMITS = (
    "Drawing from a photo, rather than from words, was not tested.",
    "Pictures were drawn by one sampler and at one size. Other samplers, and other wordings, were "
    "not tested.",
    "Of everything else that it drew, only a sample was tested. The rest may be drawn less well.",
    "Whoever has pictures of the concept can teach it to the model again.",
    "The generator's vocabulary is unchanged, and may still hold the words of the name.",
)


class Grid(Record):
    """PNG rows of pictures, from the same prompts and seeds."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    before: bytes
    after: bytes


class ConceptReport(Record):
    """`grids` show the concept, so they are never written with the report."""

    format: Literal["vestige.concept-audit"] = "vestige.concept-audit"
    version: Literal[1] = 1
    created_at: datetime
    kind: str
    policy: str
    result: Result
    findings: dict[str, Finding]
    judge: str | None
    judges_not_run: dict[str, str]
    prompt_independence: Literal["checked", "declared"]
    before: dict[str, str]
    after: dict[str, str]
    changed: list[str]
    notes: list[str]
    limits: list[str]
    seed: int
    grids: dict[str, Grid] = Field(default={}, exclude=True, repr=False)

    @property
    def is_unchanged(self) -> bool:
        return not self.changed
