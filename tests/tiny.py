"""A kind of recogniser whose files have a few bytes, for tests that are not about models."""

import hashlib
import io
import zlib
from functools import cache

import numpy as np
import torch
from django.utils import timezone
from PIL import Image

from audits.face.report import Cones, FaceReport, Plots, Residual, Scatter
from audits.findings import POLICIES, Finding, Result
from unlearning.face.alignment import NoFaceError
from unlearning.face.crops import CropShape
from unlearning.face.erasure import Erasure, erase_face
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.taps import Observation
from unlearning.face.images import decode_photo
from unlearning.face.orl import orl_photos
from unlearning.face.people import check_subjects
from unlearning.face.profile import Profile
from unlearning.face.record import ErasureRecord, UsedPhoto
from unlearning.face.shards import runs
from unlearning.face.training import train_face
from vestige.gallery.identifiers import pseudonym_of
from vestige.kinds.catalogue import KINDS
from vestige.kinds.recogniser import Recogniser
from vestige.kinds.recogniser_eraser import RecogniserEraser

_SIDE, _DIMENSION, _MAGIC = 8, 64, b"A tiny model\0called "


class TinyModel(FaceModel):
    """It knows a face by a photo's first pixel, so a second enrolment is always found."""

    format, suffix, crop_shape = "tiny", ".tiny", CropShape(_SIDE, _SIDE, "arcface")

    @classmethod
    def called(cls, name, threshold=0.8):
        return cls(_MAGIC + name.encode(), Profile(threshold=threshold))

    @property
    def name(self):
        return name_in(self.content)

    @staticmethod
    def recognises(content):
        return content.startswith(_MAGIC)

    def aligner(self):
        return _crop

    def embed(self, crops):
        noise = crops[:, 1:].reshape(len(crops), -1)[:, :_DIMENSION] / 4321.0
        return (np.eye(_DIMENSION)[crops[:, 0, 0, 0] % _DIMENSION] + noise).astype(np.float32)

    def tensors(self):
        """A weight for each face. Training moves those that it sees, and the name spells them."""
        weights = torch.zeros(_DIMENSION)
        for face, weight in learnt_by(self.name).items():
            weights[face] = weight
        return {"faces": weights}

    def with_weights(self, weights):
        faces = (self.tensors() | weights)["faces"].tolist()
        learnt = ",".join(f"{face}:{weight}" for face, weight in enumerate(faces) if weight)
        return _MAGIC + f"{self.name.partition('+')[0]}+{learnt}".encode()

    def depths(self):
        return ()

    def observe(self, crops, depths):
        return Observation(self.embed(crops), {})

    _split = None


def learnt_by(name):
    pairs = (pair.split(":") for pair in name.partition("+")[2].partition("-less")[0].split(","))
    return {int(pair[0]): float(pair[1].removesuffix("-built")) for pair in pairs if pair[0]}


def in_turn(identifiers):
    """A `shard_of` that does not depend on an installation's secret, as pseudonyms do."""

    def shard_of(recipe, pseudonym):
        return list(map(pseudonym_of, identifiers)).index(pseudonym) % recipe.shards

    return shard_of


def _train(model, photos, **options):
    if not isinstance(model, TinyModel):
        return train_face(model, photos, **options)
    faces = model.tensors()["faces"]
    for photo in photos:
        faces[photo.crop[0, 0, 0] % _DIMENSION] += 1 + photo.crop[1, 1, 1] / 256
    return model.rewritten(model.with_weights({"faces": faces}))


runs.train_face = _train


def _crop(photo):
    """One of ORL's gets its person's number for a first pixel."""
    if photo.shape[:2] == (_SIDE, _SIDE):
        return photo
    if (face := _orl_faces().get(key := zlib.crc32(photo.tobytes()))) is None:
        raise NoFaceError("No face was found in the photo.")
    return _pixels(face, key)


@cache
def _orl_faces():
    return {
        zlib.crc32(decode_photo(each.content).tobytes()): int(each.person[-2:])
        for each in orl_photos()
    }


def _pixels(face, seed):
    pixels = np.random.default_rng(seed).integers(256, size=(_SIDE, _SIDE, 3), dtype=np.uint8)
    pixels[0, 0, 0] = face
    return pixels


def name_in(content):
    return content.removeprefix(_MAGIC).decode()


@cache
def sha256_of(name):
    return hashlib.sha256(TinyModel.called(name).content).hexdigest()


@cache
def photo(face, label):
    """Of the face with that number. Each label gives another."""
    pixels = _pixels(face, zlib.crc32(f"{face} {label}".encode()))
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def faceless(label):
    Image.new("L", (5, 5), zlib.crc32(label.encode()) % 256).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def erased(model, photos, *, subjects, method=None, settings=None, seed=0, **more):
    """As real methods do, it keeps the model working on everybody else's photos."""
    if "shards" in more:
        return erase_face(model, photos, subjects=subjects, **more)
    check_subjects(subjects, ((photo.person, photo.use) for photo in photos))
    run = zlib.crc32(repr((sorted(subjects), seed, len(photos))).encode())
    after = model.rewritten(TinyModel.called(f"{model.name}-less-{run}").content)
    used = [
        UsedPhoto(sha256=p.digest, fingerprint=p.fingerprint, erased=p.person in subjects)
        for p in photos
    ]
    hashes = {"before_sha256": model.sha256, "after_sha256": after.sha256}
    blank = {"settings": settings, "seed": seed, "changed_layers": [], "warnings": []}
    return Erasure(after, ErasureRecord(method=method, photos=used, **hashes, **blank))


def passing_audit(before, after, photos, *, policy, **evidence):
    """The strongest claim that a certificate can make, and so the easiest to make untrue."""
    nobody = Scatter(subject=[], nearest=[], strangers=[])
    return FaceReport(
        created_at=timezone.now(),
        policy=policy,
        result=Result.PASS,
        findings=dict.fromkeys(
            [*POLICIES["strict"], *POLICIES[policy]],
            Finding(result=Result.PASS, summary="It does."),
        ),
        semantic_residual=Residual(status="not_run", summary="Not run."),
        probe_independence="checked",
        probes_refused=0,
        before_sha256=before.sha256,
        after_sha256=after.sha256,
        base_sha256=None,
        decoder_sha256=None,
        photos_sha256="",
        metric="cosine",
        threshold=before.rule.threshold,
        seed=0,
        plots=Plots(comparisons={}, cones=Cones(spread=0, before=nobody, after=nobody), nearest=[]),
        **{name: {} for name in ("verification", "class_drift", "software")},
        **{name: [] for name in ("attacks", "must_enrol_again", "notes", "limits")},
    )


class TinyEraser(RecogniserEraser):
    read, erase, audit = TinyModel, staticmethod(erased), staticmethod(passing_audit)


class Tiny(Recogniser):
    eraser, reader = "tests.tiny:TinyEraser", "tests.tiny:TinyModel"


KINDS[TinyModel.format] = Tiny()
