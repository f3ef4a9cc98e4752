"""Limit what somebody without a key or an account may ask, by their address."""

from typing import Any

from rest_framework.exceptions import Throttled
from rest_framework.throttling import SimpleRateThrottle

FORMS, CALLS = "30/hour", "300/minute"


class _ByAddress(SimpleRateThrottle):
    def __init__(self, rate: str) -> None:
        self.rate = rate
        super().__init__()

    def get_cache_key(self, request: Any, view: Any) -> str:
        # The server has put in its place the address that a trusted proxy gave.
        return f"{self.rate} {request.META.get('REMOTE_ADDR')}"


def count(request: Any, rate: str) -> None:
    """Call it first, so that what is refused counts too."""
    if not (throttle := _ByAddress(rate)).allow_request(request, None):  # type: ignore[arg-type]
        raise Throttled(wait=throttle.wait())
