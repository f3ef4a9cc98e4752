from django.db import models
from django.utils import timezone


class Answered(models.Model):
    """What an idempotency key led to. It holds keyed hashes and an id, and no part of a body."""

    key = models.CharField(primary_key=True, max_length=64)
    call_key = models.CharField(max_length=64)
    at = models.DateTimeField(default=timezone.now, db_index=True)
    status = models.PositiveSmallIntegerField(default=0)
    result_model = models.CharField(max_length=60, blank=True)
    result_id = models.CharField(max_length=60, blank=True)

    def __str__(self) -> str:
        return self.key
