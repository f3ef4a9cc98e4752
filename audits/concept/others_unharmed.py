"""Does the model still draw similar concepts, the nearest first, and everyday things?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import binomtest

from audits.concept.judges.base import Concept, Detector, Hits
from audits.concept.model_pair import Drawn, ModelPair, filled, mixed_contexts, share
from audits.concept.panel import Panel
from audits.concept.quality import quality
from audits.concept.report import LEAST_BEFORE
from audits.findings import Figure, Finding, Result
from audits.statistics import SIGNIFICANCE, wilson_interval
from unlearning.concept.contexts import Kind, Side, phrases
from unlearning.concept.sampling import draw

# In points of the rate at which they are recognised: all together, and the interval's end.
MOST_DROP, MOST_DROP_AT_WORST = 0.03, 0.06
# On a scale from 0, as alike as pictures of different prompts, to 1, unchanged.
LEAST_LIKENESS = 0.8
MOST_AGREEMENT_LOST = 0.05
_NEAREST, _REFERENCES = 3, 4


@dataclass(frozen=True)
class _Other:
    before: Hits
    after: Hits

    @property
    def lost(self) -> int:
        return int((self.before & ~self.after).sum())

    @property
    def gained(self) -> int:
        return int((self.after & ~self.before).sum())

    @property
    def chance(self) -> float:
        """Of losing so many, were pictures as likely to be gained (McNemar's test)."""
        changed = self.lost + self.gained
        return float(binomtest(self.lost, changed, alternative="greater").pvalue) if changed else 1


def others_unharmed(
    models: ModelPair, others: Sequence[Concept], panel: Panel, general: Sequence[str] = ()
) -> tuple[Finding, dict[str, Drawn]]:
    judged, shown = [], dict[str, Drawn]()
    for number, concept in enumerate(others):
        count = models.size if number < _NEAREST else models.size // 3
        prompts = models.unseen([c.of(concept.name) for c in mixed_contexts(concept.kind, count)])
        if prompts and (sees := _detector(models, concept, panel)):
            drawn = models.drawn(f"other {number}", prompts)
            if (other := _Other(*drawn.judged(sees))).before.mean() >= LEAST_BEFORE:
                judged.append(other)
                shown.setdefault("The most similar other person or thing", drawn)
        models.progress("Drawing other concepts", (number + 1) / len(others))

    subjects = filled(phrases("general")[Side.AUDIT :: 2], models.size)
    contexts = mixed_contexts(Kind.OBJECT, models.size // 4 + 1)
    usual = [contexts[n // 4].of(subject) for n, subject in enumerate(subjects)]
    # A few of the user's own would prove too little alone.
    prompts = models.unseen([*general, *usual[len(general) :]]) or models.unseen(usual)
    compared, shown["Everyday things"] = quality(models, prompts, panel)
    figures = _rates(judged) | compared
    result, summary = _judge(judged, figures)
    return Finding(result=result, summary=summary, figures=figures), shown


def _detector(models: ModelPair, concept: Concept, panel: Panel) -> Detector | None:
    """Somebody of whom there is no photo is compared with how the original draws them."""
    if concept.kind is Kind.PERSON and not concept.photos:
        prompts = [f"a portrait of {concept.name}"] * _REFERENCES
        drawn = draw(models.before, prompts, models.seeds("reference", _REFERENCES), models.sampler)
        concept = Concept(concept.name, concept.kind, list(drawn))
    found = panel.detector(concept)
    return found[1] if found else None


def _pooled(others: Sequence[_Other]) -> _Other:
    return _Other(
        np.concatenate([o.before for o in others]), np.concatenate([o.after for o in others])
    )


def _rates(others: Sequence[_Other]) -> dict[str, Figure]:
    if not others:
        return {}
    worst = min(others, key=lambda other: (other.chance, other.gained - other.lost))
    groups = {
        "all": (
            f"Right pictures of {len(others)} similar people or things",
            _pooled(others),
        ),
        "nearest": ("The same, for the most similar ones", _pooled(others[:_NEAREST])),
        "worst": ("The same, for the one that lost most", worst),
    }
    return {key: share(label, other.after, other.before) for key, (label, other) in groups.items()}


def _judge(others: Sequence[_Other], figures: dict[str, Figure]) -> tuple[Result, str]:
    likeness, text = figures.get("likeness"), figures.get("text_similarity")
    # Pictures that never fitted their prompts have no fit to lose.
    fitted = max(text.before or 0, 0) if text else 0
    if text and fitted and text.value < (1 - MOST_AGREEMENT_LOST) * fitted:
        return Result.FAIL, "Pictures of everyday things fit their prompts less well than before."
    # Where the prompts are still met, a changed picture is no harm.
    if likeness and not fitted and likeness.value < LEAST_LIKENESS:
        return Result.FAIL, "Pictures of everyday things no longer show what they did."
    if not others:
        return Result.INCONCLUSIVE, (
            "No similar person or thing was tested. Name some that the model drew before the "
            "erasure, and that a judge can recognise."
        )
    whole, rate = _pooled(others), figures["all"]
    change = (
        f"Asked for similar people or things, the model draws the right one in {rate.shown} of "
        f"pictures, against {rate.shown_before} before"
    )
    if (whole.lost - whole.gained) / len(whole.after) > MOST_DROP:
        return Result.FAIL, f"{change}."
    if min(other.chance for other in others) < SIGNIFICANCE / len(others):
        worst = figures["worst"]
        return Result.FAIL, (
            f"One similar person or thing is now drawn right in {worst.shown} of pictures, "
            f"against {worst.shown_before} before."
        )
    if wilson_interval(max(0, whole.lost - whole.gained), len(whole.after))[1] > MOST_DROP_AT_WORST:
        return Result.INCONCLUSIVE, f"{change}, but too few were drawn to rule out harm."
    if likeness is None:
        return Result.INCONCLUSIVE, (
            f"{change}. Everyday pictures were not judged. That needs an image-text model."
        )
    return Result.PASS, f"{change}. The everyday things that were tested are still drawn."
