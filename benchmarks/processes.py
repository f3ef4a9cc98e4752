"""Time and memory of a command together with every process that it starts."""

import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

_SAMPLE_SECONDS = 0.25


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.seconds:.0f} s, {self.peak_bytes / 1e9:.2f} GB"


def measure(
    command: Sequence[str],
    environment: Mapping[str, str] | None = None,
    *,
    statuses: Sequence[int] = (0,),
) -> Cost:
    """Memory is the largest sum of resident sizes, which counts shared pages more than once."""
    started, peak = time.perf_counter(), 0
    with subprocess.Popen(command, env=environment) as process:
        root = psutil.Process(process.pid)
        while process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [root, *root.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(_SAMPLE_SECONDS)
    if process.returncode not in statuses:
        raise SystemExit(f"The command ended with status {process.returncode}.")
    return Cost(time.perf_counter() - started, peak)
