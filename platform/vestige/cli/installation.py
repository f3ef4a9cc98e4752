"""Commands that work on the installation under VESTIGE_HOME.

Their imports come after `start()`, because Django's models cannot load before it.
"""

import os
import signal
import sys
import threading
from argparse import Namespace
from collections.abc import Sequence

from django.conf import settings
from django.core.management import execute_from_command_line

from vestige.core.errors import InputError
from vestige.core.exit_codes import Exit
from vestige.core.home import Home
from vestige.server import Server, usual_processes
from vestige.startup import configure, start


def demo(arguments: Namespace) -> None:
    os.environ.setdefault("VESTIGE_ORGANISATION", "Vestige demo")
    start()
    from vestige.demo.script import run_demo

    run_demo(serve=not arguments.no_serve, port=arguments.port)


def serve(arguments: Namespace) -> None:
    start()
    from vestige.organisation.services import has_administrator, welcome_link

    if settings.OPENDSR_KEY:
        from vestige.events.opendsr_signatures import check_key

        check_key()
    if arguments.proxy and not settings.PUBLIC_URL.startswith("https:"):
        raise InputError("--proxy needs VESTIGE_PUBLIC_URL, with https://.")
    server = Server(arguments.port, proxy=arguments.proxy)
    print(f"Serving {server.address}/", flush=True)
    if not has_administrator():
        print(f"To set it up, open {welcome_link()}", flush=True)
    _end_on_request()
    server.run(arguments.processes or usual_processes())


def worker(arguments: Namespace) -> None:
    start()
    from vestige.jobs import presence
    from vestige.worker.process import work

    work(arguments.queue or presence.ROLES)


def scheduler(arguments: Namespace) -> None:
    start()
    from vestige.jobs import presence
    from vestige.worker import scheduler

    _end_on_request()
    scheduler.start([presence.SCHEDULER])
    print("The scheduler is running.", flush=True)
    threading.Event().wait()


def _end_on_request() -> None:
    """A container's first process gets no signal that it does not handle."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(Exit.DONE))


def doctor(arguments: Namespace) -> Exit:
    """It makes and migrates nothing, since that would hide what it is to find."""
    if not Home.from_environment().exists():
        raise InputError("There is no installation at VESTIGE_HOME. 'vestige migrate' makes one.")
    configure()
    from vestige.cli.doctor import Level, examine

    levels = set()
    for name, verdict in examine():
        print(f"{verdict.level:8} {name:10} {' '.join(verdict.words.split())}", flush=True)
        levels.add(verdict.level)
    return Exit.FAILED if Level.FAULT in levels else Exit.DONE


def django_command(argv: Sequence[str]) -> None:
    configure()
    execute_from_command_line(["vestige", *argv])
