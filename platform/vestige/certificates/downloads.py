"""The files that pages and the API both give out."""

import io

from django.conf import settings
from django.contrib.auth.decorators import login_not_required
from django.http import FileResponse, Http404, HttpRequest, HttpResponseBase
from django.views.decorators.http import require_safe

from vestige.certificates.models import Certificate
from vestige.core.downloads import download


def as_download(certificate: Certificate, *, as_issued: bool = False) -> FileResponse:
    content = certificate.read_as_issued() if as_issued else certificate.read()
    name = f"{certificate.case.reference}.pdf"
    return FileResponse(io.BytesIO(content), as_attachment=True, filename=name)


@login_not_required
@require_safe
def trust_root(request: HttpRequest) -> HttpResponseBase:
    if not (settings.HOME.trust_root.exists() and settings.HOME.trust_root.stat().st_size):
        raise Http404
    return download([settings.HOME.trust_root.read_bytes()], "root.pem", "application/x-pem-file")
