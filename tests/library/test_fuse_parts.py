import math

import pytest
import torch
from torch.nn.functional import normalize

from unlearning.face.cone_losses import global_loss, preservation_loss, repulsion_loss
from unlearning.face.cones import Cones, Sphere, angle, slerp
from unlearning.face.surrogates import composites, contrastive_loss, train_projection


@pytest.fixture
def generator():
    return torch.Generator().manual_seed(0)


def directions(generator, *shape):
    return normalize(torch.randn(*shape, generator=generator), dim=-1)


def at(*degrees):
    radians = torch.tensor(degrees).deg2rad()
    return torch.stack([radians.cos(), radians.sin()], dim=1)


def test_slerp_keeps_to_the_sphere_and_moves_evenly(generator):
    first, second = directions(generator, 2, 50, 16)
    share = torch.rand(50, generator=generator) * 0.8 + 0.1
    between = slerp(first, second, share)
    assert torch.allclose(between.norm(dim=1), torch.ones(50), atol=1e-5)
    assert torch.allclose(angle(first, between), share * angle(first, second), atol=1e-4)
    assert torch.allclose(slerp(first, first, share), first, atol=1e-4)


def test_a_cone_is_the_mean_direction_and_the_rms_angle():
    cones = Cones.fit(at(-20.0, 0, 20, 80, 100), torch.tensor([0, 0, 0, 1, 1]))
    assert torch.allclose(cones.axis, at(0.0, 90), atol=1e-6)
    assert cones.spread.rad2deg().tolist() == pytest.approx([math.sqrt(800 / 3), 10], abs=0.01)


def test_gradients_are_tangent_to_the_sphere(generator):
    sphere = Sphere(torch.ones(16))
    embeddings = torch.randn(8, 16, generator=generator, requires_grad=True)
    axis = directions(generator, 16)
    repulsion_loss(sphere.direction(embeddings), axis, torch.tensor(math.pi / 2)).backward()
    assert embeddings.grad.norm(dim=1).min() > 1e-3
    assert (embeddings.grad * sphere.direction(embeddings)).sum(dim=1).abs().max() < 1e-6


@pytest.mark.parametrize(("degrees", "inside"), [(20.0, 40), (70.0, 0), (110.0, 0), (160.0, 40)])
def test_repulsion_counts_both_the_cone_and_its_opposite(degrees, inside):
    loss = repulsion_loss(at(degrees), at(0.0)[0], torch.tensor(60.0).deg2rad())
    assert math.degrees(loss) == pytest.approx(inside, abs=1e-3)


@pytest.mark.parametrize(("degrees", "expected"), [(20.0, 0), (30.0, 2.5), (10.0, 1.5)])
def test_preservation_charges_for_tightening_too(degrees, expected):
    cones = Cones(at(0.0), torch.tensor([10.0]).deg2rad())
    assert preservation_loss(at(degrees), at(20.0), cones) == pytest.approx(expected, abs=1e-3)


def test_the_global_loss_equals_the_papers_double_sum(generator):
    new, old = directions(generator, 2, 6, 16)
    total = sum((old[i] @ old[j] - new[i] @ new[j]) ** 2 for i in range(6) for j in range(6))
    assert global_loss(new, old) == pytest.approx(total / 36)


def test_the_contrastive_loss_equals_a_plain_loop(generator):
    features, owners = directions(generator, 6, 16), [0, 0, 1, 1, 1, 2]

    def weight(i, j):
        return math.exp(features[i] @ features[j] / 0.1)

    terms = [
        -math.log(weight(i, j) / sum(weight(i, k) for k in range(6) if k != i))
        for i in range(6)
        for j in range(6)
        if i != j and owners[i] == owners[j]
    ]
    expected = sum(terms) / len(terms)
    assert contrastive_loss(features, torch.tensor(owners)) == pytest.approx(expected, rel=1e-4)


def test_the_projection_carries_blends_to_their_owner_and_varies_them(generator):
    prototypes = directions(generator, 5, 64)
    regions = list(directions(generator, 5, 2, 3, 64))
    projection = train_projection(regions, prototypes, 0.25, generator)
    for owner, theirs in enumerate(regions):
        blends = composites(theirs, 50, generator)
        assert angle(blends, prototypes[owner]).mean() > 1.2
        assert ((projection(blends) @ prototypes.T).argmax(dim=1) == owner).all()
        assert angle(projection(blends), projection(blends)).mean() > 0.05
