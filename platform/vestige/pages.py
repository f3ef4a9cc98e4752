"""What all pages share: forms, review pages, refusals and downloads."""

import csv
import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin
from django.utils.functional import SimpleLazyObject
from django.utils.http import content_disposition_header

from unlearning.errors import InputError, VestigeError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.errors import ConflictError, http_status
from vestige.forms import Form
from vestige.organisation.models import Organisation


@dataclass(frozen=True)
class Page:
    """With a `warning`, the step cannot be undone, so its answers are shown for review first.

    Success leads to `then`, or else `back`, with the message `done`.
    """

    title: str
    button: str
    intro: str = ""
    warning: str = ""
    is_grave: bool = True
    done: str = ""
    back: str = ""
    then: str = ""
    template: str = "form.html"
    layout: str = "base.html"


def form_page(
    request: HttpRequest,
    page: Page,
    form: Form,
    act: Callable[..., object],
    *,
    preview: Callable[..., object] | None = None,
    **context: object,
) -> HttpResponse:
    """`act` takes the answers, and may return a response. A refusal keeps them on the form."""
    context |= {"page": page, "form": form}
    is_answered = form.is_valid() and "change" not in request.POST
    needs_review = page.warning and "confirmed" not in request.POST
    if needs_review and (is_answered or not form.fields):
        letter = preview and preview(**getattr(form, "cleaned_data", {}))
        return render(request, "review.html", context | {"letter": letter})
    if is_answered:
        try:
            result = act(**form.cleaned_data)
        except (InputError, ConflictError) as error:
            form.add_error(None, str(error))
        else:
            if page.done:
                messages.success(request, page.done)
            return result if isinstance(result, HttpResponse) else redirect(page.then or page.back)
    return render(request, page.template, context, status=400 if form.errors else 200)


def context(request: HttpRequest) -> dict[str, Any]:
    user = getattr(request, "user", None)
    return {
        "organisation": SimpleLazyObject(Organisation.current),
        "may": {duty.name.lower(): isinstance(user, User) and user.may(duty) for duty in Duty},
        "section": request.path.split("/")[1],
        "is_empty": lambda: not User.staff().exists(),
        "has_single_sign_on": bool(settings.SOCIALACCOUNT_PROVIDERS),
    }


def download(pieces: Iterable[bytes], name: str, media_type: str) -> StreamingHttpResponse:
    disposition = content_disposition_header(True, name) or ""
    return StreamingHttpResponse(
        pieces, content_type=media_type, headers={"Content-Disposition": disposition}
    )


def csv_download(rows: Iterable[Sequence[object]], name: str) -> StreamingHttpResponse:
    def lines() -> Iterator[bytes]:
        yield "\ufeff".encode()  # Without it, Excel takes the file for its own code page.
        for row in rows:
            # Quoted throughout, since some spreadsheets split at semicolons.
            csv.writer(line := io.StringIO(), quoting=csv.QUOTE_ALL).writerow(map(_as_text, row))
            yield line.getvalue().encode()

    return download(lines(), name, "text/csv; charset=utf-8")


def _as_text(value: object) -> object:
    """A spreadsheet would run what starts like a formula, and drop an identifier's zeros."""
    if not isinstance(value, str):
        return value
    is_formula = value.lstrip().startswith(tuple("=+-@\uff1d\uff0b\uff0d\uff20"))
    is_number = value.isdecimal() and (value.startswith("0") or len(value) > 15)
    return f"'{value}" if is_formula or is_number else value


class PageMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, VestigeError):
            return None
        return render(request, "refusal.html", {"cause": error}, status=http_status(error))

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        # A copy in a browser's cache is one that no erasure reaches.
        add_never_cache_headers(response)
        return response
