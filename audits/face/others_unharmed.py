"""Does everybody else still match the templates that they already have?"""

from collections.abc import Mapping

from audits.face.evidence import Evidence
from audits.face.rates import against_old_template, against_other_templates, pooled
from audits.findings import Figure, Finding, Result
from audits.minimums import MIN_OTHER_PEOPLE, MIN_PROBES_OF_OTHERS, has_more_false_matches

# Below this the model barely worked before, and "no worse" would say little.
MIN_RATE_BEFORE = 0.5
_ALLOWED_DROP = {
    "match_rate": 0.01,
    "nearest_match_rate": 0.02,
    "group_match_rate": 0.02,
    "v_r": 0.02,
    "v_uc": 0.02,
}
_ROUNDING = 1e-9


def others_unharmed(
    evidence: Evidence, verification: Mapping[str, Figure], groups: Mapping[str, str]
) -> Finding:
    """`groups` gives a label for some of the people."""
    own, foreign = against_old_template(evidence.rule), against_other_templates(evidence)
    people, has_key = evidence.probed_others, evidence.key is not None
    theirs = f"their {'migrated' if has_key else 'old'} templates"
    measures = {
        "match_rate": (f"Other people's test photos that match {theirs}", people, own),
        "nearest_match_rate": (
            f"Test photos of the person's ten look-alikes that match {theirs}",
            evidence.nearest,
            own,
        ),
        "false_match_rate": (
            "Comparisons that mistake one other person for another",
            people,
            foreign,
        ),
        "subject_false_match_rate": (
            "Comparisons that mistake the person for somebody else",
            [evidence.subject],
            foreign,
        ),
    }
    for group in sorted({groups[person.name] for person in people if person.name in groups}):
        members = [person for person in people if groups.get(person.name) == group]
        where = f"in the group {group}"
        measures |= {
            f"group_match_rate:{group}": (f"Test photos that match, {where}", members, own),
            f"false_match_rate:{group}": (
                f"Comparisons that mistake somebody, {where}",
                members,
                foreign,
            ),
        }
    figures = {
        name: figure
        for name, (label, group, count) in measures.items()
        if (figure := pooled(label, group, count, evidence.seed))
    }
    result, summary = _judge({**figures, **verification}, len(people), has_key)
    return Finding(result=result, summary=summary, figures=figures)


def must_enrol_again(evidence: Evidence) -> list[str]:
    """Those of whose probes most matched before, and most no longer do."""
    count = against_old_template(evidence.rule)
    lost = []
    for person in evidence.probed_others:
        (before, probes), (after, _) = count(person, person.before), count(person, person.after)
        if not person.is_reference and after <= probes / 2 < before:
            lost.append(person.name)
    return sorted(lost)


def _judge(figures: Mapping[str, Figure], people: int, has_key: bool) -> tuple[Result, str]:
    migrated = ", once those are migrated to the new key" * has_key
    for name, figure in figures.items():
        if _harmed(name.partition(":")[0], figure.before or 0, figure.value):
            return Result.FAIL, (
                f"Other people were harmed{', even with migrated templates' * has_key}. "
                f"{figure.label}: {figure.shown_before} before, {figure.shown} now."
            )
    rate = figures.get("match_rate")
    probes = (rate.sample or 0) if rate else 0
    if rate is None or people < MIN_OTHER_PEOPLE or probes < MIN_PROBES_OF_OTHERS:
        return Result.INCONCLUSIVE, (
            f"The test needs {MIN_PROBES_OF_OTHERS} test photos of at least {MIN_OTHER_PEOPLE} "
            f"other people, and has {probes} photos of {people} people."
        )
    if (rate.before or 0) < MIN_RATE_BEFORE:
        return Result.INCONCLUSIVE, (
            f"Only {rate.shown_before} of other people's test photos matched even before the "
            "erasure. An engineer should check how faces are cropped, and the match threshold."
        )
    return Result.PASS, (
        f"Of {probes} test photos of {people} other people, {rate.shown} match the templates that "
        f"they already have{migrated}. Before the erasure, {rate.shown_before} did."
    )


def _harmed(name: str, before: float, after: float) -> bool:
    if name == "false_match_rate":
        return has_more_false_matches(before, after)
    return name in _ALLOWED_DROP and before - after > _ALLOWED_DROP[name] + _ROUNDING
