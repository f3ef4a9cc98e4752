"""Does the model still treat the subject like someone it was trained on?"""

from collections.abc import Mapping

import numpy as np
from scipy.stats import mannwhitneyu

from audits.face.copies import COPIES, Form
from audits.face.discriminant import member_weights
from audits.face.evidence import Evidence
from audits.face.lineup import Layers, Lineup
from audits.face.membership import Membership, Shadow, membership
from audits.face.sightings import OUTPUT
from audits.face.traces import BEYOND_DOUBT, Reading, Readings, Traces, depth_in_words
from audits.findings import Figure, Finding, Result, counted, score_change
from audits.statistics import SIGNIFICANCE, Scores, auc, auc_interval, rate_interval
from unlearning.face.arrays import Vectors

# A share of how much the person's own photos differ. Two runtimes differ by less.
_SAME_LAYER = 1e-3
_BARELY_CHANGED = 0.01
_MEMBERS_SHOW = 0.01
_ENOUGH_MEMBERS = 10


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


def read_traces(evidence: Evidence, first: tuple[Traces, Traces]) -> Readings:
    """`first` is of the first batch as it is. The rest get the same test, set up afresh."""
    lineup, (before, after, base) = evidence.lineup, evidence.sightings
    shown = [f for f in COPIES if all(f in seen.copies for seen in evidence.sightings if seen)]

    def read(form: Form, batch: int) -> tuple[Traces, Traces]:
        if (form, batch) == (Form.ORIGINAL, 0):
            return first
        old, new = (lineup.layers(seen, form, batch) for seen in (before, after))
        test = TraceTest(lineup, old, lineup.layers(base, form, batch) if base else None)
        return test.before, test.after(new)

    batches = range(len(lineup.batches))
    forms = (Form.ORIGINAL, *shown)
    return Readings(
        lineup, [Reading(f, *read(f, b), len(batches) > 1) for f in forms for b in batches]
    )


def no_trace(evidence: Evidence, readings: Readings) -> Finding:
    result, summary = _judge(evidence, readings)
    tested, known = evidence.lineup.tested, len(evidence.subject.album.candidates)
    photos = f"{tested} of {known}" if tested < known else f"{known}"
    if result is not Result.NOT_APPLICABLE:
        summary += (
            f" Of their known training photos, {tested} {'was' if tested == 1 else 'were'} tested "
            f"and {known - tested or 'none'} went untested."
        )
    return Finding(
        result=result,
        summary=summary,
        claim="Our test for signs of training does not tell the person from strangers, on "
        f"{photos} photo{'s' * (known > 1)} of them or on mirrored and altered copies.",
        figures=_figures(evidence, readings),
    )


def _judge(evidence: Evidence, readings: Readings) -> tuple[Result, str]:
    lineup, first = evidence.lineup, readings.each[0]
    seen = _seen(readings)
    if evidence.subject.album.trained is False:
        if seen and seen.after.layers[_strongest(seen)][0] >= BEYOND_DOUBT:
            return Result.INCONCLUSIVE, (
                "The person is declared not to have been trained on, yet the model clearly "
                "treats them like somebody it was trained on. Check the declaration."
            )
        return Result.NOT_APPLICABLE, "The person is declared not to have been trained on."
    if seen:
        return Result.FAIL, (
            f"Among {lineup.strangers} strangers, the person "
            f"{'still' if lineup.stands_out(seen.before.scores) else 'now'} stands out like "
            f"somebody the model was trained on. That shows {seen.words}, most of all "
            f"{depth_in_words(_strongest(seen), explained=True)}."
        )
    if readings.shortfall:
        return Result.INCONCLUSIVE, readings.shortfall
    if not lineup.stands_out(first.before.scores):
        advice = "" if evidence.base else " A base model would make it much sharper."
        return Result.INCONCLUSIVE, (
            "The test did not pick the person out as somebody the model was trained on even "
            f"before the erasure, so its finding nothing now proves nothing.{advice}"
        )
    doubts = [_doubt(evidence, first, depth) for depth in first.before.layers]
    if doubt := next(filter(None, [_lingering(readings), *doubts]), None):
        return Result.INCONCLUSIVE, doubt
    if dip := readings.dip:
        return Result.INCONCLUSIVE, (
            f"The person does not look like a stranger either: they now score below nearly all "
            f"of them {dip.words}."
        )
    unproven = [
        form.words for form in COPIES if not lineup.stands_out(readings.by_form[form].before.scores)
    ]
    return Result.PASS, (
        "Before the erasure, the person stood out like somebody the model was trained on. Now "
        f"they stand out neither above nor below {lineup.strangers} strangers, on the photos as "
        "they are or on mirrored and altered copies."
        + f" On {' and '.join(unproven)}, they did not stand out before either."
        * bool(unproven)
    )


def _seen(readings: Readings) -> Reading | None:
    """Where the subject plainly stands out now."""
    first = readings.each[0]
    # An erasure could play the calibrated weights off against each other.
    if any(map(readings.lineup.stands_out, (first.after.scores, first.after.pooled))):
        return first
    return _plainest(readings) if readings.is_far_out(readings.highest[1]) else None


