"""A descendant of some weights is told from an honest run, and a stale build from a fresh one."""

import pytest
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic

from audits.face import builds
from audits.face.descent import change_of, direction
from audits.findings import Result
from unlearning.face.formats import load_model
from unlearning.face.people import Use
from unlearning.face.training import train_face

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def train(faces):
    def train(start, first):
        people = {f"orl-{number:02}" for number in range(first, 11)}
        photos = [face for face in faces if face.person in people and face.use is Use.TRAIN]
        return train_face(start, photos, settings={"layers": "late", "epochs": 4, "batch_size": 16})

    return train


@pytest.fixture(scope="module")
def old(train, as_onnx):
    return train(as_onnx, 1)


def as_exported(model):
    """As if batch statistics had been folded in, and the weights had decayed."""
    weights = {
        n: w * torch.linspace(0.9, 1.1, len(w)).view(-1, 1, 1, 1)
        for n, w in model.tensors().items()
        if w.dim() == 4
    }
    return model.rewritten(model.with_weights(weights))


@pytest.mark.thorough
def test_only_a_descendant_has_the_old_change(train, as_onnx, old):
    sketch = change_of(as_exported(old), as_onnx, 7)
    assert sum(len(signs) // 2 for signs, _ in sketch.values()) <= 512
    for start, way in ((as_onnx, 0), (old, 1)):
        assert direction(change_of(as_exported(train(start, 2)), as_onnx, 7), sketch) == way
    assert direction(change_of(as_onnx, old, 7), change_of(old, as_onnx, 7)) == -1
    assert direction(change_of(old, as_onnx, 8), sketch) == 0


def test_a_build_of_the_version_before_is_told_though_it_differs_by_little(as_onnx, old, tmp_path):
    ours, theirs = as_onnx.tensors(), old.tensors()
    new = old.rewritten(
        old.with_weights(
            {n: w.lerp(ours[n], 0.2) for n, w in theirs.items() if w.is_floating_point()}
        )
    )
    shift, verdicts = builds.shift_of(new, old, 7), []
    for model in (new, old):
        (tmp_path / "m.onnx").write_bytes(model.content)
        quantize_dynamic(tmp_path / "m.onnx", tmp_path / "q.onnx", weight_type=QuantType.QUInt8)
        build = load_model(tmp_path / "q.onnx")
        assert (
            builds.agreement(build, new, builds.made_up_pictures(new, 0)[:8])
            > builds.LEAST_AGREEMENT
        )
        verdicts.append(builds.verdict(*builds.leaning(build, new, shift, 7)))
    assert verdicts == [Result.PASS, Result.FAIL]
    # As a static int8 build of MobileFaceNet gave, whichever version it was made from.
    assert builds.verdict(4.7, 1.4) is Result.INCONCLUSIVE
