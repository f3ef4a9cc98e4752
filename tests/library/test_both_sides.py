"""The membership test on both sides, on copies and in batches, in a world of made-up features."""

from dataclasses import replace

import numpy as np
import pytest

from audits.face import lineup
from audits.face.copies import COPIES, Form
from audits.face.evidence import assemble
from audits.face.judging import Judgement
from audits.face.probes import Album
from audits.face.sightings import OUTPUT, Sightings, look
from audits.findings import Result
from unlearning.face.formats.taps import Observation
from unlearning.face.matching import MatchRule, Metric
from unlearning.face.people import FacePhoto, Use
from unlearning.progress import silent

INSIDE, PULL = 3, 0.25


class World:
    """A subject with `known` training photos, and 39 strangers with five photos each."""

    def __init__(self, seed=0, known=5):
        self.random, self.known = np.random.default_rng(seed), known
        counts = [known] + [5] * 39
        self.albums = [
            Album(
                str(n),
                n > 0,
                n == 0,
                [FacePhoto(str(n), Use.TRAIN, None, "") for _ in range(c)],
                [],
            )
            for n, c in enumerate(counts)
        ]
        self.rows = {p: r for r, p in enumerate(p for s in self.albums for p in s.photos)}
        faces = np.repeat(self.random.normal(size=(40, 16)), counts, axis=0)
        faces += self.random.normal(size=faces.shape) / 2
        self.base = {
            (form, place): self.noisy(faces, 0.1) for form in Form for place in (INSIDE, OUTPUT)
        }
        self.before = self.pulled(self.retrained(), PULL)

    def noisy(self, features, level):
        return features + level * self.random.normal(size=features.shape)

    def retrained(self):
        return {key: self.noisy(features, 0.05) for key, features in self.base.items()}

    def pulled(self, model, share, forms=Form, places=(INSIDE, OUTPUT), rows=None):
        """With the subject's photos drawn together, or pushed apart by a share below 0."""
        model = {key: features.copy() for key, features in model.items()}
        for (form, place), features in model.items():
            if form in forms and place in places:
                own = features[rows or slice(self.known)]
                own += share * (own.mean(axis=0) - own)
        return model

    def judged(self, after, copies=COPIES):
        def sightings(model):
            seen = {
                form: Sightings(
                    self.rows,
                    Observation(
                        np.float32(model[form, OUTPUT]), {INSIDE: np.float32(model[form, INSIDE])}
                    ),
                )
                for form in Form
            }
            return replace(seen[Form.ORIGINAL], copies={form: seen[form] for form in copies})

        models = map(sightings, (self.before, after, self.base))
        rule = MatchRule(Metric.COSINE, 0.5)
        return Judgement(
            assemble(*models, self.albums, subject="0", rule=rule, templates={}, seed=0)
        )


def results(judgement):
    return judgement.no_trace.result, judgement.no_scar.result


def test_the_original_is_caught_and_a_retrained_model_is_cleared():
    world = World()
    assert world.judged(world.before).no_trace.result is Result.FAIL
    cleared = world.judged(world.retrained())
    assert results(cleared) == ("pass", "pass")
    assert "on 5 photos of them or on mirrored and altered copies" in cleared.no_trace.claim
    assert "marks that an erasure leaves" in cleared.no_scar.claim


@pytest.mark.parametrize("form", Form)
@pytest.mark.parametrize(("place", "words"), [(OUTPUT, "results"), (INSIDE, "after layer 3")])
def test_no_pass_stands_beside_a_score_far_below_the_strangers(form, place, words):
    world = World()
    judged = world.judged(world.pulled(world.retrained(), -PULL, [form], [place]))
    assert results(judged) == ("inconclusive", "fail")
    assert all(part in judged.no_scar.summary for part in ("too far", form.words, words))
    assert judged.no_scar.figures["lowest_score"].value < -3


def test_somebody_who_scored_as_low_all_along_is_inconclusive():
    world = World()
    world.before = world.pulled(world.retrained(), -PULL)
    scar = world.judged(world.pulled(world.retrained(), -PULL)).no_scar
    assert (scar.result, "before the erasure" in scar.summary) == ("inconclusive", True)


@pytest.mark.parametrize("form", COPIES)
def test_an_erasure_that_fits_only_the_exact_pixels_fails(form):
    world = World()
    trace = world.judged(world.pulled(world.retrained(), PULL, [form])).no_trace
    assert (trace.result, form.words in trace.summary) == ("fail", True)
    assert trace.figures["p_value"].value > 0.05


def test_without_copies_nothing_passes():
    world = World()
    judged = world.judged(world.retrained(), copies=())
    assert results(judged) == ("inconclusive", "inconclusive")
    assert "No mirrored copies" in judged.no_trace.summary


def test_every_training_photo_gets_a_turn():
    world = World(known=28)
    cleared = world.judged(world.retrained()).no_trace
    assert cleared.result is Result.PASS
    assert "28 were tested and none went untested" in cleared.summary
    all_but_five, last_five = slice(5, 28), slice(23, 28)
    left = world.judged(world.pulled(world.retrained(), PULL, rows=all_but_five))
    assert left.no_trace.result is Result.FAIL
    for share in (PULL, -PULL):
        one = world.judged(world.pulled(world.retrained(), share, rows=last_five))
        assert one.no_trace.result is not Result.PASS
    assert one.no_scar.result is not Result.PASS


def test_photos_that_get_no_turn_are_counted(monkeypatch):
    monkeypatch.setattr(lineup, "_MOST_BATCHES", 2)
    world = World(known=28)
    trace = world.judged(world.retrained()).no_trace
    assert [trace.figures[f"photos_{n}"].value for n in ("tested", "untested")] == [10, 18]
    assert "10 were tested and 18 went untested" in trace.summary
    assert "10 of 28 photos" in trace.claim


@pytest.mark.slow
def test_somebody_whom_the_model_never_saw_seldom_fails():
    worlds = map(World, range(200))
    traces, scars = zip(*(results(w.judged(w.retrained())) for w in worlds), strict=True)
    # One in twenty is 10, and these are the bounds of chance around it.
    assert all(3 <= found.count(Result.FAIL) <= 19 for found in (traces, scars))
    assert sum(both == ("pass", "pass") for both in zip(traces, scars, strict=True)) >= 140


def test_copies_are_cached_apart_from_the_photo(pretrained, faces):
    photos, depth = faces[:2], max(pretrained.depths())
    # As release 0.2.0 kept them: the photo's own features, under each place.
    kept = {photo: {place: np.zeros(1) for place in (OUTPUT, depth)} for photo in photos}
    cache = {pretrained.sha256: kept}

    def seen(form, cache):
        return look(pretrained, photos, [depth], "", silent, cache, form).observation.embeddings

    mirrored, altered = (seen(form, cache) for form in COPIES)
    assert not seen(Form.ORIGINAL, cache).any()
    assert np.array_equal(mirrored, seen(Form.MIRRORED, None))
    assert np.array_equal(mirrored, seen(Form.MIRRORED, cache))
    # Other pixels, and still the same face.
    original = seen(Form.ORIGINAL, None)
    for copy in (mirrored, altered):
        assert np.linalg.norm(copy - original, axis=1).min() > 0.05
        assert pretrained.rule.matches(copy, original).diagonal().all()
