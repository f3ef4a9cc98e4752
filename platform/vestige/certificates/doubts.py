"""How far a certificate can be relied on, as the record now stands. None of it is personal."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from uuid import UUID

from django.conf import settings
from django.db import models
from django.db.models import Max, Q
from django.utils.timezone import localdate

from unlearning.methods import Grade
from vestige.cases.deadlines import worded
from vestige.cases.holders import Copies, Holders
from vestige.certificates.models import Certificate
from vestige.certificates.outcome import Outcome
from vestige.certificates.signing_keys import SigningKeys
from vestige.certificates.stated_erasures import ErasedRecogniser, Erasure
from vestige.certificates.statement import Statement
from vestige.provenance.record import Record
from vestige.registry.models import ModelVersion, Receipt
from vestige.training_sets.sets import TrainingSet

FOUND_LATE = "A copy of a model that may hold the person came to light after it was issued."
CONTRADICTED = (
    "It relies on a declaration that a model had not learnt from the person, and what was "
    "declared since no longer bears that out."
)
HELD_NOW = "A model that is now in use or kept, or a copy of one, may hold the person."
TRAINED_ANEW = "The model was since trained anew, so its link to old templates may be back."
LOOSER_NOW = (
    "The model now matches faces more readily than when it was tested, so old templates may work."
)
GENERATOR_ANEW = "An image generator was since trained anew, so it may draw the person again."
IN_A_TRAINING_SET = "Files that seem to be the person's have since been found in a training set."
KEY_REVOKED = (
    "The key that signed it has been revoked, so the signature alone proves nothing. "
    "Rely only on a file with the SHA-256 that is on record here."
)
_SUCCESSORS = {
    Grade.EXACT: "was trained here without the person",
    Grade.DECLARED: "never learnt from the person, as the organisation declares",
    Grade.ADJUSTED: "comes from a version that was only adjusted to forget the person",
}


class _Present:
    """How things stand now. It is read once, for a whole page of certificates."""

    def __init__(self, certificates: Iterable[Certificate]) -> None:
        self.copies = Copies(certificate.case for certificate in certificates)
        self.version = {(v.model.name, v.number): v for v in self.copies.versions}
        self.revoked_keys = {
            key.fingerprint for key in SigningKeys(settings.HOME).all() if key.revoked_at
        }
        self.received = list(
            Receipt.objects.values_list("version__model", "sha256").annotate(Max("at"))
        )
        indexes = filter(None, (each.details.indexed for each in TrainingSet.all()))
        self.back_in_a_set = {pseudonym for indexed in indexes for pseudonym in indexed.erased}
        self._is_trained_anew = cache(partial(is_trained_anew, record=self.copies.record))

    def is_undone(self, erasure: Erasure) -> bool:
        return self._is_trained_anew(self.version[erasure.name, erasure.version])

    def is_looser(self, erasure: ErasedRecogniser) -> bool:
        profile = self.version[erasure.name, erasure.version].model.profile
        rise = profile["threshold"] - erasure.threshold
        return bool(rise < 0 if erasure.metric == "cosine" else rise > 0)


def _doubts(certificate: Certificate, holders: Holders, now: _Present) -> list[str]:
    statement, case = certificate.content, certificate.case
    concerned = {model.id for model in holders.models}
    assert case.closed_at is not None
    late = (
        sha256 for model, sha256, at in now.received if model in concerned and at > case.closed_at
    )
    found = {
        FOUND_LATE: any(map(holders.may_hold, late)),
        CONTRADICTED: any(map(holders.may_hold, _relied_on(statement, holders, now))),
        HELD_NOW: holders.in_use,
        TRAINED_ANEW: any(now.is_undone(m) for m in statement.erased_models if m.claims_unlinked),
        LOOSER_NOW: any(now.is_looser(m) for m in statement.erased_models if m.claims_unlinked),
        GENERATOR_ANEW: any(map(now.is_undone, statement.erased_generators)),
        IN_A_TRAINING_SET: now.back_in_a_set and now.back_in_a_set & case.pseudonyms(),
        KEY_REVOKED: statement.signature.fingerprint in now.revoked_keys,
    }
    return [doubt for doubt, is_raised in found.items() if is_raised]


def is_trained_anew(released: ModelVersion, record: Record) -> bool:
    """Whether a version has been live since that may lack what this one's erasure did."""
    since = Q(number__gt=released.number) | Q(state=ModelVersion.State.LIVE)
    versions = released.model.versions.filter(since, state__in=ModelVersion.RELEASED)
    kept = {released.id}
    for version in versions.exclude(id=released.id).order_by("number"):
        if version.parent_id not in kept or record.is_trained_anew(version.sha256):
            return True
        kept.add(version.id)
    return False


