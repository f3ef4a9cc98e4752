import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import nn
from torch.nn import functional

from audits.face.audit import audit_face
from tests import zoo
from tests.support import insightface
from unlearning.errors import InputError
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model, read_model
from unlearning.face.networks import iresnet
from unlearning.face.people import crops_of
from unlearning.face.profile import parse_profile

pytestmark = pytest.mark.slow


class Viewed(nn.Module):
    """Reads the batch's size at run time, and returns a unit vector and its length."""

    def __init__(self, channels_last=False):
        super().__init__()
        *body, _flatten, self.fc, self.features = zoo.network("iresnet")
        self.body, self.channels_last = nn.Sequential(*body), channels_last

    def forward(self, x):
        hidden = self.body(x.permute(0, 3, 1, 2) if self.channels_last else x)
        embedding = self.features(self.fc(hidden.reshape(x.size(0), -1)))
        return functional.normalize(embedding), embedding.norm(dim=1)


class Normalising(nn.Module):
    def __init__(self, normalise):
        super().__init__()
        self.normalise, self.network = normalise, zoo.network("mobilefacenet")

    def forward(self, x):
        return self.network(self.normalise(x))


@pytest.mark.parametrize(
    "normalise",
    [
        lambda x: (x - 127.5) * (1 / 127.5),
        lambda x: x / 127.5 - 1,
        lambda x: (x / 255 - torch.full((1, 3, 1, 1), 0.5)) / 0.5,
        lambda x: (x - 0.5) * 2,
    ],
)
def test_a_graph_that_normalises_its_own_input_is_not_normalised_twice(normalise, tmp_path):
    crops, embedded = np.random.default_rng(0).integers(256, size=(2, 112, 112, 3), dtype="u1"), []
    for name, first in (("own.onnx", normalise), ("plain.onnx", nn.Identity())):
        network, blank = Normalising(first).eval(), torch.zeros(1, 3, 112, 112)
        torch.onnx.export(network, (blank,), tmp_path / name, dynamo=False)
        embedded.append(load_model(tmp_path / name).embed(crops))
    assert (
        np.abs(embedded[0] - embedded[1]).max() < 0.01 * np.abs(np.diff(embedded[1], axis=0)).max()
    )


EXPORTS = {
    "opset 9": ("iresnet", {"opset_version": 9}),
    "opset 11, batch of 1": ("iresnet", {"opset_version": 11, "batch": 1}),
    "unfolded": ("iresnet", {"opset_version": 13, "do_constant_folding": False}),
    "112x96": ("iresnet 112x96", {"size": (112, 96), "opset_version": 20}),
    "mobilefacenet": ("mobilefacenet", {"keep_initializers_as_inputs": True}),
    "resnet at 160": ("resnet", {"size": (160, 160)}),
    "viewed, opset 9": (Viewed, {"opset_version": 9}),
    "viewed, batch of 4": (Viewed, {"batch": 4}),
    "dynamo, viewed": (Viewed, {"dynamo": True}),
    "dynamo, batch of 1": ("mobilefacenet", {"dynamo": True, "batch": 1}),
    "dynamo, unoptimised": ("resnet", {"dynamo": True, "optimize": False, "opset_version": 23}),
}


