"""Limit what somebody without a key or an account may ask, by their address."""

from typing import Any

from django.conf import settings
from rest_framework.exceptions import Throttled
from rest_framework.throttling import SimpleRateThrottle

_FORMS = "30/hour"


class _ByAddress(SimpleRateThrottle):
    def __init__(self, rate: str) -> None:
        self.rate = rate
        super().__init__()

    def get_cache_key(self, request: Any, view: Any) -> str:
        # The server has put in its place the address that a trusted proxy gave.
        return f"{self.rate} {request.META.get('REMOTE_ADDR')}"


def count_form(request: Any) -> None:
    """Call it first, so that a form that is refused counts too."""
    if request.method == "POST":
        _count(request, _FORMS)


def count_call(request: Any) -> None:
    _count(request, f"{settings.CALLS_WITHOUT_KEY}/minute")


def _count(request: Any, rate: str) -> None:
    if not (throttle := _ByAddress(rate)).allow_request(request, None):  # type: ignore[arg-type]
        raise Throttled(wait=throttle.wait())
