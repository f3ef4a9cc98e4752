import uuid

from django.db import models

from vestige.accounts.models import User
from vestige.jobs.models import Job


class Upload(models.Model):
    """A file on its way from a browser to a worker. Its pieces lie encrypted in the vault."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    user = models.ForeignKey(User, on_delete=models.PROTECT, related_name="+")
    size = models.PositiveBigIntegerField()
    touched_at = models.DateTimeField(auto_now=True)
    job = models.ForeignKey(Job, null=True, on_delete=models.PROTECT, related_name="+")

    def __str__(self) -> str:
        return f"upload {self.id.hex[:8]}"
