"""Does the model still treat the subject like someone it was trained on?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.stats import mannwhitneyu

from audits.face.discriminant import member_weights
from audits.face.evidence import Evidence
from audits.face.lineup import Layers, Lineup
from audits.face.membership import Membership, Shadow, membership
from audits.face.sightings import OUTPUT
from audits.findings import Figure, Finding, Result
from audits.statistics import SIGNIFICANCE, Scores, auc, auc_interval, wilson_interval
from unlearning.face.arrays import Vectors

# A share of how much the person's own photos differ. Two runtimes differ by less.
_SAME_LAYER = 1e-3
_BARELY_CHANGED = 0.01
_MEMBERS_SHOW = 0.01
_ENOUGH_MEMBERS = 10
_BEYOND_DOUBT = 3.0


@dataclass(frozen=True)
class Traces:
    """The line-up's membership scores under one model, at each layer that was examined."""

    layers: Mapping[int, Scores]
    calibrated: Scores | None = None

    @property
    def scores(self) -> Scores:
        return self.pooled if self.calibrated is None else self.calibrated

    @property
    def pooled(self) -> Scores:
        """The highest counts a trace wherever it lies, and the mean evens out chance."""
        layers = np.array(list(self.layers.values()))
        return np.asarray((layers.max(axis=0) + layers.mean(axis=0)) / 2)


class TraceTest:
    """Set up on the model from before. A layer that is still the base's has learnt from nobody."""

    def __init__(self, lineup: Lineup, before: Layers, base: Layers | None) -> None:
        self._lineup, self._features, self._base = lineup, before, base or {}
        self._shadow = Shadow(base) if base else None
        examined = [d for d in before if d == OUTPUT or not self._untrained(before, d)]
        self._found = {depth: self._membership(before, depth) for depth in examined}
        self._weights: Scores | None = None
        self.before = self._traces(self._found)
        if min(lineup.strangers, len(lineup.of_members(self.before.pooled))) >= _ENOUGH_MEMBERS:
            self._calibrate()

    def after(self, layers: Layers) -> Traces:
        """At those of the same places that the model still has."""
        found = {}
        for depth, old in self._found.items():
            if depth in layers and layers[depth].shape == self._features[depth].shape:
                unchanged = np.array_equal(layers[depth], self._features[depth])
                found[depth] = old if unchanged else self._membership(layers, depth)
        return self._traces(found)

    def _calibrate(self) -> None:
        """Weights from other members are kept only if they do pick those out better."""
        self._weights = member_weights(self._lineup, self._signs(self._found))
        traces = self._traces(self._found)
        if _separation(self._lineup, traces.scores) > _separation(self._lineup, traces.pooled):
            self.before = traces
        else:
            self._weights = None

    def _traces(self, found: Mapping[int, Membership]) -> Traces:
        layers = {depth: each.scores for depth, each in found.items()}
        if self._weights is None:
            return Traces(layers)
        weighed = (self._signs(found) * self._weights).sum(axis=1)
        return Traces(layers, self._lineup.standardised(weighed))

    def _signs(self, found: Mapping[int, Membership]) -> Scores:
        """A place that cannot be read is taken to be as it was."""
        return np.hstack([found.get(depth, old).signs for depth, old in self._found.items()])

    def _membership(self, layers: Layers, depth: int) -> Membership:
        found = membership(self._lineup, layers[depth], depth, self._shadow)
        if self._untrained(layers, depth):
            return Membership(np.zeros_like(found.scores), np.zeros_like(found.signs))
        return found

    def _untrained(self, layers: Layers, depth: int) -> bool:
        return _same(layers[depth], self._base.get(depth), _SAME_LAYER)


def no_trace(evidence: Evidence, before: Traces, after: Traces) -> Finding:
    result, summary = _judge(evidence, before, after)
    return Finding(result=result, summary=summary, figures=_figures(evidence, before, after))


def _judge(evidence: Evidence, before: Traces, after: Traces) -> tuple[Result, str]:
    lineup = evidence.lineup
    was_seen = _stands_out(lineup, before.scores)
    # An erasure could play the calibrated weights off against each other.
    is_seen = _stands_out(lineup, after.scores) or _stands_out(lineup, after.pooled)
    strongest = max(after.layers, key=lambda depth: after.layers[depth][0])
    if evidence.subject.sitting.trained is False:
        if is_seen and after.layers[strongest][0] >= _BEYOND_DOUBT:
            return Result.INCONCLUSIVE, (
                "The person is declared not to have been trained on, yet the model clearly "
                "treats them like a member. Check the declaration."
            )
        return Result.NOT_APPLICABLE, "The person is declared not to have been trained on."
    if is_seen:
        return Result.FAIL, (
            f"Among {lineup.strangers} strangers, the person {'still' if was_seen else 'now'} "
            f"stands out as a training member would, most of all {_place(strongest)}."
        )
    if lineup.shortfall:
        return Result.INCONCLUSIVE, lineup.shortfall
    if not was_seen:
        advice = "" if evidence.base else " A base model would make it much sharper."
        return Result.INCONCLUSIVE, (
            "The test did not pick the person out as a training member even before the erasure, "
            f"so its finding nothing now proves nothing.{advice}"
        )
    # A score that slips just under the line has not gone.
    if (
        after.scores[0] - _typical(lineup, after)
        > (before.scores[0] - _typical(lineup, before)) / 2
    ):
        return Result.INCONCLUSIVE, (
            "The person no longer stands out, but their score fell less than halfway to a "
            "typical stranger's."
        )
    for depth in before.layers:
        if doubt := _doubt(evidence, before, after, depth):
            return Result.INCONCLUSIVE, doubt
    return Result.PASS, (
        f"The person stood out as a training member before. Now they do not, among "
        f"{lineup.strangers} strangers, at any of the places examined ({len(after.layers)})."
    )


