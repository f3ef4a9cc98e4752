import io
from uuid import UUID

from django.http import FileResponse, Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST, require_safe

from unlearning.errors import InputError
from unlearning.files import MEGABYTE
from vestige.accounts.models import Role
from vestige.accounts.services import signed_in
from vestige.cases import attachments
from vestige.cases.models import ErasureRequest


@require_POST
def add(request: HttpRequest, case_id: UUID) -> HttpResponse:
    case, user = get_object_or_404(ErasureRequest, id=case_id), signed_in(request)
    user.require(Role.DPO, "attach a file")
    if not (files := request.FILES.getlist("file")):
        raise InputError(f"Choose a file of at most {attachments.MAX_BYTES // MEGABYTE} MB.")
    attachments.attach(actor=user, case=case, name=files[0].name or "", content=files[0].read())
    return redirect(case)


@require_safe
@never_cache
def download(request: HttpRequest, case_id: UUID, attachment_id: UUID) -> FileResponse:
    case = get_object_or_404(ErasureRequest, id=case_id)
    signed_in(request).require(Role.DPO, "open an attachment")
    for attachment in attachments.attachments_of(case):
        if attachment.id == attachment_id:
            return FileResponse(
                io.BytesIO(attachments.read(case, attachment)),
                as_attachment=True,
                filename=attachment.name,
                content_type="application/octet-stream",
            )
    raise Http404
