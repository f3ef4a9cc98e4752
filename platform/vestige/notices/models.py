import uuid
from typing import Self

from django.db import models
from django.db.models import Q
from django.utils import timezone
from pydantic import BaseModel, ValidationError

from vestige.cases.models import Case
from vestige.certificates.models import Certificate
from vestige.gallery.vault import Shelf, Vault
from vestige.notices.postscripts import on_completion, on_finding_nothing, on_rebuilding


class Kind(models.TextChoices):
    ACKNOWLEDGEMENT = "acknowledgement", "Acknowledgement"
    PROOF_NEEDED = "proof_needed", "Request for proof of identity"
    PHOTOS_NEEDED = "photos_needed", "Request for photos"
    EXTENSION = "extension", "Extension"
    NEW_DEADLINE = "new_deadline", "New deadline"
    NEW_ADDRESS = "new_address", "Corrected address"
    HOLD = "hold", "Legal hold"
    HOLD_LIFTED = "hold_lifted", "Legal hold lifted"
    RESTRICTION = "restriction", "Restriction"
    RESTRICTION_LIFTING = "restriction_lifting", "Restriction to be lifted"
    INTERIM = "interim", "Interim statement"
    PENDING = "pending", "Erasure pending"
    NEW_DAY = "new_day", "New day for replacing the model"
    COMPLETED = "completed", "Erasure completed"
    REBUILT = "rebuilt", "The adjusted model is replaced"
    PARTIAL = "partial", "Erasure in part"
    REFUSAL = "refusal", "Refusal"
    NOT_FOUND = "not_found", "No record found"
    DUPLICATE = "duplicate", "Duplicate"
    ERASED_BEFORE = "erased_before", "Already erased"
    REOPENED = "reopened", "Opened again"
    WITHDRAWAL = "withdrawal", "Withdrawal"
    CLOSED = "closed", "Closed without proof of identity"
    RECIPIENTS = "recipients", "List of recipients"
    REVOKED = "revoked", "Certificate revoked"
    NEW_MODEL = "new_model", "To a recipient: replace the model"

    @property
    def is_neutral(self) -> bool:
        """Whether it can go to somebody unproved, since it says nothing of what is held."""
        return self in (
            *(Kind.ACKNOWLEDGEMENT, Kind.PROOF_NEEDED, Kind.EXTENSION, Kind.REFUSAL),
            *(Kind.DUPLICATE, Kind.WITHDRAWAL, Kind.CLOSED, Kind.NEW_DEADLINE, Kind.NEW_ADDRESS),
            Kind.REOPENED,
        )


OUTCOMES = (
    *(Kind.COMPLETED, Kind.PARTIAL, Kind.REFUSAL),
    *(Kind.NOT_FOUND, Kind.WITHDRAWAL, Kind.ERASED_BEFORE),
)
# These speak of a request that is still open.
ON_THE_WAY = (
    *(Kind.ACKNOWLEDGEMENT, Kind.PROOF_NEEDED, Kind.PHOTOS_NEEDED, Kind.EXTENSION),
    *(Kind.NEW_DEADLINE, Kind.HOLD, Kind.HOLD_LIFTED, Kind.INTERIM, Kind.PENDING, Kind.NEW_DAY),
    *(Kind.DUPLICATE, Kind.REOPENED),
)
# These say by when the request will be answered.
WITH_THE_DEADLINE = (
    *(Kind.ACKNOWLEDGEMENT, Kind.EXTENSION, Kind.NEW_DEADLINE),
    *(Kind.DUPLICATE, Kind.REOPENED),
)

# These rest on a certificate.
CERTIFYING = (Kind.COMPLETED, Kind.REBUILT, Kind.ERASED_BEFORE)

_POSTSCRIPTS = {
    Kind.COMPLETED.value: on_completion,
    Kind.ERASED_BEFORE.value: on_completion,
    Kind.REBUILT.value: on_rebuilding,
    Kind.NOT_FOUND.value: on_finding_nothing,
}


