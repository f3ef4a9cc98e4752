"""A case's stages and history, in plain words."""

import json
from dataclasses import dataclass
from datetime import date, datetime
from math import inf

from django.utils.timezone import localdate

from vestige.cases.deadlines import worded
from vestige.cases.models import Case
from vestige.cases.states import TABLE, State
from vestige.ledger.models import Entry
from vestige.notices.models import Kind

_EVENTS = {
    "request.filed": "Request filed",
    "request.assigned": "Assignment changed",
    "request.joined": "Found to be another request's person, and joined to it",
    "request.repeated": "{by} was merged into this request",
    "request.resumed": "Taken up again after a restore",
    "request.approved": "Erasure approved",
    "request.retried": "Started again",
    "request.refused": "Refused",
    "request.withdrawn": "Withdrawn",
    "request.not_found": "Closed, because no record was found",
    "request.duplicate": "Merged into {of}",
    "request.reopened": "Opened again",
    "request.separated": "{by} is no longer merged into this request",
    "record.unmatched": "The identifier or the record was somebody else's, and is taken off",
    "photos.confirmed": "The photos that were sent judged to show the person on record",
    "copy.given": "A copy of their data was given out",
    "request.corrected": "Corrected: {what}",
    "record.given_up": "Their record passed to {to}, whose sender is confirmed",
    "request.partial": "Closed, with part of the data kept",
    "identity.confirmed": "Identity confirmed",
    "clock.restarted": "Clock started again after the wait for proof. Now due on {due}",
    "extension.decided": "Extension decided",
    "extension.too_late": "The extension's notice went out too late, so it does not count",
    "deadline.extended": "Deadline extended to {due}",
    "deadline.moved": "Deadline moved from {was} to {due}",
    "hold.placed": "Put on legal hold, for review by {until}",
    "hold.lifted": "Legal hold lifted",
    "restriction.placed": "Use of their data restricted",
    "restriction.lifting": "Decided to lift the restriction",
    "restriction.lifted": "Restriction lifted",
    "comment.added": "Comment",
    "attachment.added": "File attached",
    "attachment.opened": "Attachment opened",
    "generator.named": "Image generator named: {model}. Descriptions: {prompts}",
    "generator.dropped": "Image generator no longer named: {model}",
    "photos.added": "Photos added: {photos}",
    "search.begun": "Search for the person asked for. Photos that they sent: {photos}",
    "search.ended": "Search made. Photos with a face: {faces}. To decide on: {candidates}",
    "record.opened": "A record opened, for somebody who was never enrolled here",
    "training_photos.fetched": "Their photos fetched from training sets: {photos}",
    "training_photos.found": "More training photos of them found, so the erasure starts again",
    "replacement.moved": "The model is now to be replaced by {until}",
    "way.changed": "The way is changed, for {model}: {method}",
    "way.answered": "A version of {model} that was trained without them is admitted",
    "admission.audited": "An offered version tested for a trace of them: {result}",
    "retention.due": "Their data fell due under the retention schedule: {rule}",
    "faces.viewed": "Faces viewed: {shown}",
    "notice.written": "Notice written: {kind}",
    "notice.sent": "Notice sent: {kind}",
    "notice.redated": "The day on which a notice was sent is corrected to {on}: {kind}",
    "notice.withdrawn": "Notice withdrawn before it was sent: {kind}",
    "task.added": "Task added",
    "task.reopened": "A finished task opened again",
    "task.dropped": "A task dropped, since its folder was registered by mistake",
    "photos.doubted": "Closed before the photos that were sent were shown to be of that person",
    "task.due": "An outside system is to erase them",
    "restriction.due": "{system} is asked to follow the restriction, or its lifting",
    "restriction.confirmed": "{system} has followed it",
    "task.waiting": "An outside system has not confirmed its deletion",
    "task.erased": "Erased from an outside system",
    "task.nothing": "An outside system held nothing",
    "task.kept": "Kept in an outside system, under an exception",
    "task.matches_theirs": "Records in an outside system judged to be the person's: {count}",
    "task.matches_others": "Records in an outside system judged to be someone else's: {count}",
    "lookalike.found": "A new look-alike found",
    "lookalike.same_person": "Another record judged to be the person's",
    "lookalike.some_photos": "Photos in another record judged to show the person",
    "lookalike.someone_else": "A look-alike judged to be someone else",
    "templates.deleted": "Live templates deleted",
    "candidate.audited": "Erased model audited: {result}",
    "candidate.damaged": "The erased model's file was damaged, so it is made again",
    "candidate.dropped": "The erased model that it shared was dropped, so it is erased alone",
    "audit.accept": "Audit accepted",
    "audit.qualify": "Audit accepted with an exception",
    "audit.again": "Audit to be run again",
    "audit.reject": "Audit rejected",
    "audit.reworded": "The auditor's reason reworded",
    "export.granted": "Audit's export granted",
    "export.withdrawn": "Audit's export withdrawn",
    "export.downloaded": "Audit's export downloaded",
    "export.deleted": "Audit's export confirmed deleted",
    "model.released": "Erased model released",
    "decoder.destroyed": "An audit decoder that had learnt from the person destroyed",
    "stores.scanned": "Data destroyed and stores scanned: {result}",
    "key.destroyed": "The person's key destroyed",
    "certificate.issued": "Certificate issued",
    "certificate.countersigned": "A countersignature added to the certificate",
    "certificate.revoked": "Certificate revoked",
    "details.shed": "The person's details destroyed",
    # Release 0.1.0 wrote these two. Doubts are now computed.
    "link.restored": "The model was retrained, so the link to old templates may be back",
    "deployment.found_late": "A deployment from before this erasure came to light",
    "job.stopped": "A step was stopped",
    "job.failed": "A step failed",
}
_DAYS = {"due", "was", "on"}


