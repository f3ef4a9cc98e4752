"""Looking inside each format."""

import numpy as np
import pytest

from tests import zoo
from unlearning.face.formats import load_model, read_model
from unlearning.face.formats.state_file import new_file
from unlearning.face.formats.taps import spread_out
from unlearning.face.networks.stages import named_tensors
from unlearning.face.people import crops_of


def assert_same_inside(first, second, crops):
    depths = spread_out(first.depths())
    ours, theirs = first.observe(crops, depths), second.observe(crops, depths)
    assert len(depths) >= 4
    for model, seen in ((first, ours), (second, theirs)):
        np.testing.assert_allclose(seen.embeddings, model.embed(crops), atol=1e-4)
    for depth in depths[:-1]:
        np.testing.assert_allclose(ours.inner[depth], theirs.inner[depth], atol=1e-3)
    assert len(theirs.inner[depths[-1]]) == len(crops)


def test_dlibs_file_and_its_folded_export_are_read_at_the_same_places(pretrained, as_onnx, faces):
    assert_same_inside(pretrained, as_onnx, crops_of(faces[:3]))


@pytest.mark.parametrize("options", [{}, {"batch": 2}, {"dynamo": True}])
def test_so_are_a_state_dict_and_its_exports(tmp_path, options):
    state = read_model(new_file(named_tensors(zoo.stages("iresnet"))))
    exported = load_model(zoo.export(zoo.network("iresnet"), tmp_path / "m.onnx", **options))
    assert_same_inside(state, exported, zoo.noise(3))


def test_a_tap_that_a_model_lacks_is_left_out(as_onnx, pretrained, faces):
    for model in (as_onnx, pretrained):
        assert list(model.observe(crops_of(faces[:1]), [2, 29, 99]).inner) == [29]


def test_a_model_for_one_photo_at_a_time_is_read_too():
    model = read_model(zoo.from_mxnet().SerializeToString())
    seen = model.observe(zoo.noise(3), model.depths())
    assert [rows.shape for rows in seen.inner.values()] == [(3, 8), (3, 8), (3, 16), (3, 512)]
