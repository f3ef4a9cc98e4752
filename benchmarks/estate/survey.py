"""Time every page, form, reading operation, chore and installation command, once each.

It starts from the installation of the routes' tests, whose models are tiny.
"""

import pickle
import re
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from django.apps import apps
from django.conf import settings
from django.core.exceptions import ObjectDoesNotExist
from django.test import Client
from django.urls import resolve, reverse

from benchmarks.estate import caseload
from tests.service import conftest, routes, test_routes
from tests.service.calling import Api
from tests.service.filling import Filler
from vestige.accounts.models import STAFF
from vestige.cases.models import Case
from vestige.urls import OPERATIONS
from vestige.worker import scheduler
from vestige.workflow.access.team import issue_credentials

Tries = Iterator[tuple[str, Callable[[], object]]]
_COMMANDS = (
    *("--help", "doctor", "key list", "set list", "site list", "host list", "ledger check"),
    *("model manifest {model}", "model dossier {model}", "model no-set {model}"),
    *("user issue surveyor --role viewer", "person remove orl-31", "retention"),
    *("ledger export {folder}/ledger.jsonl", "backup {folder}/backup.zip", "reindex"),
)


def time_all(size: int, kinds: list[str], folder: Path) -> None:
    settings.TRAINING_FOLDERS = [folder / "set", folder / "set-runs"]
    if not (kept := folder / "routes.pickle").exists():
        kept.write_bytes(pickle.dumps(_world(folder / "set")))
    caseload.grow_around(Case.objects.filter(state="certified").earliest("filed_at"), size)
    pages, answers = pickle.loads(kept.read_bytes())
    tries = {
        "pages": _pages(pages),
        "operations": _operations(),
        "chores": _chores(),
        "forms": _forms(pages, answers),
        "commands": _commands(folder),
    }
    for kind in kinds or tries:
        timed = sorted((_timed(*each) for each in tries[kind]), reverse=True)
        print(f"{len(timed)} {kind}, with a median of {timed[len(timed) // 2][0]:.3f} s:")
        print(*(f"{seconds:8.3f} {what}" for seconds, what in timed), sep="\n", flush=True)


def _world(training_set: Path) -> object:
    for role in STAFF:
        issue_credentials(username=role.value, role=role)
    conftest._enrolled(is_real=False)
    conftest._audited(is_real=False)
    training_set.mkdir()
    return routes.build(training_set)


def _timed(name: str, act: Callable[[], Any]) -> tuple[float, str]:
    began, outcome = time.perf_counter(), act()
    return time.perf_counter() - began, f"{name} ({outcome!s:.10})"


def _get(client: Client, address: str) -> int:
    response: Any = client.get(address)
    for _ in response.streaming_content if response.streaming else ():
        pass
    return int(response.status_code)


def _visits(pages: dict[str, Any]) -> Iterator[tuple[str, Client, str]]:
    for name, route in pages.items():
        address = reverse(name.partition(":")[0], args=route.arguments)
        yield name, test_routes.client(test_routes.role_for(name, route)), address


def _pages(pages: dict[str, Any]) -> Tries:
    return ((name, partial(_get, client, address)) for name, client, address in _visits(pages))


def _forms(pages: dict[str, Any], answers: dict[str, Any]) -> Tries:
    """One after another, so an earlier one may take away what a later one needs."""
    ours = {n: route for n, route in pages.items() if not n.startswith(("account", "mfa", "team"))}
    for name, client, address in _visits(ours):
        filler = Filler(client.cookies, answers.get(name, {}))
        for action, values in filler.forms_at(address):
            sent = f"{resolve(urlsplit(action).path).url_name} on {name}"
            yield sent, lambda f=filler, a=action, v=values: f.send(a, v)[0].status_code  # type: ignore[misc]


def _operations() -> Tries:
    keys = [Api(who, calls_a_minute=10**6) for who in ("dpo", "engineer", "auditor", "admin")]
    for operation in (each for each in OPERATIONS if each.method == "get"):
        address = f"/{operation.path}"
        with suppress(KeyError, StopIteration, ObjectDoesNotExist):
            for whole, name in re.findall(r"(<\w+:(\w+)_id>)", operation.path):
                row = apps.get_model(test_routes.NAMED_BY[name]).objects.latest("pk")
                address = address.replace(whole, str(row.pk))
            caller = next(api for api in keys if api.key.allows(operation.scope))
            yield operation.id, partial(_get, caller.client, address)


def _chores() -> Tries:
    for chore in (chore for chores in scheduler._rounds() for chore in chores):
        yield f"{chore.do.__module__}.{chore.do.__name__}", chore.do


def _commands(folder: Path) -> Tries:
    for made in ("ledger.jsonl", "backup.zip"):
        (folder / made).unlink(missing_ok=True)
    for line in _COMMANDS:
        words = [word.format(folder=folder, model=conftest.MODEL_NAME) for word in line.split()]
        program = "tests.tiny_command" if words[0] in ("model", "reindex") else "vestige"
        command = [sys.executable, "-m", program, *words]
        yield line, partial(subprocess.call, command, stdout=subprocess.DEVNULL)
