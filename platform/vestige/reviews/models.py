import uuid
from functools import cached_property

from django.db import models
from django.db.models import Q
from django.urls import reverse

from audits.face.report import FaceReport
from vestige.accounts.models import User
from vestige.cases.models import ErasureRequest
from vestige.registry.models import ModelVersion


class AuditReport(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    case = models.ForeignKey(ErasureRequest, on_delete=models.PROTECT, related_name="reports")
    attempt = models.PositiveIntegerField()
    candidate = models.ForeignKey(ModelVersion, on_delete=models.PROTECT, related_name="+")
    erasure = models.JSONField()
    body = models.JSONField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["created_at"]

    def __str__(self) -> str:
        return f"Audit of attempt {self.attempt}"

    def get_absolute_url(self) -> str:
        return reverse("report", args=[self.id])

    @cached_property
    def content(self) -> FaceReport:
        return FaceReport.model_validate(self.body)


class Review(models.Model):
    class Decision(models.TextChoices):
        ACCEPT = "accept", "Accepted"
        QUALIFY = "qualify", "Accepted with an exception"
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
