"""The routes. The specification puts its major version at the start of each path."""

import base64
from typing import TypeVar
from uuid import UUID

import rfc8785
from django.conf import settings
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404
from django.urls import reverse
from django.utils import timezone
from pydantic import BaseModel

from vestige.accounts.models import Scope
from vestige.api.operations import Call, Dialect, Routes
from vestige.api.problems import Problem
from vestige.cases.states import State
from vestige.core.errors import ConflictError
from vestige.events import opendsr_signatures
from vestige.opendsr import messages, receiving, statuses
from vestige.opendsr.models import SubjectRequest
from vestige.workflow.casework.endings import closing

_ID = "<uuid:subject_request_id>"
_Signed = TypeVar("_Signed", bound=messages.OpenDsrCancellation)


class _OpenDsr(Dialect):
    error_shape, error_type = messages.OpenDsrError, "application/json"

    def answer(self, content: BaseModel, status: int) -> HttpResponseBase:
        body = content.model_dump_json(exclude_none=True).encode()
        return HttpResponse(
            body, "application/json", status, headers=opendsr_signatures.headers(body)
        )

    def refusal(self, problem: Problem) -> HttpResponse:
        status = 400 if problem.status in (409, 415, 422) else problem.status
        causes = [f"{fault.field}: {fault.detail}" for fault in problem.errors] or [problem.detail]
        faults = [
            messages.OpenDsrFault(domain="Vestige", reason=problem.code, message=cause)
            for cause in causes
        ]
        error = messages.OpenDsrErrorBody(code=status, message=problem.detail, errors=faults)
        body = messages.OpenDsrError(error=error).model_dump_json()
        return HttpResponse(body, self.error_type, status)


DIALECT = _OpenDsr()
routes = Routes("OpenDSR", "v2/", DIALECT)
# Version 1 was called OpenGDPR, and version 2 asks that its routes go on working.
earlier_routes = Routes("", "v1/", DIALECT)


@routes.get("discovery", None, gives=messages.Discovery)
@earlier_routes.get("discovery", None, gives=messages.Discovery)
def opendsr_discovery(call: Call) -> messages.Discovery:
    """Say which requests and identities are taken"""
    return messages.Discovery(
        supported_identities=receiving.SUPPORTED,
        processor_certificate=f"{settings.PUBLIC_URL}{reverse('api.opendsr_certificate')}",
    )


@routes.get("certificate.pem", None, gives="application/x-pem-file")
def opendsr_certificate(call: Call) -> HttpResponse:
    """Download the certificate of the key that signs answers and callbacks"""
    return HttpResponse(opendsr_signatures.certificate_chain(), "application/x-pem-file")


@routes.post("requests", Scope.OPENDSR, gives=messages.OpenDsrReceipt, status=201, has_key=False)
def opendsr_send(call: Call, body: messages.OpenDsrRequest) -> messages.OpenDsrReceipt:
    """Send a verified erasure request"""
    return opengdpr_send(call, body)


@earlier_routes.post(
    "opengdpr_requests", Scope.OPENDSR, gives=messages.OpenDsrReceipt, status=201, has_key=False
)
def opengdpr_send(call: Call, body: messages.OpenGdprRequest) -> messages.OpenDsrReceipt:
    opendsr_signatures.check_key()
    request = receiving.receive(call.user, body)
    return _signed(
        messages.OpenDsrReceipt(
            controller_id=str(request.controller_id),
            subject_request_id=request.subject_request_id,
            received_time=request.received_at,
            expected_completion_time=statuses.expected_completion(request),
            encoded_request=base64.b64encode(call.request.body).decode(),
        )
    )


@routes.get(f"requests/{_ID}", Scope.OPENDSR, gives=messages.OpenDsrStatus)
@earlier_routes.get(f"opengdpr_requests/{_ID}", Scope.OPENDSR, gives=messages.OpenDsrStatus)
def opendsr_status(call: Call, subject_request_id: UUID) -> messages.OpenDsrStatus:
    """Give a request's status"""
    return statuses.message(_own(call, subject_request_id))


@routes.delete(f"requests/{_ID}", Scope.OPENDSR, gives=messages.OpenDsrCancellation, status=202)
@earlier_routes.delete(
    f"opengdpr_requests/{_ID}", Scope.OPENDSR, gives=messages.OpenDsrCancellation, status=202
)
def opendsr_cancel(call: Call, subject_request_id: UUID) -> messages.OpenDsrCancellation:
    """Cancel a request that is pending"""
    request = _own(call, subject_request_id)
    if request.case.state == State.RECEIVED:
        closing.withdraw(actor=call.user, case_id=request.case_id)
    elif request.case.state != State.WITHDRAWN:
        raise ConflictError("It is under way, closed or part of another, and cannot be cancelled.")
    return _signed(
        messages.OpenDsrCancellation(
            controller_id=str(request.controller_id),
            subject_request_id=subject_request_id,
            received_time=timezone.now(),
        )
    )


def _own(call: Call, subject_request_id: UUID) -> SubjectRequest:
    return get_object_or_404(
        SubjectRequest, controller=call.user, subject_request_id=subject_request_id
    )


def _signed(answer: _Signed) -> _Signed:
    rest = answer.model_dump(mode="json", exclude={"processor_signature"})
    return answer.model_copy(
        update={"processor_signature": opendsr_signatures.signature(rfc8785.dumps(rest))}
    )
