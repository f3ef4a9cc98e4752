"""The robust method on sixteen people, beside a model that never saw them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from audits.concept import not_recoverable
from audits.concept.probes import PROBES
from benchmarks.audit_bench import print_row
from benchmarks.concepts import pipelines, trials
from benchmarks.erasure.results import Results
from unlearning.concept.contexts import Kind
from unlearning.concept.loading import load_pipeline
from unlearning.concept.testbed import cast

METHOD = "diversified-robust"
_NAMES = [member.name for member in pipelines.REPORTED]
_CONTROL = cast.of_kind(Kind.PERSON, known=False)[0].name
_SHOWN = {
    "not_generated": ("all", "levels", "descriptions"),
    "not_recoverable": (*PROBES, "inversion_control", "noise_renamed"),
    "others_unharmed": ("nearest", "all", "likeness"),
}


def people(results: Results) -> None:
    audits = [results.of(name, trials.audited, name, METHOD) for name in _NAMES]
    print_row("figure", "before", "after", "least", "most")
    for finding, keys in _SHOWN.items():
        print(finding, dict(Counter(audit["findings"][finding]["result"] for audit in audits)))
        for key in keys:
            figures = [audit["findings"][finding]["figures"][key] for audit in audits]
            before, after = ([f[when] or 0 for f in figures] for when in ("before", "value"))
            print_row(
                key,
                *(f"{x:.2%}" for x in (np.mean(before), np.mean(after), min(after), max(after))),
            )
    print("concept_strict", dict(Counter(audit["result"] for audit in audits)))
    for key in ("erase_seconds", "audit_seconds"):
        print(key, round(np.mean([audit[key] for audit in audits])))


def yardstick(results: Results, work: Path) -> None:
    """The verdicts take for granted that each probe works on the original. `people` shows that."""
    model = cache(lambda: load_pipeline(pipelines.never_saw(work)))

    def tries(name: str) -> Mapping[str, Any]:
        return results.of(name, lambda: trials.recovered(model(), name, _NAMES))

    def verdict(own: Mapping[str, Any]) -> str:
        works, control = np.ones(1, bool), tries(_CONTROL)
        outcomes = [
            not_recoverable.Outcome(probe, works, np.array(own[probe]), np.array(control[probe]))
            for probe in PROBES
        ]
        return str(not_recoverable.judge(outcomes)[0])

    _print_tries("never seen", each := list(map(tries, _NAMES)))
    _print_tries("the control", [tries(_CONTROL)])
    print("not_recoverable", dict(Counter(map(verdict, each))))


def several(results: Results) -> None:
    """One of each pair, so that every look-alike must stay."""
    names = [member.name for member in cast.of_kind(Kind.PERSON)[::2]]
    for label, trial, count in (
        ("at once", trials.at_once, 10),
        ("in a row", trials.in_a_row, 5),
        ("in a row, retaining people only", partial(trials.in_a_row, people_only=True), 5),
    ):
        found = results.of(label, trial, names[:count], METHOD)
        print(f"{count} {label}: {found['seconds']:.0f} s", found["rates"])
        _print_tries(label, found["tries"])


def ranks(results: Results) -> None:
    """The testbed's layers are so narrow that the usual rank would be no low one."""
    for rank, precision in ((0, "float32"), (0, "bfloat16"), (8, "bfloat16"), (8, "float16")):
        label = f"rank {rank}, {precision}"
        found = results.of(label, trials.in_precision, _NAMES[0], METHOD, rank, precision)
        print(label, found["rates"])
        _print_tries(label, found["tries"])


def _print_tries(label: str, people: Sequence[Mapping[str, Any]]) -> None:
    for probe in PROBES:
        rates = [np.mean(tries[probe]) for tries in people]
        print_row(label, probe, f"{np.mean(rates):.1%}", " ".join(f"{r:.0%}" for r in rates))
