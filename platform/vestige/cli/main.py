"""Parse the command line, and import only what the chosen command needs."""

import argparse
import pkgutil
import sys
from collections.abc import Sequence
from pathlib import Path

from unlearning.errors import InputError, VestigeError
from vestige.cli.status import Exit

# Django's own commands that are passed through.
_DJANGO_COMMANDS = (
    "changepassword",
    "check",
    "makemigrations",
    "migrate",
    "shell",
    "showmigrations",
)


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    try:
        if argv and argv[0] in _DJANGO_COMMANDS:
            return int(pkgutil.resolve_name("vestige.cli.installation:django_command")(argv))
        arguments = _parser().parse_args(argv)
        return int(pkgutil.resolve_name(arguments.run)(arguments))
    except VestigeError as error:
        print(f"vestige: {error}", file=sys.stderr)
        return Exit.BAD_INPUT if isinstance(error, InputError) else Exit.FAILED
    except KeyboardInterrupt:
        return Exit.INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="vestige",
        description="Erase a person from face models and stores, audit it, and certify it.",
        epilog="Exit status: 0 done or passed, 1 failed, 2 bad input, 3 inconclusive. "
        f"Django's {', '.join(_DJANGO_COMMANDS)} also work.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(
        within: "argparse._SubParsersAction[argparse.ArgumentParser]",
        name: str,
        run: str,
        does: str,
    ) -> argparse.ArgumentParser:
        added = within.add_parser(name, help=does, description=does)
        added.set_defaults(run=f"vestige.cli.{run}")
        return added

    def group(name: str, does: str) -> "argparse._SubParsersAction[argparse.ArgumentParser]":
        return commands.add_parser(name, help=does).add_subparsers(required=True)

    demo = command(commands, "demo", "installation:demo", "run a whole erasure, then serve it")
    demo.add_argument("--no-serve", action="store_true", help="stop after the certificate")
    demo.add_argument("--port", type=_port, help="default: 8000, or any free one if that is taken")
    serve = command(commands, "serve", "installation:serve", "serve pages and API on loopback")
    serve.add_argument("--port", type=_port, default=8000, help="default: 8000; 0 for any free one")
    command(commands, "worker", "installation:worker", "run erasures, audits and scans")

    erase = command(group("erase", "erase from a model"), "face", "face:erase", "from a face model")
    erase.add_argument("--model", type=Path, required=True)
    erase.add_argument("--subject", action="append", required=True, help="may be repeated")
    erase.add_argument("--out", type=Path, required=True, help="where the erased model goes")
    erase.add_argument("--method", default="fuse")
    erase.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of the method"
    )
    _add_face_arguments(erase)

    audit = command(group("audit", "audit an erasure"), "face", "face:audit", "of a face model")
    audit.add_argument("--before", type=Path, required=True)
    audit.add_argument("--after", type=Path, required=True)
    audit.add_argument("--subject", action="append", required=True)
    audit.add_argument("--policy", default="strict", help="strict, influence or unrecognisable")
    audit.add_argument("--threshold", type=float, help="the owner's match threshold")
    audit.add_argument("--json", action="store_true", help="print the report as JSON")
    _add_face_arguments(audit)

    verify = command(commands, "verify", "verify:verify", "check a certificate, offline")
    verify.add_argument("certificate", type=Path, metavar="CERTIFICATE.pdf")
    verify.add_argument("--trust", type=Path, required=True, metavar="ROOT.pem")
    verify.add_argument("--model", type=Path, help="check this file against the certified hash")

    user = command(
        group("user", "manage sign-ins"), "issue", "installation:issue_user", "issue credentials"
    )
    user.add_argument("name")
    user.add_argument("--role", required=True, choices=["dpo", "auditor", "viewer"])
    command(group("ledger", "check the ledger"), "check", "installation:check_ledger", "its chain")
    return parser


def _add_face_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--people", type=Path, required=True, help="a CSV file: path,person,use")
    parser.add_argument("--base", type=Path, help="a model that never saw the subject")
    parser.add_argument("--aligned", action="store_true", help="photos are the model's crops")
    parser.add_argument("--seed", type=_seed, default=0)


def _port(text: str) -> int:
    return _whole_number(text, below=2**16)


def _seed(text: str) -> int:
    return _whole_number(text, below=2**32)


def _whole_number(text: str, *, below: int) -> int:
    if not (text.isdecimal() and int(text) < below):
        raise argparse.ArgumentTypeError(f"give a whole number from 0 to {below - 1}")
    return int(text)
