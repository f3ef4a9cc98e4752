"""The subject among strangers and members, each with the same number of photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from audits.face.probes import Sitting, too_few_strangers
from audits.face.sightings import OUTPUT, Sightings
from audits.minimums import MIN_PROBES, MIN_REFERENCE_PEOPLE
from audits.statistics import Scores, rank_p_value, standardised
from unlearning.face.arrays import Vectors
from unlearning.face.people import FacePhoto

Layers = Mapping[int, Vectors]
"""For each tap and the output: [people, photos, features], with the known photos first."""

_MOST_KNOWN = 10
_MOST_PHOTOS = 16
_MOST_STRANGERS, _MOST_MEMBERS = 500, 100
_CROWD, _MOST_EXAMINED, _EXAMINED_PHOTOS = 100, 200, 2
# More photos each are not worth the loss of more than a quarter of the strangers.
_STRANGERS_KEPT = 0.75


@dataclass(frozen=True)
class Lineup:
    """Row 0 is the subject. The strangers come next, and the other members last."""

    known: int
    probes: int
    strangers: int
    photos: Sequence[Sequence[FacePhoto]]

    @classmethod
    def of(cls, subject: Sitting, others: Sequence[Sitting]) -> "Lineup":
        strangers = [sitting.photos for sitting in others if sitting.is_reference]
        most = _most_photos([len(photos) for photos in strangers])
        known = min(
            len(subject.candidates), _MOST_KNOWN, most - min(MIN_PROBES, len(subject.probes))
        )
        probes = min(len(subject.probes), most - known)
        size = known + probes
        strangers = [photos[:size] for photos in strangers if len(photos) >= size]
        trained = [s for s in others if s.trained and s.enrols_again and not s.is_reference]
        own, *members = (
            sitting.candidates[:known] + sitting.probes[:probes]
            for sitting in (subject, *trained)
            if len(sitting.candidates) >= known and len(sitting.probes) >= probes
        )
        del strangers[_MOST_STRANGERS:], members[_MOST_MEMBERS:]
        return cls(known, probes, len(strangers), [own, *strangers, *members])

    @property
    def size(self) -> int:
        return self.known + self.probes

    @property
    def all_photos(self) -> list[FacePhoto]:
        return [photo for theirs in self.photos for photo in theirs]

    @property
    def examined(self) -> list[Sequence[FacePhoto]]:
        """The few photos that go through every unit. Members only fill up a small crowd."""
        people = self.photos[: max(1 + self.strangers, _CROWD)][:_MOST_EXAMINED]
        return [theirs[:_EXAMINED_PHOTOS] for theirs in people]

    @property
    def shortfall(self) -> str:
        """What a pass would still need, if anything."""
        if self.strangers < MIN_REFERENCE_PEOPLE:
            return too_few_strangers(self.strangers, self.size)
        return ""

    def layers(self, seen: Sightings) -> Layers:
        rows = np.array([seen.rows_of(theirs) for theirs in self.photos])
        found = {**seen.observation.inner, OUTPUT: seen.observation.embeddings}
        return {depth: features[rows] for depth, features in found.items()}

    def of_strangers(self, scores: Scores) -> Scores:
        return scores[1 : 1 + self.strangers]

    def of_members(self, scores: Scores) -> Scores:
        return scores[1 + self.strangers :]

    def standardised(self, values: Scores) -> Scores:
        among: NDArray[np.bool_] = np.arange(len(values)) <= self.strangers
        return standardised(values, among)

    def p_value(self, scores: Scores, row: int = 0) -> float:
        return rank_p_value(scores[row], self.of_strangers(scores))


def _most_photos(counts: Sequence[int]) -> int:
    usable = sorted((count for count in counts if count > MIN_PROBES), reverse=True)
    kept = usable[: max(MIN_REFERENCE_PEOPLE, round(_STRANGERS_KEPT * len(usable)))]
    return min(_MOST_PHOTOS, min(kept, default=MIN_PROBES + 1))
