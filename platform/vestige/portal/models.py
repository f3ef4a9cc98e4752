from django.db import models


class Submission(models.Model):
    """A form that waits for its code. What was entered lies in the vault, under the same id."""

    id = models.UUIDField(primary_key=True)
    created_at = models.DateTimeField(auto_now_add=True)
    # Keyed hashes, to limit how many codes one address gets and one visitor asks for.
    email_key = models.CharField(max_length=64, db_index=True)
    visitor_key = models.CharField(max_length=64, db_index=True)
    code_key = models.CharField(max_length=64)
    tries = models.PositiveSmallIntegerField(default=0)
    regime = models.CharField(max_length=20)
    ground = models.CharField(max_length=20)

    def __str__(self) -> str:
        return f"Submission {self.id}"
