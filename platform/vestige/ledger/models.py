from datetime import UTC

from django.db import models

from vestige.accounts.models import User
from vestige.ledger.chain import Fields


class Entry(models.Model):
    """Holds no personal data, so erasure never has to touch it. Triggers refuse any change."""

    sequence = models.PositiveBigIntegerField(primary_key=True)
    at = models.DateTimeField()
    action = models.CharField(max_length=60)
    actor = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    case_id = models.UUIDField(null=True, db_index=True)
    # Canonical JSON as text: a database's own JSON type may rewrite numbers.
    details = models.TextField()
    previous = models.CharField(max_length=64, unique=True)
    sha256 = models.CharField(max_length=64)

    class Meta:
        ordering = ["sequence"]
        indexes = [models.Index(fields=["action", "actor"], name="by_action")]

    def __str__(self) -> str:
        return f"{self.sequence} {self.action}"

    @property
    def fields(self) -> Fields:
        return {
            "sequence": self.sequence,
            "at": self.at.astimezone(UTC).isoformat(timespec="microseconds"),
            "action": self.action,
            "actor": self.actor_id,
            "case": str(self.case_id) if self.case_id else None,
            "details": self.details,
            "previous": self.previous,
            "sha256": self.sha256,
        }
