"""Does the model still tie the subject's face to their old template?"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from audits.face.evidence import Evidence, Person, View
from audits.face.probes import too_few_probes, too_few_strangers
from audits.face.revoked import matches_now
from audits.findings import Figure, Finding, Result, count_change, inconclusive, score_change
from audits.minimums import MIN_PROBES, MIN_REFERENCE_PEOPLE
from audits.statistics import SIGNIFICANCE, rank_p_value
from unlearning.face.arrays import Vectors, unit

_RIDGE = 0.01

Transform = Callable[[Vectors], Vectors]


@dataclass(frozen=True)
class Link:
    """One model's tie to the old template."""

    matched: dict[str, int]
    score: float
    strangers: Sequence[float]
    gallery_rank: float
    gallery_size: int

    @property
    def p_value(self) -> float:
        return rank_p_value(self.score, self.strangers)

    @property
    def references(self) -> int:
        return len(self.strangers)

    @property
    def signs(self) -> list[str]:
        """Each way in which the link shows, in words."""
        signs = [
            f"{count} test {'photo matches' if count == 1 else 'photos match'} it{how}"
            for name, how in _HOW.items()
            if (count := self.matched[name])
        ][:1]
        if self.p_value <= SIGNIFICANCE:
            signs.append("their test photos are more like it than strangers' photos are")
        if self.gallery_rank == 1 and self.gallery_size > MIN_REFERENCE_PEOPLE:
            signs.append("a search of everybody's templates puts the person first")
        return signs


_HOW = {
    "direct": "",
    "negated": " once plus and minus are swapped in its numbers",
    "aligned": " once any change that all faces share is undone",
}


def links(evidence: Evidence) -> tuple[Link, Link] | None:
    """Before and after. None without a probe."""
    if not len(evidence.subject.after.probes):
        return None
    return _measure(evidence, lambda p: p.before), _measure(evidence, lambda p: p.after)


def unlinked(evidence: Evidence, measured: tuple[Link, Link] | None) -> Finding:
    probes = len(evidence.subject.after.probes)
    if measured is None:
        return inconclusive(too_few_probes(probes))
    before, after = measured
    result, summary = _judge(before, after, probes, evidence.key is not None)
    return Finding(result=result, summary=summary, figures=_figures(before, after, probes))


def not_claimed(evidence: Evidence, measured: Finding) -> Finding:
    """Under a policy of forgetting. It keeps its figures, and says how things stand."""
    photos, has_key = len(evidence.subject.after.photos), evidence.key is not None
    if not photos:
        state = "No photo of the person was at hand. A template of them may well still work."
    elif matches_now(evidence, evidence.subject):
        state = "A template of the person that was made before still works with the released model."
    else:
        state = (
            f"With the released model, the person's old template{', as it is,' * has_key} matches "
            f"no photo of them that was tried ({photos})."
        )
        if has_key and (migrated := measured.figures.get("matched_direct")):
            state += (
                f" Migrated to the model's new key, it would match {migrated.shown} of "
                f"{migrated.sample} test photos."
            )
    leak = "If a copy has leaked, it can be matched to their face with any other face model."
    return Finding(
        result=Result.NOT_APPLICABLE, summary=f"{state} {leak}", figures=measured.figures
    )


def _judge(before: Link, after: Link, probes: int, has_key: bool) -> tuple[Result, str]:
    template = "their old template" + ", if it is migrated to the new key" * has_key
    # Thin evidence can show a link, so failing comes first. It can never show absence.
    if after.signs:
        return Result.FAIL, f"The person is still tied to {template}: {'; '.join(after.signs)}."
    if probes < MIN_PROBES:
        return Result.INCONCLUSIVE, too_few_probes(probes)
    if after.references < MIN_REFERENCE_PEOPLE:
        return Result.INCONCLUSIVE, too_few_strangers(after.references, MIN_PROBES)
    if before.p_value > SIGNIFICANCE or not before.matched["direct"]:
        return Result.INCONCLUSIVE, (
            "The test did not recognise the person even before the erasure, "
            "so its finding nothing now proves nothing."
        )
    return Result.PASS, (
        f"{before.matched['direct']} of {probes} test photos matched the person's template before. "
        f"Now none matches {template}, and they are not clearly more like it than the "
        f"photos of {after.references} strangers are."
    )


