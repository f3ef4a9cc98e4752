"""Match rates before and after, pooled over people."""

from collections.abc import Callable, Sequence

from audits.face.evidence import Evidence, Person, View
from audits.findings import Figure
from audits.statistics import rate_interval
from unlearning.face.matching import MatchRule

Count = Callable[[Person, View], tuple[int, int]]
"""A person's hits and trials under one model."""


def pooled(label: str, people: Sequence[Person], count: Count, seed: int) -> Figure | None:
    """None where there was nothing to try."""
    counts = [(count(person, person.before), count(person, person.after)) for person in people]
    rows = [(old, new, trials) for (old, _), (new, trials) in counts if trials]
    if not rows:
        return None
    old, new, trials = zip(*rows, strict=True)
    return Figure(
        label=label,
        unit="share",
        before=sum(old) / sum(trials),
        value=sum(new) / sum(trials),
        sample=sum(trials),
        interval=rate_interval(new, trials, seed),
    )


def against_old_template(rule: MatchRule) -> Count:
    def count(person: Person, view: View) -> tuple[int, int]:
        if person.old_template is None:
            return 0, 0
        return int(rule.matches(view.probes, person.old_template[None]).sum()), len(view.probes)

    return count


def against_fresh_template(before: MatchRule, after: MatchRule) -> Count:
    """Each model enrols the person itself, and matches by its own rule."""

    def count(person: Person, view: View) -> tuple[int, int]:
        if not (len(person.after.known) and len(view.probes)):
            return 0, 0
        rule = before if view is person.before else after
        template = rule.metric.template(view.known)
        return int(rule.matches(view.probes, template[None]).sum()), len(view.probes)

    return count


def against_other_templates(evidence: Evidence) -> Count:
    rule, rows = evidence.rule, {p.name: row for row, p in enumerate(evidence.enrolled_others)}
    likeness_to_gallery = rule.metric.likeness_to(evidence.old_gallery)

    def count(person: Person, view: View) -> tuple[int, int]:
        matches = rule.accepts(likeness_to_gallery(view.probes))
        own = matches[:, rows[person.name]] if person.name in rows else matches[:, :0]
        return int(matches.sum() - own.sum()), matches.size - own.size

    return count


def verification(evidence: Evidence) -> dict[str, Figure]:
    """The paper's V: do a person's probes match them once enrolled afresh with the model?"""
    count = against_fresh_template(evidence.rule, evidence.rule)
    retained = [person for person in evidence.others if not person.is_reference]
    groups = {
        "v_f": (
            "The person's test photos that match, if they enrol afresh (V_f)",
            [evidence.subject],
        ),
        "v_uc": (
            "Strangers' test photos that match, if they enrol afresh (V_uc)",
            evidence.references,
        ),
        "v_r": ("Other people's test photos that match, if they enrol afresh (V_r)", retained),
    }
    rates = {
        name: figure
        for name, (label, people) in groups.items()
        if (figure := pooled(label, people, count, evidence.seed))
    }
    if (own := rates.get("v_f")) and (strangers := rates.get("v_uc")):
        rates["v_gap"] = Figure(
            label="Gap between the person and strangers in matching a fresh template",
            unit="share",
            before=abs((own.before or 0) - (strangers.before or 0)),
            value=abs(own.value - strangers.value),
            sample=own.sample,
        )
    return rates
