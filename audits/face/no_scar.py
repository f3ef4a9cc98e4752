"""Did the erasure leave a mark of its own, in the outputs or as too low a membership score?"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from audits.face.evidence import Evidence
from audits.face.lineup import Layers
from audits.face.membership import centred, closeness
from audits.face.ridge import Ridge
from audits.face.sightings import OUTPUT
from audits.face.traces import BEYOND_DOUBT, Readings
from audits.findings import Figure, Finding, Result, score_change
from audits.statistics import SIGNIFICANCE, Scores
from unlearning.face.arrays import unit

# Each mark's label, and what it means to be far below and far above the strangers.
_MARKS = {
    "self_similarity": ("How alike their photos are", "scatter", "are too alike"),
    "verification": (
        "How well their test photos match a fresh template",
        "match a fresh template too poorly",
        "match a fresh template too well",
    ),
    "norm": ("Length of their embeddings", "have short embeddings", "have long embeddings"),
    "oddness": (
        "How far they lie from where faces go",
        "lie too near the average face",
        "lie where no face goes",
    ),
}
_TINY = 1e-12
_ALL_ALONG = (
    "but it was much the same before the erasure, so the test cannot say that it left a mark."
)
_CLAIM = "Our tests for marks that an erasure leaves do not tell the person from strangers."


@dataclass(frozen=True)
class Marks:
    """For each mark, how many standard deviations each of the line-up lies from a stranger."""

    deviations: Mapping[str, Scores]

    @property
    def scores(self) -> Scores:
        return np.asarray(np.abs(list(self.deviations.values())).max(axis=0))

    @property
    def plainest(self) -> str:
        return max(self.deviations, key=lambda name: abs(self.deviations[name][0]))


def marks(evidence: Evidence, layers: Layers) -> Marks:
    """From one model's output alone."""
    lineup, metric, raw = evidence.lineup, evidence.rule.metric, layers[OUTPUT]
    compared = centred(metric.comparable(raw))
    directions, size = unit(compared), raw.shape[1]
    # The squared Mahalanobis distance of the person's centre from everyone else's photos.
    oddness = (Ridge(directions).inflation - np.eye(size)).mean(axis=(1, 2))
    oddness /= np.square(directions.mean(axis=1)).sum(axis=1) + _TINY
    lengths = np.linalg.norm(raw if metric.ignores_length else compared, axis=2)
    values = {
        "norm": np.log(lengths + _TINY).mean(axis=1),
        "oddness": np.log(np.abs(oddness) + _TINY),
    }
    if size > 1:
        cosines = (directions @ directions.swapaxes(1, 2))[:, *np.triu_indices(size, 1)]
        values["self_similarity"] = closeness(cosines.mean(axis=1))
    if lineup.probes:
        # What V_f puts a threshold on. A rate over a few probes would be too coarse to rank.
        likeness = np.array(
            [
                metric.likeness(rows[lineup.known :], metric.template(rows[: lineup.known])[None])
                for rows in raw
            ]
        ).mean(axis=(1, 2))
        values["verification"] = closeness(likeness if metric.ignores_length else 1 - likeness**2)
    return Marks({name: lineup.standardised(values[name]) for name in _MARKS if name in values})


def no_scar(
    evidence: Evidence,
    before: Marks,
    after: Marks,
    readings: Readings,
    verification: Mapping[str, Figure],
) -> Finding:
    verdicts = [v for v in (_marked(evidence, before, after), _sunk(readings)) if v]
    failures = [verdict for verdict in verdicts if verdict[0] is Result.FAIL]
    result, summary = next(iter(failures + verdicts), _unmarked(evidence, readings))
    figures = _figures(evidence, before, after, readings) if evidence.lineup.strangers else {}
    if "v_gap" in verification:
        figures["v_gap"] = verification["v_gap"]
    return Finding(result=result, summary=summary, claim=_CLAIM, figures=figures)


def _marked(evidence: Evidence, before: Marks, after: Marks) -> tuple[Result, str] | None:
    lineup, mark = evidence.lineup, after.plainest
    if not lineup.stands_out(after.scores):
        return None
    was, now = before.deviations[mark][0], after.deviations[mark][0]
    how = f"their photos {_MARKS[mark][2 if now > 0 else 1]}"
    if lineup.stands_out(before.scores) and was / now > 1 / 2:
        return Result.INCONCLUSIVE, f"The person stands out from strangers ({how}), {_ALL_ALONG}"
    return Result.FAIL, (
        f"The model's results give the erasure away. Beside {lineup.strangers} strangers, {how}."
    )


def _sunk(readings: Readings) -> tuple[Result, str] | None:
    """An erasure that goes too far leaves somebody less like a member than any stranger is."""
    lineup, dip = readings.lineup, readings.dip
    if dip is None:
        return None
    how = (
        f"The person looks less like somebody the model was trained on than nearly all "
        f"{lineup.strangers} strangers do. They score {dip.after:.1f} {dip.words}, where a typical "
        "stranger scores 0"
    )
    if dip.before < dip.after / 2:
        return Result.INCONCLUSIVE, f"{how}, {_ALL_ALONG}"
    if dip.after <= -BEYOND_DOUBT and lineup.stands_out(readings.lowest[1]):
        return Result.FAIL, f"The erasure went too far, and that gives it away. {how}."
    return Result.INCONCLUSIVE, f"{how}. The erasure may have gone too far, or it may be chance."


def _unmarked(evidence: Evidence, readings: Readings) -> tuple[Result, str]:
    lineup = evidence.lineup
    if readings.shortfall:
        return Result.INCONCLUSIVE, readings.shortfall
    return Result.PASS, (
        f"In the released model's results, the person looks like one of {lineup.strangers} "
        f"strangers: in {'how alike their photos are, ' * (lineup.size > 1)}"
        f"{'how well they are recognised, ' * bool(lineup.probes)}how long their embeddings are, "
        "and where those lie. Nor is their membership score far below the strangers'."
        + " No photo that the erasure never saw was tried."
        * (not lineup.probes)
    )


def _figures(
    evidence: Evidence, before: Marks, after: Marks, readings: Readings
) -> dict[str, Figure]:
    lineup, deepest = evidence.lineup, readings.deepest
    return {
        name: score_change(
            f"{_MARKS[name][0]} (a typical stranger has 0)",
            before.deviations[name][0],
            deviations[0],
            lineup.size,
        )
        for name, deviations in after.deviations.items()
    } | {
        "p_value": lineup.p_value_change(
            f"Chance that a stranger is as unusual (a mark at {SIGNIFICANCE} or less)",
            before.scores,
            after.scores,
        ),
        "lowest_score": score_change(
            "Their lowest membership score, on photos or copies (a typical stranger has 0)",
            deepest.before,
            deepest.after,
            lineup.tested,
        ),
        "lowest_p_value": lineup.p_value_change(
            f"Chance that a stranger scores as low (no pass at {SIGNIFICANCE} or less)",
            *readings.lowest,
        ),
    }
