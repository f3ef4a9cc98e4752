import io
from uuid import UUID

from django.http import FileResponse, HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import get_object_or_404
from django.views.decorators.http import require_safe

from vestige.certificates.models import Certificate


@require_safe
def download(request: HttpRequest, case_id: UUID) -> HttpResponseBase:
    return as_download(get_object_or_404(Certificate, case_id=case_id))


def as_download(certificate: Certificate) -> FileResponse:
    name = f"{certificate.case.reference}.pdf"
    return FileResponse(io.BytesIO(certificate.read()), as_attachment=True, filename=name)
