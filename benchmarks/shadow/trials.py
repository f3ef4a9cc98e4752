"""Erase half a panel from a shadow model, and keep what the result makes of the whole panel."""

import hashlib
import io
import logging
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from benchmarks.shadow.models import RECIPE, Panel, Shadows, trained_half
from unlearning.face.arrays import Pixels, Vectors, unit
from unlearning.face.augmentation import augment
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import Use, crops_of
from unlearning.face.shards.store import Draft
from unlearning.face.training import train_face
from unlearning.files import write_atomically
from unlearning.methods import FACE_METHODS

TRAINED, MIRRORED, ALTERED, UNSEEN = slice(0, 5), slice(5, 10), slice(10, 15), slice(15, 18)
AS_ERASED, FINE_TUNED, QUANTISED = "as erased", "fine-tuned", "int8"
# The control for `exact`.
UNERASED_SHARDS = "none-in-shards"
_FINE_TUNING = {**RECIPE, "epochs": 2}
# No method draws its own altered copies from this seed.
_ALTERING_SEED = 1000


@dataclass(frozen=True)
class Trial:
    shadows: Shadows
    method: str
    settings: Mapping[str, object]
    number: int
    panel: Panel

    def seen(self, states: Sequence[str]) -> dict[str, Vectors]:
        """In each state of the model: [subjects, views, dimension]. Worked out once, and kept."""
        if missing := [state for state in states if not self._path(state).exists()]:
            erased, crops = self._erased(), self._views()
            after = {FINE_TUNED: self._fine_tuned, QUANTISED: _quantised}
            for state in missing:
                model = erased if state == AS_ERASED else after[state](erased)
                embeddings = unit(model.embed(crops)).reshape(len(self.panel), UNSEEN.stop, -1)
                np.save(file := io.BytesIO(), embeddings)
                write_atomically(self._path(state), file.getvalue())
        return {state: np.load(self._path(state)) for state in states}

    def _path(self, state: str) -> Path:
        method = "none" if self.method == UNERASED_SHARDS else self.method
        settings = FACE_METHODS[method].parse(self.settings).model_dump_json()
        name = hashlib.sha256(repr((settings, self.panel, state)).encode()).hexdigest()[:16]
        return self.shadows.work / self.method / f"{self.number}-{name}.npy"

    def _views(self) -> Pixels:
        generator, views = torch.Generator().manual_seed(_ALTERING_SEED), []
        for subject in self.panel:
            trained = crops_of(self.shadows.photos([subject]))
            unseen = crops_of(self.shadows.photos([subject], Use.HOLDOUT))
            every = [trained, trained[:, :, ::-1], augment(trained, generator), unseen]
            views.append(np.concatenate(every)[: UNSEEN.stop])
        return np.concatenate(views)

    def _erased(self) -> FaceModel:
        shadows, subjects = self.shadows, trained_half(self.panel, self.number)
        photos = shadows.photos(shadows.members(self.number))
        if self.method in ("exact", UNERASED_SHARDS):
            model, folder = shadows.in_shards(self.number)
            if self.method == UNERASED_SHARDS:
                return model
            draft = Draft(folder)
            return erase_face(
                model, photos, subjects=subjects, base=shadows.base, shards=draft
            ).model
        return erase_face(
            shadows.model(self.number),
            photos,
            subjects=subjects,
            method=self.method,
            settings=self.settings,
            base=shadows.base,
            vectors=shadows.vectors(self.number),
            seed=self.number,
        ).model

    def _fine_tuned(self, model: FaceModel) -> FaceModel:
        remaining = [p for p in self.shadows.members(self.number) if p not in self.panel]
        photos = self.shadows.photos(remaining)
        return train_face(model, photos, settings=_FINE_TUNING, seed=self.number)


def _quantised(model: FaceModel) -> FaceModel:
    with tempfile.TemporaryDirectory() as folder:
        exact, rounded = Path(folder, "float32.onnx"), Path(folder, "int8.onnx")
        exact.write_bytes(model.content)
        logging.disable(logging.WARNING)  # It warns of each tensor of sizes that it leaves alone.
        quantize_dynamic(exact, rounded, weight_type=QuantType.QUInt8)
        logging.disable(logging.NOTSET)
        return load_model(rounded)


def paired(trials: Sequence[Sequence[Trial]], states: Sequence[str]) -> dict[str, Vectors]:
    """From each panel's trial in each model, the embeddings as the statistics take them."""
    panels: dict[str, list[Vectors]] = {state: [] for state in states}
    for theirs in trials:
        seen = [trial.seen(states) for trial in theirs]
        in_first = [np.isin(t.panel, trained_half(t.panel, t.number)) for t in theirs[::2]]
        keep = np.array(in_first)[:, None, :, None, None]
        for state in states:
            pairs = np.array([each[state] for each in seen])
            pairs = pairs.reshape(-1, 2, *pairs.shape[1:])
            panels[state].append(np.where(keep, pairs, pairs[:, ::-1]))
    return {state: np.concatenate(found, axis=2) for state, found in panels.items()}
