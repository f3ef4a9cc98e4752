import math

import numpy as np
import pytest
import torch
from torch.nn import functional

from tests import zoo
from unlearning.errors import InputError
from unlearning.face import checkpoints
from unlearning.face.arrays import unit
from unlearning.face.margins import margin_loss
from unlearning.face.optimising import Descent
from unlearning.face.people import Use, crops_of
from unlearning.face.starts import new_model
from unlearning.face.training import train_face

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("kind", "penalised"),
    [("arcface", lambda c: math.cos(math.acos(c) + 0.3)), ("cosface", lambda c: c - 0.3)],
)
def test_the_margin_losses_are_the_published_formulas(kind, penalised):
    generator, labels = torch.Generator().manual_seed(0), [2, 0, 1, 2]
    directions = functional.normalize(torch.randn(4, 8, generator=generator))
    axes = torch.randn(3, 8, generator=generator)
    losses = []
    for direction, label in zip(directions, labels, strict=True):
        cosines = [float(direction @ axis / axis.norm()) for axis in axes]
        cosines[label] = penalised(cosines[label])
        losses.append(math.log(sum(math.exp(9 * c) for c in cosines)) - 9 * cosines[label])
    loss = margin_loss(directions, axes, torch.tensor(labels), kind=kind, scale=9, margin=0.3)
    assert loss.item() == pytest.approx(np.mean(losses), rel=1e-5)


def test_arcface_never_rewards_turning_further_away():
    angles = torch.linspace(0.1, math.pi - 0.01, 60)
    directions = torch.stack([angles.cos(), angles.sin(), 0 * angles], dim=1)
    axes, own = torch.tensor([[1.0, 0, 0], [0, 0, 1]]), torch.tensor([0])
    losses = [
        margin_loss(d[None], axes, own, kind="arcface", scale=4, margin=0.5) for d in directions
    ]
    assert losses == sorted(losses)


def test_adams_step_follows_the_scale_of_each_matrix():
    small, large = (torch.full((2, 2), scale, requires_grad=True) for scale in (0.001, 10.0))
    Descent([small, large], optimiser="adam", rate=0.1, steps=1).step(0, small.sum() + large.sum())
    assert (small.mean().item(), large.mean().item()) == pytest.approx((0.0009, 9))


@pytest.mark.thorough
@pytest.mark.parametrize("loss", ["arcface", "cosface"])
def test_from_scratch_it_learns_to_name_photos_that_it_never_saw(small_faces, loss):
    model = train_face(
        zoo.untrained(), small_faces, settings=zoo.TRAINING | {"loss": loss}, fresh=True
    )
    probes = [face for face in small_faces if face.use is Use.HOLDOUT]
    rows = (unit(model.embed(crops_of(probes))) @ unit(model.classifier.numpy()).T).argmax(axis=1)
    assert (
        np.mean(
            [f"orl-{row + 1:02}" == probe.person for row, probe in zip(rows, probes, strict=True)]
        )
        > 0.8
    )


@pytest.mark.thorough
@pytest.mark.parametrize(("fresh", "layers"), [(True, "all"), (False, "late")])
def test_an_interrupted_run_ends_with_the_same_weights(
    small_faces, tmp_path, monkeypatch, fresh, layers
):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    path, steps = tmp_path / "run.checkpoint", []

    def train(stop_at=None, **changes):
        def progress(stage, done):
            steps.extend([done] * (stage == "Training"))
            if len(steps) == stop_at:
                raise KeyboardInterrupt

        steps.clear()
        settings = {
            "epochs": 3,
            "batch_size": 10,
            "layers": layers,
            "keep_classifier": True,
        } | changes
        return train_face(
            zoo.untrained(),
            small_faces,
            settings=settings,
            fresh=fresh,
            checkpoint=path,
            progress=progress,
        )

    whole = train()
    with pytest.raises(KeyboardInterrupt):
        train(stop_at=4)
    with pytest.raises(InputError, match="other photos, settings or weights"):
        train(loss="cosface")
    assert (train().sha256, len(steps), path.exists()) == (whole.sha256, 9 - 4, False)

    path.write_bytes(b"PK\x03\x04")
    with pytest.raises(InputError, match="Delete it"):
        train()


def test_a_checkpoint_keeps_its_statistics_and_gains_no_key(small_trained, small_faces):
    bare = zoo.untrained()
    tuned = train_face(bare, small_faces, settings={"epochs": 1}).tensors()
    assert tuned.keys() == bare.tensors().keys()
    assert torch.equal(tuned["bn1.running_var"], bare.tensors()["bn1.running_var"])
    assert not torch.equal(small_trained.tensors()["bn1.running_var"], tuned["bn1.running_var"])


def test_bad_requests_are_refused(pretrained, few):
    with pytest.raises(InputError, match="at least 2 people"):
        train_face(pretrained, few[:10])
    with pytest.raises(InputError, match="cannot hold a classifier"):
        train_face(pretrained, few, settings={"keep_classifier": True})
    with pytest.raises(InputError, match="Use iresnet18"):
        new_model("vgg")
