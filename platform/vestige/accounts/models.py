"""Who there is, and what each may do: by their role's duties, and their keys' scopes."""

from collections.abc import Mapping
from enum import Enum
from typing import Self

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models import Q
from django.utils import timezone

from vestige.core.errors import NotAllowedError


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
    REMOVE_LEAVERS = "remove a leaver", Role.ADMIN, Role.DPO, Role.ENGINEER, Role.SYSTEM
    RUN_RELEASES = "fetch a deployment's release", Role.SYSTEM
    LOOK_UP = "see who is enrolled", Role.ADMIN, Role.DPO, Role.ENGINEER, Role.SYSTEM
    TRACK_COPIES = "record deployments and held weights", Role.ADMIN, Role.DPO, Role.ENGINEER
    INSPECT_LEDGER = "inspect the ledger", Role.ADMIN, Role.DPO, Role.AUDITOR

    def __init__(self, wording: str, *roles: Role) -> None:
        self.wording, self.roles = wording, roles

    @property
    def holders(self) -> str:
        return " or ".join(f"the {role.label}" for role in self.roles if role in STAFF)


class Scope(models.TextChoices):
    READ_PEOPLE = "people:read", "See who is enrolled"
    WRITE_PEOPLE = "people:write", "Enrol people and add photos"
    REMOVE_PEOPLE = "people:remove", "Remove leavers"
    READ_MODELS = "models:read", "See models, versions and deployments"
    WRITE_MODELS = "models:write", "Manage models, import archives and download weights"
    DEPLOYMENTS = "deployments", "Record deployments and held weights"
    RELEASE = "release", "Fetch and confirm the release of the deployment with its name"
    SYSTEMS = "systems", "Connect systems, and manage sites"
    READ_REQUESTS = "requests:read", "Follow requests"
    FILE_REQUESTS = "requests:file", "File and withdraw requests, and add the person's photos"
    VERIFY_REQUESTS = "requests:verify", "Vouch for who made a request"
    HANDLE_REQUESTS = "requests:handle", "Handle requests, and see names and addresses"
    APPROVE_REQUESTS = "requests:approve", "Approve an erasure"
    RETRY_REQUESTS = "requests:retry", "Start an erasure again"
    COMMENTS = "comments", "Read and write comments"
    TASKS = "tasks", "Learn whom to delete elsewhere, and confirm it"
    READ_JOBS = "jobs:read", "Follow jobs"
    READ_REPORTS = "reports:read", "Read audit reports"
    REVIEWS = "reviews", "Review audits and countersign"
    EXPORTS = "exports", "Confirm that an audit's export is deleted"
    READ_CERTIFICATES = "certificates:read", "Download certificates"
    EVENTS = "events", "Read events and manage webhooks"
    LEDGER = "ledger", "Check and export the ledger"
    OPENDSR = "opendsr", "Send verified requests by OpenDSR"


# A scope that is not listed is open to every role.
DUTY_OF: Mapping[Scope, Duty] = {
    Scope.READ_PEOPLE: Duty.LOOK_UP,
    Scope.WRITE_PEOPLE: Duty.ENROL,
    Scope.REMOVE_PEOPLE: Duty.REMOVE_LEAVERS,
    Scope.RELEASE: Duty.RUN_RELEASES,
    Scope.SYSTEMS: Duty.ADMINISTER,
    Scope.WRITE_MODELS: Duty.MANAGE_MODELS,
    Scope.DEPLOYMENTS: Duty.TRACK_COPIES,
    Scope.FILE_REQUESTS: Duty.FILE_REQUESTS,
    Scope.VERIFY_REQUESTS: Duty.FILE_REQUESTS,
    Scope.HANDLE_REQUESTS: Duty.HANDLE_REQUESTS,
    Scope.APPROVE_REQUESTS: Duty.HANDLE_REQUESTS,
    Scope.RETRY_REQUESTS: Duty.CARRY_OUT,
    Scope.COMMENTS: Duty.COMMENT,
    Scope.TASKS: Duty.CONFIRM_TASKS,
    Scope.READ_REPORTS: Duty.READ,
    Scope.REVIEWS: Duty.REVIEW,
    Scope.EXPORTS: Duty.SETTLE_EXPORTS,
    Scope.LEDGER: Duty.INSPECT_LEDGER,
    Scope.OPENDSR: Duty.FILE_REQUESTS,
}

# What an enrolment system needs, from enrolment to certificate.
USUAL_FOR_A_SYSTEM = (
    *(Scope.WRITE_PEOPLE, Scope.READ_JOBS, Scope.FILE_REQUESTS, Scope.VERIFY_REQUESTS),
    *(Scope.READ_REQUESTS, Scope.TASKS, Scope.EVENTS, Scope.READ_CERTIFICATES),
)


def scopes_of(role: str) -> list[Scope]:
    return [scope for scope in Scope if scope not in DUTY_OF or role in DUTY_OF[scope].roles]


CALLS_A_MINUTE = 10_000


class User(AbstractUser):
    role = models.CharField(max_length=20, choices=Role, default=Role.VIEWER)
    name = models.CharField(max_length=100, blank=True)
    reminded_on = models.DateField(null=True, blank=True)
    # The only one that a connected system's keys and webhooks reach. Once set, it never changes.
    site = models.CharField(max_length=100, blank=True)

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

    def of_system(self, name: str) -> list["ApiKey"]:
        """Those that work, but for a deployment's own, which reaches nobody's data."""
        keys = self.usable().filter(user__role=Role.SYSTEM, user__name=name)
        return [key for key in keys.select_related("user") if not key.is_for_releases]


class ApiKey(models.Model):
    """Acts as its user, at that user's site and within its own scopes. Only its hash is kept."""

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
    # The minute in which it was last used.
    used_at = models.DateTimeField(null=True)

    objects = ApiKeys.as_manager()

    def __str__(self) -> str:
        return f"API key {self.pk}"

    @property
    def is_for_releases(self) -> bool:
        return bool(self.scopes == [Scope.RELEASE])

    @property
    def reach(self) -> str:
        if self.is_for_releases:
            return "only its release"
        return f"only {self.user.site}" if self.user.site else "every site"

    def allows(self, scope: Scope) -> bool:
        """A change of its user's role takes effect at once."""
        return scope in self.scopes and (scope not in DUTY_OF or self.user.may(DUTY_OF[scope]))
