"""The roles, and which of them may do what. Every role may read."""

from enum import Enum

from django.db import models


class Role(models.TextChoices):
    ADMIN = "admin", "administrator"
    DPO = "dpo", "data protection officer"
    ENGINEER = "engineer", "ML engineer"
    AUDITOR = "auditor", "auditor"
    VIEWER = "viewer", "viewer"


class Duty(Enum):
    ADMINISTER = "manage the installation", Role.ADMIN
    WORD_NOTICES = "change notices and outside systems", Role.ADMIN, Role.DPO
    HANDLE_REQUESTS = "handle requests", Role.DPO
    CARRY_OUT = "carry out an erasure", Role.DPO, Role.ENGINEER
    COMMENT = "read and write comments", Role.DPO, Role.ENGINEER, Role.AUDITOR
    REVIEW = "review an audit", Role.AUDITOR
    SETTLE_EXPORTS = "account for an audit's export", Role.DPO, Role.AUDITOR
    MANAGE_MODELS = "manage models and photos", Role.ADMIN, Role.ENGINEER
    TRACK_COPIES = "record deployments and held weights", Role.ADMIN, Role.DPO, Role.ENGINEER
    INSPECT_LEDGER = "inspect the ledger", Role.ADMIN, Role.DPO, Role.AUDITOR

    def __init__(self, wording: str, *roles: Role) -> None:
        self.wording, self.roles = wording, roles

    @property
    def holders(self) -> str:
        return " or ".join(f"the {role.label}" for role in self.roles)
