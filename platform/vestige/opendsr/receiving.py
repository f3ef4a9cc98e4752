"""File what a controller sends. By the protocol, it has verified who is asking."""

from datetime import date, timedelta

from django.db import transaction
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.case_file import Details
from vestige.cases.deadlines import GDPR_APPLIES_FROM
from vestige.cases.law import Proof
from vestige.cases.models import Channel
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import checked_identifier, keyed
from vestige.opendsr.messages import IdentityKind, OpenGdprRequest
from vestige.opendsr.models import SubjectRequest
from vestige.outbound.hosts import check_allowed
from vestige.workflow.casework.arrival.filing import file_once

_CUSTOMER, _EMAIL = "controller_customer_id", "email"
# Identifiers are stored under a keyed hash, which no plain hash can be matched against.
SUPPORTED = [IdentityKind(identity_type=t, identity_format="raw") for t in (_CUSTOMER, _EMAIL)]
_CLOCK_SKEW = timedelta(minutes=5)


def receive(controller: User, sent: OpenGdprRequest) -> SubjectRequest:
    """The same request again gives the same answer, whatever has become of it."""
    content_key = keyed(f"\0opendsr {sent.model_dump_json(exclude={'api_version', 'extensions'})}")
    same_id = SubjectRequest.objects.filter(
        controller=controller, subject_request_id=sent.subject_request_id
    )
    if not same_id.exists():
        _file(controller, sent, content_key)
    if (request := same_id.get()).content_key != content_key:
        raise ConflictError("Another request already has that subject_request_id.")
    return request


@transaction.atomic
def _file(controller: User, sent: OpenGdprRequest, content_key: str) -> None:
    for url in sent.status_callback_urls:
        check_allowed(url)
    case, is_new = file_once(
        actor=controller,
        about=f"opendsr {sent.subject_request_id}",
        details=_details(sent),
        received=_received(sent),
        regime=sent.regulation,
        channel=Channel.OPENDSR,
        proof=Proof.CONTROLLER,
    )
    if is_new:
        SubjectRequest.objects.create(
            case=case,
            controller=controller,
            subject_request_id=sent.subject_request_id,
            content_key=content_key,
            callback_urls=list(dict.fromkeys(sent.status_callback_urls)),
        )


def _details(sent: OpenGdprRequest) -> Details:
    """The controller writes to the person, so their address is not one for our notices."""
    customers, emails = (
        sorted(
            {
                checked_identifier(identity.identity_value)
                for identity in sent.subject_identities
                if (identity.identity_type, identity.identity_format) == (kind, "raw")
            }
        )
        for kind in (_CUSTOMER, _EMAIL)
    )
    if len(identifiers := customers or emails) != 1:
        raise InputError(
            f"Give one raw {_CUSTOMER}, or else one raw {_EMAIL}. Send a request for each."
        )
    others = [email for email in emails if email not in identifiers]
    message = f"Also known by: {', '.join(others)}" if others else ""
    return Details(identifier=identifiers[0], other_identifiers=others, message=message)


def _received(sent: OpenGdprRequest) -> date:
    now, submitted = timezone.now(), sent.submitted_time
    if submitted.year < GDPR_APPLIES_FROM.year or submitted > now + _CLOCK_SKEW:
        raise InputError("submitted_time must lie between 25 May 2018 and now.")
    return timezone.localdate(min(submitted, now))
