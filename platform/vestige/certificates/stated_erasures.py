"""What a certificate says of each model that the person was erased from."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import model_validator

from audits.concept.report import whom_of
from audits.findings import (
    FORGETTING_POLICIES,
    Figure,
    Finding,
    Record,
    Result,
    overall,
    required_by,
)
from unlearning.methods import FACE_METHODS, Grade, method_named
from vestige.core.errors import InputError


def earned_grade(method: str, findings: Mapping[str, Finding]) -> Grade:
    """A retraining is exact only while its own test does not speak against that."""
    tests = filter(None, map(findings.get, ("exact", "retrained")))
    is_unconfirmed = any(finding.result is not Result.PASS for finding in tests)
    return Grade.ADJUSTED if is_unconfirmed else method_named(method).grade


class ReviewOutcome(Record):
    auditor: str
    decision: Literal["accept", "qualify"]
    reason: str
    decided_at: datetime
    exported_to: list[str]


class _Erased(Record):
    name: str
    version: int
    before_sha256: str
    after_sha256: str
    method: str
    attempts: int
    audits: int
    notes: list[str]
    # Before the signing, but after this version's release.
    is_trained_anew: bool = False
    grade: Grade

    @model_validator(mode="before")
    @classmethod
    def _graded(cls, given: Any) -> Any:
        """Releases up to 0.2.0 gave no grade."""
        if isinstance(given, dict) and isinstance(method := given.get("method"), str):
            try:
                return {"grade": method_named(method).grade} | given
            except InputError as error:
                raise ValueError(str(error)) from None
        return given


class ErasedModel(_Erased):
    changed_layers: list[str]
    metric: str
    threshold: float
    search: Literal["1:1", "1:N"]
    verification: dict[str, Figure]
    people_to_enrol_again: int
    # Those of the person that the method was given, and known training photos that it was not.
    photos_used: int | None = None
    photos_missed: int = 0


class Erasure(_Erased):
    """Of any kind of model, with its own audit and review."""

    policy: str
    findings: dict[str, Finding]
    review: ReviewOutcome

    @property
    def is_unconfirmed_retraining(self) -> bool:
        return earned_grade(self.method, self.findings) is not method_named(self.method).grade

    @property
    def claims_unlinked(self) -> bool:
        """By a block or by a new key. Training anew can undo either."""
        claims = filter(None, map(self.findings.get, ("unlinked", "revoked")))
        is_said = self.policy in FORGETTING_POLICIES and FACE_METHODS[self.method].blocks
        return is_said or any(finding.result is Result.PASS for finding in claims)

    @model_validator(mode="after")
    def _follows_from_findings(self) -> Self:
        is_shown = overall(self.findings, required_by(self.policy, self.findings)) is Result.PASS
        if not (is_shown or self.review.decision == "qualify"):
            raise ValueError("A required finding did not pass, and no exception was accepted.")
        return self


class ErasedRecogniser(ErasedModel, Erasure):
    policy: Literal["exact", "forgotten", "retrained", "strict", "influence", "unrecognisable"]

    @property
    def is_blocked(self) -> bool:
        return FACE_METHODS[self.method].blocks

    @property
    def on_old_templates(self) -> str:
        """Where the policy claims nothing of them, page one says how they stand."""
        return self.findings["unlinked"].summary if self.policy in FORGETTING_POLICIES else ""


class ErasedGenerator(Erasure):
    """The two hashes are of ZIP files, and `components` are those within the released one."""

    policy: Literal["concept", "concept_strict"]
    kind: str
    components_before: dict[str, str]
    components: dict[str, str]
    judge: str | None
    judges_not_run: list[str]

    @property
    def what(self) -> str:
        return whom_of(self.kind)