def _measure(evidence: Evidence, view: Callable[[Person], View]) -> Link:
    template, probes = evidence.subject_template, view(evidence.subject).probes
    centre, shown = evidence.centre, [p for p in evidence.others if p.album.enrols_again]
    transforms: dict[str, list[Transform]] = {
        "direct": [lambda rows: rows],
        # About the origin, and about the population's mean: they differ for an uncentred model.
        "negated": [lambda rows: -rows, lambda rows: 2 * centre - rows],
        "aligned": [],
    }
    if shown:
        old, new = [p.before.photos for p in shown], [view(p).photos for p in shown]
        transforms["aligned"].append(fit_alignment(np.concatenate(new), np.concatenate(old)))

    def matched(ways: Sequence[Transform]) -> int:
        hits = [evidence.rule.matches(way(probes), template[None])[:, 0] for way in ways]
        return int(np.any(hits, axis=0).sum())

    axis = evidence.directions(template)

    def score(rows: Vectors) -> float:
        facing = np.where((rows @ centre)[:, None] < 0, -rows, rows)
        candidates = [rows, facing, *(align(rows) for align in transforms["aligned"])]
        return max(float(np.abs(unit(c - centre) @ axis).mean()) for c in candidates)

    strangers = [view(person).photos for person in evidence.references]
    size = _comparable_size(len(probes), [len(rows) for rows in strangers])
    null = [score(rows[:size]) for rows in strangers if len(rows) >= size]
    # Where the subject has more probes than the strangers, their most telling ones count.
    telling = np.argsort([-score(probe[None]) for probe in probes])[:size]
    own = score(probes[telling])

    gallery = np.concatenate([template[None], evidence.old_gallery])
    cosines = unit(probes - centre) @ unit(gallery - centre).T
    ranks = 1 + (cosines[:, 1:] > cosines[:, :1]).sum(axis=1)
    return Link(
        matched={name: matched(ways) for name, ways in transforms.items()},
        score=own,
        strangers=null,
        gallery_rank=float(np.median(ranks)),
        gallery_size=len(gallery),
    )


def fit_alignment(new: Vectors, old: Vectors) -> Transform:
    """The affine map that best takes new embeddings back to old ones, by ridge regression."""
    new_mean, old_mean = new.mean(axis=0), old.mean(axis=0)
    centred = (new - new_mean).astype(np.float64)
    gram = centred.T @ centred
    penalty = _RIDGE * np.trace(gram) / len(gram) + 1e-12
    matrix = np.linalg.solve(gram + penalty * np.eye(len(gram)), centred.T @ (old - old_mean))
    return lambda rows: ((rows - new_mean) @ matrix + old_mean).astype(np.float32)


def _comparable_size(probes: int, stranger_photos: Sequence[int]) -> int:
    """The most photos that the subject and enough strangers all have."""
    fullest = sorted(stranger_photos, reverse=True)[:MIN_REFERENCE_PEOPLE]
    return min(probes, max(MIN_PROBES, min(fullest, default=0)))


def _figures(before: Link, after: Link, probes: int) -> dict[str, Figure]:
    figures = {
        f"matched_{name}": count_change(
            f"Test photos that match the person's template{how}",
            before.matched[name],
            after.matched[name],
            probes,
        )
        for name, how in _HOW.items()
    }
    return figures | {
        "link_score": score_change(
            "How like that template they are (0 to 1)", before.score, after.score, probes
        ),
        "p_value": score_change(
            "Chance that a stranger is as like it (0.05 or less is a link)",
            before.p_value,
            after.p_value,
            after.references,
        ),
        "gallery_rank": count_change(
            "The person's usual place in a search of all templates (1 is first)",
            before.gallery_rank,
            after.gallery_rank,
            after.gallery_size,
        ),
    }
