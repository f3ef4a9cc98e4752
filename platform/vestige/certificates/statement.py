"""What a certificate says. The PDF is rendered from this, and carries it as JSON."""

from datetime import date, datetime
from typing import Literal, Self
from uuid import UUID

from pydantic import model_validator

from audits.findings import MODEL_POLICIES, POLICIES, Figure, Finding, Record, Result, overall
from vestige.cases.deadlines import Regime
from vestige.cases.plan import DATA_ONLY, Declaration, Search
from vestige.reviews.presentation import FindingRow, finding_rows

ATTACHMENT_NAME = "certificate.json"

KeyOrigin = Literal["generated", "pkcs12", "pkcs11"]

STORE_LIMITS = (
    "Backups were not opened: the keys to the person's part of them were destroyed. Snapshots "
    "were not searched, and only declared ones were waited for. Freed disk blocks are not covered.",
    "Deployments and outside systems answered for themselves. Their own models, logs and backups "
    "are not ours to change or search. Copies not on record are not covered.",
)
RECORD_LIMITS = (
    "The search for a second enrolment can miss a poor photo, and a face that is not the main one.",
    "Whether we trained a model on the person is as declared, not as measured. If a model or its "
    "base began as somebody else's, who was in that earlier training is unknown.",
)


class ErasedModel(Record):
    name: str
    version: int
    before_sha256: str
    after_sha256: str
    method: str
    attempts: int
    audits: int
    changed_layers: list[str]
    metric: str
    threshold: float
    search: Literal["1:1", "1:N"]
    verification: dict[str, Figure]
    people_to_enrol_again: int
    notes: list[str]
    # Before the signing, but after this version's release.
    is_trained_anew: bool = False


class ReviewOutcome(Record):
    auditor: str
    decision: Literal["accept", "qualify"]
    reason: str
    decided_at: datetime
    exported_to: list[str]


class ErasedGenerator(Record):
    """The two hashes are of ZIP files, and `components` are those within the released one."""

    name: str
    version: int
    kind: str
    before_sha256: str
    after_sha256: str
    components_before: dict[str, str]
    components: dict[str, str]
    method: str
    attempts: int
    audits: int
    judge: str | None
    judges_not_run: list[str]
    policy: Literal["concept", "concept_strict"]
    findings: dict[str, Finding]
    review: ReviewOutcome
    notes: list[str]

    @model_validator(mode="after")
    def _follows_from_findings(self) -> Self:
        _check_passed(self.findings, POLICIES[self.policy], self.review)
        return self


class DeployedCopy(Record):
    """A deployment, and the file that it confirmed. A build's `sha256` is not its version's."""

    name: str
    kind: str
    model: str
    version: int
    sha256: str


class ClearedSystem(Record):
    """An outside system. Only a connector counts the `records` that it found and deleted."""

    name: str
    outcome: Literal["erased", "nothing"]
    confirmed_by: Literal["staff", "itself", "compreface", "rekognition", "signed_call"]
    confirmed_at: datetime
    records: int
    searched_by: list[Literal["identifier", "similar_identifiers", "face"]] = []

    @property
    def how(self) -> str:
        """For page one."""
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


class Signature(Record):
    key: KeyOrigin
    fingerprint: str
    is_timestamped: bool
    container_sha256: str


class Statement(Record):
    """`policy`, `findings` and `review` are of the stores and the recogniser.

    `search` is null for somebody who had no record, and was erased from generators alone.
    """

    format: Literal["vestige.certificate"] = "vestige.certificate"
    version: Literal[1] = 1
    organisation: str
    request_id: UUID
    reference: str
    regime: str
    subject_hash: str
    received: date
    due: date
    issued_at: datetime
    approved_by: str
    policy: str
    opinion: Literal["unqualified", "qualified"]
    findings: dict[str, Finding]
    declarations: list[Declaration]
    search: Search | None
    erased_model: ErasedModel | None
    review: ReviewOutcome | None
    erased_generators: list[ErasedGenerator]
    untested_generators: list[str]
    deployments: list[DeployedCopy]
    outside_systems: list[ClearedSystem]
    held_versions: list[HeldVersion]
    base_models: list[str] = []
    has_identifier: bool = True
    details_kept_until: date
    limits: list[str]
    ledger_sequence: int
    ledger_sha256: str
    ledger_key: str
    verify_url: str
    signature: Signature

    @property
    def right(self) -> str:
        return Regime(self.regime).right

    @property
    def required(self) -> tuple[str, ...]:
        return ("stores", *POLICIES[self.policy])

    @property
    def reviews(self) -> list[ReviewOutcome]:
        return [*filter(None, [self.review]), *(g.review for g in self.erased_generators)]

    @property
    def exceptions(self) -> list[str]:
        return [review.reason for review in self.reviews if review.decision == "qualify"]

    @property
    def claims_unlinked(self) -> bool:
        return "unlinked" in self.findings and self.findings["unlinked"].result is Result.PASS

    @property
    def unerased(self) -> list[Declaration]:
        """Versions that may have learnt from the person, of models that nobody was erased from."""
        erased = self.erased_model and self.erased_model.name
        return [each for each in self.declarations if each.may_hold and each.model != erased]

    @property
    def failed(self) -> list[Finding]:
        each = [self.findings, *(generator.findings for generator in self.erased_generators)]
        return [f for findings in each for f in findings.values() if f.result is Result.FAIL]

    @model_validator(mode="after")
    def _opinion_follows_from_findings(self) -> Self:
        """The last guard against a false certificate, applied on issue and on verification."""
        if self.policy not in (DATA_ONLY, *MODEL_POLICIES):
            raise ValueError("The policy is unknown.")
        if "stores" not in self.findings or self.findings["stores"].result is not Result.PASS:
            raise ValueError("No certificate is issued unless the stores finding passes.")
        if POLICIES[self.policy] and not (self.erased_model and self.review):
            raise ValueError("A policy for a model needs an erased model and a review.")
        if not (self.search or self.erased_generators):
            raise ValueError("There was neither a record nor a generator to erase from.")
        _check_passed(self.findings, self.required, self.review)
        if (self.opinion == "qualified") != bool(self.exceptions):
            raise ValueError("The opinion is qualified exactly when an exception was accepted.")
        return self


def _check_passed(
    findings: dict[str, Finding], required: tuple[str, ...], review: ReviewOutcome | None
) -> None:
    is_excepted = review is not None and review.decision == "qualify"
    if not is_excepted and overall(findings, required) is not Result.PASS:
        raise ValueError("A required finding did not pass, and no exception was accepted.")


def statement_rows(statement: Statement) -> list[FindingRow]:
    rows = finding_rows(statement.findings, statement.required)
    for generator in statement.erased_generators:
        rows += finding_rows(generator.findings, POLICIES[generator.policy], generator.name)
    return rows


def failed_rows(statement: Statement) -> list[FindingRow]:
    """Page one prints each of them in red, whether or not the policy requires it."""
    return [row for row in statement_rows(statement) if row.finding.result is Result.FAIL]
