"""Requests that erase only data, from filing to certificate."""

import resource
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil
from django.conf import settings
from django.db import connection

from benchmarks.estate import people
from benchmarks.workers.running import workers
from vectorstore import file_search, pgvector_files
from vestige.accounts.models import User
from vestige.cases.discovery import discover
from vestige.cases.models import Case, State
from vestige.core import file_search as installation_files
from vestige.jobs.queue import claimable
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.matching.identity import verify
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.erasure import scan_queue
from vestige.workflow.runner import run_job

_ALONE, _MOST_OPEN = 3, 450


def alone() -> None:
    """One at a time, in this process. The first reads whatever no scan has read before."""
    for subject in _newcomers(1 + _ALONE):
        read, scanning = Counter[str](), list[float]()
        with (
            patch.object(file_search, "chunks_of", _counted(file_search.chunks_of, read)),
            patch.object(pgvector_files, "_chunks", _counted(pgvector_files._chunks, read)),
            patch.object(
                installation_files, "_in_folders", _timed(installation_files._in_folders, scanning)
            ),
            patch.object(scan_queue, "_rest", lambda lease: None),
        ):
            began = _processor_seconds()
            case = _approved(subject, searches := list[float]())
            while job := claimable().first():
                run_job(job.id)
            spent = _processor_seconds() - began - searches[1]
        case.refresh_from_db()
        megabytes = ", ".join(f"{kind} {size / 1e6:.0f}" for kind, size in sorted(read.items()))
        print(
            f"{case.state}: {spent:.2f} s of processor time, {sum(scanning):.2f} of it listing "
            f"files. MB searched: {megabytes}. The search at approval: {searches[0]:.2f} s."
        )


def many(count: int, logs: Path) -> None:
    subjects, ours = _newcomers(count), list[uuid.UUID]()
    with workers(2, logs):
        began = time.time()
        while (waiting := Case.objects.open().filter(id__in=ours[-2 * _MOST_OPEN :])) or subjects:
            if any(case.has_failed or case.state == State.PENDING for case in waiting):
                raise SystemExit("A request is stuck.")
            for _ in range(min(_MOST_OPEN - len(waiting), len(subjects), 20)):
                ours.append(_approved(subjects.pop()).id)
            time.sleep(2)
    issued = Case.objects.filter(id__in=ours, state=State.CERTIFIED)
    closed = filter(None, issued.values_list("closed_at", flat=True))
    ends = np.sort([at.timestamp() - began for at in closed])
    print(
        f"{len(ends)} certificates in {ends[-1]:.0f} s: {60 * len(ends) / ends[-1]:.0f} a minute."
    )
    print("By each minute's end:", [int((ends <= t).sum()) for t in range(60, int(ends[-1]), 60)])


def _newcomers(count: int) -> list[str]:
    people.enrol(identifiers := [f"subject-{uuid.uuid4()}" for _ in range(count)])
    return identifiers


def _approved(subject: str, search: list[float] | None = None) -> Case:
    """`search` is given the wall time and the processor time of one more search."""
    officer = User.objects.get(username="dpo")
    case = verify(
        actor=officer, case_id=file_case(actor=officer, subject=subject).id, proof="document"
    )
    if search is not None:
        began, spent = time.perf_counter(), _processor_seconds()
        discover(case)
        search += [time.perf_counter() - began, _processor_seconds() - spent]
    return approve(actor=officer, case_id=case.id)


def _processor_seconds() -> float:
    """Ours, our children's, and those of a PostgreSQL on this machine."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    if settings.DATABASE_URL:
        (cursor := connection.cursor()).execute("SELECT pg_backend_pid()")
        server = psutil.Process(psutil.Process(cursor.fetchone()[0]).ppid())
        for process in (server, *server.children()):
            with suppress(psutil.NoSuchProcess):
                seconds += sum(process.cpu_times()[:4])
    return seconds


def _timed(function: Callable[..., Any], seconds: list[float]) -> Callable[..., Any]:
    def timed(*given: Any) -> Any:
        began, result = _processor_seconds(), function(*given)
        seconds.append(_processor_seconds() - began)
        return result

    return timed


def _counted(read: Callable[..., Iterator[bytes]], sizes: Counter[str]) -> Callable[..., Any]:
    kinds = {"vestige.sqlite3": "database", "/vectors/": "vectors", "base/": "vectors"}
    kinds |= {"pg_wal/": "log", "/models/": "weights", "/inventories/": "inventory"}

    def counted(*given: Any) -> Iterator[bytes]:
        kind = next((kind for part, kind in kinds.items() if part in str(given[-1])), "other")
        for chunk in read(*given):
            sizes[kind] += len(chunk)
            yield chunk

    return counted
