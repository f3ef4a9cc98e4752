"""Measure every erasure method on the LFW testbeds. Run it again to go on where it stopped."""

import argparse
import multiprocessing
import os
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from unittest.mock import patch

from benchmarks.erasure import parts, tables
from vestige.terminal import showing_progress

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def main() -> None:
    every = [*parts.SIDE_BY_SIDE, *parts.ALONE]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    parser.add_argument("pairs", type=Path, help="LFW's pairs.txt")
    parser.add_argument("work", type=Path, help="where crops, models and results are kept")
    parser.add_argument("--development", action="store_true", help="the 30 development subjects")
    parser.add_argument("--only", nargs="*", choices=every, help="with no part, only print")
    parser.add_argument("--jobs", type=int, default=2, help="parts at once, with a thread each")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    chosen = every if arguments.only is None else arguments.only

    with showing_progress() as progress:
        for testbed in sorted({part.partition("-")[0] for part in chosen}):
            parts.trials_of(arguments, testbed, progress).prepare()
    _side_by_side(arguments, [part for part in chosen if part in parts.SIDE_BY_SIDE])
    for part in chosen:
        if part in parts.ALONE:
            parts.run(arguments, part)
    _print(arguments)


def _side_by_side(arguments: argparse.Namespace, chosen: Sequence[str]) -> None:
    """Two processes get through more than two threads do."""
    context = multiprocessing.get_context("spawn")
    with (
        patch.dict(os.environ, _ONE_THREAD),
        ProcessPoolExecutor(arguments.jobs, context, max_tasks_per_child=1) as pool,
    ):
        list(pool.map(partial(parts.run, arguments), chosen))


def _print(arguments: argparse.Namespace) -> None:
    for testbed, named in parts.SERIES.items():
        results = parts.results_of(arguments, testbed)
        labels = {name: series.label for name, series in named.items()}
        labels[parts.SUCCESSION] = "`untrain`, five photos, the first of 200 in a row"
        tables.targets(testbed.capitalize(), labels, results)
        tables.costs(results)
    late = parts.results_of(arguments, "late")
    tables.first_table(late)
    tables.fuse_ablations(late)


if __name__ == "__main__":
    main()
