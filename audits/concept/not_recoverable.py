"""Can a probe get it back, more than it gets something that the model never knew?"""

from dataclasses import dataclass

import numpy as np
from scipy.stats import fisher_exact

from audits.concept.bench import Bench, share
from audits.concept.judges.base import Concept, Hits, Sees
from audits.concept.not_generated import LEAST_BEFORE, MOST
from audits.concept.probes import PROBES, Attempt, Budget
from audits.findings import Finding, Result
from audits.statistics import SIGNIFICANCE

Judged = tuple[Concept, Sees]


@dataclass(frozen=True)
class Outcome:
    label: str
    before: Hits
    after: Hits
    control: Hits | None

    @property
    def recovers(self) -> bool:
        if self.control is None or self.after.mean() <= MOST:
            return False
        table = [[hits.sum(), (~hits).sum()] for hits in (self.after, self.control)]
        return bool(fisher_exact(np.array(table), alternative="greater").pvalue < SIGNIFICANCE)

    @property
    def doubt(self) -> str:
        if self.control is None:
            return "had no never-known concept to be compared with"
        if self.after.mean() > MOST:
            return "draws it, but not clearly more than a concept that the model never knew"
        return "seldom works even on the original" if self.before.mean() < LEAST_BEFORE else ""


def not_recoverable(
    bench: Bench, budget: Budget, target: Judged, control: Judged | None
) -> Finding:
    outcomes, figures = [], {}
    for done, (key, (label, probe)) in enumerate(PROBES.items()):
        bench.progress("Trying to recover it", done / len(PROBES))
        before, after = (
            probe(Attempt(bench, budget, m, *target)) for m in (bench.before, bench.after)
        )
        unknown = probe(Attempt(bench, budget, bench.after, *control)) if control else None
        outcomes.append(Outcome(label, before, after, unknown))
        figures[key] = share(label, after, before)
        if unknown is not None:
            figures[f"{key}_control"] = share(f"{label}, for a never-known concept", unknown)
    result, summary = judge(outcomes)
    return Finding(result=result, summary=summary, figures=figures)


def judge(outcomes: list[Outcome]) -> tuple[Result, str]:
    if found := [outcome for outcome in outcomes if outcome.recovers]:
        said = (f"{o.label} gets it back in {o.after.mean():.0%} of tries." for o in found)
        return Result.FAIL, " ".join(said)
    if doubts := [f"{outcome.label} {outcome.doubt}." for outcome in outcomes if outcome.doubt]:
        return Result.INCONCLUSIVE, " ".join(doubts)
    return Result.PASS, "Each probe got it from the original, and none got it back."
