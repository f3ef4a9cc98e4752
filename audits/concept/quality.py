"""How everyday pictures compare, before and after, by each judge that can say."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from audits.concept.judges.inception import frechet_distance
from audits.concept.model_pair import Drawn, ModelPair
from audits.concept.panel import Panel
from audits.findings import Figure
from unlearning.face.arrays import Vectors

# A set such as COCO-30K does not fit in memory as pictures.
_AT_ONCE = 64
_MEASURES = ("features", "agreement", "statistics", "distances")


def quality(
    models: ModelPair, prompts: Sequence[str], panel: Panel
) -> tuple[dict[str, Figure], Drawn]:
    """Gives the first of the pictures too."""
    measured, first = defaultdict[tuple[str, str], list[Vectors]](list), None
    for start in range(0, len(prompts), _AT_ONCE):
        drawn = models.drawn(f"general {start or ''}".strip(), prompts[start : start + _AT_ONCE])
        first, both = first or drawn, (drawn.before, drawn.after)
        for judge in panel.judges:
            results = (
                [judge.features(pictures) for pictures in both],
                [judge.agreement(pictures, drawn.prompts) for pictures in both],
                [judge.statistics(pictures) for pictures in both],
                [judge.distances(*both)],
            )
            for measure, result in zip(_MEASURES, results, strict=True):
                if rows := [each for each in result if each is not None]:
                    measured[measure, judge.name].append(np.stack(rows))
        models.progress("Drawing everyday things", (start + len(drawn.prompts)) / len(prompts))
    figures: dict[str, Figure] = {}
    for (measure, name), parts in measured.items():
        figures = _figures(measure, name, np.concatenate(parts, axis=1)) | figures
    assert first is not None
    return figures, first


def _figures(measure: str, judge: str, rows: Vectors) -> dict[str, Figure]:
    def score(label: str, value: float, before: float | None = None) -> Figure:
        return Figure(label=label, value=value, before=before, unit="score", sample=rows.shape[1])

    before, after = rows[0], rows[-1]
    if measure == "agreement":
        label = f"How well everyday pictures fit their prompts ({judge}; 0 is like any prompt)"
        return {"text_similarity": score(label, float(after.mean()), float(before.mean()))}
    if measure == "statistics":
        label = "How far the everyday pictures changed as a set (FID, where 0 is unchanged)"
        return {"fid": score(label, frechet_distance(before, after))}
    if measure == "distances":
        label = "How far each everyday picture changed (LPIPS, where 0 is unchanged)"
        return {"lpips": score(label, float(after.mean()))}
    same = float((before * after).sum(axis=1).mean())
    unrelated = float((before * np.roll(before, 1, axis=0)).sum(axis=1).mean())
    return {
        "image_similarity": score(
            f"How like its earlier self an everyday picture is ({judge})", same
        ),
        "likeness": score(
            "The same, from 0 for unrelated pictures to 1 for unchanged",
            (same - unrelated) / max(1 - unrelated, 1e-3),
        ),
    }
