"""What the benchmark is made of. Each part can run in a process of its own."""

import argparse
import time
from collections.abc import Callable, Mapping
from functools import partial

from benchmarks.audit_bench import Bench
from benchmarks.erasure import comparison, costs
from benchmarks.erasure.relocations import Series, in_succession
from benchmarks.erasure.results import Results
from benchmarks.erasure.trials import Trials
from unlearning.progress import Progress, silent

SERIES: Mapping[str, Mapping[str, Series]] = {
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
DESIGNS: Mapping[str, Mapping[str, object]] = {
    "As it is": {},
    "No untraining": {"untraining_steps": 0},
    "No shape loss": {"shape_weight": 0},
    "No mixtures": {"mixtures": 0},
    "Pixel surrogates too": {"altered_views": 16},
    "Region surrogates too": {"regions": "halves"},
    "All the last layers' weights": {"edit": "all"},
}
_DESIGN_SUBJECTS = 5
SUCCESSION = "succession"

Part = Callable[[Trials, Results], object]


def _series(name: str, series: Series, trials: Trials, results: Results) -> None:
    results.of("original/0", lambda: {"accuracy": trials.accuracy(trials.bench.model)})
    series.run(name, trials, results, with_accuracy=True)


def _designs(trials: Trials, results: Results) -> None:
    for label, settings in DESIGNS.items():
        series = Series(label, _DESIGN_SUBJECTS, _DESIGN_SUBJECTS, settings=settings)
        series.run(label, trials, results, with_accuracy=False)


def _late_costs(trials: Trials, results: Results) -> None:
    costs.one_person(trials, results, galleries=(1, 10))
    results.of("paper/0", lambda: costs.fuse_as_published(trials))


# The longest come first, so that no core is left with one at the end.
SIDE_BY_SIDE: Mapping[str, Part] = {
    "late-table": comparison.first_table,
    **{f"{testbed}-succession": partial(in_succession, SUCCESSION) for testbed in SERIES},
    **{
        f"{testbed}-{name}": partial(_series, name, series)
        for testbed, named in SERIES.items()
        for name, series in named.items()
    },
    "late-fuse": comparison.fuse_ablations,
    "late-designs": _designs,
}
ALONE: Mapping[str, Part] = {
    "late-costs": _late_costs,
    "whole-costs": partial(costs.one_person, galleries=(1,)),
}


def results_of(arguments: argparse.Namespace, testbed: str) -> Results:
    split = "development" if arguments.development else "evaluation"
    return Results(arguments.work / f"erasure-{testbed}-{split}.jsonl")


def trials_of(arguments: argparse.Namespace, testbed: str, progress: Progress = silent) -> Trials:
    bench = Bench(argparse.Namespace(**vars(arguments), testbed=testbed), progress)
    return Trials(bench, arguments.photos, arguments.pairs)


def run(arguments: argparse.Namespace, part: str) -> None:
    testbed, started = part.partition("-")[0], time.perf_counter()
    {**SIDE_BY_SIDE, **ALONE}[part](trials_of(arguments, testbed), results_of(arguments, testbed))
    print(f"{part} took {(time.perf_counter() - started) / 60:.1f} min", flush=True)
