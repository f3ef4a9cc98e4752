"""A case's stages and history, in plain words."""

from dataclasses import dataclass
from datetime import datetime

from vestige.cases.models import ErasureRequest
from vestige.ledger.models import Entry

State = ErasureRequest.State

_STAGES = (
    ("Approve", {State.RECEIVED}),
    ("Delete templates", {State.SEALING}),
    ("Erase and audit", {State.ERASING, State.REJECTED}),
    ("Review", {State.IN_REVIEW}),
    ("Destroy and scan", {State.LOOKALIKE, State.FINALISING, State.PENDING}),
    ("Certify", set[State]()),
)
_MODEL_STAGES = ("Erase and audit", "Review")
_EVENTS = {
    "request.filed": "Request filed",
    "request.imported": "Request imported from a file",
    "request.joined": "Found to be another request's person, and joined to it",
    "request.resumed": "Taken up again after a restore",
    "attachment.added": "File attached",
    "lookalike.found": "A new look-alike found",
    "lookalike.same_person": "Another record judged to be the person's",
    "lookalike.some_photos": "Photos in another record judged to show the person",
    "lookalike.someone_else": "A look-alike judged to be someone else",
    "request.approved": "Identity confirmed and request approved",
    "request.retried": "Started again",
    "templates.deleted": "Live templates deleted",
    "candidate.audited": "Erased model made and audited",
    "audit.accept": "Audit accepted",
    "audit.qualify": "Audit accepted with an exception",
    "audit.reject": "Audit rejected",
    "model.released": "Erased model released",
    "decoder.destroyed": "An audit decoder that had learnt from the person destroyed",
    "stores.scanned": "Data destroyed and stores scanned",
    "key.destroyed": "The person's key destroyed",
    "certificate.issued": "Certificate issued",
    "link.restored": "The model was retrained, so the link to old templates may be back",
    "job.failed": "A step failed",
}


@dataclass(frozen=True)
class Stage:
    name: str
    status: str


@dataclass(frozen=True)
class Event:
    at: datetime
    what: str
    who: str


def stages(case: ErasureRequest) -> list[Stage]:
    if case.state == State.JOINED:
        return []
    leaves_model = case.frozen_plan is not None and case.model_id is None
    status, listed = "done", []
    for name, states in _STAGES:
        if case.state in states:
            listed.append(Stage(name, "current"))
            status = "ahead"
        elif not (leaves_model and name in _MODEL_STAGES):
            listed.append(Stage(name, status))
    return listed


def events(case: ErasureRequest) -> list[Event]:
    return [
        Event(entry.at, _EVENTS.get(entry.action, entry.action), str(entry.actor or "Vestige"))
        for entry in Entry.objects.filter(case_id=case.id).select_related("actor")
    ]
