from django.contrib.auth.models import AbstractUser
from django.db import models

from vestige.errors import NotAllowedError


class Role(models.TextChoices):
    DPO = "dpo", "data protection officer"
    AUDITOR = "auditor", "auditor"
    VIEWER = "viewer", "viewer"


class User(AbstractUser):
    role = models.CharField(max_length=20, choices=Role, default=Role.VIEWER)

    def require(self, role: Role, action: str) -> None:
        if not self.is_active or self.role != role:
            raise NotAllowedError(f"Only the {role.label} may {action}.")


class ApiKey(models.Model):
    """Acts as its user. Only its hash is kept."""

    user = models.OneToOneField(User, on_delete=models.CASCADE)
    sha256 = models.CharField(max_length=64, unique=True)
    issued_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return f"API key {self.pk}"
