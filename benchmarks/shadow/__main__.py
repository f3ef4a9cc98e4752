"""Examine every erasure method with shadow models. Run it again to go on where it stopped."""

import argparse
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from audits.statistics import Scores, middle_95
from benchmarks.audit_bench import print_row
from benchmarks.shadow import scores, trials
from benchmarks.shadow.models import PAIRS, RECIPE, Shadows, panels_of
from benchmarks.shadow.trials import AS_ERASED, FINE_TUNED, QUANTISED, Trial, paired
from unlearning.face.arrays import Vectors
from unlearning.methods import FACE_METHODS


@dataclass(frozen=True)
class Plan:
    """How many pairs of models, and how many panels of ten subjects, a method's cost allows."""

    pairs: int = 2
    panels: int = 1
    settings: Mapping[str, object] = field(default_factory=dict)


_BASELINE = Plan(settings={"layers": RECIPE["layers"]})
# A sixth of their usual steps, which take minutes for each five people.
_SHORTENED = Plan(settings={"steps": 100})
PLANS = {
    "none": Plan(PAIRS, panels=5),
    "retrain": Plan(PAIRS, settings=RECIPE),
    trials.UNERASED_SHARDS: Plan(PAIRS),
    "exact": Plan(PAIRS),
    "untrain": Plan(PAIRS, panels=5),
    "relocate": Plan(),
    "fuse": _SHORTENED,
    "disperse": _SHORTENED,
}
PLANS |= {name: _BASELINE for name in FACE_METHODS.names if name not in PLANS}

_TESTS: Mapping[str, tuple[scores.Statistic, slice]] = {
    "Closeness": (scores.excess_closeness, trials.TRAINED),
    "Mirrored": (scores.excess_closeness, trials.MIRRORED),
    "Altered": (scores.excess_closeness, trials.ALTERED),
    "Projection": (scores.projection, trials.TRAINED),
    "Unseen": (scores.projection, trials.UNSEEN),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path, help="LFW: a folder for each person")
    parser.add_argument("work", type=Path, help="where crops, models and embeddings are kept")
    parser.add_argument("--development", action="store_true", help="the 30 development subjects")
    parser.add_argument("--only", nargs="+", choices=PLANS, default=list(PLANS))
    parser.add_argument("--pairs", type=int, choices=range(2, PAIRS + 1), help="for every method")
    arguments = parser.parse_args()
    shadows = Shadows(arguments.photos, arguments.work)
    split = shadows.split
    panels = panels_of(split.development if arguments.development else split.evaluation)
    print_row("Method", "Model", "Erased", *_TESTS, "Shuffled")
    for method in arguments.only:
        plan = PLANS[method]
        models = range(2 * (arguments.pairs or plan.pairs))
        every = [
            [Trial(shadows, method, plan.settings, number, panel) for number in models]
            for panel in panels[: plan.panels]
        ]
        # Only the first panel's models are fine-tuned and quantised, so it gets rows of its own.
        first = paired(every[:1], (AS_ERASED, FINE_TUNED, QUANTISED))
        rows = [*paired(every, [AS_ERASED]).items()] * (len(every) > 1) + [*first.items()]
        for state, embeddings in rows:
            print_row(method, state, *_figures(embeddings))


def _figures(embeddings: Vectors) -> Sequence[object]:
    found = [statistic(embeddings[..., views, :]) for statistic, views in _TESTS.values()]
    shuffled = scores.shuffled_separations(scores.projection, embeddings[..., trials.TRAINED, :])
    control = "{:.2f} ({:.2f} to {:.2f})".format(shuffled.mean(), *middle_95(shuffled))
    return found[0][:, 0].size, *map(_shown, found), control


def _shown(found: Scores) -> str:
    low, high = scores.separation_interval(found)
    return f"{scores.separation(found):.2f} ({low:.2f} to {high:.2f})"


if __name__ == "__main__":
    main()
