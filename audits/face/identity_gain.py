"""How much an embedding helps a decoder with one person's photos, beyond strangers' photos.

An embedding explains only a sliver of a diffusion loss, so losses are compared twice over: with
the same photos under strangers' embeddings, and with strangers' photos under the same embedding.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from audits.face.decoder.base import Decoder
from audits.face.evidence import Person
from audits.statistics import Interval, Scores, middle_95, ratio_interval, resamples
from unlearning.face.arrays import Vectors
from unlearning.face.people import FacePhoto, crops_of


@dataclass(frozen=True)
class Gains:
    """For each embedding, in its column: how far it lowers the error on each photo."""

    own: Scores
    strangers: Scores
    errors: Scores

    @property
    def values(self) -> Scores:
        return np.asarray(self.own.mean(axis=0) - self.strangers.mean(axis=0))

    def resampled(self, seed: int) -> Scores:
        """[samples, embeddings], over the person's photos and over the strangers."""
        random = np.random.default_rng(seed)
        own, strangers = (resamples(len(r), random) @ r for r in (self.own, self.strangers))
        return own - strangers

    def surviving_interval(self, seed: int, column: int = 1) -> Interval | None:
        """Of that column's gain over the first. None where the first may be nothing."""
        old, new = self.resampled(seed).T[[0, column]]
        return middle_95(new / old) if middle_95(old)[0] > 0 else None


class StrangerBaseline:
    """Strangers, each with one probe and their old template."""

    def __init__(self, decoder: Decoder, strangers: Sequence[tuple[Person, FacePhoto]], seed: int):
        self._decoder, self._seed = decoder, seed
        self._crops = crops_of([photo for _, photo in strangers])
        self._templates = np.array([person.old_template for person, _ in strangers])
        self._errors = decoder.errors(self._crops, self._templates, seed)
        self._others = ~np.eye(len(strangers), dtype=bool)
        self._usual = self._errors.mean(axis=1, where=self._others, keepdims=True)

    def control(self) -> tuple[float, Interval | None]:
        """How often a stranger's own photo gains more from their embedding than another's does."""
        gains = self._usual - self._errors
        wins = (gains.diagonal() > gains).mean(axis=0, where=self._others)
        return float(wins.mean()), ratio_interval(wins, np.ones(len(wins)), self._seed)

    def gains(self, photos: Sequence[FacePhoto], embeddings: Vectors) -> Gains:
        conditions = np.concatenate([embeddings, self._templates])
        errors, usual = np.split(
            self._decoder.errors(crops_of(photos), conditions, self._seed + 1),
            [len(embeddings)],
            axis=1,
        )
        return Gains(
            own=usual.mean(axis=1, keepdims=True) - errors,
            strangers=self._usual - self._decoder.errors(self._crops, embeddings, self._seed),
            errors=errors.mean(axis=0),
        )
