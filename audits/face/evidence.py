"""Embeddings before and after: all that the findings look at."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from audits.face.copies import COPIES
from audits.face.lineup import Layers, Lineup
from audits.face.probes import Album
from audits.face.sightings import Cache, Sightings, check_runtime, look
from audits.face.thresholds import calibrate
from audits.face.units import Units, read_units
from unlearning.errors import InputError
from unlearning.face.arrays import Vectors, unit
from unlearning.face.formats.base import FaceModel
from unlearning.face.formats.taps import spread_out
from unlearning.face.keys import ModelKey, migrated
from unlearning.face.matching import MatchRule, Metric
from unlearning.face.people import FacePhoto
from unlearning.progress import Progress

NEAREST = 10


@dataclass(frozen=True)
class View:
    """One person as one model sees them: [photos, dimension] each."""

    known: Vectors
    probes: Vectors

    @cached_property
    def photos(self) -> Vectors:
        """Probes first."""
        return np.concatenate([self.probes, self.known])


@dataclass(frozen=True)
class Person:
    album: Album
    before: View
    after: View
    old_template: Vectors | None

    @property
    def name(self) -> str:
        return self.album.person

    @property
    def is_reference(self) -> bool:
        return self.album.is_reference


@dataclass(frozen=True)
class Evidence:
    """`before`, `after` and `base` are the line-up's features under each model.

    They are of the subject's first batch as it is. `sightings` holds the rest, in that order.
    A new `key` is no evidence of forgetting, so it is undone in all that is from after.
    `listed` are the old embeddings of a retraining's photos.
    """

    rule: MatchRule
    subject: Person
    others: Sequence[Person]
    lineup: Lineup
    sightings: tuple[Sightings, Sightings, Sightings | None]
    seed: int
    calibration_pairs: int
    units: Units | None
    key: ModelKey | None
    listed: Vectors

    @cached_property
    def before(self) -> Layers:
        return self.lineup.layers(self.sightings[0])

    @cached_property
    def after(self) -> Layers:
        return self.lineup.layers(self.sightings[1])

    @cached_property
    def base(self) -> Layers | None:
        return self.lineup.layers(base) if (base := self.sightings[2]) else None

    @cached_property
    def references(self) -> list[Person]:
        return [person for person in self.others if person.is_reference]

    @cached_property
    def enrolled_others(self) -> list[Person]:
        """Those who have an old template, in the order of `old_gallery`."""
        return [person for person in self.others if person.old_template is not None]

    @cached_property
    def probed_others(self) -> list[Person]:
        return [person for person in self.enrolled_others if len(person.after.probes)]

    @cached_property
    def old_gallery(self) -> Vectors:
        """Everyone else's old templates: [people, dimension]."""
        rows = [person.old_template for person in self.enrolled_others]
        return np.array(rows, dtype=np.float32).reshape(-1, self.subject.before.known.shape[1])

    @cached_property
    def centre(self) -> Vectors:
        """The mean of other people's old embeddings, about which angles are taken."""
        old = [person.before.photos for person in self.others]
        return (
            np.concatenate(old).mean(axis=0)
            if old
            else np.zeros(self.old_gallery.shape[1], np.float32)
        )

    @cached_property
    def nearest(self) -> list[Person]:
        """The paper's hard set, nearest first."""
        if not self.probed_others or self.subject.old_template is None:
            return []
        templates = np.array([person.old_template for person in self.probed_others])
        cosines = self.directions(templates) @ self.directions(self.subject_template)
        return [self.probed_others[row] for row in np.argsort(-cosines)[:NEAREST]]

    @property
    def subject_template(self) -> Vectors:
        if self.subject.old_template is None:
            raise InputError("The subject has no photo from which a template was made.")
        return self.subject.old_template

    def directions(self, embeddings: Vectors) -> Vectors:
        return unit(embeddings - self.centre)

    def as_released(self, embeddings: Vectors) -> Vectors:
        return embeddings if self.key is None else migrated(embeddings, self.key)


def gather(
    before: FaceModel,
    after: FaceModel,
    base: FaceModel | None,
    albums: Sequence[Album],
    *,
    subject: str,
    templates: Mapping[str, Vectors],
    key: ModelKey | None = None,
    listed: Sequence[FacePhoto] = (),
    in_depth: bool,
    seed: int = 0,
    cache: Cache | None,
    progress: Progress,
) -> Evidence:
    """Unless `in_depth`, it has only the two models' embeddings of the photos as they are."""
    own, others = _apart(albums, subject)
    # Only the model from before has a say in where we look, so no erasure can move the taps.
    depths = spread_out(before.depths()) if in_depth else ()
    everyone = list(dict.fromkeys([*(p for album in albums for p in album.photos), *listed]))
    shown = [photo for album in albums for photo in album.known_after + album.probes]
    lineup = Lineup.of(own, others)

    def seen(model: FaceModel, photos: Sequence[FacePhoto], name: str) -> Sightings:
        show = partial(look, model, depths=depths, progress=progress, cache=cache)
        originals = show(photos, stage=f"Embedding with {name}")
        copies = {
            form: show(lineup.copied, stage=f"Showing {form.words} to {name}", form=form)
            for form in (COPIES if in_depth else ())
        }
        return replace(originals, copies=copies)

    old = seen(before, everyone, "the model from before")
    new = seen(after, shown, "the model from after")
    check_runtime(after, new, own.photos or shown)
    return assemble(
        old,
        new,
        seen(base, lineup.all_photos, "the base model") if base and in_depth else None,
        albums,
        subject=subject,
        rule=before.rule or before.metric,
        templates=templates,
        units=read_units(after, lineup.examined, progress) if in_depth else None,
        key=key,
        listed=listed,
        seed=seed,
    )


def assemble(
    before: Sightings,
    after: Sightings,
    base: Sightings | None,
    albums: Sequence[Album],
    *,
    subject: str,
    rule: MatchRule | Metric,
    templates: Mapping[str, Vectors],
    seed: int,
    units: Units | None = None,
    key: ModelKey | None = None,
    listed: Sequence[FacePhoto] = (),
) -> Evidence:
    """Given a metric alone as the `rule`, the threshold is set by the false-match rate."""
    metric = rule.metric if isinstance(rule, MatchRule) else rule
    if key is not None:
        after = after.with_key_undone(key)
    old, new = (metric.comparable(seen.observation.embeddings) for seen in (before, after))
    if old.shape[1] != new.shape[1]:
        raise InputError("The two models' embeddings differ in size, so they are not one model.")

    def person(album: Album) -> Person:
        was = View(old[before.rows_of(album.known)], old[before.rows_of(album.probes)])
        now = View(new[after.rows_of(album.known_after)], new[after.rows_of(album.probes)])
        made_now = metric.template(was.known) if album.known else None
        return Person(album, was, now, templates.get(album.person, made_now))

    own, rest = _apart(albums, subject)
    others, lineup, pairs = [person(album) for album in rest], Lineup.of(own, rest), 0
    if isinstance(rule, Metric):
        # Only the model from before has a say, so no erasure can move the threshold.
        rule, pairs = calibrate(
            metric, [other.before.photos for other in others], [o.old_template for o in others]
        )
    return Evidence(
        rule,
        person(own),
        others,
        lineup,
        (before, after, base),
        seed,
        pairs,
        units,
        key,
        old[before.rows_of(listed)],
    )


def _apart(albums: Sequence[Album], subject: str) -> tuple[Album, list[Album]]:
    own = next(album for album in albums if album.person == subject)
    return own, [album for album in albums if album is not own]
