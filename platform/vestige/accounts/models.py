from typing import Self

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models import Q
from django.utils import timezone

from vestige.accounts.duties import Duty, Role
from vestige.accounts.scopes import DUTY_OF, Scope
from vestige.core.errors import NotAllowedError

CALLS_A_MINUTE = 10_000


class User(AbstractUser):
    role = models.CharField(max_length=20, choices=Role, default=Role.VIEWER)
    name = models.CharField(max_length=100, blank=True)
    reminded_on = models.DateField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name or self.username

    @classmethod
    def staff(cls) -> "models.QuerySet[User]":
        return cls.objects.exclude(role=Role.SYSTEM)

    @property
    def is_system(self) -> bool:
        return self.role == Role.SYSTEM

    def may(self, duty: Duty) -> bool:
        return self.is_active and self.role in duty.roles

    def require(self, duty: Duty) -> None:
        if not self.may(duty):
            raise NotAllowedError(f"Only {duty.holders} may {duty.wording}.")


class ApiKeys(models.QuerySet["ApiKey"]):
    def usable(self) -> Self:
        unexpired = Q(expires_at=None) | Q(expires_at__gt=timezone.now())
        return self.filter(unexpired, revoked_at=None, user__is_active=True)


class ApiKey(models.Model):
    """Acts as its user, within its scopes. Only its hash is kept."""

    user = models.ForeignKey(User, on_delete=models.CASCADE)
    name = models.CharField(max_length=100, default="")
    scopes = models.JSONField(default=list)
    sha256 = models.CharField(max_length=64, unique=True)
    # Its last characters, to tell it from the others.
    ending = models.CharField(max_length=4, default="")
    issued_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True)
    revoked_at = models.DateTimeField(null=True)
    calls_a_minute = models.PositiveIntegerField(default=CALLS_A_MINUTE)
    # The minute in which it was last used, and how many of that minute's calls are spoken for.
    used_at = models.DateTimeField(null=True)
    calls = models.PositiveIntegerField(default=0)

    objects = ApiKeys.as_manager()

    def __str__(self) -> str:
        return f"API key {self.pk}"

    def allows(self, scope: Scope) -> bool:
        """A change of its user's role takes effect at once."""
        return scope in self.scopes and (scope not in DUTY_OF or self.user.may(DUTY_OF[scope]))
