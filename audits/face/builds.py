"""Does a quantised build compute what its version does, and not what the version before did?

An erasure moves a model's outputs less than int8 does. But rounding has no leaning, so over many
numbers a build of the old version stands out by the way in which it errs.
"""

import numpy as np
from PIL import Image

from audits.findings import Record, Result
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels, Vectors
from unlearning.face.formats.base import FaceModel
from unlearning.face.matching import Metric

LEAST_AGREEMENT = 0.9
_PICTURES, _NUMBERS, _BLOTCHES = 64, 128, 12
_STANDARD_ERRORS = 3


class Shift(Record):
    """How a model's outputs for made-up pictures differ from another's: the signs, and the size."""

    signs: str
    size: float


def made_up_pictures(model: FaceModel, secret: int) -> Pixels:
    """Blotches of colour, so that nothing that is kept comes of a person's photo."""
    shape, size = (
        (_PICTURES, _BLOTCHES, _BLOTCHES),
        (model.crop_shape.width, model.crop_shape.height),
    )
    random = np.random.default_rng(secret)
    blotches = random.integers(192, size=(*shape, 1)) + random.integers(64, size=(*shape, 3))
    return np.array([Image.fromarray(each).resize(size) for each in blotches.astype(np.uint8)])


def shift_of(model: FaceModel, earlier: FaceModel, secret: int) -> Shift | None:
    if model.crop_shape != earlier.crop_shape:
        return None
    new, old = (_outputs(each, made_up_pictures(model, secret)) for each in (model, earlier))
    if new.shape != old.shape or not np.abs(shift := (new - old)[:, :_NUMBERS]).mean() > 0:
        return None
    return Shift(signs=np.packbits(shift > 0).tobytes().hex(), size=float(np.abs(shift).mean()))


def agreement(build: FaceModel, version: FaceModel, crops: Pixels) -> float:
    """The cosine between their outputs, less what each gives for every picture."""
    if build.crop_shape != version.crop_shape:
        raise InputError("The build takes other crops than its version does.")
    ours, theirs = _outputs(version, crops), _outputs(build, crops)
    if ours.shape != theirs.shape:
        raise InputError("The build gives embeddings of another length than its version does.")
    return float(np.vdot(ours, theirs) / (np.linalg.norm(ours) * np.linalg.norm(theirs)))


def leaning(build: FaceModel, version: FaceModel, shift: Shift, secret: int) -> tuple[float, float]:
    """0 for a build of the version, and 1 for one of the earlier model. And its standard error."""
    pictures = made_up_pictures(version, secret)
    errors = (_outputs(version, pictures) - _outputs(build, pictures))[:, :_NUMBERS]
    signs = np.unpackbits(np.frombuffer(bytes.fromhex(shift.signs), np.uint8))[: errors.size]
    shares = errors * (2.0 * signs.reshape(errors.shape) - 1) / shift.size
    # Errors go together both within a picture and within a number.
    variance = sum(shares.mean(axis).var() / shares.shape[1 - axis] for axis in (0, 1))
    return float(shares.mean()), float(np.sqrt(variance))


def verdict(share: float, error: float) -> Result:
    """Where rounding has moved a build further than the old version lies, nothing can be told."""
    if error > 1 / _STANDARD_ERRORS:
        return Result.INCONCLUSIVE
    if share > max(0.5, _STANDARD_ERRORS * error):
        return Result.FAIL
    return Result.PASS if share < min(0.5, 1 - _STANDARD_ERRORS * error) else Result.INCONCLUSIVE


def _outputs(model: FaceModel, crops: Pixels) -> Vectors:
    rows = model.embed_natively(crops)
    if model.metric is Metric.COSINE:
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    centred: Vectors = rows - rows.mean(axis=0)
    return centred
