"""How well a model that was trained anew would serve, beside the present one."""

from collections.abc import Mapping, Sequence

import numpy as np

from audits.face import sampling
from audits.face.evidence import Evidence, gather
from audits.face.probes import Album, albums_of
from audits.face.rates import (
    against_fresh_template,
    against_old_template,
    against_other_templates,
    pooled,
)
from audits.face.sightings import Cache
from audits.face.thresholds import impostor_pairs
from audits.findings import Figure
from audits.minimums import MIN_OTHER_PEOPLE, MIN_PROBES_OF_OTHERS
from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.matching import FALSE_MATCH_RATE, MatchRule
from unlearning.face.people import FacePhoto
from unlearning.progress import Progress

_NOBODY = ""


def compare(
    present: FaceModel,
    new: FaceModel,
    photos: Sequence[FacePhoto],
    templates: Mapping[str, Vectors],
    cache: Cache,
    progress: Progress,
) -> dict[str, Figure]:
    """On the holdout and reference photos. It is empty if those are too few."""
    albums = [s for s in albums_of(photos, _NOBODY, None) if s.known and s.probes]
    probes = sum(len(album.probes) for album in albums)
    if len(albums) < MIN_OTHER_PEOPLE or probes < MIN_PROBES_OF_OTHERS:
        return {}
    evidence = gather(
        present,
        new,
        None,
        [Album(_NOBODY, False, None, [], []), *sampling.sampled(albums, _NOBODY)],
        subject=_NOBODY,
        templates=templates,
        in_depth=False,
        cache=cache,
        progress=progress,
    )
    people, rule = evidence.probed_others, evidence.rule
    existing = {
        "templates": ("Test photos that match the existing templates", against_old_template(rule)),
        "false_with_templates": (
            "False matches with the existing templates",
            against_other_templates(evidence),
        ),
    }
    return _afresh(evidence) | {
        name: figure
        for name, (label, count) in existing.items()
        if (figure := pooled(label, people, count, evidence.seed))
    }


def _afresh(evidence: Evidence) -> dict[str, Figure]:
    """With templates that each model makes for itself."""
    metric, people = evidence.rule.metric, [p for p in evidence.probed_others if len(p.after.known)]
    impostors = [
        impostor_pairs(metric, [v.probes for v in views], [metric.template(v.known) for v in views])
        for views in ([p.before for p in people], [p.after for p in people])
    ]
    matched = against_fresh_template(*(MatchRule.calibrated(metric, pairs) for pairs in impostors))
    label = f"Accuracy: test photos that match, if 1 stranger in {1 / FALSE_MATCH_RATE:,.0f} does"
    accuracy = pooled(label, people, matched, evidence.seed)
    assert accuracy is not None
    before, after = (float(np.mean(evidence.rule.accepts(pairs))) for pairs in impostors)
    return {
        "accuracy": accuracy,
        "false_matches": Figure(
            label="False matches at the model's threshold",
            unit="share",
            before=before,
            value=after,
            sample=len(impostors[0]),
        ),
    }
