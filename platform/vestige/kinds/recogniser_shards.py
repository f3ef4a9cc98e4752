"""An exact erasure's view of an installation's shards, and of the photos behind them."""

from collections.abc import Collection, Iterable, Sequence
from functools import cache

from django.utils import timezone

from audits.face.exact import ShardEvidence
from unlearning.face.fingerprints import SeenPhotos
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto
from unlearning.face.record import ListedPhoto
from unlearning.face.shards.index import ShardList
from unlearning.face.shards.store import Draft
from vestige.cases.discovery import flagged
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.gallery import vectors
from vestige.kinds import recogniser_inputs
from vestige.kinds.training_data import Source, TrainingData, digest_of_sources, faces_in
from vestige.provenance.queries import record_of
from vestige.registry import shards
from vestige.registry.models import ModelVersion
from vestige.registry.shards import Sharding, VaultShards


class LiveShards:
    """`read` gathers every training photo that was opened, since an export must hold those."""

    def __init__(
        self, live: ModelVersion, base: FaceModel | None, after: Sharding | None = None
    ) -> None:
        """`after` are those of a candidate that is to be audited again."""
        if (sharding := Sharding.of(live)) is None or base is None:
            raise ConflictError(
                f"{live} is not in shards, as its model was when this request was approved. Try "
                "again with another method."
            )
        self._live, self._align, self._sharding = live, base.aligner(), sharding
        self._began, self._recipe = timezone.now(), sharding.recipe
        self.draft, self.read = Draft(VaultShards(after or sharding)), set[Source]()
        self._faces_of, self._distances = cache(self._read_shard), dict[int, float | None]()

    def prepare(self, cases: Sequence[Case], own: Iterable[FacePhoto]) -> list[FacePhoto]:
        """Find each shard that may hold the subjects. Returns the photos to train those on.

        Their lists keep only photos that may still be trained on, and the subjects' own, which
        the erasure takes off. So misfiled photos go too, and so do other people who are barred.
        """
        labels = {label for case in cases for label in recogniser_inputs.labels_of(case)}
        tags, numbers = set(map(self._recipe.tag, labels)), set(map(self._recipe.shard_of, labels))
        for case in cases:
            record = record_of(case.pseudonym)
            filed_under = {strand.pseudonym for strand in record.strands(case.pseudonym)}
            near = (each for label in labels for each in record.near_misses(label))
            numbers.update(map(self._recipe.shard_of, (*filed_under, *near, *flagged(case))))
        lists = {n: self.draft.list_of(n).photos for n in range(self._recipe.shards)}
        theirs = (photo for listed in lists.values() for photo in listed if photo.person in tags)
        known = SeenPhotos([*(p.fingerprint for p in own), *(p.fingerprint for p in theirs)])
        copies = {
            photo
            for listed in lists.values()
            for photo in listed
            if photo.person not in tags and photo.fingerprint in known
        }
        numbers.update(number for number, listed in lists.items() if copies.intersection(listed))
        kept = {}
        for number in numbers:
            usable = {(self._recipe.tag(f.person), f.digest) for f in self.photos_of(number)}
            staying = [
                photo
                for photo in lists[number]
                if photo not in copies
                if photo.person in tags or (photo.person, photo.sha256) in usable
            ]
            if staying != lists[number]:
                kept[number] = ShardList.of(staying)
        self.draft.relist(kept, self.draft.index.adding("erased", tags))
        return [photo for number in numbers for photo in self.photos_of(number)]

    def photos_of(self, number: int) -> Collection[FacePhoto]:
        return self._faces_of(number).values()

    def evidence(self, case: Case) -> ShardEvidence:
        labels = recogniser_inputs.labels_of(case)
        self.draft.save(self.draft.index.adding("erased", map(self._recipe.tag, labels)))
        return ShardEvidence(
            self.draft,
            identifiers=labels,
            different=recogniser_inputs.ruled_different(case),
            fetch=self.photos_of,
            distances=self._distances,
        )

    def tagged(self, tags: Collection[str]) -> set[str]:
        """Their pseudonyms."""
        stored = self._sharding.shards.values() if tags else ()
        return {p for shard in stored for p in shard.people if self._recipe.tag(p) in tags}

    def listed_as(self, case: Case) -> list[ListedPhoto]:
        """What the live version's lists hold of them."""
        labels, store = recogniser_inputs.labels_of(case), VaultShards(self._sharding)
        tags, numbers = set(map(self._recipe.tag, labels)), set(map(self._recipe.shard_of, labels))
        return [p for number in numbers for p in store.list_of(number).photos if p.person in tags]

    def give_to(self, candidate: ModelVersion, merged: str) -> None:
        """It shares with the live version each shard that has not changed."""
        stored = dict(self._sharding.shards)
        for number, shard in enumerate(self.draft.index.shards):
            if shard != stored[number].shard:
                listed = {(p.person, p.sha256) for p in self.draft.list_of(number).photos}
                used = [
                    source
                    for source, face in self._faces_of(number).items()
                    if (self._recipe.tag(face.person), face.digest) in listed
                ]
                stored[number] = shards.keep(
                    self._live.model,
                    self.draft,
                    number,
                    people={source.pseudonym for source in used},
                    sources=digest_of_sources(used),
                    listed_at=self._began,
                )
        shards.give(candidate, Sharding(recipe=self._recipe, shards=stored, merged=merged))

    def _read_shard(self, number: int) -> dict[Source, FacePhoto]:
        listed = self._sharding.shards[number].people
        with vectors.open_store() as store:
            data = TrainingData(store, self._live.model)
            sources = data.sources([person for person in data.people if person in listed])
        self.read.update(faces := faces_in(sources, self._align))
        return faces
