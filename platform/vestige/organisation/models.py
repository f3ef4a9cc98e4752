from django.conf import settings
from django.db import models

from vestige.core import stored_secrets

SECRET = "secret of a connector"


class Organisation(models.Model):
    """There is one row at most."""

    name = models.CharField(max_length=100)
    contact = models.EmailField(blank=True)
    authority = models.CharField(max_length=200, blank=True)
    details_days = models.PositiveSmallIntegerField(default=30)
    requires_second_factor = models.BooleanField(default=False)
    has_public_form = models.BooleanField(default=True)
    # Its word that it keeps none of the folders and archives that photos were imported from.
    keeps_no_imports = models.BooleanField(default=False)
    # The retention schedule.
    days_after_leaving = models.PositiveSmallIntegerField(null=True)
    days_after_last_visit = models.PositiveSmallIntegerField(null=True)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def current(cls) -> "Organisation":
        current = cls.objects.filter(pk=1).first() or cls(pk=1)
        current.name = current.name or settings.ORGANISATION
        return current


class Way(models.TextChoices):
    """How somebody is erased from an outside system, and so who confirms it."""

    STAFF = "staff", "By hand"
    ITSELF = "itself", "It confirms by the API"
    COMPREFACE = "compreface", "CompreFace"
    REKOGNITION = "rekognition", "Amazon Rekognition"
    SIGNED_CALL = "signed_call", "Signed calls"
    SQL_TABLE = "sql_table", "A PostgreSQL table"
    TRAINING_SET = "training_set", "A training set"
    CHECKPOINTS = "checkpoints", "A folder of checkpoints"


# These hold the owner's own files, and recognise nobody.
FILE_STORES = (Way.TRAINING_SET, Way.CHECKPOINTS)


class Site(models.Model):
    """Whatever belongs to it has its name."""

    name = models.CharField(primary_key=True, max_length=100)

    def __str__(self) -> str:
        return self.name


class OutsideSystem(models.Model):
    """Another place that may hold faces. Each erasure at its site gets a task for it."""

    name = models.CharField(max_length=100, unique=True)
    instructions = models.TextField(blank=True)
    way = models.CharField(max_length=20, choices=Way, default=Way.STAFF)
    site = models.CharField(max_length=100, blank=True)
    # What its connector needs.
    address = models.TextField(blank=True)
    details = models.JSONField(default=dict)
    sealed_secret = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name

    @property
    def warning(self) -> str:
        """From when it was connected."""
        return str(self.details.get("warning", ""))

    @property
    def secret(self) -> str:
        return stored_secrets.unseal(SECRET, self.sealed_secret)
