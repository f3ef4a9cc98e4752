"""What an API key may be used for. A scope narrows its owner's role, and never widens it."""

from collections.abc import Mapping

from django.db import models

from vestige.accounts.duties import Duty


class Scope(models.TextChoices):
    READ_PEOPLE = "people:read", "See who is enrolled"
    WRITE_PEOPLE = "people:write", "Enrol people and add photos"
    READ_MODELS = "models:read", "See models, versions and deployments"
    WRITE_MODELS = "models:write", "Manage models, import archives and download weights"
    DEPLOYMENTS = "deployments", "Record deployments and held weights"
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
