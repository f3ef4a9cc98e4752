"""Measure every erasure method on the LFW testbeds. Run it again to go on where it stopped."""

import argparse
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path

from benchmarks import lfw_testbeds
from benchmarks.audit_bench import Bench
from benchmarks.erasure import comparison, costs, tables
from benchmarks.erasure.relocations import Series, in_succession
from benchmarks.erasure.results import Results
from benchmarks.erasure.trials import Trials
from vestige.cli.terminal import showing_progress

_SERIES: Mapping[str, Mapping[str, Series]] = {
    "late": {
        "five": Series("Five known photos"),
        "two": Series("Two, five people at once", together=5, known=2),
        "one": Series("One, five people at once", together=5, known=1),
        "baseless": Series("Five, without the base, five at once", 20, together=5, base=False),
    },
    "whole": {
        "five": Series("Five known photos, five people at once", together=5),
        "two": Series("Two, five at once", 20, together=5, known=2),
        "one": Series("One, five at once", 20, together=5, known=1),
    },
}
_DESIGNS: Mapping[str, Mapping[str, object]] = {
    "As it is": {},
    "No untraining": {"untraining_steps": 0},
    "No shape loss": {"shape_weight": 0},
    "No mixtures": {"mixtures": 0},
    "Pixel surrogates too": {"altered_views": 16},
    "Region surrogates too": {"regions": "halves"},
    "All the last layers' weights": {"edit": "all"},
}
_DESIGN_SUBJECTS = 5
_SUCCESSION = "succession"

Part = Callable[[Trials, Results], object]


def _series(name: str, series: Series, trials: Trials, results: Results) -> None:
    results.of("original/0", lambda: {"accuracy": trials.accuracy(trials.bench.model)})
    series.run(name, trials, results, with_accuracy=True)


def _designs(trials: Trials, results: Results) -> None:
    for label, settings in _DESIGNS.items():
        series = Series(label, _DESIGN_SUBJECTS, _DESIGN_SUBJECTS, settings=settings)
        series.run(label, trials, results, with_accuracy=False)


def _late_costs(trials: Trials, results: Results) -> None:
    costs.one_person(trials, results, galleries=(1, 10))
    results.of("paper/0", lambda: costs.fuse_as_published(trials))


_PARTS: Mapping[str, Part] = {
    **{
        f"{testbed}-{name}": partial(_series, name, series)
        for testbed, named in _SERIES.items()
        for name, series in named.items()
    },
    "late-succession": partial(in_succession, _SUCCESSION),
    "late-designs": _designs,
    "late-rates": comparison.baseline_rates,
    "late-table": comparison.first_table,
    "late-fuse": comparison.fuse_ablations,
    "late-costs": _late_costs,
    "whole-costs": partial(costs.one_person, galleries=(1,)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    parser.add_argument("pairs", type=Path, help="LFW's pairs.txt")
    parser.add_argument("work", type=Path, help="where crops, models and results are kept")
    parser.add_argument("--development", action="store_true", help="the 30 development subjects")
    parser.add_argument("--only", nargs="*", choices=_PARTS, help="with no part, only print")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    split = "development" if arguments.development else "evaluation"
    results = {
        testbed: Results(arguments.work / f"erasure-{testbed}-{split}.jsonl")
        for testbed in lfw_testbeds.TRAINING
    }
    with showing_progress() as progress:

        @cache
        def trials(testbed: str) -> Trials:
            bench = Bench(argparse.Namespace(**vars(arguments), testbed=testbed), progress)
            return Trials(bench, arguments.photos, arguments.pairs)

        for part in _PARTS if arguments.only is None else arguments.only:
            testbed = part.partition("-")[0]
            _PARTS[part](trials(testbed), results[testbed])
    _print(results)


def _print(results: Mapping[str, Results]) -> None:
    for testbed, named in _SERIES.items():
        labels = {name: series.label for name, series in named.items()}
        labels[_SUCCESSION] = "Five, one person after another"
        tables.targets(testbed.capitalize(), labels, results[testbed])
        tables.relinked(_SUCCESSION, results[testbed])
        tables.costs(results[testbed])
    tables.targets("Design", {label: label for label in _DESIGNS}, results["late"])
    tables.first_table(results["late"])
    tables.fuse_ablations(results["late"])


if __name__ == "__main__":
    main()
