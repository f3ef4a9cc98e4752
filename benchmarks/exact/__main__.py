"""Measure exact erasure on the LFW testbeds. Run it again to go on where it stopped."""

import argparse
import json
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.erasure.results import Figures, Results
from benchmarks.exact import accuracy, costs, rounding, succession, verdicts
from benchmarks.exact.testbed import NAMES, Testbed

_PARTS = (*NAMES, "rounding", "honest", "cheats", "succession", "elsewhere", "time", "size")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    parser.add_argument("work", type=Path, help="where crops, models and results are kept")
    parser.add_argument("--only", nargs="+", choices=_PARTS, default=_PARTS)
    arguments = parser.parse_args()
    (folder := arguments.work / "exact").mkdir(parents=True, exist_ok=True)
    testbeds = {name: Testbed(name, arguments.photos, arguments.work) for name in NAMES}
    for part in arguments.only:
        _run(part, testbeds, Results(folder / f"{part}.jsonl"))


def _run(part: str, testbeds: dict[str, Testbed], results: Results) -> None:
    late, subjects = testbeds["late"], testbeds["late"].split.evaluation

    def show(name: str, trial: Callable[..., Figures], *given: object) -> None:
        print(f"{name}: {json.dumps(results.of(name, trial, *given), default=float)}", flush=True)

    if part in testbeds:
        accuracy.measure(testbeds[part], results)
    elif part == "rounding":
        for name, shards, count in (
            ("late", 64, 16),
            ("late", 16, 4),
            ("whole", 64, 4),
            ("mobilefacenet", 64, 4),
        ):
            show(f"{name} in {shards} shards", rounding.distances, testbeds[name], shards, count)
    elif part == "honest":
        for photos, people in ((1, 4), (2, 2), (30, 2)):
            show(f"honest with {photos} photos", verdicts.honest, late, photos, people)
    elif part == "cheats":
        found = [results.of(f"cheats/{n}", verdicts.cheats, late, subjects[n]) for n in range(5)]
        for name in found[0]:
            print(f"{name}: {dict(Counter(str(each[name]) for each in found))}")
    elif part == "succession":
        show("200 from late", succession.in_a_row, late, 200, 64)
    elif part == "elsewhere":
        for name in ("mobilefacenet", "whole"):
            show(f"5 from {name}", succession.in_a_row, testbeds[name], 5, 64)
    elif part == "time":
        show("library", costs.through_the_library, late, subjects[:3])
        show("command", costs.through_the_command, late, subjects[:3])
    else:
        show("808 people", costs.at_size, late, 1, 4)
        show("8,080 people", costs.at_size, late, 10, 1)
        show("IResNet-50", costs.iresnet50, testbeds["mobilefacenet"], 1)


if __name__ == "__main__":
    main()
