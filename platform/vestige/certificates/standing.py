"""How far a certificate can be relied on today. Every page, list and answer takes it from here."""

from dataclasses import dataclass

from django.db import models

from vestige.certificates.doubts import doubts
from vestige.certificates.models import Certificate
from vestige.reviews.presentation import FindingRow


class Level(models.TextChoices):
    """The gravest first."""

    REVOKED = "revoked", "Certificate revoked"
    FAILED = "failed", "Certified, but a test failed"
    DOUBTED = "doubted", "Certified, now in doubt"
    QUALIFIED = "qualified", "Certified with an exception"
    CLEAR = "clear", "Certified"


@dataclass(frozen=True)
class Standing:
    level: Level
    failed: list[FindingRow]
    doubts: list[str]

    @property
    def tone(self) -> str:
        """The stylesheet's name for red, amber or green."""
        if self.level in (Level.REVOKED, Level.FAILED):
            return "trouble"
        return "good" if self.level is Level.CLEAR else "caution"


def standing_of(certificate: Certificate) -> Standing:
    failed, doubted = certificate.content.failed, doubts(certificate)
    grounds = {
        Level.REVOKED: certificate.revoked_at,
        Level.FAILED: failed,
        Level.DOUBTED: doubted,
        Level.QUALIFIED: certificate.opinion == "qualified",
    }
    level = next((level for level, ground in grounds.items() if ground), Level.CLEAR)
    return Standing(level, failed, doubted)
