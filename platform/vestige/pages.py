"""How pages meet the services' errors."""

from collections.abc import Callable
from typing import TypeVar

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.utils.deprecation import MiddlewareMixin

from unlearning.errors import InputError, VestigeError
from vestige.errors import ConflictError, http_status

Done = TypeVar("Done")


def submitted(form: forms.Form, action: Callable[..., Done]) -> Done | None:
    """Run the action on a valid form. A refusal goes onto the form, which keeps its values."""
    if not form.is_valid():
        return None
    try:
        return action(**form.cleaned_data)
    except (InputError, ConflictError) as error:
        form.add_error(None, str(error))
        return None


class RefusalMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if not isinstance(error, VestigeError):
            return None
        return render(request, "refusal.html", {"cause": error}, status=http_status(error))