class Letter(BaseModel):
    to: str
    subject: str
    body: str


class Notices(models.QuerySet["Notice"]):
    def revoked(self) -> Self:
        """It follows from the revocation and is not stored, so no restore can undo it."""
        revoked = Certificate.objects.filter(revoked_at__isnull=False).values("case")
        covered = revoked.union(Case.objects.filter(joined_to__in=revoked).values("id"))
        return self.filter(kind__in=CERTIFYING, sent_at=None, case__in=covered)

    def standing(self) -> Self:
        """Those that went out, or still may."""
        timely = self.exclude(sent_at=None, lapses_on__lte=timezone.localdate())
        return timely.exclude(id__in=Notice.objects.revoked().values("id"))

    def waiting(self) -> Self:
        return self.standing().filter(sent_at=None)

    def lapse(self) -> None:
        self.waiting().update(lapses_on=timezone.localdate())


class Notice(models.Model):
    """Its words lie in the request's encrypted file."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    case = models.ForeignKey(Case, on_delete=models.CASCADE, related_name="notices")
    kind = models.CharField(max_length=30, choices=Kind)
    created_at = models.DateTimeField(auto_now_add=True)
    # Null if somebody must send it by hand.
    next_try_at = models.DateTimeField(null=True)
    tries = models.PositiveSmallIntegerField(default=0)
    sent_at = models.DateTimeField(null=True)
    # The day that it tells them to expect something by.
    promises = models.DateField(null=True)
    # From this day it is out of date, and is no longer sent.
    lapses_on = models.DateField(null=True)

    objects = Notices.as_manager()

    class Meta:
        ordering = ["created_at"]
        indexes = [
            models.Index(
                fields=["next_try_at"],
                condition=Q(sent_at=None, next_try_at__isnull=False),
                name="to_mail",
            ),
            models.Index(
                fields=["created_at", "next_try_at", "sent_at", "lapses_on"],
                condition=Q(sent_at=None, next_try_at=None),
                name="to_send_by_hand",
            ),
        ]

    def __str__(self) -> str:
        return self.get_kind_display()

    @property
    def is_revoked(self) -> bool:
        if self.kind not in CERTIFYING or self.sent_at:
            return False
        issued = Certificate.objects.filter(case=self.case.dealt_with_under)
        return issued.exclude(revoked_at=None).exists()

    @property
    def is_withdrawn(self) -> bool:
        has_lapsed = self.lapses_on is not None and self.lapses_on <= timezone.localdate()
        return self.is_revoked or (has_lapsed and not self.sent_at)

    @property
    def was_mailed(self) -> bool:
        return bool(self.sent_at and self.next_try_at)

    @property
    def is_by_hand(self) -> bool:
        return not (self.sent_at or self.next_try_at or self.is_withdrawn)

    @property
    def letter(self) -> Letter | None:
        """As it reads today. None once the request has had its details purged."""
        if (letter := self.as_written) and (postscript := _POSTSCRIPTS.get(self.kind)):
            lines = postscript(self.case.dealt_with_under)
            letter.body += "".join(f"\n\nP.S. {line}" for line in lines)
        return letter

    @property
    def as_written(self) -> Letter | None:
        try:
            return Letter.model_validate_json(self._vault.find(f"notice-{self.id}") or "")
        except ValidationError:
            return None

    def keep(self, letter: Letter) -> None:
        self._vault.write(f"notice-{self.id}", letter.model_dump_json().encode())

    @property
    def _vault(self) -> Vault:
        return Vault(self.case_id, Shelf.CASES)


class Wording(models.Model):
    """The organisation's own words for a kind of notice."""

    kind = models.CharField(primary_key=True, max_length=30, choices=Kind)
    subject = models.CharField(max_length=200)
    body = models.TextField()

    def __str__(self) -> str:
        return self.get_kind_display()
