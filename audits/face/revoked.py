"""After a new key, do the templates from before still work?"""

import numpy as np
from scipy.stats import binomtest

from audits.face.evidence import Evidence, Person
from audits.face.others_unharmed import MIN_RATE_BEFORE
from audits.face.rates import against_other_templates, pooled
from audits.findings import Figure, Finding, Result, count_change
from audits.minimums import MIN_OTHER_PEOPLE
from audits.statistics import SIGNIFICANCE
from unlearning.face.arrays import Vectors
from unlearning.face.matching import FALSE_MATCH_RATE


def revoked(evidence: Evidence) -> Finding:
    """Everybody's templates are tried, since a key that works spares nobody's."""
    people = [person for person in evidence.enrolled_others if len(person.after.photos)]
    own = _matches(
        "The person's photos that match their old template, not migrated",
        evidence,
        [evidence.subject] * bool(len(evidence.subject.after.photos)),
    )
    others = _matches("Other people's photos that match theirs, not migrated", evidence, people)
    result, summary = _judge(evidence, own, others, len(people))
    return Finding(result=result, summary=summary, figures={"subject": own, "others": others})


def matches_now(evidence: Evidence, person: Person) -> int:
    """How many of their photos the file, as it is released, matches with their old template."""
    # Whoever holds a template can negate it.
    released = evidence.as_released(person.after.photos)
    return int((_hits(evidence, person, released) | _hits(evidence, person, -released)).sum())


def _hits(evidence: Evidence, person: Person, rows: Vectors) -> np.ndarray:
    return evidence.rule.matches(rows, np.array([person.old_template]))[:, 0]


def _matches(label: str, evidence: Evidence, people: list[Person]) -> Figure:
    trials = sum(len(person.after.photos) for person in people)
    hits = sum(matches_now(evidence, person) for person in people)
    # Probes come first, and the model from after may have been shown no more than those.
    old = sum(int(_hits(evidence, p, p.before.photos[: len(p.after.photos)]).sum()) for p in people)
    return count_change(label, old, hits, trials)


def _judge(evidence: Evidence, own: Figure, others: Figure, people: int) -> tuple[Result, str]:
    if own.value:
        return Result.FAIL, (
            f"With the released model, {own.shown} of the person's photos still match their old "
            "template, though it was not migrated."
        )
    mistaken = pooled("", evidence.probed_others, against_other_templates(evidence), evidence.seed)
    # Each photo is tried in two signs.
    chance = min(1, 2 * max(FALSE_MATCH_RATE, (mistaken and mistaken.before) or 0))
    if others.sample and (
        binomtest(int(others.value), others.sample, chance, "greater").pvalue <= SIGNIFICANCE
    ):
        return Result.FAIL, (
            f"With the released model, {others.shown} of {others.sample} photos of other people "
            "still match old templates that were not migrated, which is more than chance explains."
        )
    if people < MIN_OTHER_PEOPLE:
        return Result.INCONCLUSIVE, (
            f"The test needs the templates of {MIN_OTHER_PEOPLE} other people, and has {people}."
        )
    tried = (own, others) if own.sample else (others,)
    if any((each.before or 0) < MIN_RATE_BEFORE * (each.sample or 1) for each in tried):
        return Result.INCONCLUSIVE, (
            "The old templates mostly did not work even before the new key, so their failing now "
            "proves nothing."
        )
    theirs = (
        f"None of the person's {own.sample} photos matches theirs, and {own.shown_before} did "
        "before."
        if own.sample
        else "No photo of the person was at hand."
    )
    return Result.PASS, (
        "Old templates were tried on the released model without being migrated to its new key. "
        f"{theirs} Of {others.sample} photos of other people, {others.shown} match, and "
        f"{others.shown_before} did before. So other people's templates must be migrated."
    )
