"""Search one collection of faces for somebody. Every search is exact."""

from collections.abc import Collection, Iterable
from functools import cached_property

import numpy as np

from audits.face.lookalikes import least_cosine
from unlearning.face.arrays import Vectors, unit
from unlearning.face.matching import MatchRule, Metric
from vectorstore.base import Entry, VectorStore
from vestige.gallery import vectors
from vestige.registry.models import RegisteredModel

_SAMPLED_PEOPLE = 300
_FIRST_PAGE = 256
_KINDS = (vectors.FACE, vectors.OTHER_FACE, vectors.GIVEN)


class FaceSearch:
    """A face must match by the model's own rule, and stand out from a collection of this size.

    `own` names the person within the collection.
    """

    def __init__(
        self, store: VectorStore, collection: str, model: RegisteredModel, own: Collection[str]
    ) -> None:
        self._store, self._collection, self._own = store, collection, set(own)
        self._rule = MatchRule(Metric(model.profile["metric"]), model.profile["threshold"])

    @cached_property
    def photos(self) -> int:
        """How many of other people's it compares."""
        return self._counts[vectors.FACE]

    def like(self, template: Vectors) -> Iterable[Entry]:
        least, people = self._least(template), set[str]()
        for kind in filter(self._counts.get, _KINDS):
            count = _FIRST_PAGE
            while True:
                nearest = self._store.nearest(self._collection, kind, template, count)
                if len(nearest) < count or nearest[-1].cosine < least:
                    break
                count *= 4
            people |= {neighbour.person for neighbour in nearest if neighbour.cosine >= least}
        entries = self._store.fetch(self._collection, people=people - self._own)
        return [entry for entry in entries if self._finds(entry.vector, template, least)]

    def would_find(self, own: Vectors) -> int:
        """The control: how many of their photos the others would find, were it filed elsewhere."""
        if len(own) < 2:
            return 0
        pairs = zip(own, (own.sum(axis=0) - own) / (len(own) - 1), strict=True)
        return sum(self._finds(face, rest, self._least(rest)) for face, rest in pairs)

    @cached_property
    def _counts(self) -> dict[str, int]:
        own = [entry.kind for entry in self._store.fetch(self._collection, people=self._own)]
        return {k: self._store.count(self._collection, k) - own.count(k) for k in _KINDS}

    @cached_property
    def _strangers(self) -> Vectors:
        # People go by random ids or keyed hashes, so the first few are a fair sample.
        people = set(self._store.people(self._collection, _SAMPLED_PEOPLE)) - self._own
        return np.array([e.vector for e in self._store.fetch(self._collection, people=people)])

    def _least(self, template: Vectors) -> float:
        strangers = unit(self._strangers.reshape(-1, len(template)))
        return least_cosine(np.float64(1) * strangers @ unit(template), sum(self._counts.values()))

    def _finds(self, face: Vectors, template: Vectors, least: float) -> bool:
        matches = self._rule.matches(face[None], template[None])[0, 0]
        return bool(matches and unit(face) @ unit(template) >= least)
