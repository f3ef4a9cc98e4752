import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone

from vestige.accounts.models import User
from vestige.core import stored_secrets

SECRET = "secret of a webhook"


class Webhook(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    url = models.TextField()
    # Empty for all of them, later ones included.
    types = models.JSONField(default=list)
    sealed_secret = models.TextField()
    sealed_old_secret = models.TextField(blank=True)
    old_secret_ends_at = models.DateTimeField(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    # The last ledger entry that has been put in its outbox, or passed over.
    sequence = models.PositiveBigIntegerField()

    def __str__(self) -> str:
        return f"webhook {self.id}"

    @property
    def secret(self) -> str:
        return stored_secrets.unseal(SECRET, self.sealed_secret)

    @property
    def signing_secrets(self) -> list[str]:
        if self.old_secret_ends_at and self.old_secret_ends_at > timezone.now():
            return [self.secret, stored_secrets.unseal(SECRET, self.sealed_old_secret)]
        return [self.secret]


class Delivery(models.Model):
    """A message in the outbox. It names nobody. Without a webhook, it is an OpenDSR callback."""

    class State(models.TextChoices):
        WAITING = "waiting"
        DELIVERED = "delivered"
        FAILED = "failed"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    webhook = models.ForeignKey(
        Webhook, null=True, on_delete=models.CASCADE, related_name="deliveries"
    )
    url = models.TextField()
    origin = models.CharField(max_length=300)
    type = models.CharField(max_length=60)
    message_id = models.CharField(max_length=60)
    body = models.TextField()
    # It is not sent while that one waits.
    follows = models.ForeignKey("self", null=True, on_delete=models.SET_NULL, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    state = models.CharField(max_length=20, choices=State, default=State.WAITING)
    next_try_at = models.DateTimeField(default=timezone.now)
    tries = models.PositiveSmallIntegerField(default=0)
    # When each try was made, and what came of it.
    log = models.JSONField(default=list)

    class Meta:
        indexes = [
            models.Index(
                fields=["origin", "next_try_at"], condition=Q(state="waiting"), name="to_deliver"
            ),
            models.Index(fields=["created_at", "id"], name="deliveries_by_age"),
        ]

    def __str__(self) -> str:
        return self.message_id
