import numpy as np
import pytest
import torch
from torch import nn

from tests import zoo
from unlearning.errors import InputError
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model, read_model
from unlearning.face.formats.state_file import new_file
from unlearning.face.keys import key_file, new_key, parse_key
from unlearning.face.networks.stages import named_tensors
from unlearning.face.people import crops_of
from unlearning.face.rekeying import rekeyed, with_new_key

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


class Normalised(nn.Module):
    def forward(self, embeddings):
        return nn.functional.normalize(embeddings, dim=1)


def check_folds(model):
    crops = zoo.noise(4, (model.crop_shape.height, model.crop_shape.width))
    old = model.embed_natively(crops)
    after = rekeyed(model, key := new_key(old.shape[1]), crops[:1])
    new = after.embed_natively(crops)
    assert np.abs(new - old @ key).max() < 1e-5 * max(1, np.abs(old).max())
    # No layer is added, from which the key could be read.
    shapes = [{name: t.shape for name, t in each.tensors().items()} for each in (model, after)]
    assert shapes[0] == shapes[1]


@pytest.mark.parametrize("name", ["iresnet", "mobilefacenet", "resnet"])
def test_a_key_folds_into_each_architecture_in_each_format(name, tmp_path):
    check_folds(read_model(new_file(named_tensors(zoo.stages(name)))))
    check_folds(load_model(zoo.export(zoo.network(name), tmp_path / "m.onnx")))


def test_a_key_folds_into_dlibs_file_and_one_from_mxnet(pretrained):
    check_folds(pretrained)
    check_folds(read_model(zoo.from_mxnet().SerializeToString()))


def test_a_key_folds_in_before_a_last_normalisation(tmp_path):
    network = nn.Sequential(zoo.network("iresnet"), Normalised())
    check_folds(load_model(zoo.export(network, tmp_path / "m.onnx", batch=1)))


def test_a_network_that_ends_in_a_bend_is_refused(tmp_path):
    network = nn.Sequential(zoo.network("iresnet"), nn.ReLU())
    with pytest.raises(InputError, match="cannot take a key"):
        with_new_key(load_model(zoo.export(network, tmp_path / "m.onnx")))


def test_a_classifier_follows_the_key():
    model = read_model(new_file(named_tensors(zoo.stages("iresnet"))))
    model = model.with_classifier(torch.randn(7, 64, generator=torch.Generator().manual_seed(0)))
    after = rekeyed(model, key := new_key(64), zoo.noise(1))
    np.testing.assert_allclose(after.classifier, model.classifier.numpy() @ key, atol=1e-5)


@pytest.mark.slow
def test_no_seed_gives_the_key_and_no_decision_changes(pretrained, few):
    one, other = (
        erase_face(pretrained, few, subjects=["orl-01"], method="none", rekey=True)
        for _ in range(2)
    )
    assert np.abs(one.key - other.key).max() > 0.1
    old, new = (model.embed(crops_of(few[::3])) for model in (pretrained, one.model))
    matches = pretrained.rule.matches
    assert np.array_equal(matches(new, np.float32(old @ one.key)), matches(old, old))
    assert not matches(new, old).any()


def test_keys_lean_no_way():
    assert np.abs(np.mean([new_key(3) for _ in range(2000)], axis=0)).max() < 0.08


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (key_file(np.eye(4))[:-8], "damaged"),
        (key_file(np.array([{}])), "damaged"),
        (key_file(np.eye(4)[:3]), "square"),
        (key_file(2 * np.eye(4)), "not orthogonal"),
        (key_file(np.full((4, 4), np.nan)), "not orthogonal"),
    ],
)
def test_what_is_no_key_is_refused(content, cause):
    with pytest.raises(InputError, match=cause):
        parse_key(content)
