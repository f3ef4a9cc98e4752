"""A case's states, and the moves between them. `Case.move_to` allows no other."""

from dataclasses import dataclass

from django.db import models

from vestige.accounts.models import Duty


class State(models.TextChoices):
    RECEIVED = "received", "Received"
    SEALING = "sealing", "Starting the erasure"
    ERASING = "erasing", "Erasing from the model"
    AUDITING = "auditing", "Auditing again"
    IN_REVIEW = "in_review", "Waiting for the auditor"
    ACCEPTED = "accepted", "Waiting for other reviews"
    REJECTED = "rejected", "Rejected by the auditor"
    LOOKALIKE = "lookalike", "Look-alike to check"
    FINALISING = "finalising", "Destroying data"
    PENDING = "pending", "Erasure pending"
    JOINED = "joined", "Joined to another request"
    CERTIFIED = "certified", "Certified"
    PARTIAL = "partial", "Erased in part"
    REFUSED = "refused", "Refused"
    NOT_FOUND = "not_found", "No record found"
    DUPLICATE = "duplicate", "Duplicate"
    WITHDRAWN = "withdrawn", "Withdrawn"


@dataclass(frozen=True)
class Row:
    """`stage` is its place on the case's page, and `job` what a worker does while it lasts.

    A retry leads to `resumes_as`, and `waits_for` says which people it waits for.
    """

    moves: tuple[State, ...] = ()
    stage: str = ""
    job: str = ""
    resumes_as: State | None = None
    waits_for: Duty | None = None


_UNERASED = (State.REFUSED, State.NOT_FOUND, State.DUPLICATE, State.WITHDRAWN)
# A state with a job leads to itself when that is tried again. Whatever is under way leads back
# to SEALING, since a restore or a new plan starts it over.
TABLE = {
    State.RECEIVED: Row(
        (State.SEALING, State.JOINED, *_UNERASED), "Approve", waits_for=Duty.HANDLE_REQUESTS
    ),
    State.SEALING: Row(
        (State.ERASING, State.FINALISING, State.SEALING), "Delete templates", "seal"
    ),
    State.ERASING: Row((State.IN_REVIEW, State.ERASING, State.SEALING), "Erase and audit", "erase"),
    State.AUDITING: Row(
        (State.IN_REVIEW, State.ERASING, State.AUDITING, State.SEALING), "Erase and audit", "audit"
    ),
    State.REJECTED: Row(
        (State.ERASING, State.SEALING),
        "Erase and audit",
        resumes_as=State.ERASING,
        waits_for=Duty.CARRY_OUT,
    ),
    State.IN_REVIEW: Row(
        (
            *(State.FINALISING, State.ERASING, State.ACCEPTED),
            *(State.AUDITING, State.REJECTED, State.LOOKALIKE, State.SEALING),
        ),
        "Review",
        waits_for=Duty.REVIEW,
    ),
    State.ACCEPTED: Row((State.FINALISING, State.ERASING, State.SEALING), "Review"),
    State.FINALISING: Row(
        (
            *(State.CERTIFIED, State.PARTIAL, State.PENDING, State.LOOKALIKE),
            *(State.ACCEPTED, State.ERASING, State.FINALISING, State.SEALING),
        ),
        "Destroy and scan",
        "finalise",
    ),
    State.LOOKALIKE: Row(
        (State.FINALISING, State.SEALING),
        "Destroy and scan",
        resumes_as=State.FINALISING,
        waits_for=Duty.HANDLE_REQUESTS,
    ),
    State.PENDING: Row((State.FINALISING,), "Destroy and scan", resumes_as=State.FINALISING),
    **dict.fromkeys(_UNERASED, Row((State.RECEIVED,))),
    **dict.fromkeys((State.JOINED, State.CERTIFIED, State.PARTIAL), Row()),
}
UNAPPROVED = (State.RECEIVED, *_UNERASED)


def leading_to(state: State) -> list[State]:
    return [source for source, row in TABLE.items() if state in row.moves]


def waiting_for(duty: Duty) -> list[State]:
    return [state for state, row in TABLE.items() if row.waits_for is duty]


UNDER_WAY = [state for state in leading_to(State.SEALING) if state not in UNAPPROVED]
