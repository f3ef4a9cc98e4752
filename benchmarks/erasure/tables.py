"""The figures on record, as the tables that docs/results.md summarises."""

from collections.abc import Mapping, Sequence

import numpy as np

from audits.findings import POLICIES
from benchmarks.audit_bench import print_row, rate
from benchmarks.erasure.results import Figures, Results

_FINDINGS = ("unlinked", "no_trace", "no_scar", "others_unharmed")
_PASSED = {"no_trace": ["no_trace"], **{name: POLICIES[name] for name in ("forgotten", "strict")}}


def targets(title: str, series: Mapping[str, str], results: Results) -> None:
    """`series` gives each one's label."""
    passing = (f"Of those, pass `{name}`" for name in _PASSED)
    _heading(title, "Subjects", "Trace showed", *passing, "Fail `no_imprint`", "Others' drop")
    for name, label in series.items():
        if subjects := [subject for run in results.under(name) for subject in run["subjects"]]:
            showed = [subject["findings"] for subject in subjects if subject["showed"]]
            print_row(
                label,
                len(subjects),
                f"{len(showed) / len(subjects):.0%}",
                *(_passing(showed, required) for required in _PASSED.values()),
                sum(subject["findings"]["no_imprint"] == "fail" for subject in subjects),
                _points(_mean(subjects, "drop")),
            )


def _passing(findings: Sequence[Mapping[str, str]], required: Sequence[str]) -> str:
    passed = sum({own[name] for name in required} == {"pass"} for own in findings)
    return rate(passed, len(findings)) if findings else ""


def first_table(results: Results) -> None:
    columns = ("MIA", "V_r", "V_f", "V_uc", "Gap", "G_r", "G_f", "Match", "Pass each finding")
    _heading("Method", "Rate", *columns, "Others' drop", "Ten nearest", "Drift", "Time", "Memory")
    for method, run in results.named("table").items():
        subjects = run["subjects"]
        v_f, v_uc = _v_f(subjects), _mean(subjects, "v_uc")
        gain = _mean(subjects, "gain") / _mean(subjects, "gain_before")
        rates = (_mean(subjects, "outscores"), _mean(subjects, "v_r"), v_f, v_uc, abs(v_f - v_uc))
        print_row(
            method,
            f"{run['rate']:.0e}" if run.get("rate") else "",
            *(f"{value:.2f}" for value in (*rates, subjects[0].get("g_r", np.nan), gain)),
            f"{_matched(subjects):.0%}",
            _passes(subjects),
            *(_points(_mean(subjects, name)) for name in ("drop", "nearest_drop")),
            _drift(subjects),
            *(_cost([run]) if "seconds" in run else ("", "")),
        )


def fuse_ablations(results: Results) -> None:
    _heading("FUSE", "Subjects", "Match", "V_r", "V_f", "Others' drop", "Ten nearest", "Drift")
    for label, run in results.named("fuse").items():
        subjects = run["subjects"]
        print_row(
            label,
            len(subjects),
            f"{_matched(subjects):.0%}",
            *(f"{value:.2f}" for value in (_mean(subjects, "v_r"), _v_f(subjects))),
            *(_points(_mean(subjects, name)) for name in ("drop", "nearest_drop")),
            _drift(subjects),
        )


def costs(results: Results) -> None:
    _heading("One person", "Time", "Memory")
    for name in ("gallery-1", "gallery-10"):
        if runs := results.under(name):
            print_row(f"Among {runs[0]['people']:,} people", *_cost(runs))
    for run in results.under("paper"):
        label = f"FUSE the paper's way, from {run['timed']} of {run['steps']} steps"
        print_row(label, f"{run['seconds']:.0f} s", "")


def _heading(*cells: str) -> None:
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def _passes(subjects: Sequence[Figures]) -> str:
    return "/".join(str(sum(s["findings"][f] == "pass" for s in subjects)) for f in _FINDINGS)


def _drift(subjects: Sequence[Figures]) -> str:
    means = (np.mean([s["drift"][who] for s in subjects]) for who in ("subject", "nearest"))
    return ", ".join(f"{mean:.2f}" for mean in means)


def _cost(runs: Sequence[Figures]) -> tuple[str, str]:
    seconds, held = (np.median([run[name] for run in runs]) for name in ("seconds", "bytes"))
    return f"{seconds:.1f} s", f"{held / 1e9:.2f} GB"


def _mean(subjects: Sequence[Figures], name: str) -> float:
    return float(np.mean([subject[name] for subject in subjects]))


def _matched(subjects: Sequence[Figures]) -> float:
    return _mean(subjects, "matched") / _mean(subjects, "probes")


def _v_f(subjects: Sequence[Figures]) -> float:
    return float(np.average([s["v_f"] for s in subjects], weights=[s["probes"] for s in subjects]))


def _points(share: float) -> str:
    return f"{100 * share:.2f}"
