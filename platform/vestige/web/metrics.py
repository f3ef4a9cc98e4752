"""Prometheus metrics. They are read from the database, so every process gives the same."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.db.models import Count, Min, QuerySet
from django.utils import timezone
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from vestige.cases.models import Case, Task
from vestige.cases.states import State
from vestige.certificates.models import Certificate
from vestige.jobs import presence
from vestige.jobs.models import Job, Queue
from vestige.jobs.queue import claimable
from vestige.workflow.casework import listing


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
