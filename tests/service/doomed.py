"""Reads a function's name, and runs a real worker that is killed as that function returns.

Each is forked from this process, which has done the slow imports.
"""

import os
import pkgutil
import re
import signal
import sys

from vestige.startup import configure


def die_after(target):
    owner, name = re.fullmatch(r"(.*)[:.](\w+)", target).groups()
    original = pkgutil.resolve_name(target)

    def last_act(*arguments, **named):
        original(*arguments, **named)
        os.kill(os.getpid(), signal.SIGKILL)

    setattr(pkgutil.resolve_name(owner), name, last_act)


if __name__ == "__main__":
    configure()
    import tests.tiny  # noqa: F401
    from vestige.worker.process import work

    for line in sys.stdin:
        if (worker := os.fork()) == 0:
            sys.stdout = sys.stderr  # The test reads only this process's lines.
            die_after(line.strip())
            work()
        print(worker, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(worker, 0)[1]), flush=True)
