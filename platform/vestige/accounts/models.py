from django.contrib.auth.models import AbstractUser
from django.db import models

from vestige.accounts.duties import Duty, Role
from vestige.errors import NotAllowedError


class User(AbstractUser):
    role = models.CharField(max_length=20, choices=Role, default=Role.VIEWER)
    name = models.CharField(max_length=100, blank=True)
    reminded_on = models.DateField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name or self.username

    def may(self, duty: Duty) -> bool:
        return self.is_active and self.role in duty.roles

    def require(self, duty: Duty) -> None:
        if not self.may(duty):
            raise NotAllowedError(f"Only {duty.holders} may {duty.wording}.")


class ApiKey(models.Model):
    """Acts as its user. Only its hash is kept."""

    user = models.OneToOneField(User, on_delete=models.CASCADE)
    sha256 = models.CharField(max_length=64, unique=True)
    issued_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"API key {self.pk}"