@dataclass(frozen=True)
class Stage:
    name: str
    status: str


@dataclass(frozen=True)
class TimelineEntry:
    at: datetime
    what: str
    who: str
    note: str


def stages(case: Case) -> list[Stage]:
    """None for a case that has left this course."""
    if not (case.row.stage or case.state == State.CERTIFIED):
        return []
    names = ["Confirm identity", *dict.fromkeys(row.stage for row in TABLE.values() if row.stage)]
    now = names.index(case.row.stage) * bool(case.verified_at) if case.is_open else inf
    needless = list[State]()
    if plan := case.frozen_plan and case.plan:
        needless += () if plan.erasures else (State.ERASING, State.IN_REVIEW)
        needless += () if plan.has_record else (State.SEALING,)
    return [
        Stage(name, "current" if place == now else "done" if place < now else "ahead")
        for place, name in enumerate([*names, "Certify"])
        if place == now or name not in (TABLE[state].stage for state in needless)
    ]


def events(
    case: Case, *, with_notes: bool = False, with_names: bool = False
) -> list[TimelineEntry]:
    """`with_names` adds what a correction replaced."""
    listed = []
    for entry in Entry.objects.filter(case_id=case.id).select_related("actor"):
        details = json.loads(entry.details)
        if entry.action.startswith("notice."):
            details["kind"] = Kind(details["kind"]).label.lower()
        days = {name: worded(date.fromisoformat(details[name])) for name in _DAYS & details.keys()}
        what = _EVENTS.get(entry.action, entry.action).format_map(details | days)
        if entry.action == "notice.sent" and details.get("on", "~") < str(localdate(entry.at)):
            what += f", on {days['on']}"
        shown = ["note"] * with_notes + ["replaced"] * with_names
        note = "\n".join(filter(None, (case.file.text(details.get(name)) for name in shown)))
        listed.append(TimelineEntry(entry.at, what, str(entry.actor or ""), note))
    return listed
