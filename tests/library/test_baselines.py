"""What defines each baseline, against the plainest way to write it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.optimize import minimize
from torch.nn import functional

from unlearning.face.erasure import erase_face
from unlearning.face.methods.sg_unlearn import auditors_utility
from unlearning.face.people import Use, by_person, crops_of
from unlearning.face.svm import fit_svm, hinge_loss

SUBJECT = "orl-01"
# Whole batches, so that the order of photos cannot matter; and a soft classifier, so that the
# gradients are far from rounding error.
PLAIN = {"optimiser": "sgd", "learning_rate": 1e-5, "epochs": 2, "batch_size": 99, "scale": 4}


class Obvious:
    def __init__(self, model, photos):
        people = by_person(photo for photo in photos if photo.use is Use.TRAIN)
        self.model, self.own = model, list(people).index(SUBJECT)
        prototypes = torch.tensor(
            np.array([model.embed(crops_of(p)).mean(0) for p in people.values()])
        )
        self.centre = prototypes.mean(dim=0)
        self.classes = functional.normalize(prototypes - self.centre)
        self.crops = crops_of([photo for theirs in people.values() for photo in theirs])
        self.labels = torch.arange(len(people)).repeat_interleave(5)
        self.forget = self.labels == self.own
        self.network = model.split("last")
        self.inputs = self.network.activations(self.crops)

    def logits(self, embeddings):
        return PLAIN["scale"] * functional.normalize(embeddings - self.centre) @ self.classes.T

    def loss(self, rows, labels=None):
        labels = self.labels[rows] if labels is None else labels
        return functional.cross_entropy(self.logits(self.network(self.inputs[rows])), labels)

    def train(self, loss_in):
        weights = self.network.parameters()
        optimiser = torch.optim.SGD(weights, PLAIN["learning_rate"], 0.9, weight_decay=5e-4)
        for epoch in range(PLAIN["epochs"]):
            optimiser.zero_grad()
            loss_in(epoch).backward()
            optimiser.step()
        return self.change(self.model.rewritten(self.network.export()))

    def change(self, model):
        names = list(self.network.tail.state_dict())
        return torch.cat([(model.tensors()[n] - self.model.tensors()[n]).flatten() for n in names])

    def predictions(self, model):
        return self.logits(torch.tensor(model.embed(self.crops))).argmax(dim=1)


@pytest.fixture
def obvious(pretrained, few):
    return Obvious(pretrained, few)


@pytest.fixture
def erased(pretrained, few):
    def erased(method, settings, photos=few):
        return erase_face(pretrained, photos, subjects=[SUBJECT], method=method, settings=settings)

    return erased


def same(first, second):
    return (first - second).norm() < 0.02 * second.norm()


def test_fine_tuning_descends_on_the_retained_alone(obvious, erased):
    expected = obvious.train(lambda _: obvious.loss(~obvious.forget))
    assert same(obvious.change(erased("fine-tuning", PLAIN).model), expected)


def test_gradient_ascent_climbs_on_the_subject_alone(obvious, erased):
    expected = obvious.train(lambda _: -obvious.loss(obvious.forget))
    assert same(obvious.change(erased("gradient-ascent", PLAIN).model), expected)


@pytest.mark.slow
def test_l1_sparse_adds_a_penalty_that_fades(obvious, erased):
    def loss(epoch):
        size = sum(weight.abs().sum() for weight in obvious.network.parameters())
        return obvious.loss(~obvious.forget) + (0.1, 0.05)[epoch] * size

    expected = obvious.train(loss)
    assert same(obvious.change(erased("l1-sparse", PLAIN | {"l1_weight": 0.1}).model), expected)
    assert not same(obvious.change(erased("fine-tuning", PLAIN).model), expected)


def test_boundary_shrink_trains_towards_the_class_of_an_adversarial_copy(
    obvious, erased, pretrained
):
    whole, labels = pretrained.split("all"), []
    for crop in obvious.crops[obvious.forget]:
        x = torch.tensor(crop[None] / 255, dtype=torch.float32, requires_grad=True)
        functional.cross_entropy(
            obvious.logits(whole(255 * x)), torch.tensor([obvious.own])
        ).backward()
        pushed = (255 * (x + 0.1 * x.grad.sign()).clamp(0, 1)).round()
        labels.append(obvious.logits(whole(pushed)).argmax())
    assert any(label != obvious.own for label in labels)
    expected = obvious.train(lambda _: obvious.loss(obvious.forget, torch.stack(labels)))
    assert same(obvious.change(erased("boundary-shrink", PLAIN).model), expected)


@pytest.mark.slow
def test_random_labels_leave_the_subject_in_no_class_and_the_others_in_theirs(obvious, erased):
    model = erased("random-labels", {"epochs": 80, "scale": 4, "learning_rate": 0.03}).model
    chances = obvious.logits(torch.tensor(model.embed(obvious.crops))).softmax(dim=1)
    # Labels that were drawn once would be learnt, and each photo would be sure of one class.
    assert chances[obvious.forget].max() < 0.5
    assert torch.equal(chances.argmax(dim=1)[~obvious.forget], obvious.labels[~obvious.forget])


def test_boundary_expansion_gathers_the_subject_where_no_class_lies(obvious, erased, pretrained):
    model = erased("boundary-expansion", {"epochs": 60, "scale": 4, "learning_rate": 0.01}).model
    before, after = (
        torch.tensor(m.embed(obvious.crops[obvious.forget])) for m in (pretrained, model)
    )
    assert obvious.logits(after).max() < 0.3 * PLAIN["scale"] < obvious.logits(before).amax(1).min()
    directions = functional.normalize(after - obvious.centre)
    assert (directions @ directions.T).min() > 0.8


@pytest.mark.slow
def test_salun_moves_the_salient_weights_and_no_other(obvious, erased):
    obvious.loss(obvious.forget).backward()
    sizes = torch.cat([weight.grad.abs().flatten() for weight in obvious.network.parameters()])
    cut = sizes.sort().values[int(0.95 * len(sizes))]
    # At this rate, weight decay alone would move every weight.
    settings = PLAIN | {"learning_rate": 1e-3}
    moved = obvious.change(erased("salun", settings | {"salient_share": 0.05}).model) != 0
    assert not moved[sizes < 0.99 * cut].any()
    assert moved[sizes > 1.01 * cut].float().mean() > 0.99
    assert (obvious.change(erased("random-labels", settings).model) != 0).float().mean() > 0.5


def test_the_svm_finds_the_primal_optimum_and_its_gradient():
    random = np.random.default_rng(0)
    signs = torch.tensor(random.choice([-1.0, 1.0], 16))
    features = (torch.tensor(random.normal(size=(16, 2))) + signs[:, None] / 2).requires_grad_()
    rows = (signs[:, None] * functional.pad(features, (0, 1), value=1)).detach().numpy()
    slow = minimize(
        lambda v: v[:3] @ v[:3] / 2 + v[3:].sum(),
        np.ones(19),
        bounds=[(None, None)] * 3 + [(0, None)] * 16,
        constraints={"type": "ineq", "fun": lambda v: rows @ v[:3] + v[3:] - 1},
        tol=1e-12,
    )
    weights = fit_svm(features, signs)
    np.testing.assert_allclose(weights.detach(), slow.x[:3], atol=1e-4)
    assert hinge_loss(weights, features, signs).item() == pytest.approx(slow.x[3:].mean(), abs=1e-4)
    assert torch.autograd.gradcheck(lambda x: fit_svm(x, signs), features, eps=1e-5, atol=1e-4)


def test_descending_on_the_auditors_utility_hides_the_forgotten():
    generator = torch.Generator().manual_seed(0)
    forgotten, unseen = torch.randn(2, 40, generator=generator)
    gap = torch.tensor(-2.0, requires_grad=True)
    first = auditors_utility(forgotten + gap, unseen, generator)
    for _ in range(40):
        (slope,) = torch.autograd.grad(
            last := auditors_utility(forgotten + gap, unseen, generator), gap
        )
        gap.data -= 0.2 * slope
    assert abs((forgotten + gap).mean() - unseen.mean()) < 0.6
    assert last < first - 0.3


@pytest.mark.thorough
def test_sg_unlearn_raises_the_subjects_loss_towards_that_of_unseen_photos(obvious, erased, few):
    others = [
        replace(p, use=Use.ENROLLED) for p in few if p.use is Use.HOLDOUT and p.person != SUBJECT
    ]
    photos = [photo for photo in few if photo.use is Use.TRAIN] + others

    settings = {"scale": 4, "learning_rate": 0.03}

    def gap(auditor_weight):
        erasure = erased("sg-unlearn", settings | {"auditor_weight": auditor_weight}, photos)
        assert not erasure.record.warnings
        own = obvious.logits(torch.tensor(erasure.model.embed(obvious.crops[obvious.forget])))
        unseen = obvious.logits(torch.tensor(erasure.model.embed(crops_of(others))))
        return abs(own.log_softmax(1)[:, obvious.own].mean() - unseen.log_softmax(1).amax(1).mean())

    assert gap(1) < gap(0)
    assert "stood in" in erased("sg-unlearn", {"epochs": 1}).record.warnings[0]
