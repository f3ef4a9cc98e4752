"""Every action that the ledger records. A value is stored for good, so never change one."""

from enum import StrEnum
from typing import Self


class Action(StrEnum):
    """`wording` is for a request's timeline. `event` is the type of event that tells of it."""

    wording: str
    event: str

    def __new__(cls, value: str, wording: str = "", event: str = "") -> Self:
        action = str.__new__(cls, value)
        action._value_, action.wording, action.event = value, wording, event
        return action

    REQUEST_FILED = "request.filed", "Request filed", "request.filed"
    REQUEST_ASSIGNED = "request.assigned", "Assignment changed"
    REQUEST_JOINED = (
        "request.joined",
        "Found to be another request's person, and joined to it",
        "request.joined",
    )
    REQUEST_REPEATED = "request.repeated", "{by} was merged into this request"
    REQUEST_RESUMED = "request.resumed", "Taken up again after a restore"
    REQUEST_APPROVED = "request.approved", "Erasure approved", "request.approved"
    REQUEST_RETRIED = "request.retried", "Started again"
    REQUEST_REFUSED = "request.refused", "Refused", "request.refused"
    REQUEST_WITHDRAWN = "request.withdrawn", "Withdrawn", "request.withdrawn"
    REQUEST_NOT_FOUND = (
        "request.not_found",
        "Closed, because no record was found",
        "request.not_found",
    )
    REQUEST_DUPLICATE = "request.duplicate", "Merged into {of}", "request.duplicate"
    REQUEST_REOPENED = "request.reopened", "Opened again", "request.reopened"
    REQUEST_SEPARATED = "request.separated", "{by} is no longer merged into this request"
    RECORD_UNMATCHED = (
        "record.unmatched",
        "The identifier or the record was somebody else's, and is taken off",
        "request.unmatched",
    )
    PHOTOS_CONFIRMED = (
        "photos.confirmed",
        "The photos that were sent judged to show the person on record",
    )
    COPY_GIVEN = "copy.given", "A copy of their data was given out"
    REQUEST_CORRECTED = "request.corrected", "Corrected: {what}"
    RECORD_GIVEN_UP = "record.given_up", "Their record passed to {to}, whose sender is confirmed"
    REQUEST_PARTIAL = "request.partial", "Closed, with part of the data kept", "request.partial"
    IDENTITY_CONFIRMED = "identity.confirmed", "Identity confirmed", "request.verified"
    CLOCK_RESTARTED = (
        "clock.restarted",
        "Clock started again after the wait for proof. Now due on {due}",
    )
    EXTENSION_DECIDED = "extension.decided", "Extension decided"
    EXTENSION_TOO_LATE = (
        "extension.too_late",
        "The extension's notice went out too late, so it does not count",
    )
    DEADLINE_EXTENDED = "deadline.extended", "Deadline extended to {due}", "request.extended"
    DEADLINE_MOVED = (
        "deadline.moved",
        "Deadline moved from {was} to {due}",
        "request.deadline_moved",
    )
    HOLD_PLACED = "hold.placed", "Put on legal hold, for review by {until}", "request.held"
    HOLD_LIFTED = "hold.lifted", "Legal hold lifted", "request.hold_lifted"
    RESTRICTION_PLACED = "restriction.placed", "Use of their data restricted", "request.restricted"
    RESTRICTION_LIFTING = "restriction.lifting", "Decided to lift the restriction"
    RESTRICTION_LIFTED = "restriction.lifted", "Restriction lifted", "request.restriction_lifted"
    COMMENT_ADDED = "comment.added", "Comment"
    ATTACHMENT_ADDED = "attachment.added", "File attached"
    ATTACHMENT_OPENED = "attachment.opened", "Attachment opened"
    GENERATOR_NAMED = "generator.named", "Image generator named: {model}. Descriptions: {prompts}"
    GENERATOR_DROPPED = "generator.dropped", "Image generator no longer named: {model}"
    PHOTOS_ADDED = "photos.added", "Photos added: {photos}"
    SEARCH_BEGUN = (
        "search.begun",
        "Search for the person asked for. Photos that they sent: {photos}",
    )
    SEARCH_ENDED = (
        "search.ended",
        "Search made. Photos with a face: {faces}. To decide on: {candidates}",
    )
    RECORD_OPENED = "record.opened", "A record opened, for somebody who was never enrolled here"
    TRAINING_PHOTOS_FETCHED = (
        "training_photos.fetched",
        "Their photos fetched from training sets: {photos}",
    )
    TRAINING_PHOTOS_FOUND = (
        "training_photos.found",
        "More training photos of them found, so the erasure starts again",
    )
    REPLACEMENT_MOVED = "replacement.moved", "The model is now to be replaced by {until}"
    METHOD_CHANGED = "way.changed", "The way is changed, for {model}: {method}"
    REPLACEMENT_ADMITTED = (
        "way.answered",
        "A version of {model} that was trained without them is admitted",
    )
    ADMISSION_AUDITED = (
        "admission.audited",
        "An offered version tested for a trace of them: {result}",
    )
    RETENTION_DUE = "retention.due", "Their data fell due under the retention schedule: {rule}"
    FACES_VIEWED = "faces.viewed", "Faces viewed: {shown}"
    NOTICE_WRITTEN = "notice.written", "Notice written: {kind}"
    NOTICE_SENT = "notice.sent", "Notice sent: {kind}"
    NOTICE_REDATED = (
        "notice.redated",
        "The day on which a notice was sent is corrected to {on}: {kind}",
    )
    NOTICE_WITHDRAWN = "notice.withdrawn", "Notice withdrawn before it was sent: {kind}"
    TASK_ADDED = "task.added", "Task added"
    TASK_REOPENED = "task.reopened", "A finished task opened again"
    TASK_DROPPED = "task.dropped", "A task dropped, since its folder was registered by mistake"
    PHOTOS_DOUBTED = (
        "photos.doubted",
        "Closed before the photos that were sent were shown to be of that person",
    )
    TASK_DUE = "task.due", "An outside system is to erase them", "task.due"
    RESTRICTION_DUE = (
        "restriction.due",
        "{system} is asked to follow the restriction, or its lifting",
        "restriction.due",
    )
    RESTRICTION_CONFIRMED = "restriction.confirmed", "{system} has followed it"
    TASK_WAITING = (
        "task.waiting",
        "An outside system has not confirmed its deletion",
        "task.waiting",
    )
    TASK_ERASED = "task.erased", "Erased from an outside system", "task.done"
    TASK_NOTHING = "task.nothing", "An outside system held nothing", "task.done"
    TASK_KEPT = "task.kept", "Kept in an outside system, under an exception", "task.done"
    TASK_MATCHES_THEIRS = (
        "task.matches_theirs",
        "Records in an outside system judged to be the person's: {count}",
    )
    TASK_MATCHES_OTHERS = (
        "task.matches_others",
        "Records in an outside system judged to be someone else's: {count}",
    )
    LOOKALIKE_FOUND = "lookalike.found", "A new look-alike found", "request.lookalike_found"
    LOOKALIKE_SAME_PERSON = "lookalike.same_person", "Another record judged to be the person's"
    LOOKALIKE_SOME_PHOTOS = (
        "lookalike.some_photos",
        "Photos in another record judged to show the person",
    )
    LOOKALIKE_SOMEONE_ELSE = "lookalike.someone_else", "A look-alike judged to be someone else"
    TEMPLATES_DELETED = "templates.deleted", "Live templates deleted", "request.templates_deleted"
    CANDIDATE_AUDITED = "candidate.audited", "Erased model audited: {result}", "report.created"
    CANDIDATE_DAMAGED = (
        "candidate.damaged",
        "The erased model's file was damaged, so it is made again",
    )
    CANDIDATE_DROPPED = (
        "candidate.dropped",
        "The erased model that it shared was dropped, so it is erased alone",
    )
    AUDIT_ACCEPT = "audit.accept", "Audit accepted", "report.reviewed"
    AUDIT_QUALIFY = "audit.qualify", "Audit accepted with an exception", "report.reviewed"
    AUDIT_AGAIN = "audit.again", "Audit to be run again", "report.reviewed"
    AUDIT_REJECT = "audit.reject", "Audit rejected", "report.reviewed"
    AUDIT_REWORDED = "audit.reworded", "The auditor's reason reworded"
    EXPORT_GRANTED = "export.granted", "Audit's export granted"
    EXPORT_WITHDRAWN = "export.withdrawn", "Audit's export withdrawn"
    EXPORT_DOWNLOADED = "export.downloaded", "Audit's export downloaded"
    EXPORT_DELETED = "export.deleted", "Audit's export confirmed deleted"
    MODEL_RELEASED = "model.released", "Erased model released", "model.released"
    DECODER_DESTROYED = (
        "decoder.destroyed",
        "An audit decoder that had learnt from the person destroyed",
    )
    STORES_SCANNED = (
        "stores.scanned",
        "Data destroyed and stores scanned: {result}",
        "request.pending",
    )
    KEY_DESTROYED = "key.destroyed", "The person's key destroyed"
    CERTIFICATE_ISSUED = "certificate.issued", "Certificate issued", "certificate.issued"
    CERTIFICATE_COUNTERSIGNED = (
        "certificate.countersigned",
        "A countersignature added to the certificate",
        "certificate.countersigned",
    )
    CERTIFICATE_REVOKED = "certificate.revoked", "Certificate revoked", "certificate.revoked"
    DETAILS_PURGED = "details.shed", "The person's details destroyed"
    JOB_STOPPED = "job.stopped", "A step was stopped"
    JOB_FAILED = "job.failed", "A step failed", "job.failed"
    # Only release 0.1.0 wrote these two. Doubts are computed.
    LINK_RESTORED = (
        "link.restored",
        "The model was retrained, so the link to old templates may be back",
    )
    DEPLOYMENT_FOUND_LATE = (
        "deployment.found_late",
        "A deployment from before this erasure came to light",
    )

    # The rest belong to no request.
    API_KEY_ISSUED = "api_key.issued"
    API_KEY_REVOKED = "api_key.revoked"
    ATTENDANCE_REPORTED = "attendance.reported"
    BACKUP_MADE = "backup.made"
    BACKUP_RESTORED = "backup.restored"
    BUILD_ATTACHED = "build.attached"
    CANDIDATE_MADE = "candidate.made"
    CHECKPOINTS_ADDED = "checkpoints.added"
    CHECKPOINTS_LISTED = "checkpoints.listed"
    CHECKPOINTS_PLACED = "checkpoints.placed"
    CHECKPOINTS_REMOVED = "checkpoints.removed"
    CONVERSION_DISCARDED = "conversion.discarded"
    CONVERSION_STARTED = "conversion.started"
    CREDENTIALS_ISSUED = "credentials.issued"
    DATABASE_MOVED = "database.moved"
    DECODER_ADDED = "decoder.added"
    DEMO_STARTED = "demo.started"
    DEPLOYMENT_CONFIRMED = "deployment.confirmed"
    DEPLOYMENT_CORRECTED = "deployment.corrected"
    DEPLOYMENT_KEY_ISSUED = "deployment.key_issued"
    DEPLOYMENT_RECORDED = "deployment.recorded"
    DEPLOYMENT_RETIRED = "deployment.retired"
    HOST_ALLOWED = "host.allowed"
    HOST_REMOVED = "host.removed"
    JOB_DONE = "job.done", "", "job.done"
    JOB_REQUESTED = "job.requested"
    LEDGER_EXPORTED = "ledger.exported"
    LIST_PART_STORED = "list.part_stored"
    MEMBERSHIP_DECLARED = "membership.declared"
    MODEL_ADMITTED = "model.admitted", "", "model.released"
    MODEL_ADMITTED_AGAIN = "model.admitted_again"
    MODEL_BASE_KEPT = "model.base_kept"
    MODEL_CONVERTED = "model.converted", "", "model.released"
    MODEL_DEFAULTS_SET = "model.defaults_set"
    MODEL_KEY_CONFIRMED = "model.key_confirmed"
    MODEL_KEY_DESTROYED = "model.key_destroyed"
    MODEL_KEY_DOUBTED = "model.key_doubted"
    MODEL_KEY_DOWNLOADED = "model.key_downloaded"
    MODEL_OFFERED = "model.offered", "", "model.offered"
    MODEL_REGISTERED = "model.registered", "", "model.released"
    MODEL_REKEYED = "model.rekeyed", "", "model.rekeyed"
    MODEL_RELEASE_DAY_SET = "model.release_day_set"
    MODEL_ROLLED_BACK = "model.rolled_back", "", "model.released"
    MODEL_TABLE_MIGRATING = "model.table_migrating"
    MODEL_THRESHOLD_CORRECTED = "model.threshold_corrected"
    ORGANISATION_CHANGED = "organisation.changed"
    ORGANISATION_FOUNDED = "organisation.founded"
    PERSON_CONSENTED = "person.consented"
    PERSON_COPY_GIVEN = "person.copy_given"
    PERSON_ENROLLED = "person.enrolled", "", "person.enrolled"
    PERSON_PHOTOS_ADDED = "person.photos_added"
    PERSON_REMOVED = "person.removed", "", "person.removed"
    PERSON_SITE_ADDED = "person.site_added"
    PERSON_SITE_LEFT = "person.site_left"
    PERSON_SITES_LIMITED = "person.sites_limited"
    PERSON_USES_CHANGED = "person.uses_changed"
    REQUESTS_EXPORTED = "requests.exported"
    SIGNING_KEY_REVOKED = "signing_key.revoked"
    SIGNING_KEY_ROTATED = "signing_key.rotated"
    SITE_ADDED = "site.added"
    SITE_CHANGED = "site.changed"
    SITE_REMOVED = "site.removed"
    SITE_RENAMED = "site.renamed"
    SLIP_CORRECTED = "slip.corrected"
    SLIP_DECLINED = "slip.declined"
    SLIP_REPORTED = "slip.reported"
    SYSTEM_ADDED = "system.added"
    SYSTEM_INSTRUCTIONS_CHANGED = "system.instructions_changed"
    SYSTEM_REMOVED = "system.removed"
    TRAINING_SET_ADDED = "training_set.added"
    TRAINING_SET_INDEXED = "training_set.indexed"
    TRAINING_SET_LISTED = "training_set.listed"
    TRAINING_SET_MISSING_ACCEPTED = "training_set.missing_accepted"
    TRAINING_SET_REMOVED = "training_set.removed"
    TRAINING_SET_RULED = "training_set.ruled"
    UPLOAD_DISCARDED = "upload.discarded"
    USER_CHANGED = "user.changed"
    USER_CORRECTED = "user.corrected"
    USER_INVITED = "user.invited"
    USER_RESET = "user.reset"
    USER_SIGNED_IN = "user.signed_in"
    WEBHOOK_ADDED = "webhook.added"
    WEBHOOK_REMOVED = "webhook.removed"
    WEBHOOK_ROTATED = "webhook.rotated"
    WEIGHTS_DOWNLOADED = "weights.downloaded"
    WEIGHTS_HOLD_CHANGED = "weights.hold_changed"
    WORDING_CHANGED = "wording.changed"
    WORDING_RESET = "wording.reset"


# A restore needs none of these, and most come often. They wait for the journal's next turn.
DEFERRED = {
    Action.BACKUP_MADE,
    Action.USER_SIGNED_IN,
    Action.PERSON_ENROLLED,
    Action.PERSON_PHOTOS_ADDED,
    Action.PERSON_CONSENTED,
    Action.PERSON_USES_CHANGED,
    Action.JOB_DONE,
    Action.JOB_REQUESTED,
    Action.CANDIDATE_MADE,
}
