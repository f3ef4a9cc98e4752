"""The grounds on which a request is made, proved, limited or refused."""

from django import forms
from django.db import models

from vestige.cases.deadlines import Regime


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
    """GDPR Article 17(3), then CCPA 1798.105(d). Each reaches only as far as is necessary."""

    EXPRESSION = "expression", "Freedom of expression and information"
    PUBLIC_TASK = "public_task", "A legal duty, or a task in the public interest"
    HEALTH = "health", "Public health"
    RESEARCH = "research", "Archiving, research or statistics"
    CLAIMS = "claims", "Making or defending legal claims"
    TRANSACTION = "ccpa_transaction", "Completing a transaction or a contract with the person"
    SECURITY = "ccpa_security", "Helping to ensure security and integrity"
    DEBUGGING = "ccpa_debugging", "Finding and repairing errors in what a system is meant to do"
    SPEECH = "ccpa_speech", "Free speech, or another right that the law gives"
    WARRANT = "ccpa_warrant", "Complying with California's Electronic Communications Privacy Act"
    CONSENTED_RESEARCH = "ccpa_research", "Research to which the person consented"
    INTERNAL_USE = "ccpa_internal_use", "A solely internal use that the person would expect"
    OBLIGATION = "ccpa_obligation", "Complying with a legal obligation"


class Objection(models.TextChoices):
    """Reasons to refuse that lie in the request, and say nothing of what is held."""

    UNPROVED = "unproved", "Who made the request could not be confirmed"
    EXCESSIVE = "excessive", "The request is manifestly unfounded or excessive"


REFUSALS = dict(
    [*Objection.choices, ("no_ground", "No ground for erasure applies"), *Exemption.choices]
)
# The CCPA has its exception for legal claims in section 1798.145(a).
_UNDER_EVERY_LAW = ("", *Objection.values, Exemption.CLAIMS)


def is_offered(ground: str, regime: str) -> bool:
    """Whether that law has this exemption, or this ground of refusal."""
    return ground in _UNDER_EVERY_LAW or ground.startswith("ccpa_") == (regime == Regime.CCPA)


def offer_grounds(field: forms.Field, regime: str) -> None:
    """Only that law's."""
    assert isinstance(field, forms.ChoiceField)
    field.choices = [choice for choice in field.widget.choices if is_offered(choice[0], regime)]


class Proof(models.TextChoices):
    ADDRESS = "address", "It came from an address that our records hold for them"
    ACCOUNT = "account", "They were signed in to their account"
    DOCUMENT = "document", "We checked an identity document"
    CONTROLLER = "controller", "The controller that sent the request has verified it"
    IN_PERSON = "in_person", "They asked in person, or are known to us"
