"""`vestige ledger`."""

import re
from argparse import Namespace
from pathlib import Path

from unlearning.files import MEGABYTE, read_input
from unlearning.readers.encodings import decode_text
from vestige.cli.outputs import explaining_failure
from vestige.core.errors import InputError
from vestige.core.exit_codes import Exit
from vestige.ledger.actions import Action
from vestige.ledger.chain import check_export
from vestige.startup import start_existing

_LARGEST_EXPORT = 8192 * MEGABYTE


def check(arguments: Namespace) -> Exit:
    if arguments.file:
        return _check_file(arguments.file, arguments.key or "")
    start_existing(allow_stale=True)
    from vestige.recovery import checkpoints

    sequence, sha256 = checkpoints.check()
    print(f"The chain holds up to entry {sequence}: {sha256}" if sequence else "It is empty.")
    return Exit.DONE


def _check_file(path: Path, key: str) -> Exit:
    if not re.fullmatch(r"[0-9a-f]{64}", key := "".join(key.lower().split())):
        raise InputError("Give --key: the ledger's key, as any of its certificates prints it.")
    content = read_input(path, what="export", limit=_LARGEST_EXPORT)
    last = check_export(decode_text(content, path).split("\n"), key)
    print(f"The chain holds up to entry {last.sequence}: {last.sha256}")
    print(f"That was its end at {last.at}. A certificate issued before then names no later entry.")
    return Exit.DONE


def export(arguments: Namespace) -> None:
    start_existing()
    from vestige.ledger import services
    from vestige.recovery import checkpoints

    services.append(Action.LEDGER_EXPORTED)
    lines = checkpoints.export()
    with explaining_failure(arguments.file), arguments.file.open("xb") as file:
        file.writelines(lines)
    print(f"Wrote {arguments.file}\nThe ledger's key is {checkpoints.public_key()}")
