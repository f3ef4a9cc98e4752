"""How much of ordinary fine-tuning's gain a model in shards keeps."""

from collections.abc import Sequence

import numpy as np

from audits.statistics import middle_95
from benchmarks.audit_bench import print_row
from benchmarks.erasure.results import Figures, Results
from benchmarks.exact.testbed import COVERED, Testbed
from benchmarks.shared_front import SharedFront
from unlearning.face.formats.base import FaceModel
from unlearning.face.matching import MatchRule
from unlearning.face.people import FacePhoto, Use, by_person, crops_of
from unlearning.face.shards.changes import merge

_MEMBERS, _PHOTOS_OF_A_MEMBER, _RESAMPLES = 300, 8, 2000


def measure(testbed: Testbed, results: Results) -> None:
    names = ["base", "ordinary", "16", *["64"] * (testbed.name != COVERED)]
    every = {n: results.of(f"accuracy-{testbed.name}/{n}", _verified, testbed, n) for n in names}
    for group in ("strangers", "members"):
        base, ordinary = (np.array(every[name][group]) for name in names[:2])
        for name, figures in every.items():
            counts = np.array(figures[group])
            rate = f"{counts[:, 0].sum() / counts[:, 1].sum():.1%} of {counts[:, 1].sum()} pairs"
            against = _against(base, ordinary, counts) if "scale" in figures else ()
            print_row(testbed.name, group, name, figures.get("scale", ""), rate, *against)


def _verified(testbed: Testbed, name: str) -> Figures:
    figures: Figures = {}
    if name.isdigit():
        model = merge(testbed.base, folder := testbed.sharded(int(name)))
        figures["scale"] = folder.index.recipe.settings.merge_scale
    else:
        model = testbed.base if name == "base" else testbed.ordinary()
    model = model if testbed.name == "whole" else SharedFront.of(model)
    probed = list(dict.fromkeys(p.person for p in testbed.photos if p.use is Use.HOLDOUT))
    members = [[p for p in testbed.photos if p.person == person] for person in probed[:_MEMBERS]]
    strangers = by_person(testbed.strangers(development=False))
    return figures | {
        "strangers": _matched(model, list(strangers.values())),
        "members": _matched(model, [own[:_PHOTOS_OF_A_MEMBER] for own in members]),
    }


def _matched(model: FaceModel, people: Sequence[Sequence[FacePhoto]]) -> list[tuple[int, int]]:
    """For each person, the pairs that match and all pairs. Two training photos are no pair."""
    photos = [photo for own in people for photo in own]
    owners = np.array([owner for owner, own in enumerate(people) for _ in own])
    unseen = np.array([photo.use is not Use.TRAIN for photo in photos])
    first, second = np.nonzero(np.triu(unseen[:, None] | unseen, 1))
    embeddings, is_same = model.embed(crops_of(photos)), owners[first] == owners[second]
    likeness = model.metric.likeness(embeddings, embeddings)[first, second]
    matches = MatchRule.calibrated(model.metric, likeness[~is_same]).accepts(likeness[is_same])
    theirs = owners[first][is_same]
    return [(int(matches[theirs == n].sum()), int((theirs == n).sum())) for n in range(len(people))]


def _against(base: np.ndarray, ordinary: np.ndarray, sharded: np.ndarray) -> tuple[str, str]:
    """The interval resamples people."""
    rows = np.random.default_rng(0).integers(len(base), size=(_RESAMPLES, len(base)))
    ahead, pairs = (sharded - ordinary)[:, 0], base[:, 1]
    low, high = middle_95(100 * ahead[rows].sum(axis=1) / pairs[rows].sum(axis=1))
    gain = (ordinary - base)[:, 0].sum()
    return (
        f"{100 * ahead.sum() / pairs.sum():+.1f} points ({low:+.1f} to {high:+.1f})",
        f"keeps {1 + ahead.sum() / gain:.0%}" if gain > 0 else "no gain to keep",
    )
