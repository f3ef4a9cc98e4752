from django.conf import settings
from django.db import models


class Organisation(models.Model):
    """There is one row at most."""

    name = models.CharField(max_length=100)
    contact = models.EmailField(blank=True)
    authority = models.CharField(max_length=200, blank=True)
    details_days = models.PositiveSmallIntegerField(default=30)
    requires_second_factor = models.BooleanField(default=False)
    has_public_form = models.BooleanField(default=True)

    def __str__(self) -> str:
        return self.name

    @classmethod
    def current(cls) -> "Organisation":
        return cls.objects.filter(pk=1).first() or cls(pk=1, name=settings.ORGANISATION)


class OutsideSystem(models.Model):
    """A place that Vestige cannot reach. Every erasure gets a task for it."""

    name = models.CharField(max_length=100, unique=True)
    instructions = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name
