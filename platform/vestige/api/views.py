from uuid import UUID

from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from rest_framework.exceptions import NotFound
from rest_framework.negotiation import DefaultContentNegotiation
from rest_framework.renderers import BaseRenderer, JSONRenderer
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.reverse import reverse
from rest_framework.views import APIView

from vestige.accounts.duties import Duty
from vestige.accounts.services import signed_in
from vestige.api.serializers import Identifiers, NewRequest, RequestStatus
from vestige.cases.filing import file_request
from vestige.cases.models import Channel, ErasureRequest
from vestige.certificates.models import Certificate
from vestige.certificates.views import as_download
from vestige.registry.exclusions import excluded


class Requests(APIView):
    def post(self, request: Request) -> Response:
        new = NewRequest(data=request.data)
        new.is_valid(raise_exception=True)
        case = file_request(actor=signed_in(request), channel=Channel.API, **new.validated_data)
        return Response(
            RequestStatus(case, context={"request": request}).data,
            status=201,
            headers={"Location": reverse("api-request", [case.id], request=request)},
        )


class OneRequest(APIView):
    def get(self, request: Request, case_id: UUID) -> Response:
        case = get_object_or_404(ErasureRequest, id=case_id)
        return Response(RequestStatus(case, context={"request": request}).data)


class Exclusions(APIView):
    def post(self, request: Request) -> Response:
        signed_in(request, Duty.MANAGE_MODELS)
        asked = Identifiers(data=request.data)
        asked.is_valid(raise_exception=True)
        return Response({"excluded": excluded(asked.validated_data["identifiers"])})


class _WhateverIsAccepted(DefaultContentNegotiation):
    """A client that asks for the PDF must not be refused because errors are JSON."""

    def select_renderer(self, *args: object, **kwargs: object) -> tuple[BaseRenderer, str]:
        return JSONRenderer(), JSONRenderer.media_type


class CertificateFile(APIView):
    content_negotiation_class = _WhateverIsAccepted

    def get(self, request: Request, case_id: UUID) -> HttpResponseBase:
        case = get_object_or_404(ErasureRequest, id=case_id)
        certificate = Certificate.objects.filter(case=case).first()
        if certificate is None:
            raise NotFound("This request has no certificate yet.")
        return as_download(certificate)