def _successors(statement: Statement, holders: Holders, now: _Present) -> Iterator[str]:
    """What is known of the version that is in service in place of a tested one."""
    for erasure in statement.erasures:
        model = now.version[erasure.name, erasure.version].model
        live = next(v for v in now.copies.versions if v.model == model and v.state == "live")
        if live.sha256 == erasure.after_sha256:
            continue
        known = "was made from it, by later changes that were not tested for the person"
        if (standing := holders.membership(live.sha256)).may_hold:
            known = "may hold the person"
        elif now.is_undone(erasure):
            known = f"{_SUCCESSORS[standing.grade]}. It was not tested for them"
        yield (
            f"The file of “{model}” that was tested is no longer in service here. Version "
            f"{live.number} is, which dates from {worded(localdate(live.created_at))}. It {known}."
        )


def _relied_on(statement: Statement, holders: Holders, now: _Present) -> Iterator[str]:
    """All the weights of which it says, or implies, that they do not hold the person."""
    yield from (each.sha256 for each in statement.declarations if not each.may_hold)
    yield from statement.base_models
    yield from statement.weights_elsewhere
    yield from (erasure.after_sha256 for erasure in statement.erasures)
    names = {model.name for model in holders.models}
    yield from (copy.sha256 for copy in statement.deployments if copy.model in names)
    for held in statement.held_versions:
        if held.model in names:
            yield now.version[held.model, held.version].sha256


def _present_grade(statement: Statement, holders: Holders) -> Grade:
    """An adjusted model counts until no copy of it is left."""
    if any(each.is_only_adjusted for model in holders.models for each in holders.kept_of(model)):
        return Grade.ADJUSTED
    # The record takes any retraining for exact, but their photos may still be among the others'.
    is_unconfirmed = any(erasure.is_unconfirmed_retraining for erasure in statement.erasures)
    if statement.grade is not Grade.ADJUSTED or is_unconfirmed or holders.in_use:
        return statement.grade
    held_them = (model for model in holders.models if model.name in statement.grades)
    return Grade.weakest(*(each.grade for model in held_them for each in holders.kept_of(model)))


class Level(models.TextChoices):
    """The gravest first."""

    REVOKED = "revoked"
    FAILED = "failed"
    DOUBTED = "doubted"
    QUALIFIED = "qualified"
    CLEAR = "clear"


_BRIEFLY = {
    Grade.EXACT: "Erased",
    Grade.DECLARED: "Erased, as declared",
    Grade.ADJUSTED: "Model adjusted",
}
_ASIDES = {Level.CLEAR: "", Level.DOUBTED: ", but now in doubt"}


@dataclass(frozen=True)
class Standing:
    level: Level
    outcome: Outcome
    successors: Sequence[str] = ()

    @property
    def to_the_person(self) -> Outcome:
        return replace(self.outcome, is_to_the_person=True)

    @property
    def is_rebuilt(self) -> bool:
        """Whether each model that was only adjusted has since given way to one that is not."""
        was_adjusted = self.outcome.statement.grade is Grade.ADJUSTED
        return was_adjusted and self.outcome.grade is not Grade.ADJUSTED

    @property
    def label(self) -> str:
        if self.level is Level.REVOKED:
            return "Certificate revoked"
        return _BRIEFLY[self.outcome.grade] + _ASIDES.get(self.level, ", with exceptions")

    @property
    def tone(self) -> str:
        return "trouble" if self.level is Level.REVOKED else self.outcome.tone


def doubts(certificate: Certificate) -> list[str]:
    return list(standing_of(certificate).outcome.doubts)


def standings_of(certificates: Sequence[Certificate]) -> dict[UUID, Standing]:
    """By request."""
    present = _Present(certificates) if certificates else None
    return {each.case_id: standing_of(each, present) for each in certificates}


def standing_of(certificate: Certificate, present: _Present | None = None) -> Standing:
    statement, now = certificate.content, present or _Present([certificate])
    holders = Holders(certificate.case, now.copies)
    doubted = _doubts(certificate, holders, now)
    grounds = {
        Level.REVOKED: certificate.revoked_at,
        Level.FAILED: statement.failed,
        Level.DOUBTED: doubted,
        Level.QUALIFIED: statement.has_exceptions or statement.is_data_left,
    }
    level = next((level for level, ground in grounds.items() if ground), Level.CLEAR)
    outcome = Outcome(statement, _present_grade(statement, holders), doubted)
    return Standing(level, outcome, list(_successors(statement, holders, now)))
