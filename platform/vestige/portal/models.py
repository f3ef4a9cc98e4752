from django.db import models


class Submission(models.Model):
    """A form that waits for its code. What was entered lies in the vault, under the same id."""

    id = models.UUIDField(primary_key=True)
    # When its latest code was made.
    created_at = models.DateTimeField(auto_now_add=True)
    # Keyed hashes, to limit how many codes one address gets and one visitor asks for.
    email_key = models.CharField(max_length=64, db_index=True)
    visitor_key = models.CharField(max_length=64, db_index=True)
    code_key = models.CharField(max_length=64)
    tries = models.PositiveSmallIntegerField(default=0)
    # Of the last code that was entered, so that entering it twice is one try.
    tried_key = models.CharField(max_length=64, blank=True)
    codes_sent = models.PositiveSmallIntegerField(default=1)
    regime = models.CharField(max_length=20)
    ground = models.CharField(max_length=20)

    def __str__(self) -> str:
        return f"Submission {self.id}"


class SentForm(models.Model):
    """A page's form that was sent. Only whoever sends it again can decrypt its answer."""

    key = models.CharField(primary_key=True, max_length=64)
    at = models.DateTimeField(auto_now_add=True, db_index=True)
    # Null while it is being acted on.
    answer = models.BinaryField(null=True)

    def __str__(self) -> str:
        return self.key
