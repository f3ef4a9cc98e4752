import hashlib
from pathlib import Path

from django.conf import settings
from django.db import models

from vestige.cases.models import ErasureRequest
from vestige.errors import CorruptionError


class Certificate(models.Model):
    case = models.OneToOneField(
        ErasureRequest, primary_key=True, on_delete=models.PROTECT, related_name="certificate"
    )
    opinion = models.CharField(max_length=20)
    statement = models.JSONField()
    sha256 = models.CharField(max_length=64)
    issued_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"Certificate of {self.case}"

    @property
    def path(self) -> Path:
        path: Path = settings.HOME.certificates / f"{self.case_id}.pdf"
        return path

    def read(self) -> bytes:
        content = self.path.read_bytes() if self.path.exists() else b""
        if hashlib.sha256(content).hexdigest() != self.sha256:
            raise CorruptionError("The stored certificate is missing, or is not the one issued.")
        return content
