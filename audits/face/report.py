"""The face audit's report, as it is stored and printed."""

from typing import Literal

from audits.findings import Figure, Finding, Record, Result

LIMITS = (
    "Anyone with a photo of the person and any face model can still recognise them.",
    "Layers that were not changed still hold what they held.",
    "Whoever holds both the old and the new weights can learn who was erased.",
)


class FaceReport(Record):
    format: Literal["vestige.face-audit"] = "vestige.face-audit"
    version: Literal[1] = 1
    policy: str
    result: Result
    findings: dict[str, Finding]
    verification: dict[str, Figure]
    must_enrol_again: list[str]
    probe_independence: Literal["checked", "declared"]
    probes_refused: int
    notes: list[str]
    limits: list[str]
    before_sha256: str
    after_sha256: str
    metric: str
    threshold: float
    seed: int
    software: dict[str, str]
