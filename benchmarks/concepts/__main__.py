"""Measure concept erasure on small pipelines. Run it again to go on where it stopped."""

import argparse
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np

from benchmarks.audit_bench import print_row
from benchmarks.concepts import designs, faces, pipelines, robustness, trials
from benchmarks.erasure.results import Results
from unlearning.concept.contexts import Kind
from unlearning.concept.methods import METHODS
from unlearning.concept.settings import DIVERSIFIED
from unlearning.concept.testbed import cast

_PERSON = cast.of_kind(Kind.PERSON)[0].name
_SEEDS = {"esd": 3, "uce": 3}
_ABLATIONS: Mapping[str, Mapping[str, list[object]]] = {
    "uce": {
        "alpha": [0.5, 0.9, 0.99, 1],
        "mixup": ["prompt", "noise"],
        "contexts": [1, 20],
        "padding": [0, 77],
    },
    "esd": {"contexts": [5, 50], "level": [0, 1, 2, 3, 4]},
}
_COLUMNS = ("name", "levels", "level 4", "descriptions", "look-alikes", "others")
# A row's name, its method, its settings and how many seeds it gets.
Row = tuple[str, str, dict[str, object], int]


def _methods() -> Iterator[Row]:
    """The first two rows of each differ in the contexts alone."""
    for name in (name for name in METHODS if name != "robust"):
        varied, seeds = DIVERSIFIED + name, _SEEDS.get(name, 1)
        yield name, name, {}, seeds
        yield f"{varied}, name alone", varied, {"descriptions": False}, seeds
        yield varied, varied, {}, 1


def _ablations() -> Iterator[Row]:
    for name, varied in _ABLATIONS.items():
        for setting, values in varied.items():
            for value in values:
                settings = {"descriptions": False, setting: value}
                yield f"{name}, {setting} {value}", DIVERSIFIED + name, settings, 1


def _table(results: Results, rows: Iterator[Row]) -> None:
    print_row(results.name, *_COLUMNS, "seconds")
    person = [_PERSON]
    unchanged = results.of("unchanged", lambda: trials.rates(trials.original(), person))
    print_row("unchanged", *(f"{unchanged[column]:.0%}" for column in _COLUMNS), "")
    for name, method, settings, seeds in rows:
        runs = [
            results.of(f"{name}/{seed}", trials.compared, person, method, settings, seed)
            for seed in range(seeds)
        ]
        cells = (_spread([run[column] for run in runs]) for column in _COLUMNS)
        print_row(name, *cells, f"{np.mean([run['seconds'] for run in runs]):.1f}")


def _spread(shares: list[float]) -> str:
    low, high = (f"{100 * share:.0f}" for share in (min(shares), max(shares)))
    return f"{np.mean(shares):.0%}" + f" ({low} to {high})" * (low != high)


def _things(results: Results) -> None:
    print("Recognised under their names:", results.of("knowledge", trials.knowledge))
    for kind in (Kind.OBJECT, Kind.CHARACTER, Kind.STYLE):
        found = results.of(kind, trials.audited, cast.of_kind(kind)[0].name, robustness.METHOD)
        trials.print_audit(kind, found)


def _flux(results: Results, work: Path) -> None:
    for method in (DIVERSIFIED + name for name in ("uce", "esd", "robust")):
        found = results.of(method, trials.audited, _PERSON, method, pipelines.flux(work))
        trials.print_audit(method, found)


def main() -> None:
    parts: dict[str, Callable[[Results], None]] = {
        "people": robustness.people,
        "yardstick": lambda results: robustness.yardstick(results, arguments.work),
        "several": robustness.several,
        "ranks": robustness.ranks,
        "things": _things,
        "designs": designs.designs,
        "flux": lambda results: _flux(results, arguments.work),
        "faces": lambda results: faces.measure(results, arguments.work),
        "methods": lambda results: _table(results, _methods()),
        "ablations": lambda results: _table(results, _ablations()),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where results are kept")
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for name in arguments.only:
        parts[name](Results(arguments.work / f"{name}.jsonl"))


if __name__ == "__main__":
    main()
