"""A form that is sent twice, by a double tap or a reload, is acted on once and answered twice.

Django masks its CSRF token anew on every page, so the token tells one filling-in from another.
"""

import hashlib
import json
import time
from datetime import timedelta
from typing import Any

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils import timezone
from django.utils.deprecation import MiddlewareMixin
from pydantic import BaseModel

from vestige.core import ciphers
from vestige.core.errors import ConflictError
from vestige.core.inserts import insert
from vestige.gallery.identifiers import keyed
from vestige.portal.models import SentForm
from vestige.web.pages import refusal

# Longer than any session, with whose end the token stops working.
_KEPT = timedelta(days=1)
_PATIENCE_SECONDS, _POLL_SECONDS = 60, 0.05
_STILL_AT_WORK = "You have sent this already, and it is still being done. Look again in a minute."


class _Answer(BaseModel):
    status: int
    location: str
    content: str
    message: str

    def repeat(self, request: HttpRequest) -> HttpResponse:
        if self.message:
            messages.success(request, self.message)
        headers = {"Location": self.location} if self.location else {}
        return HttpResponse(self.content, status=self.status, headers=headers)


class _Sending:
    def __init__(self, request: HttpRequest) -> None:
        sent = hashlib.sha256(
            json.dumps([request.user.pk, request.get_full_path(), *request.POST.lists()]).encode()
        )
        for file in (file for _, files in request.FILES.lists() for file in files):
            sent.update(hashlib.sha256(file.read()).digest())
            file.seek(0)
        self._key = keyed(f"\0form {sent.hexdigest()}")
        self._secret = bytes.fromhex(keyed(f"\0answer {sent.hexdigest()}"))
        self._row = SentForm.objects.filter(key=self._key)

    def claim(self) -> _Answer | None:
        """None if it is ours to act on. A twin waits for the first one's answer."""
        end = time.monotonic() + _PATIENCE_SECONDS
        while not insert(SentForm(key=self._key)):
            if sealed := self._row.values_list("answer", flat=True).first():
                answer = ciphers.decrypt(self._secret, self._key, bytes(sealed))
                return _Answer.model_validate_json(answer or "")
            if time.monotonic() > end:
                raise ConflictError(_STILL_AT_WORK)
            time.sleep(_POLL_SECONDS)
        return None

    def keep(self, answer: _Answer) -> None:
        sealed = ciphers.encrypt(self._secret, self._key, answer.model_dump_json().encode())
        self._row.update(answer=sealed)

    def release(self) -> None:
        self._row.delete()


class OnceMiddleware(MiddlewareMixin):
    """A view says that it has acted by calling `pages.done`."""

    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        if request.method != "POST" or "csrfmiddlewaretoken" not in request.POST:
            return None
        try:
            if answer := (sending := _Sending(request)).claim():
                return answer.repeat(request)
        except ConflictError as error:
            return refusal(request, error)
        vars(request)["sending"] = sending
        return None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> Any:
        if (sending := vars(request).get("sending")) is None:
            return response
        message = vars(request).get("done")
        # A download is made, and logged, each time.
        if message is None or not isinstance(response, HttpResponse):
            sending.release()
            return response
        location, status = response.get("Location", ""), response.status_code
        sending.keep(
            _Answer(status=status, location=location, content=response.text, message=message)
        )
        return response


def discard_old() -> None:
    SentForm.objects.filter(at__lt=timezone.now() - _KEPT).delete()
