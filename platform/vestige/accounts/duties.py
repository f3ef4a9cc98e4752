"""The roles, and which of them may do what. Every member of staff may read."""

from enum import Enum

from django.db import models


class Role(models.TextChoices):
    ADMIN = "admin", "administrator"
    DPO = "dpo", "data protection officer"
    ENGINEER = "engineer", "ML engineer"
    AUDITOR = "auditor", "auditor"
    VIEWER = "viewer", "viewer"
    # It has API keys and no sign-in.
    SYSTEM = "system", "connected system"


STAFF: tuple[Role, ...] = tuple(role for role in Role if role != Role.SYSTEM)


class Duty(Enum):
    READ = "read this", *STAFF
    ADMINISTER = "manage the installation", Role.ADMIN
    WORD_NOTICES = "change notices and outside systems", Role.ADMIN, Role.DPO
    HANDLE_REQUESTS = "handle requests", Role.DPO
    FILE_REQUESTS = "file requests", Role.DPO, Role.SYSTEM
    CARRY_OUT = "carry out an erasure", Role.DPO, Role.ENGINEER
    CONFIRM_TASKS = "confirm a deletion elsewhere", Role.DPO, Role.ENGINEER, Role.SYSTEM
    COMMENT = "read and write comments", Role.DPO, Role.ENGINEER, Role.AUDITOR
    REVIEW = "review an audit", Role.AUDITOR
    SETTLE_EXPORTS = "account for an audit's export", Role.DPO, Role.AUDITOR
    MANAGE_MODELS = "manage models and photos", Role.ADMIN, Role.ENGINEER
    ENROL = "enrol people", Role.ADMIN, Role.ENGINEER, Role.SYSTEM
    LOOK_UP = "see who is enrolled", Role.ADMIN, Role.DPO, Role.ENGINEER, Role.SYSTEM
    TRACK_COPIES = "record deployments and held weights", Role.ADMIN, Role.DPO, Role.ENGINEER
    INSPECT_LEDGER = "inspect the ledger", Role.ADMIN, Role.DPO, Role.AUDITOR

    def __init__(self, wording: str, *roles: Role) -> None:
        self.wording, self.roles = wording, roles

    @property
    def holders(self) -> str:
        return " or ".join(f"the {role.label}" for role in self.roles if role in STAFF)