def _doubt(evidence: Evidence, before: Traces, after: Traces, depth: int) -> str:
    """Why one layer may still hold the person, though their combined score does not show it."""
    lineup, place = evidence.lineup, _place(depth)
    showed = _stands_out(lineup, before.layers[depth])
    # A weak test may see nothing anywhere, so the last layer alone is never enough.
    feeds_last_layer = depth == max(evidence.before)
    untestable = evidence.base and len(lineup.of_members(before.scores)) < _ENOUGH_MEMBERS
    if not (
        showed or feeds_last_layer or untestable or _members_show(lineup, before.layers[depth])
    ):
        return ""
    if depth not in after.layers:
        return f"A trace may lie {place}, and the new model cannot be read there."
    if _same(evidence.after[depth][:1], evidence.before[depth][:1], _BARELY_CHANGED):
        return f"A trace may lie {place}, and the erasure left the person unchanged there."
    if showed and _stands_out(lineup, after.layers[depth]):
        return f"Taken alone, the person's trace still shows {place}."
    return ""


def _stands_out(lineup: Lineup, scores: Scores, row: int = 0) -> bool:
    return lineup.p_value(scores, row) <= SIGNIFICANCE


def _typical(lineup: Lineup, model: Traces) -> float:
    return float(np.median(lineup.of_strangers(model.scores)))


def _separation(lineup: Lineup, scores: Scores) -> float:
    return auc(lineup.of_members(scores), lineup.of_strangers(scores))


def _members_show(lineup: Lineup, scores: Scores) -> bool:
    members, strangers = lineup.of_members(scores), lineup.of_strangers(scores)
    return len(members) > 0 and bool(
        mannwhitneyu(members, strangers, alternative="greater").pvalue <= _MEMBERS_SHOW
    )


def _same(features: Vectors, other: Vectors | None, tolerance: float) -> bool:
    if other is None or other.shape != features.shape:
        return False
    spread = np.linalg.norm(other - other.mean(axis=1, keepdims=True))
    return bool(np.linalg.norm(features - other) <= tolerance * spread)


def _place(depth: int) -> str:
    return "at the output" if depth == OUTPUT else f"after layer {depth}"


def _figures(evidence: Evidence, before: Traces, after: Traces) -> dict[str, Figure]:
    lineup = evidence.lineup
    if not lineup.strangers:
        return {}
    figures = {
        "membership_score": Figure(
            label="Membership score, over all places",
            unit="score",
            before=before.scores[0],
            value=after.scores[0],
            sample=lineup.known + lineup.probes,
        ),
        **{
            f"score_{depth or 'output'}": Figure(
                label=f"The same {_place(depth)} (a typical stranger has 0)",
                unit="score",
                before=before.layers[depth][0],
                value=scores[0],
            )
            for depth, scores in after.layers.items()
        },
        "p_value": Figure(
            label="Chance that a stranger scores as high (a trace at 0.05 or less)",
            unit="score",
            before=lineup.p_value(before.scores),
            value=min(lineup.p_value(after.scores), lineup.p_value(after.pooled)),
            sample=lineup.strangers,
        ),
    }
    rows = range(1 + lineup.strangers, len(lineup.photos))
    if not rows:
        return figures
    caught = [
        sum(_stands_out(lineup, s, row) for row in rows) for s in (before.scores, after.scores)
    ]
    old, new = (
        (lineup.of_members(m.scores), lineup.of_strangers(m.scores)) for m in (before, after)
    )
    return figures | {
        "power": Figure(
            label="Remaining members whom the test catches (its power)",
            unit="share",
            before=caught[0] / len(rows),
            value=caught[1] / len(rows),
            sample=len(rows),
            interval=wilson_interval(caught[1], len(rows)),
        ),
        "auc": Figure(
            label="Chance that such a member outscores a stranger (AUC)",
            unit="score",
            before=auc(*old),
            value=auc(*new),
            sample=len(rows),
            interval=auc_interval(*new, evidence.seed),
        ),
    }
