"""What a certificate says. The PDF is rendered from this, and carries it as JSON."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import Any, Literal, Self
from uuid import UUID

from pydantic import ModelWrapValidatorHandler, computed_field, model_validator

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
from audits.stores import Place
from unlearning.methods import FACE_METHODS, Grade, method_named
from vestige.cases.deadlines import RETENTION_SCHEDULE, Regime
from vestige.cases.plan import DATA_ONLY, Declaration, Search, SetGaps
from vestige.core.errors import InputError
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
    "The search for a second enrolment can miss a poor photo, or a small face.",
    "Whether we trained a model on the person is as declared, not as measured. If a model or its "
    "base began as somebody else's, who was in that earlier training is unknown.",
)


def headline(
    grade: Grade,
    *,
    has_exceptions: bool,
    is_data_left: bool = False,
    is_doubted: bool = False,
    is_to_the_person: bool = True,
) -> str:
    """In place of `opinion`, whose "unqualified" a lay reader takes for the bad result."""
    if grade is Grade.ADJUSTED:
        exceptions = ", with exceptions" * has_exceptions
        data = f"{'Your' if is_to_the_person else 'The'} data is erased"
        data += ", with exceptions" * is_data_left
        doubt = ". This is now in doubt" * is_doubted
        return f"{data}. The model was adjusted{exceptions}, and not rebuilt{doubt}"
    has_exceptions |= is_data_left
    exceptions = ", with exceptions" * has_exceptions
    word = ", on the organisation's word for the model" * (grade is Grade.DECLARED)
    doubt = f", {'and' if has_exceptions else 'but'} now in doubt" * is_doubted
    return f"Erased{word}{exceptions}{doubt}"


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


class Signature(Record):
    key: KeyOrigin
    fingerprint: str
    is_timestamped: bool
    container_sha256: str


class Statement(Record):
    """`findings` are of the stores and `erased_model`, the first recogniser. So are `policy` and
    `review`. Any more recognisers are in `further_models`.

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
    further_models: list[ErasedRecogniser] = []
    erased_generators: list[ErasedGenerator]
    untested_generators: list[str]
    deployments: list[DeployedCopy]
    outside_systems: list[ClearedSystem]
    held_versions: list[HeldVersion]
    base_models: list[str] = []
    # The hashes of the weights that deployments and folders of checkpoints had.
    weights_elsewhere: list[str] = []
    has_identifier: bool = True
    had_photos: bool = True
    # Recognisers that may have learnt from the person, and of which no training set is said to be.
    without_training_set: list[str] = []
    # Models of the same kind, of which no checkpoint is said to be kept.
    without_checkpoints: list[str] = []
    # Photos of theirs were imported, from files that are said not to be kept.
    is_import_declared_gone: bool = False
    # Nobody asked for it: their data fell due under the retention schedule.
    is_retention: bool = False
    # Systems that were not asked, since the person has no identifier to ask for.
    unasked_systems: list[str] = []
    # Those whose systems were asked. Null if all were.
    sites: list[str] | None = None
    details_kept_until: date
    limits: list[str]
    ledger_sequence: int
    ledger_sha256: str
    ledger_key: str
    verify_url: str
    signature: Signature

    @property
    def right(self) -> str:
        return RETENTION_SCHEDULE if self.is_retention else Regime(self.regime).right

    @property
    def grades(self) -> dict[str, Grade]:
        """By name, of each model that ever held the person."""
        found = dict.fromkeys(self.replaced, Grade.DECLARED)
        for erasure in self.erasures:
            earned = earned_grade(erasure.method, erasure.findings)
            found[erasure.name] = Grade.weakest(erasure.grade, earned)
        adjusted = (each.model for each in self.declarations if each.is_only_adjusted)
        return found | dict.fromkeys(adjusted, Grade.ADJUSTED)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def grade(self) -> Grade:
        """That of the weakest model, on the day of issue."""
        return Grade.weakest(*self.grades.values())

    @property
    def has_exceptions(self) -> bool:
        return bool(self.failed) or self.opinion == "qualified"

    @property
    def is_data_left(self) -> bool:
        """Whether something stays that is likely to hold the person."""
        is_still_held = self.search is None and any(not x.is_near_miss for x in self.unerased)
        return is_still_held or any(each.gaps.unread for each in self.training_sets)

    @property
    def headline(self) -> str:
        return headline(
            self.grade, has_exceptions=self.has_exceptions, is_data_left=self.is_data_left
        )

    @property
    def is_disk_uninspected(self) -> bool:
        """As with a hosted database."""
        return Place.VECTOR_FILES not in self.findings["stores"].figures

    @property
    def erased_models(self) -> list[ErasedRecogniser]:
        if self.erased_model is None:
            return self.further_models
        findings = {name: each for name, each in self.findings.items() if name != "stores"}
        own = {"policy": self.policy, "findings": findings, "review": self.review}
        first = ErasedRecogniser.model_validate(dict(self.erased_model) | own)
        return [first, *self.further_models]

    @property
    def erasures(self) -> list[Erasure]:
        return [*self.erased_models, *self.erased_generators]

    @property
    def reviews(self) -> list[ReviewOutcome]:
        return [erasure.review for erasure in self.erasures]

    @property
    def exceptions(self) -> list[str]:
        return [review.reason for review in self.reviews if review.decision == "qualify"]

    @property
    def unerased(self) -> list[Declaration]:
        """Versions that may have learnt from the person, of models that nobody was erased from."""
        erased = {erasure.name for erasure in self.erasures}
        return [each for each in self.declarations if each.may_hold and each.model not in erased]

    @property
    def replaced(self) -> list[str]:
        """Models in whose place there is now a version that is declared not to hold the person."""
        return sorted({each.model for each in self.unerased}) if self.search else []

    @property
    def training_sets(self) -> list[ClearedSystem]:
        return [each for each in self.outside_systems if each.holds_training_photos]

    @property
    def late_training_sets(self) -> list[ClearedSystem]:
        """Those that held files of the person, and were not known when the models were released."""
        known = self.search.training_sets if self.search else {}
        return [each for each in self.training_sets if each.records and each.name not in known]

    @property
    def checkpoints(self) -> list[ClearedSystem]:
        return [each for each in self.outside_systems if each.holds_checkpoints]

    @property
    def other_systems(self) -> list[ClearedSystem]:
        stores = [*self.training_sets, *self.checkpoints]
        return [each for each in self.outside_systems if each not in stores]

    @property
    def is_replacement_tested(self) -> bool:
        return any(each.trace for each in self.declarations)

    @property
    def rows(self) -> list[FindingRow]:
        """A lone recogniser's go without its name."""
        own = {"stores": self.findings["stores"]} if self.erased_model else self.findings
        rows = finding_rows(own, ["stores"])
        for erasure in self.erasures:
            name = "" if [erasure] == self.erased_models else erasure.name
            rows += finding_rows(
                erasure.findings, required_by(erasure.policy, erasure.findings), name
            )
        return rows

    @property
    def failed(self) -> list[FindingRow]:
        """Page one prints each of them in red, whether or not the policy requires it."""
        return [row for row in self.rows if row.finding.result is Result.FAIL]

    @model_validator(mode="after")
    def _opinion_follows_from_findings(self) -> Self:
        """The last guard against a false certificate, applied on issue and on verification."""
        if "stores" not in self.findings or self.findings["stores"].result is not Result.PASS:
            raise ValueError("No certificate is issued unless the stores finding passes.")
        if self.erased_model is None and (self.policy != DATA_ONLY or self.review):
            raise ValueError("A policy for a model needs an erased model and a review.")
        if not (self.search or self.erased_generators):
            raise ValueError("There was neither a record nor a generator to erase from.")
        # Each erasure checks its own findings.
        if (self.opinion == "qualified") != bool(self.exceptions):
            raise ValueError("The opinion is qualified exactly when an exception was accepted.")
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _grade_follows(cls, given: Any, read: ModelWrapValidatorHandler[Self]) -> Self:
        statement = read(given)
        if isinstance(given, dict) and given.get("grade", statement.grade) != statement.grade:
            raise ValueError("The grade is not that of the weakest model.")
        return statement
