"""What all pages share: forms, review pages, refusals and downloads."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

from django.conf import settings
from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.cache import add_never_cache_headers
from django.utils.deprecation import MiddlewareMixin
from django.utils.functional import SimpleLazyObject
from django_htmx.http import HttpResponseClientRedirect
from rest_framework.exceptions import Throttled

from vestige.accounts.models import Duty, User
from vestige.core.errors import (
    ConflictError,
    InputError,
    NotAllowedError,
    VestigeError,
    http_status,
)
from vestige.core.forms import Form, Page
from vestige.organisation.models import Organisation


def form_page(
    request: HttpRequest,
    page: Page,
    form: Form,
    act: Callable[..., object],
    *,
    preview: Callable[..., object] | None = None,
    effects: Callable[..., Sequence[str]] | None = None,
    **context: object,
) -> HttpResponse:
    """`act` takes the answers, and may return a response. A refusal keeps them on the form.

    From the answers too, `preview` gives the review page its letter, and `effects` its sentences
    on whom the step will touch.
    """
    context |= {"page": page, "form": form}
    is_answered = form.is_valid() and "change" not in request.POST
    needs_review = page.warning and "confirmed" not in request.POST
    try:
        if needs_review and (is_answered or not form.fields):
            answers = getattr(form, "cleaned_data", {})
            context["letter"] = preview and preview(**answers)
            context["effects"] = effects and effects(**answers)
            return render(request, "review.html", context)
        if is_answered:
            result = act(**form.cleaned_data)
            done(request, page.done)
            is_answer = isinstance(result, HttpResponseBase)
            return cast(HttpResponse, result) if is_answer else redirect(page.then or page.back)
    except (InputError, ConflictError) as error:
        if not form.is_bound:
            raise
        form.add_error(None, str(error))
    return render(request, page.template, context, status=400 if form.errors else 200)


def done(request: HttpRequest, message: str = "") -> None:
    """The form has been acted on, so the same one sent again only gets the same answer."""
    vars(request)["done"] = message
    if message:
        messages.success(request, message)


def refusal(request: HttpRequest, error: VestigeError) -> HttpResponse:
    layout = "base.html" if request.user.is_authenticated else "public/base.html"
    context = {"cause": error, "layout": layout}
    return render(request, "refusal.html", context, status=http_status(error))


def page_of(request: HttpRequest, rows: QuerySet[Any, Any] | Sequence[Any], size: int = 50) -> Any:
    return Paginator(rows, size).get_page(request.GET.get("page"))


def context(request: HttpRequest) -> dict[str, Any]:
    user = getattr(request, "user", None)
    return {
        "organisation": SimpleLazyObject(Organisation.current),
        "may": {duty.name.lower(): isinstance(user, User) and user.may(duty) for duty in Duty},
        "section": request.path.split("/")[1],
        "is_empty": lambda: not User.staff().exists(),
        "has_single_sign_on": bool(settings.SOCIALACCOUNT_PROVIDERS),
    }


class PageMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, Throttled):
            return render(request, "public/too_many.html", status=429)
        return refusal(request, error) if isinstance(error, VestigeError) else None

    def process_response(self, request: HttpRequest, response: HttpResponse) -> HttpResponse:
        if request.headers.get("HX-Request") and request.POST and response.status_code == 302:
            response = HttpResponseClientRedirect(response["Location"])
        # A copy in a browser's cache is one that no erasure reaches.
        add_never_cache_headers(response)
        return response


def signed_in(request: HttpRequest, duty: Duty | None = None) -> User:
    if not isinstance(request.user, User):
        raise NotAllowedError("Sign in first.")
    if duty:
        request.user.require(duty)
    return request.user


def confirmation_page(
    request: HttpRequest, page: Page, act: Callable[..., object], **given: object
) -> HttpResponse:
    return form_page(request, page, Form.of(request), partial(act, **given))
