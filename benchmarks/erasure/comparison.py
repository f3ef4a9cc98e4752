"""The paper's first table and its ablations: every method erases the same ten people at once."""

from collections.abc import Mapping, Sequence

import numpy as np

from benchmarks.erasure.costs import metered
from benchmarks.erasure.results import Figures, Results
from benchmarks.erasure.trials import Trials
from benchmarks.lfw_testbeds import TRAINING
from unlearning.errors import DivergedError
from unlearning.face.settings import BaselineSettings
from unlearning.methods import FACE_METHODS

FORGOTTEN = 10
# Where the testbed holds its trace.
_LAYERS = "late"
_RATE_FACTORS = (1 / 3, 1, 3)

FUSE_ABLATIONS: Mapping[str, Mapping[str, object]] = {
    "As it is": {},
    "No preservation loss": {"preservation_weight": 0},
    "No global loss": {"global_weight": 0},
    "No surrogates": {"surrogate_weight": 0},
    "No anchor (ours)": {"anchor_weight": 0},
    "Repulsion alone": dict.fromkeys(
        ("preservation_weight", "global_weight", "surrogate_weight", "anchor_weight"), 0
    ),
}


def baseline_rates(trials: Trials, results: Results) -> dict[str, float]:
    return {
        method.name: _best_rate(trials, results, method.name, method.settings.RATES[_LAYERS])
        for method in FACE_METHODS
        if issubclass(method.settings, BaselineSettings)
    }


def first_table(trials: Trials, results: Results) -> None:
    rates = baseline_rates(trials, results)
    bench, subjects = trials.bench, trials.bench.subjects[:FORGOTTEN]
    results.of(
        "table/original", lambda: {"subjects": trials.audit(bench.model, subjects, residual=True)}
    )
    for method in (method for method in FACE_METHODS.names if method != "none"):
        settings: dict[str, object] = {}
        if method == "retrain":
            settings = TRAINING[bench.name]
        elif method in rates:
            settings = {"layers": _LAYERS, "learning_rate": rates[method]}
        results.of(f"table/{method}", _trial, trials, subjects, method, settings, residual=True)


def fuse_ablations(trials: Trials, results: Results) -> None:
    subjects = trials.bench.subjects
    runs: dict[str, tuple[int, int | None, Mapping[str, object]]] = {
        **{label: (2, None, settings) for label, settings in FUSE_ABLATIONS.items()},
        "One known photo": (2, 1, {}),
        "Two known photos": (2, 2, {}),
        "Five at once": (5, None, {}),
    }
    for label, (count, known, settings) in runs.items():
        results.of(f"fuse/{label}", _trial, trials, subjects[:count], "fuse", settings, known=known)


def _trial(
    trials: Trials,
    subjects: Sequence[str],
    method: str,
    settings: Mapping[str, object],
    *,
    known: int | None = None,
    residual: bool = False,
) -> Figures:
    with metered() as cost:
        model = trials.erase(subjects, method, settings, known=known)
    audited = trials.audit(model, subjects, known=known, residual=residual)
    return {"subjects": audited, "rate": settings.get("learning_rate"), **cost}


def _best_rate(trials: Trials, results: Results, method: str, usual: float) -> float:
    """The rate that does best for ten development subjects: fewest matches and least harm."""
    subjects = trials.bench.split.development[:FORGOTTEN]

    def tried(rate: float) -> Figures:
        try:
            model = trials.erase(subjects, method, {"layers": _LAYERS, "learning_rate": rate})
        except DivergedError:
            return {"faults": np.inf}
        return {"faults": trials.faults(model, subjects)}

    rates = [usual * factor for factor in _RATE_FACTORS]
    faults = [results.of(f"rates-{method}/{rate:.2g}", tried, rate)["faults"] for rate in rates]
    return rates[int(np.argmin(faults))]
