import io
import json
import pickle
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from tests import zoo
from unlearning.errors import InputError
from unlearning.face.formats import read_model
from unlearning.face.networks import NEW
from unlearning.face.networks.stages import named_tensors
from unlearning.face.profile import parse_profile

ROWS = torch.randn(5, 64, generator=torch.Generator().manual_seed(0))


def prefixed(prefix, tensors):
    return OrderedDict((prefix + name, tensor) for name, tensor in tensors.items())


# Each way to save: how to write the network's tensors, and how its owner gets them back.
CONTAINERS = {
    "safetensors": (lambda t: safetensors.torch.save(t, {"a": "b"}), safetensors.torch.load),
    "checkpoint": (zoo.checkpoint, lambda c: torch.load(io.BytesIO(c))),
    "old and wrapped": (
        lambda t: zoo.checkpoint(
            {"epoch": 3, "state_dict": prefixed("module.", t)}, _use_new_zipfile_serialization=False
        ),
        lambda c: {name[7:]: t for name, t in torch.load(io.BytesIO(c))["state_dict"].items()},
    ),
}


def embedded(name, tensors, crops):
    stages = zoo.SMALL[name]()
    assert named_tensors(stages).keys() == tensors.keys()
    for key, tensor in named_tensors(stages).items():
        tensor.copy_(tensors[key])
    return nn.Sequential(*stages.values()).eval()(zoo.levels(crops)).detach().numpy()


@pytest.fixture
def tensors():
    return named_tensors(zoo.stages("iresnet"))


@pytest.mark.parametrize("layers", ["last", "late", "all"])
@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", zoo.SMALL)
def test_the_same_layout_comes_back_and_computes_what_was_trained(name, container, layers):
    (save, load), tensors = CONTAINERS[container], named_tensors(zoo.stages(name))
    model = read_model(save(tensors))
    crops = zoo.noise(2, (112, 96 if "96" in name else 112))
    before = embedded(name, tensors, crops)
    assert np.abs(model.embed(crops) - before).max() < 1e-4

    network = model.split(layers)
    assert network.export() == model.content
    trained = zoo.shaken(network)(network.activations(crops)).detach().numpy()
    after = embedded(name, load(network.export()), crops)
    assert np.abs(after - trained).max() < 1e-4 < np.abs(after - before).max() / 10
    assert np.array_equal(model.embed(crops), read_model(model.content).embed(crops))


@pytest.mark.parametrize(
    ("architecture", "millions", "key"),
    [
        # The sizes that InsightFace and torchvision publish; ResNet-50's with our embedding layer.
        ("iresnet18", 24.03, "layer2.0.downsample.1.running_var"),
        ("iresnet34", 34.14, "layer3.5.bn3.bias"),
        ("iresnet50", 43.59, "layer3.13.prelu.weight"),
        ("iresnet100", 65.16, "layer2.12.conv2.weight"),
        ("mobilefacenet", 2.06, "layers.5.layers.5.layers.2.layers.1.weight"),
        ("resnet50", 23.51 + 1.05, "layer3.5.conv3.weight"),
    ],
)
def test_the_architectures_have_their_known_sizes(architecture, millions, key):
    with torch.device("meta"):
        stages = NEW[architecture]()
    weights = sum(map(torch.numel, nn.Sequential(*stages.values()).parameters()))
    assert weights / 1e6 == pytest.approx(millions, abs=0.01)
    assert key in named_tensors(stages)


def test_a_hugging_face_resnet_agrees_with_transformers_before_and_after():
    from transformers import ResNetConfig, ResNetForImageClassification

    config = ResNetConfig(embedding_size=4, hidden_sizes=[16, 32, 64, 128], depths=[1, 2, 1, 1])
    theirs, crops = ResNetForImageClassification(config).eval(), zoo.noise(2, (96, 80))
    model = read_model(
        safetensors.torch.save(theirs.state_dict()), parse_profile({"size": "96x80"})
    )
    assert model.classifier.shape == (2, 128)
    for content in (model.content, zoo.shaken(model.split("all")).export()):
        theirs.load_state_dict(safetensors.torch.load(content))
        expected = theirs.resnet(zoo.levels(crops)).pooler_output.flatten(1).detach().numpy()
        np.testing.assert_allclose(model.rewritten(content).embed(crops), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ({"head.kernel": ROWS.T}, {"head.kernel": 1}),
        (
            {"logits.weight": ROWS, "logits.bias": ROWS[:, 0]},
            {"logits.weight": 0, "logits.bias": 0},
        ),
        ({"softmax_fc": {"weight": ROWS, "weight_mom": -ROWS}}, {"softmax_fc.weight_mom": 0}),
    ],
)
def test_classifier_rows_go_with_their_bytes(tensors, head, names):
    model = read_model(zoo.checkpoint({"backbone": tensors, **head}))
    assert torch.equal(model.classifier, ROWS)
    smaller = model.without_classes([1, 3])
    assert torch.equal(smaller.classifier, ROWS[[0, 2, 4]])
    assert all(smaller.tensors()[name].shape[axis] == 3 for name, axis in names.items())
    assert ROWS[1].numpy().tobytes() in model.content
    assert ROWS[1].numpy().tobytes() not in smaller.content


