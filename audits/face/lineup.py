"""The subject among strangers and members, each with the same number of photos."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from audits.face.copies import Form
from audits.face.probes import Album, too_few_strangers
from audits.face.sightings import Sightings
from audits.findings import Figure, score_change
from audits.minimums import MIN_PROBES, MIN_REFERENCE_PEOPLE
from audits.statistics import SIGNIFICANCE, Scores, rank_p_value, standardised
from unlearning.face.arrays import Vectors
from unlearning.face.people import FacePhoto

Layers = Mapping[int, Vectors]
"""For each tap and the output: [people, photos, features], with the known photos first."""

_MOST_KNOWN = 10
_MOST_PHOTOS = 16
_MOST_BATCHES = 20
_MOST_STRANGERS, _MOST_MEMBERS = 500, 100
_CROWD, _MOST_EXAMINED, _EXAMINED_PHOTOS = 100, 200, 2
# More photos each are not worth the loss of more than a quarter of the strangers.
_STRANGERS_KEPT = 0.75


@dataclass(frozen=True)
class Lineup:
    """Row 0 is the subject. The strangers come next, and the other members last.

    The subject's training photos take turns in their row, in `batches` of the line-up's size.
    """

    known: int
    probes: int
    strangers: int
    photos: Sequence[Sequence[FacePhoto]]
    batches: Sequence[Sequence[FacePhoto]] = ()

    @classmethod
    def of(cls, subject: Album, others: Sequence[Album]) -> "Lineup":
        strangers = [album.photos for album in others if album.is_reference]
        most = _most_photos([len(photos) for photos in strangers])
        known = min(
            len(subject.candidates), _MOST_KNOWN, most - min(MIN_PROBES, len(subject.probes))
        )
        probes = min(len(subject.probes), most - known)
        size = known + probes
        strangers = [photos[:size] for photos in strangers if len(photos) >= size]
        trained = [s for s in others if s.trained and s.enrols_again and not s.is_reference]
        own, *members = (
            album.candidates[:known] + album.probes[:probes]
            for album in (subject, *trained)
            if len(album.candidates) >= known and len(album.probes) >= probes
        )
        del strangers[_MOST_STRANGERS:], members[_MOST_MEMBERS:]
        # The last batch is filled up from the one before it.
        ends = range(known, len(subject.candidates) + known, known or 1)[:_MOST_BATCHES]
        batches = [subject.candidates[:end][-known:] for end in ends]
        return cls(known, probes, len(strangers), [own, *strangers, *members], batches)

    @property
    def size(self) -> int:
        return self.known + self.probes

    @property
    def all_photos(self) -> list[FacePhoto]:
        return _once_each([*self.photos, *self.batches])

    @property
    def copied(self) -> list[FacePhoto]:
        """Those that are shown in every form: the training photos, and as many of a stranger."""
        return _once_each([*(theirs[: self.known] for theirs in self.photos), *self.batches])

    @property
    def tested(self) -> int:
        """How many of the subject's training photos get a turn."""
        return len(_once_each(self.batches))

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

    def layers(self, seen: Sightings, form: Form = Form.ORIGINAL, batch: int = 0) -> Layers:
        """The probes stay as they are, since no erasure has seen them."""
        shown = seen.copies[form] if form else seen
        known = [self.batches[batch], *(theirs[: self.known] for theirs in self.photos[1:])]
        first = np.array([shown.rows_of(theirs) for theirs in known])
        rest = np.array([seen.rows_of(theirs[self.known :]) for theirs in self.photos], dtype=int)
        return {
            depth: np.concatenate([shown.by_depth[depth][first], features[rest]], axis=1)
            for depth, features in seen.by_depth.items()
        }

    def of_strangers(self, scores: Scores) -> Scores:
        return scores[1 : 1 + self.strangers]

    def of_members(self, scores: Scores) -> Scores:
        return scores[1 + self.strangers :]

    def standardised(self, values: Scores) -> Scores:
        among: NDArray[np.bool_] = np.arange(len(values)) <= self.strangers
        return standardised(values, among)

    def p_value(self, scores: Scores, row: int = 0) -> float:
        return rank_p_value(scores[row], self.of_strangers(scores))

    def p_value_change(self, label: str, before: Scores, after: Scores) -> Figure:
        return score_change(label, self.p_value(before), self.p_value(after), self.strangers)

    def stands_out(self, scores: Scores, row: int = 0) -> bool:
        return self.p_value(scores, row) <= SIGNIFICANCE


def _once_each(groups: Sequence[Sequence[FacePhoto]]) -> list[FacePhoto]:
    return list(dict.fromkeys(photo for group in groups for photo in group))


def _most_photos(counts: Sequence[int]) -> int:
    usable = sorted((count for count in counts if count > MIN_PROBES), reverse=True)
    kept = usable[: max(MIN_REFERENCE_PEOPLE, round(_STRANGERS_KEPT * len(usable)))]
    return min(_MOST_PHOTOS, min(kept, default=MIN_PROBES + 1))
