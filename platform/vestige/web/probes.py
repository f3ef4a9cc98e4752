"""Health, readiness and metrics. They answer under any host name, since probes use an address."""

import hmac
from collections.abc import Callable

from django.conf import settings
from django.db import Error, connection
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from prometheus_client import CONTENT_TYPE_LATEST

from vestige.core.errors import StorageError
from vestige.web import metrics

_Handler = Callable[[HttpRequest], HttpResponseBase]


def probes(get_response: _Handler) -> _Handler:
    def answer(request: HttpRequest) -> HttpResponseBase:
        return _ROUTES.get(request.path_info, get_response)(request)

    return answer


def _health(request: HttpRequest) -> HttpResponse:
    return _text("alive")


def _readiness(request: HttpRequest) -> HttpResponse:
    """Not the broker: without it, requests are still taken in, and their jobs sent later."""
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM ledger_entry LIMIT 1")
    except Error:
        connection.close()
        return _text("the database does not answer", 503)
    if not settings.HOME.pseudonym_secret.exists():
        return _text("the key folder is missing", 503)
    try:
        if settings.HOME.unfinished_restore.exists():
            return _text("a restore is unfinished", 503)
    except StorageError:
        return _text("the bucket does not answer", 503)
    return _text("ready")


def _metrics(request: HttpRequest) -> HttpResponse:
    given, wanted = request.headers.get("Authorization", ""), f"Bearer {settings.METRICS_TOKEN}"
    if not (settings.METRICS_TOKEN and hmac.compare_digest(given.encode(), wanted.encode())):
        return _text("not found", 404)
    return HttpResponse(metrics.exposition(), CONTENT_TYPE_LATEST)


def _text(words: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{words}\n", "text/plain", status, headers={"Cache-Control": "no-store"})


_ROUTES: dict[str, _Handler] = {"/healthz": _health, "/readyz": _readiness, "/metrics": _metrics}
