"""Set a face judge's threshold on generated faces, which look more alike to it than photos do."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from audits.concept.judges.base import Concept, Threshold
from audits.concept.model_pair import ModelPair
from audits.findings import Figure

# For each picture in one of the audit's groups.
_STRANGERS = 4
# Or one stranger who is the person's double would blind the judge.
_MOST_MISSED = 0.2


def set_on_strangers(
    models: ModelPair, usual: Threshold, concept: Concept, others: Sequence[str]
) -> tuple[Threshold, Figure]:
    """It sees none of the strangers whom the original draws, unless it would miss the person."""
    models.progress("Setting the judge's threshold", 0)
    names = [concept.kind.anchor, *others]
    _, drawn = models.by_the_original("strangers", concept.kind, names, _STRANGERS * models.size)
    _, own = models.by_the_original("own", concept.kind, [concept.name], models.size)
    strangers, seen = usual.likeness(drawn), usual.likeness(own)
    seen = seen[seen >= usual.least]
    strictest = np.quantile(seen, _MOST_MISSED, method="lower") if len(seen) else usual.least
    least = float(np.clip(np.nextafter(strangers.max(), np.inf), usual.least, strictest))
    return replace(usual, least=least), Figure(
        label="Other people taken for the person, at the judge's usual threshold and at ours",
        unit="share",
        before=float(np.mean(strangers >= usual.least)),
        value=float(np.mean(strangers >= least)),
        sample=len(strangers),
    )