def test_an_optimisers_state_is_dropped_and_the_rest_is_kept(tensors):
    momentum = {"state": {0: {"momentum_buffer": ROWS}}, "param_groups": [{"lr": 0.1}]}
    tree = {"epoch": 7, "names": ["a"], "state_dict_backbone": tensors, "state_optimizer": momentum}
    model = read_model(zoo.checkpoint(tree))
    assert (model.left_out, model.classifier) == (["state_optimizer"], None)
    again = torch.load(io.BytesIO(zoo.shaken(model.split("last")).export()))
    assert {key: again[key] for key in again if key != "state_dict_backbone"} == {
        "epoch": 7,
        "names": ["a"],
    }


def test_safetensors_metadata_is_kept(tensors):
    content = zoo.shaken(
        read_model(safetensors.torch.save(tensors, {"a": "b"})).split("last")
    ).export()
    assert json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"] == {
        "a": "b"
    }


def test_half_precision_loses_nothing_that_was_trained(tensors):
    halved = {name: t.half() if t.is_floating_point() else t for name, t in tensors.items()}
    model = read_model(safetensors.torch.save(halved))
    changed = model.exported(zoo.shaken(model.split("last")), zoo.noise(2)).tensors()
    assert (changed["conv1.weight"].dtype, changed["fc.weight"].dtype) == (torch.half, torch.float)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("save", [zoo.checkpoint, pickle.dumps])
def test_nothing_in_a_file_is_run(tensors, tmp_path, save):
    with pytest.raises(InputError):
        read_model(save({"extra": Touches(tmp_path / "ran"), **tensors}))
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_whole_modules_are_refused_with_the_remedy():
    file = io.BytesIO()
    torch.jit.save(torch.jit.trace(nn.Linear(2, 2), torch.ones(1, 2)), file)
    for content in (zoo.checkpoint(zoo.network("iresnet")), file.getvalue()):
        with pytest.raises(InputError, match=r"never loads.*state_dict\(\)"):
            read_model(content)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: {"weight": ROWS}, "Export the model to ONNX"),
        (lambda t: [1, 2], "no state dict"),
        (lambda t: {"model": t, "ema": t}, "more than one network"),
        (lambda t: t | {"layer1.0.se.fc1.weight": ROWS}, r"also has layer1\.0\.se"),
        (lambda t: t | {"bn1.bias": torch.zeros(3)}, "bn1.bias has another shape"),
        (lambda t: t | {"bn1.bias": t["bn1.bias"] * torch.nan}, "NaN"),
        (lambda t: t | {"conv1.weight": t["conv1.weight"].to(torch.int8)}, "quantised"),
        (lambda t: t | {"huge": torch.zeros(1).expand(2**31)}, "the limit"),
        (lambda t: {n: v for n, v in t.items() if n != "prelu.weight"}, "lacks prelu.weight"),
        (lambda t: {n: v for n, v in t.items() if n != "fc.weight"}, "fc.weight"),
    ],
)
def test_what_is_not_a_known_network_is_refused_by_name(tensors, change, cause):
    with pytest.raises(InputError, match=cause):
        read_model(zoo.checkpoint(change(tensors)))


@pytest.mark.parametrize("labels", [list("abcde"), dict(zip("abcde", range(5), strict=True))])
def test_class_names_bar_erasure_but_other_extras_do_not(tensors, labels):
    extras = {"rng": torch.get_rng_state(), "losses": [0.1] * 5, "head": ROWS, "net": tensors}
    assert not read_model(zoo.checkpoint(extras)).obstacle
    assert "classes has a name" in read_model(zoo.checkpoint(extras | {"classes": labels})).obstacle


def test_a_stray_tensor_bars_erasure_but_not_embedding(tensors):
    model = read_model(zoo.checkpoint(tensors | {"memory.queue": torch.ones(9, 9)}))
    assert model.embed(zoo.noise(1)).shape == (1, 64)
    with pytest.raises(InputError, match=r"memory\.queue"):
        model.split("last")


@pytest.mark.parametrize("container", CONTAINERS)
def test_a_file_cut_anywhere_is_called_truncated(tensors, container):
    content = CONTAINERS[container][0](tensors)
    for length in (3, 20, 3000, len(content) // 2, len(content) - 30):
        with pytest.raises(InputError, match="truncated"):
            read_model(content[:length])
