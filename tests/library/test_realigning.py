import numpy as np
import pytest
import torch

from unlearning.face.formats.layer_calls import watch
from unlearning.face.methods.base import Task
from unlearning.face.people import by_person, crops_of
from unlearning.face.relocation.fronts import Fronts
from unlearning.face.relocation.realigning import realign
from unlearning.progress import silent


def templates_of(model, photos):
    return {
        person: model.metric.template(model.embed(crops_of(theirs)))
        for person, theirs in by_person(photos).items()
    }


def drifted(model, crops):
    network = model.split("last")
    weight = watch(network, network.activations(crops)).layers[-1].weight
    noise = torch.randn(len(weight), len(weight), generator=torch.Generator().manual_seed(0))
    weight.add_(0.01 * noise @ weight)
    return model.exported(network, crops)


def realigned(model, photos, templates):
    return realign(Task(model, [], by_person(photos), 0, silent, templates=templates), 100)


@pytest.mark.parametrize("name", ["pretrained", "as_onnx"])
def test_drift_is_taken_back_for_photos_that_it_never_saw(request, name, faces):
    model, unseen = request.getfixturevalue(name), crops_of(faces[5::20])
    moved = drifted(model, unseen[:2])
    mended, people = realigned(moved, faces[::10], templates_of(model, faces[::10]))
    then, now, after = (model.metric.comparable(m.embed(unseen)) for m in (model, moved, mended))
    assert len(people) == 40
    assert np.linalg.norm(after - then) < 0.8 * np.linalg.norm(now - then)


def test_templates_that_fit_or_come_from_another_model_change_nothing(as_onnx, faces):
    own = templates_of(as_onnx, faces[::10])
    for templates in ({}, own, {p: -t for p, t in own.items()}, {p: t[:9] for p, t in own.items()}):
        assert realigned(as_onnx, faces[::10], templates) == (as_onnx, [])


def test_a_later_cut_is_taken_from_an_earlier_one_only_while_the_front_is_the_same(
    pretrained, tuned, faces
):
    crops, stages = crops_of(faces[:6]), []
    for second, passes in ((pretrained, 1), (tuned, 2)):
        stages.clear()
        fronts = Fronts(crops, lambda stage, done: stages.append(stage))
        fronts.of(pretrained.split("late"))
        block = second.split("block")
        assert torch.allclose(fronts.of(block), block.activations(crops), atol=1e-4)
        assert len(stages) == passes
