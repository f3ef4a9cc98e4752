"""Commands that work on the installation under VESTIGE_HOME.

Their imports come after `start()`, because Django's models cannot load before it.
"""

import os
from argparse import Namespace
from collections.abc import Sequence

from django.core.management import execute_from_command_line

from vestige.cli.status import Exit
from vestige.server import Server
from vestige.startup import configure, start


def demo(arguments: Namespace) -> Exit:
    os.environ.setdefault("VESTIGE_ORGANISATION", "Vestige demo")
    start()
    from vestige.demo.script import run_demo

    run_demo(serve=not arguments.no_serve, port=arguments.port)
    return Exit.DONE


def serve(arguments: Namespace) -> Exit:
    start()
    server = Server(arguments.port)
    print(f"Serving {server.address}", flush=True)
    server.run()
    return Exit.DONE


def worker(arguments: Namespace) -> Exit:
    start()
    from vestige.certificates.rendering import load_weasyprint
    from vestige.jobs.worker import work

    # Better to learn of a missing library now than after someone's data is destroyed.
    load_weasyprint()
    print("The worker is running.", flush=True)
    work()
    return Exit.DONE


def issue_user(arguments: Namespace) -> Exit:
    start()
    from vestige.accounts.models import Role
    from vestige.accounts.services import issue_credentials

    issued = issue_credentials(username=arguments.name, role=Role(arguments.role))
    print(f"Password: {issued.password}\nAPI key:  {issued.api_key}")
    return Exit.DONE


def check_ledger(arguments: Namespace) -> Exit:
    start()
    from vestige.ledger.services import check_chain

    head = check_chain()
    print(f"The chain holds up to entry {head.sequence}: {head.sha256}" if head else "It is empty.")
    return Exit.DONE


def django_command(argv: Sequence[str]) -> Exit:
    configure()
    execute_from_command_line(["vestige", *argv])
    return Exit.DONE