@pytest.fixture(scope="module", params=[*EXPORTS, "mxnet", "mxnet, opset 25"])
def saved(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("onnx") / "model.onnx"
    if request.param.startswith("mxnet"):
        onnx.save(zoo.from_mxnet(9 if request.param == "mxnet" else 25), path)
        return path
    source, options = EXPORTS[request.param]
    return zoo.export(source() if callable(source) else zoo.network(source), path, **options)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return zoo.export(zoo.network("iresnet"), tmp_path_factory.mktemp("plain") / "model.onnx")


def natively(path, crops):
    """As InsightFace prepares pixels, with none of our code."""
    session = onnxruntime.InferenceSession(path)
    (given,) = session.get_inputs()
    raw = given.name == "data"
    pixels = crops.transpose(0, 3, 1, 2).astype(np.float32) if raw else zoo.levels(crops).numpy()
    batch = given.shape[0] if isinstance(given.shape[0], int) else 1
    return np.array([session.run(None, {given.name: np.stack([p] * batch)})[0][0] for p in pixels])


def structure(content):
    graph = onnx.load_from_string(content).graph
    tensors = [(tensor.name, tensor.dims, tensor.data_type) for tensor in graph.initializer]
    return list(graph.node), list(graph.input), list(graph.output), tensors


@pytest.mark.thorough
@pytest.mark.parametrize("layers", ["last", "late", "all"])
def test_the_same_graph_comes_back_and_computes_what_was_trained(saved, layers, tmp_path):
    model = load_model(saved)
    crops = zoo.noise(3, (model.crop_shape.height, model.crop_shape.width))
    before = natively(saved, crops)
    assert np.abs(model.embed(crops) - before).max() < 1e-4

    network = model.split(layers)
    assert network.export() == model.content
    trained = zoo.shaken(network)(network.activations(crops))
    trained.sum().backward()
    assert all(weight.grad.any() for weight in network.parameters())

    (tmp_path / "new.onnx").write_bytes(content := network.export())
    after = natively(tmp_path / "new.onnx", crops)
    assert np.abs(after - trained.detach().numpy()).max() < 1e-4 < np.abs(after - before).max() / 10
    assert structure(content) == structure(model.content)


def test_deeper_cuts_train_more_and_leave_the_start_alone(saved):
    model = load_model(saved)
    sizes = [sum(map(torch.numel, model.split(n).parameters())) for n in ("last", "late", "all")]
    assert 0 < sizes[0] < sizes[1] < sizes[2]


def test_insightface_loads_the_new_file_and_prepares_pixels_as_we_do(plain, tmp_path):
    onnx.save(zoo.from_mxnet(), tmp_path / "mxnet.onnx")
    for source in (plain, tmp_path / "mxnet.onnx"):
        model, crops = load_model(source), zoo.noise(1)
        (tmp_path / "new.onnx").write_bytes(zoo.shaken(model.split("late")).export())
        theirs = insightface().model_zoo.get_model(str(tmp_path / "new.onnx"))
        ours = load_model(tmp_path / "new.onnx").embed(crops)
        assert np.abs(theirs.get_feat(crops[0, :, :, ::-1].copy()) - ours).max() < 1e-4


def test_tensors_that_the_exporter_merged_stay_as_they_are(tmp_path):
    # Untrained gains and variances are all ones, so one tensor serves as every one of them.
    fresh = nn.Sequential(*iresnet.build((1, 1, 1, 1), width=8, dimension=64).values())
    model, crops = load_model(zoo.export(fresh, tmp_path / "m.onnx")), zoo.noise(2)
    assert "Identity" in {node.op_type for node in structure(model.content)[0]}
    for layers in ("late", "all"):
        network = zoo.shaken(model.split(layers))
        trained = network(network.activations(crops)).detach().numpy()
        assert np.abs(read_model(network.export()).embed(crops) - trained).max() < 1e-4


def test_weights_in_constant_nodes_train_too():
    proto = zoo.from_mxnet()
    constants = [
        helper.make_node("Constant", [], [t.name], value=t) for t in proto.graph.initializer
    ]
    nodes = [*proto.graph.node[:3], *constants, *proto.graph.node[3:]]
    graph = helper.make_graph(nodes, "unsorted", proto.graph.input[:1], proto.graph.output)
    model = read_model(
        helper.make_model(graph, opset_imports=proto.opset_import, ir_version=4).SerializeToString()
    )
    changed = model.exported(zoo.shaken(model.split("last")), zoo.noise(2))
    assert not torch.equal(changed.tensors()["pre_fc1_1"], model.tensors()["pre_fc1_1"])


def test_a_graph_that_only_claims_to_take_any_batch_still_runs(tmp_path):
    proto = onnx.load(zoo.export(Viewed(), tmp_path / "m.onnx", batch=1))
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "None"
    model, crops = read_model(proto.SerializeToString()), zoo.noise(3)
    assert np.abs(model.embed(crops) - natively(tmp_path / "m.onnx", crops)).max() < 1e-4
    assert not model.obstacle


def test_channels_may_come_last(tmp_path):
    module, crops = Viewed(channels_last=True).eval(), zoo.noise(2)
    pixels = zoo.levels(crops).permute(0, 2, 3, 1)
    torch.onnx.export(module, (pixels,), tmp_path / "m.onnx", dynamo=True, verbose=False)
    model = load_model(tmp_path / "m.onnx")
    assert np.abs(model.embed(crops) - module(pixels)[0].detach().numpy()).max() < 1e-4
    assert not model.obstacle


def test_preprocessing_can_be_overridden(plain):
    profile, crops = parse_profile({"mean": "1,2,3", "std": "50", "channels": "bgr"}), zoo.noise(2)
    pixels = (torch.tensor(crops[..., ::-1].copy()) - torch.tensor([1, 2, 3])) / 50
    expected = zoo.network("iresnet")(pixels.permute(0, 3, 1, 2)).detach().numpy()
    model = load_model(plain, profile)
    for layers in ("last", "all"):
        network = model.split(layers)
        for made in (model.embed(crops), network(network.activations(crops)).detach().numpy()):
            np.testing.assert_allclose(made, expected, atol=1e-4 * np.abs(expected).max())
    with pytest.raises(InputError, match="112 high and 112 wide"):
        load_model(plain, parse_profile({"size": "112x96"}))
    with pytest.raises(InputError, match="std"):
        parse_profile({"std": "0"})


def test_dlibs_network_is_the_same_as_onnx(pretrained, as_onnx, faces):
    crops = crops_of(faces[::40])
    moved = as_onnx.embed(crops) - pretrained.embed(crops)
    assert np.abs(moved - moved[0]).max() < 1e-4
    assert as_onnx.crop_shape == pretrained.crop_shape


def quantised(path, out):
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(path, out, op_types_to_quantize=["MatMul", "Gemm"])


def unsupported(path, out):
    proto = onnx.load(path)
    last, name = proto.graph.node[-1], proto.graph.output[0].name
    last.output[0] = "plain"
    proto.graph.node.append(helper.make_node("Asinh", ["plain"], [name]))
    onnx.save(proto, out)


def halved(path, out):
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(path)), out)