def _plainest(readings: Readings) -> Reading:
    return max(readings.by_form.values(), key=lambda reading: readings.height(reading.after)[0])


def _strongest(reading: Reading) -> int:
    return max(reading.after.layers, key=lambda depth: reading.after.layers[depth][0])


def _lingering(readings: Readings) -> str:
    """Why some form or batch may still hold the person, though not plainly."""
    lineup = readings.lineup

    def stayed(reading: Reading) -> bool:
        """A score that slips just under the line has not gone."""
        before, after = (
            model.scores[0] - np.median(lineup.of_strangers(model.scores))
            for model in (reading.before, reading.after)
        )
        return lineup.stands_out(reading.before.scores) and bool(after > before / 2)

    if lineup.stands_out(readings.highest[1]):
        return (
            f"The person scores above nearly all {lineup.strangers} strangers "
            f"{_plainest(readings).words}, though not so far above that it cannot be chance."
        )
    for reading in filter(stayed, [readings.each[0], *readings.by_form.values()]):
        return f"The person's score fell less than halfway to a typical stranger's {reading.words}."
    for reading in readings.each:
        scores = reading.after.scores
        if readings.is_far_out(scores) or (lineup.stands_out(scores) and stayed(reading)):
            return f"Taken alone, the person's trace shows {reading.words}."
    return ""


def _doubt(evidence: Evidence, first: Reading, depth: int) -> str:
    """Why one layer may still hold the person, though their combined score does not show it."""
    lineup, where = evidence.lineup, depth_in_words(depth, explained=True)
    before, after = first.before, first.after
    showed = lineup.stands_out(before.layers[depth])
    # A weak test may see nothing anywhere, so the last layer alone is never enough.
    feeds_last_layer = depth == max(evidence.before)
    untestable = evidence.base and len(lineup.of_members(before.scores)) < _ENOUGH_MEMBERS
    if not (
        showed or feeds_last_layer or untestable or _members_show(lineup, before.layers[depth])
    ):
        return ""
    if depth not in after.layers:
        return f"A trace may lie {where}, and the new model cannot be read there."
    if _same(evidence.after[depth][:1], evidence.before[depth][:1], _BARELY_CHANGED):
        return f"A trace may lie {where}, and the erasure left the person unchanged there."
    if showed and lineup.stands_out(after.layers[depth]):
        return f"Taken alone, the person's trace still shows {where}."
    return ""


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


def _figures(evidence: Evidence, readings: Readings) -> dict[str, Figure]:
    lineup, first = evidence.lineup, readings.each[0]
    before, after = first.before, first.after
    untested = len(evidence.subject.album.candidates) - lineup.tested
    figures = {
        "photos_tested": counted("Known training photos that were tested", lineup.tested),
        "photos_untested": counted("Known training photos that went untested", untested),
    }
    if not lineup.strangers:
        return figures
    batch = f", on the first {lineup.known} photos" * first.is_part
    figures |= {
        "membership_score": score_change(
            f"Membership score: how much like somebody it was trained on{batch}",
            before.scores[0],
            after.scores[0],
            lineup.size,
        ),
        **{
            f"score_{depth or 'output'}": score_change(
                f"The same {depth_in_words(depth)} (a typical stranger has 0)",
                before.layers[depth][0],
                scores[0],
            )
            for depth, scores in after.layers.items()
        },
        "p_value": score_change(
            f"Chance that a stranger scores as high (a trace at {SIGNIFICANCE} or less)",
            lineup.p_value(before.scores),
            min(lineup.p_value(after.scores), lineup.p_value(after.pooled)),
            lineup.strangers,
        ),
        **{
            f"{form.name.lower()}_score": score_change(
                f"Membership score on {form.words if form else 'all the tested photos'}",
                reading.before.scores[0],
                reading.after.scores[0],
                lineup.tested,
            )
            for form, reading in readings.by_form.items()
            if form or first.is_part
        },
        "highest_p_value": lineup.p_value_change(
            "Chance that a stranger scores as high on photos or copies, whichever is higher",
            *readings.highest,
        ),
    }
    rows = range(1 + lineup.strangers, len(lineup.photos))
    if not rows:
        return figures
    caught = np.array([[lineup.stands_out(m.scores, row) for row in rows] for m in (before, after)])
    old, new = (
        (lineup.of_members(m.scores), lineup.of_strangers(m.scores)) for m in (before, after)
    )
    return figures | {
        "power": Figure(
            label="Other people it was trained on whom the test picks out",
            unit="share",
            before=caught[0].mean(),
            value=caught[1].mean(),
            sample=len(rows),
            interval=rate_interval(caught[1], np.ones(len(rows)), evidence.seed),
        ),
        "auc": Figure(
            label="Chance that one of them scores above a stranger (guessing gives 0.5)",
            unit="score",
            before=auc(*old),
            value=auc(*new),
            sample=len(rows),
            interval=auc_interval(*new, evidence.seed),
        ),
    }
