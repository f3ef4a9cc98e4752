"""Health, readiness and metrics. They answer under any host name, since probes use an address."""

import hmac
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from django.conf import settings
from django.db import Error, connection
from django.db.models import Count, Min, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from vestige.cases.models import Case, State, Task
from vestige.certificates.models import Certificate
from vestige.core.errors import StorageError
from vestige.jobs import presence
from vestige.jobs.models import Job, Queue
from vestige.jobs.queue import claimable
from vestige.workflow.casework.overview import listing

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
    return HttpResponse(exposition(), CONTENT_TYPE_LATEST)


def _text(words: str, status: int = 200) -> HttpResponse:
    return HttpResponse(f"{words}\n", "text/plain", status, headers={"Cache-Control": "no-store"})


_ROUTES: dict[str, _Handler] = {"/healthz": _health, "/readyz": _readiness, "/metrics": _metrics}


def exposition() -> bytes:
    (registry := CollectorRegistry()).register(_Installation())
    return generate_latest(registry)


class _Installation(Collector):
    def collect(self) -> Iterator[GaugeMetricFamily]:
        requests, now = Case.objects.all(), timezone.now()
        by_state = dict.fromkeys(State.values, 0) | _counts(requests, "state")
        yield _by("state", "requests", "Requests.", by_state)
        opinions = _counts(Certificate.objects.all(), "opinion")
        yield _by("opinion", "certificates", "Certificates issued.", opinions)
        jobs = dict.fromkeys(Job.State.values, 0) | _counts(Job.objects.all(), "state")
        yield _by("state", "jobs", "Jobs.", jobs)
        oldest = {
            queue: claimable().of_queue(queue).aggregate(at=Min("created_at"))["at"] or now
            for queue in Queue.values
        }
        waits = {queue: max(0, (now - at).total_seconds()) for queue, at in oldest.items()}
        yield _by("queue", "job_wait_seconds", "Age of the oldest job that could start.", waits)
        yield _by("role", "served", "Whether a process has lately had it.", presence.served())
        for name, words, rows in (
            ("requests_overdue", "Open requests past their deadline.", listing.overdue()),
            (
                "requests_failed",
                "Requests with a failed step.",
                requests.open().filter(has_failed=True),
            ),
            (
                "tasks_open",
                "Deletions that an outside system owes.",
                Task.objects.filter(done_at=None, case__closed_at=None),
            ),
        ):
            yield GaugeMetricFamily(f"vestige_{name}", words, rows.count())


def _counts(rows: QuerySet[Any], field: str) -> dict[str, int]:
    return dict(rows.order_by().values_list(field).annotate(Count("pk")))


def _by(label: str, name: str, words: str, values: Mapping[str, float]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(f"vestige_{name}", words, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
