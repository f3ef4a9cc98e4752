import hashlib
import re
from functools import cached_property

from django.conf import settings
from django.db import models

from vestige.cases.models import Case
from vestige.certificates.statement import Statement
from vestige.core.errors import CorruptionError
from vestige.core.file_storage import StoredPath


class Certificate(models.Model):
    class Revocation(models.TextChoices):
        REMNANT = "remnant", "Something of the person was found afterwards"
        DECLARATION = "declaration", "A declaration that it relied on was wrong"
        ERROR = "error", "It was issued in error"

    case = models.OneToOneField(
        Case, primary_key=True, on_delete=models.PROTECT, related_name="certificate"
    )
    opinion = models.CharField(max_length=20)
    statement = models.JSONField()
    sha256 = models.CharField(max_length=64)
    issued_at = models.DateTimeField()
    countersigned_sha256 = models.CharField(max_length=64, blank=True)
    # Earlier countersigned files, which counted for nothing. Somebody may still hold one.
    replaced_sha256s = models.JSONField(default=list)
    revoked_at = models.DateTimeField(null=True)
    revocation = models.CharField(max_length=20, choices=Revocation, blank=True)

    class Meta:
        indexes = [
            models.Index(
                fields=["case"], condition=models.Q(revoked_at__isnull=False), name="revoked"
            ),
            models.Index(fields=["issued_at", "case"], name="by_issue"),
        ]

    def __str__(self) -> str:
        return f"Certificate of {self.case}"

    @cached_property
    def content(self) -> Statement:
        return Statement.model_validate(self.statement)

    @property
    def path(self) -> StoredPath:
        """Each file has a name of its own, so that a restore cannot take one for another."""
        ending = ".countersigned" if self.countersigned_sha256 else ""
        if self.replaced_sha256s:
            ending += f"-{len(self.replaced_sha256s) + 1}"
        path: StoredPath = settings.HOME.certificates / f"{self.case_id}{ending}.pdf"
        return path

    def read(self) -> bytes:
        content = self.path.read_bytes() if self.path.exists() else b""
        if hashlib.sha256(content).hexdigest() != (self.countersigned_sha256 or self.sha256):
            raise CorruptionError("The stored certificate is missing, or is not the one issued.")
        return content

    def read_as_issued(self) -> bytes:
        """A countersignature is only ever appended."""
        content = self.read()
        for end in re.finditer(rb"%%EOF\r?\n?", content):
            if hashlib.sha256(issued := content[: end.end()]).hexdigest() == self.sha256:
                return issued
        raise CorruptionError("The stored certificate does not hold the one issued.")
