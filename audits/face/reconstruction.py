"""Faces drawn from the subject's embedding before and after, and a recogniser's view of them."""

import numpy as np
from PIL import Image

from audits.face.decoder.base import Decoder
from audits.face.evidence import Evidence
from audits.face.report import DRAWINGS
from audits.findings import Figure, count_change, counted
from unlearning.face.arrays import Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.images import as_png

_FACES = 4


def reconstruct(
    evidence: Evidence, decoder: Decoder, recogniser: FaceModel, templates: Vectors
) -> tuple[dict[str, bytes], dict[str, Figure]]:
    """A PNG strip for each of `DRAWINGS` that has a template, and how like the person it is."""
    drawn = decoder.draw(templates, _FACES, recogniser.crop_shape, evidence.seed)
    rule = evidence.rule
    # The probes stand for the person, since the faces were drawn from the known photos.
    person = rule.metric.template(evidence.subject.before.probes)
    gallery = np.concatenate([person[None], evidence.old_gallery])
    likeness = np.array([rule.metric.likeness(recogniser.embed(faces), gallery) for faces in drawn])
    matched = rule.accepts(likeness[..., 0]).sum(axis=1)
    ranks = np.median(1 + (likeness[..., 1:] > likeness[..., :1]).sum(axis=2), axis=1)
    rows = (Image.fromarray(np.hstack(list(faces))) for faces in drawn)
    strips = dict(zip(DRAWINGS, map(as_png, rows), strict=False))
    undone = key_undone(evidence)
    figures = {
        "reconstructions_matched": count_change(
            f"Drawn faces that the old model takes for the person{undone}",
            matched[0],
            matched[1],
            _FACES,
        ),
        "reconstruction_rank": count_change(
            f"The person's usual place in a search with those faces (1 is first){undone}",
            ranks[0],
            ranks[1],
            len(gallery),
        ),
    }
    if "keyed" in strips:
        figures["reconstructions_matched_keyed"] = counted(
            "Drawn faces that it takes for the person, with the new key in place",
            matched[2],
            _FACES,
        )
    return strips, figures


def key_undone(evidence: Evidence) -> str:
    """The end of a figure's label."""
    return ", with the new key undone" * (evidence.key is not None)
