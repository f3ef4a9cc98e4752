"""The concept audit's report, as it is stored and printed. Free of torch, and of any name."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from audits.findings import Finding, Record, Result

LIMITS = (
    "Generation from a photo, as by image-to-image or an adapter, was not tested.",
    "It was sampled with DDIM, at one size. Other samplers and other prompts were not tested.",
    "Whoever has pictures of the concept can teach it to the model again.",
)


class Grid(Record):
    """PNG rows of pictures, from the same prompts and seeds."""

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
