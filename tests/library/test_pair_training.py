"""What a shard trains with by default, and how the merge's scale is chosen."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from tests import zoo
from tests.library.test_shards import people
from unlearning.errors import InputError
from unlearning.face import checkpoints, training
from unlearning.face.margins import pair_loss
from unlearning.face.matching import MatchRule, Metric
from unlearning.face.optimising import Descent
from unlearning.face.people import FacePhoto, Use, crops_of
from unlearning.face.settings import ShardSettings
from unlearning.face.shards import scale
from unlearning.face.training import train_face
from unlearning.progress import silent

PAIRS = ShardSettings(layers="last").model_dump(exclude={"merge_scale"})


@pytest.fixture(scope="module")
def base():
    return zoo.untrained()


def test_the_pair_loss_rewards_closer_pairs_and_ignores_a_shift():
    labels, generator = torch.arange(12) // 3, torch.Generator().manual_seed(0)
    centres, noise = torch.randn(2, 12, 8, generator=generator)

    def loss(spread, shift=0, labels=labels):
        return float(pair_loss(centres[labels] + spread * noise + shift, labels, scale=5, margin=0))

    assert loss(0.2) < loss(1) == pytest.approx(loss(1, shift=7), rel=1e-4)
    assert loss(1, labels=torch.arange(12)) == loss(1, labels=0 * labels) == 0


@pytest.mark.parametrize("slope", [1e-6, 1e3])
def test_a_normalised_step_keeps_the_gradients_direction_and_not_its_size(slope):
    weight, direction = torch.nn.Parameter(torch.full((2, 2), 4.0)), torch.tensor([[1, -1], [7, 7]])
    descent = Descent([weight], optimiser="normalised", rate=0.25, steps=1)
    descent.step(0, slope * (weight * direction).sum())
    assert torch.allclose(4 - weight, direction / 5, atol=1e-5)


def test_pairs_move_the_embeddings_but_not_their_mean(base):
    photos = people(4, each=3)
    trained = train_face(base, photos, settings=PAIRS)
    moved = trained.embed(crops_of(photos)) - base.embed(crops_of(photos))
    assert np.linalg.norm(moved.mean(axis=0)) < 0.05 * np.linalg.norm(moved, axis=1).mean()


def test_two_people_with_a_photo_each_can_be_trained_on(base):
    trained = train_face(base, people(2, each=1), settings=PAIRS | {"scale": 2})
    assert trained.sha256 != base.sha256


def test_pairs_give_the_same_model_without_a_cache(base, monkeypatch):
    photos, settings = people(3, each=7), PAIRS | {"batch_size": 8}
    cached = train_face(base, photos, settings=settings)
    monkeypatch.setattr(training, "_CACHE_BYTES", 0)
    crops = crops_of(photos[:2])
    uncached = train_face(base, photos, settings=settings).embed(crops)
    assert np.allclose(cached.embed(crops), uncached, rtol=1e-3, atol=1e-3 * abs(uncached).max())


def test_an_interrupted_run_on_pairs_ends_with_the_same_file(base, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    train = partial(train_face, base, people(3), settings=PAIRS, checkpoint=tmp_path / "run")

    def interrupt(stage, done):
        if stage == "Training":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(progress=interrupt)
    assert (tmp_path / "run").exists()
    assert train().sha256 == train().sha256


@pytest.mark.parametrize(
    ("more", "fresh", "why"),
    [({"keep_classifier": True}, False, "no classifier"), ({}, True, "only fine-tunes")],
)
def test_what_pairs_cannot_do_is_refused(base, more, fresh, why):
    with pytest.raises(InputError, match=why):
        train_face(base, people(2), settings=PAIRS | more, fresh=fresh)


@pytest.mark.parametrize(
    ("blur", "size", "threshold", "chosen"),
    [
        (lambda s: 1 - s / 100_000, lambda s: 1, None, 1),
        (lambda s: 1 + s / 10, lambda s: 1, None, 1),
        (lambda s: 0.6 + abs(s - 6) / 10, lambda s: 1, None, 6),
        (lambda s: 0.6 + abs(s - 6) / 10, lambda s: 1 if s < 4 else 0.3, 2.7, 3),
        (lambda s: 0.6 + abs(s - 6) / 10, lambda s: 1 if s < 4 else 3, 2.7, 3),
        (lambda s: 0.6 + abs(s - 6) / 10, lambda s: 1 if s < 4 else np.nan, None, 3),
    ],
    ids=["barely better", "worse", "better", "strangers match", "people are missed", "broken"],
)
def test_a_larger_scale_must_be_clearly_better_and_safe(monkeypatch, blur, size, threshold, chosen):
    centres, noise = np.random.default_rng(0).normal(size=(2, 300, 32))
    photo = FacePhoto("", Use.REFERENCE, np.zeros(1), "")
    photos = [replace(photo, person=f"p{n // 3}", crop=np.array(n)) for n in range(300)]

    def model(at):
        faces = (centres[np.arange(300) // 3] + blur(at) * noise) / np.hypot(1, blur(at))
        return SimpleNamespace(
            embed=lambda rows: size(at) * faces[rows] / 2,
            metric=Metric.EUCLIDEAN,
            rule=threshold and MatchRule(Metric.EUCLIDEAN, threshold),
        )

    monkeypatch.setattr(scale, "mean_change", lambda store: None)
    monkeypatch.setattr(scale, "moved", lambda base, change, at: model(at))
    assert scale.choose_scale(model(0), None, photos, silent) == chosen
