import json
import uuid
from functools import cached_property
from typing import Annotated, Self

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone
from pydantic import Field, TypeAdapter

from audits.concept.report import ConceptReport
from audits.face.report import FaceReport
from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.registry.models import ModelVersion

Content = Annotated[FaceReport | ConceptReport, Field(discriminator="format")]
_CONTENT = TypeAdapter[FaceReport | ConceptReport](Content)


class Reports(models.QuerySet["AuditReport"]):
    def accepted(self) -> Self:
        accepted = self.filter(
            review__decision__in=[Review.Decision.ACCEPT, Review.Decision.QUALIFY]
        )
        return accepted.exclude(candidate__state=ModelVersion.State.REJECTED)


class AuditReport(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    case = models.ForeignKey(Case, on_delete=models.PROTECT, related_name="reports")
    attempt = models.PositiveIntegerField()
    # Which audit of that attempt's model it is.
    run = models.PositiveIntegerField(default=1)
    candidate = models.ForeignKey(ModelVersion, on_delete=models.PROTECT, related_name="+")
    erasure = models.JSONField()
    body = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)

    objects = Reports.as_manager()

    class Meta:
        ordering = ["created_at"]

    def __str__(self) -> str:
        return f"Attempt {self.attempt}" + f", audit {self.run}" * (self.run > 1)

    def get_absolute_url(self) -> str:
        return reverse("report", args=[self.id])

    @cached_property
    def content(self) -> FaceReport | ConceptReport:
        return _CONTENT.validate_python(self.body)

    @property
    def warnings(self) -> list[str]:
        """What the method said of its own work. The certificate prints it."""
        return list(self.erasure["warnings"])

    def as_json(self) -> bytes:
        whole = {"warnings": self.warnings} | self.content.model_dump(mode="json")
        return json.dumps(whole, indent=1, ensure_ascii=False).encode()

    @property
    def awaits_review(self) -> bool:
        is_candidate = self.candidate.state == ModelVersion.State.CANDIDATE
        return is_candidate and not Review.objects.filter(report=self).exists()


class Review(models.Model):
    class Decision(models.TextChoices):
        ACCEPT = "accept", "Accepted"
        QUALIFY = "qualify", "Accepted with an exception"
        AGAIN = "again", "To be run again"
        REJECT = "reject", "Rejected"

    report = models.OneToOneField(AuditReport, on_delete=models.PROTECT, related_name="review")
    auditor = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    decision = models.CharField(max_length=20, choices=Decision)
    reason = models.TextField(blank=True)
    decided_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(decision="accept") | ~Q(reason=""), name="exceptions_have_a_reason"
            )
        ]

    def __str__(self) -> str:
        return self.get_decision_display()

    @property
    def is_exception(self) -> bool:
        return self.decision == Review.Decision.QUALIFY


class Exports(models.QuerySet["AuditExport"]):
    def at_large(self) -> Self:
        return self.filter(downloaded_at__isnull=False, deleted_at=None)

    def to_download(self) -> Self:
        waiting = self.filter(downloaded_at=None, expires_at__gt=timezone.now())
        return waiting.filter(report__review=None, report__candidate__state="candidate")

    def taken_up(self) -> Self:
        """Their auditor has repeated that audit, or still can."""
        return self.filter(Q(downloaded_at__isnull=False) | Q(expires_at__gt=timezone.now()))

    def to_delete(self) -> Self:
        """Copies that have served their purpose, or whose time has run out."""
        is_over = Q(expires_at__lte=timezone.now()) | Q(report__review__isnull=False)
        return self.at_large().filter(is_over | ~Q(report__candidate__state="candidate"))


class AuditExport(models.Model):
    """One auditor's leave to download what an audit was run on."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    report = models.ForeignKey(AuditReport, on_delete=models.PROTECT, related_name="exports")
    auditor = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    expires_at = models.DateTimeField()
    downloaded_at = models.DateTimeField(null=True)
    deleted_at = models.DateTimeField(null=True)

    objects = Exports.as_manager()

    def __str__(self) -> str:
        return f"the audit of {self.report.case}"

    @property
    def is_available(self) -> bool:
        return self.expires_at > timezone.now() and self.report.awaits_review
