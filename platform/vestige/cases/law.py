"""The grounds on which a request is made, proved, limited or refused."""

from django.db import models


class Ground(models.TextChoices):
    """GDPR Article 17(1)."""

    UNSTATED = "unstated", "No reason given"
    NOT_NEEDED = "not_needed", "The data is no longer needed"
    CONSENT = "consent", "Consent is withdrawn"
    OBJECTION = "objection", "Objection to the use of the data"
    UNLAWFUL = "unlawful", "The data was used unlawfully"
    LEGAL_DUTY = "legal_duty", "The law requires its erasure"
    CHILD = "child", "The data was collected from a child"


class Exemption(models.TextChoices):
    """GDPR Article 17(3). Each reaches only as far as is necessary."""

    EXPRESSION = "expression", "Freedom of expression and information"
    PUBLIC_TASK = "public_task", "A legal duty, or a task in the public interest"
    HEALTH = "health", "Public health"
    RESEARCH = "research", "Archiving, research or statistics"
    CLAIMS = "claims", "Making or defending legal claims"


class Objection(models.TextChoices):
    """Reasons to refuse that lie in the request, and say nothing of what is held."""

    UNPROVED = "unproved", "Who made the request could not be confirmed"
    EXCESSIVE = "excessive", "The request is manifestly unfounded or excessive"


REFUSALS = dict(
    [*Objection.choices, ("no_ground", "No ground for erasure applies"), *Exemption.choices]
)


class Proof(models.TextChoices):
    ADDRESS = "address", "It came from an address that our records hold for them"
    ACCOUNT = "account", "They were signed in to their account"
    DOCUMENT = "document", "We checked an identity document"
    CONTROLLER = "controller", "The controller that sent the request has verified it"
    IN_PERSON = "in_person", "They asked in person, or are known to us"
