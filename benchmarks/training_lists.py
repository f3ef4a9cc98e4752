"""Preview and declare a long training list, by the API and by command, while others call."""

import argparse
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
import psutil

from vestige.ledger.actions import Action
from vestige.startup import start

_BETWEEN_CALLS, _SETTLING = 0.25, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("home", type=Path, help="a new folder for the installation")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--enrolled", type=int, default=5000, help="they are on the list")
    parser.add_argument("--way", choices=("api", "command"), default="api")
    arguments = parser.parse_args()
    if arguments.home.exists():
        parser.error("name a new folder")
    os.environ["VESTIGE_HOME"] = str(arguments.home)
    os.environ["VESTIGE_DATABASE_URL"] = os.environ.get("VESTIGE_TEST_DATABASE_URL", "")
    start()

    model, engineer, doors = _set_up(arguments.enrolled)
    content = "\n".join(["person", *map(_member, range(arguments.rows))]).encode()
    with _running("serve", "--port", "0") as server:
        assert server.stdout is not None
        address = re.findall(r"http\S+/", server.stdout.readline())[0] + "api/v1/"
        api, others = (
            httpx.Client(base_url=address, headers={"Authorization": f"Bearer {key}"}, timeout=600)
            for key in (engineer, doors)
        )
        _file_a_request(others)  # The first call of a kind is slow by itself.
        if arguments.way == "api":
            _by_api(api, others, f"models/{model}/declare/", content)
        else:
            (file := arguments.home.with_suffix(".csv")).write_bytes(content)
            flags = ["--people", str(file), "--declared-in", "A benchmark", "--complete"]
            with _running("model", "declare", "dlib", *flags) as command:
                _watch("Preview and declare", command.pid, others, lambda: command.poll() is None)
            file.unlink()
    _check(arguments.rows)


def _member(number: int) -> str:
    return f"member-{number:07}"


def _set_up(enrolled: int) -> tuple[str, str, str]:
    from django.db import transaction

    from benchmarks.estate import people
    from unlearning.face.orl_testbed import pretrained_model
    from vestige.accounts.models import USUAL_FOR_A_SYSTEM, Role, scopes_of
    from vestige.ledger import services as ledger
    from vestige.workflow import provenance
    from vestige.workflow.access import api_keys, systems, team
    from vestige.workflow.registry.registration import register_model

    version = register_model(name="dlib", opened=pretrained_model())
    people.enrol(members := list(map(_member, range(enrolled))))
    with transaction.atomic():
        provenance.add_spellings(ledger.append(Action.MEMBERSHIP_DECLARED), members)
    owner = team.issue_credentials(username="engineer", role=Role.ENGINEER).user
    _, engineer = api_keys.issue(actor=None, owner=owner, name="ML", scopes=scopes_of(owner.role))
    _, doors = systems.issue_system_key(actor=None, system="Doors", scopes=USUAL_FOR_A_SYSTEM)
    return str(version.model_id), engineer, doors


@contextmanager
def _running(*arguments: str) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, "-m", "vestige", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()


def _by_api(api: httpx.Client, others: httpx.Client, path: str, content: bytes) -> None:
    from vestige.jobs import presence

    upload = api.post("uploads/", json={"size": len(content)}).json()
    for number, at in enumerate(range(0, len(content), size := upload["piece_size"])):
        api.put(f"uploads/{upload['id']}/{number}/", content=content[at : at + size])
    body = {"manifest": upload["id"], "declared_in": "A benchmark", "is_complete": True}
    with _running("worker") as worker:
        # It announces itself, and then loads the rest of Celery.
        while not all(presence.served().values()):
            time.sleep(1)
        time.sleep(_SETTLING)
        print(f"The idle worker has {psutil.Process(worker.pid).memory_info().rss / 1e6:.0f} MB.")
        for name, ending in (("Preview", "preview/"), ("Declare", "")):
            answer = api.post(path + ending, json=body).raise_for_status()
            print(f"{name}: {answer.status_code} after {answer.elapsed.total_seconds():.2f} s")

            def job(answer: httpx.Response = answer) -> Any:
                return api.get(f"jobs/{answer.json()['id']}/").json()

            _watch(name, worker.pid, others, lambda: job()["state"] in ("queued", "running"))
            if job()["error"]:
                raise SystemExit(job()["error"])


def _file_a_request(others: httpx.Client) -> httpx.Response:
    return others.post("requests/", json={"subject": f"visitor-{time.time_ns()}"})


def _watch(name: str, pid: int, others: httpx.Client, goes_on: Callable[[], bool]) -> None:
    process, began = psutil.Process(pid), time.perf_counter()
    first = last = sum(process.cpu_times()[:2])
    peak, reads, writes = 0, list[float](), list[float]()
    while goes_on():
        with suppress(psutil.NoSuchProcess):
            last, peak = sum(process.cpu_times()[:2]), max(peak, process.memory_info().rss)
        reads.append(others.get("jobs/").raise_for_status().elapsed.total_seconds())
        writes.append(_file_a_request(others).raise_for_status().elapsed.total_seconds())
        time.sleep(_BETWEEN_CALLS)
    print(
        f"{name}: {time.perf_counter() - began:.1f} s, {last - first:.1f} s of processor time, "
        f"at most {peak / 1e6:.0f} MB. Of {len(reads)} reads meanwhile, the slowest took "
        f"{max(reads):.2f} s, and of as many filings {max(writes):.2f} s."
    )


def _check(rows: int) -> None:
    from vestige.provenance.models import Listed

    if (found := Listed.objects.filter(training_list__is_complete=True).count()) != rows:
        raise SystemExit(f"{found:,} rows are in force, and not {rows:,}.")


if __name__ == "__main__":
    main()
