"""What a certificate says. The PDF is rendered from this, and carries it as JSON."""

from datetime import date, datetime
from typing import Any, Literal, Self
from uuid import UUID

from pydantic import ModelWrapValidatorHandler, computed_field, model_validator

from audits.findings import Finding, Record, Result, required_by
from audits.stores import Place
from unlearning.methods import Grade
from vestige.cases.deadlines import RETENTION_SCHEDULE, Regime
from vestige.cases.plan import DATA_ONLY, Declaration, Search
from vestige.certificates.stated_copies import ClearedSystem, DeployedCopy, HeldVersion
from vestige.certificates.stated_erasures import (
    ErasedGenerator,
    ErasedModel,
    ErasedRecogniser,
    Erasure,
    ReviewOutcome,
    earned_grade,
)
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