def with_classifier(path, out):
    proto = onnx.load(path)
    proto.graph.initializer.append(numpy_helper.from_array(np.ones((40, 128), "f4"), "fc7_weight"))
    onnx.save(proto, out)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("alter", "cause"),
    [
        (quantised, r"quantised \(DynamicQuantizeLinear"),
        (unsupported, "cannot train: Asinh"),
        (halved, "float16"),
        (with_classifier, "fc7_weight"),
    ],
)
def test_what_cannot_be_trained_is_refused_by_name_but_audited(
    as_onnx, faces, tmp_path, alter, cause
):
    (tmp_path / "old.onnx").write_bytes(as_onnx.content)
    alter(tmp_path / "old.onnx", tmp_path / "new.onnx")
    model, stages = load_model(tmp_path / "new.onnx"), []
    with pytest.raises(InputError, match=cause):
        erase_face(model, faces, subjects=["orl-01"], progress=lambda *stage: stages.append(stage))
    assert not stages
    report = audit_face(as_onnx, model, faces[:50], subject="orl-01", policy="strict")
    assert report.findings["unlinked"].result == "fail"
    assert "false-match rate of 0.001" in report.notes[0]


@pytest.mark.parametrize(
    "location", ["../secret", "ABSOLUTE", "link", "sub/../../secret", "..\\secret"]
)
def test_external_data_stays_inside_the_folder(plain, tmp_path, location):
    (folder := tmp_path / "upload").mkdir()
    (folder / "sub").mkdir()
    onnx.save(onnx.load(plain), folder / "m.onnx", save_as_external_data=True, location="weights")
    assert np.array_equal(*(load_model(p).embed(zoo.noise(1)) for p in (folder / "m.onnx", plain)))

    (folder / "weights").rename(tmp_path / "secret")
    (folder / "link").symlink_to(tmp_path / "secret")
    with pytest.raises(InputError, match="'weights' is missing"):
        load_model(folder / "m.onnx")
    proto = onnx.load(folder / "m.onnx", load_external_data=False)
    for entry in (
        e for t in proto.graph.initializer for e in t.external_data if e.key == "location"
    ):
        entry.value = location.replace("ABSOLUTE", str(tmp_path / "secret"))
    (folder / "m.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(InputError, match="outside its folder"):
        load_model(folder / "m.onnx")


def test_bytes_alone_may_name_no_file_however_deep():
    proto = zoo.from_mxnet()
    hidden = TensorProto(name="h", data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    branch = helper.make_graph([helper.make_node("Constant", [], ["h"], value=hidden)], "b", [], [])
    proto.graph.node.append(helper.make_node("If", ["c"], [], then_branch=branch))
    with pytest.raises(InputError, match="another file"):
        read_model(proto.SerializeToString())


def test_a_file_cut_anywhere_is_called_truncated(plain):
    content = plain.read_bytes()
    for length in (1, 2, 30, 5000, len(content) // 2, len(content) - 4, len(content) - 1):
        with pytest.raises(InputError, match="truncated"):
            read_model(content[:length])


@pytest.mark.parametrize("module", [nn.Conv2d(3, 4, 3), nn.Flatten()], ids=["map", "pixels"])
def test_other_kinds_of_model_are_refused(module, tmp_path):
    with pytest.raises(InputError, match="no face recogniser"):
        load_model(zoo.export(module, tmp_path / "m.onnx"))
