"""Live through many random histories, and see whether any ends in something untrue."""

import argparse
import logging
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.management import call_command

from vestige.core.garbage import collect_rarely
from vestige.startup import configure

_AT_ONCE = 50


@contextmanager
def _empty_installation() -> Iterator[tuple[Any, Path]]:
    from tests.service.installations import Installation

    with tempfile.TemporaryDirectory() as folder, Installation(Path(folder)) as empty:
        with empty.active():
            call_command("migrate", verbosity=0)
        yield empty, Path(folder)


def _live(seeds: range, of_a_set: bool) -> Counter[tuple[str, str]]:
    from tests.histories import chance

    tally, world = Counter[tuple[str, str]](), chance.OF_A_SET if of_a_set else chance.OF_MODELS
    with _empty_installation() as where:
        for seed in seeds:
            try:
                tally += chance.live_through(world.by_chance(seed), *where, world)
                tally["histories", "true"] += 1
            except chance.UntrueError as failure:
                tally["histories", "untrue"] += 1
                print(f"Seed {seed}: {chance.shortened(failure, *where, world)}", flush=True)
    print(f"Seeds {seeds[0]} to {seeds[-1]} are done.", file=sys.stderr, flush=True)
    return tally


def _first_to_find(fault: str, seeds: range) -> str:
    from tests.histories import chance
    from tests.histories.faults import FAULTS

    world = FAULTS[fault].world
    with _empty_installation() as where:
        for count, seed in enumerate(seeds, start=1):
            try:
                with FAULTS[fault].put_back():
                    chance.live_through(world.by_chance(seed), *where, world)
            except chance.UntrueError as failure:
                # The control: a history that fails without the fault has found something else.
                chance.live_through(world.by_chance(seed), *where, world)
                return f"found by history {count}: {failure.cause!r}"
    return "NOT FOUND"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--histories", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--faults", action="store_true", help="put each known fault back instead")
    parser.add_argument("--sets", action="store_true", help="those of a set and its owner")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.histories)
    with tempfile.TemporaryDirectory() as home, ProcessPoolExecutor(arguments.processes) as pool:
        for name in [name for name in os.environ if name.startswith("VESTIGE_")]:
            del os.environ[name]
        os.environ.update(VESTIGE_HOME=home, VESTIGE_DATABASE_URL="")
        collect_rarely()
        configure()
        logging.disable(logging.INFO)
        from tests.histories.chance import OF_A_SET
        from tests.histories.faults import FAULTS

        if arguments.faults:
            faults = [name for name in FAULTS if (FAULTS[name].world is OF_A_SET) == arguments.sets]
            found = pool.map(_first_to_find, faults, [seeds] * len(faults))
            for fault, outcome in zip(faults, found, strict=True):
                print(f"{fault}: {outcome}", flush=True)
            return
        shares = [seeds[start : start + _AT_ONCE] for start in range(0, len(seeds), _AT_ONCE)]
        tally = sum(
            pool.map(_live, shares, [arguments.sets] * len(shares)), Counter[tuple[str, str]]()
        )
    for (what, outcome), count in sorted(tally.items()):
        print(f"{what}, {outcome}: {count:,}")
    sys.exit(bool(tally["histories", "untrue"]))


if __name__ == "__main__":
    main()
