"""What the benchmark is made of. Each part can run in a process of its own."""

import argparse
import time
from collections.abc import Callable, Mapping
from functools import partial

from benchmarks.audit_bench import Bench
from benchmarks.erasure import comparison, costs
from benchmarks.erasure.results import Results
from benchmarks.erasure.series import Series, in_succession
from benchmarks.erasure.trials import Trials
from benchmarks.lfw_testbeds import TRAINING
from unlearning.progress import Progress, silent

_SERIES = {
    "five": Series("`untrain`, five photos", "untrain", together=5),
    "two": Series("`untrain`, two photos and no probes", "untrain", together=5, known=2),
    "one": Series("`untrain`, one photo and no probes", "untrain", together=5, known=1),
    "baseless": Series("`untrain`, five photos and no base", "untrain", 20, 5, base=False),
    "enrolled": Series(
        "The same, with 300 people only enrolled", "untrain", 20, 5, base=False, with_enrolled=True
    ),
    "relocate": Series("`relocate`, five photos", "relocate", 20, together=5),
    "edit": Series("The same with `edit=all`", "relocate", 10, 5, settings={"edit": "all"}),
    "blocked": Series("`fuse`, five photos", "fuse", 10, together=10),
}
SERIES: Mapping[str, Mapping[str, Series]] = dict.fromkeys(TRAINING, _SERIES)
SUCCESSION = "succession"

Part = Callable[[Trials, Results], object]


def _late_costs(trials: Trials, results: Results) -> None:
    costs.one_person(trials, results, galleries=(1, 10))
    results.of("paper/0", lambda: costs.fuse_as_published(trials))


# The longest come first, so that no core is left with one at the end.
SIDE_BY_SIDE: Mapping[str, Part] = {
    "late-table": comparison.first_table,
    **{f"{testbed}-succession": partial(in_succession, SUCCESSION) for testbed in SERIES},
    **{
        f"{testbed}-{name}": partial(series.run, name)
        for testbed, named in SERIES.items()
        for name, series in named.items()
    },
    "late-fuse": comparison.fuse_ablations,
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
