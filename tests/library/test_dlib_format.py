import random

import dlib
import numpy as np
import pytest
import torch

from unlearning.errors import DivergedError, InputError
from unlearning.face.formats import dlib_file, load_model, read_model
from unlearning.face.people import crops_of


@pytest.fixture
def crops(faces):
    colour = np.random.default_rng(0).integers(256, size=(1, 150, 150, 3), dtype=np.uint8)
    return np.concatenate([crops_of(faces[::100]), colour])


def test_torch_agrees_with_dlib(pretrained, crops):
    assert np.abs(pretrained.embed(crops) - pretrained.embed_natively(crops)).max() < 1e-4


@pytest.mark.parametrize("layers", ["last", "late", "all"])
def test_a_round_trip_changes_no_byte(pretrained, layers):
    network = pretrained.split(layers)
    assert network.export() == pretrained.content


@pytest.mark.parametrize("layers", ["last", "late", "all"])
def test_dlib_computes_what_the_changed_network_does(pretrained, crops, layers, tmp_path):
    network, generator = pretrained.split(layers), torch.Generator().manual_seed(0)
    with torch.no_grad():
        for weight in network.tail.parameters():
            weight *= 1 + 0.05 * torch.randn(weight.shape, generator=generator)
        expected = network.tail(network.activations(crops)).numpy()
    (tmp_path / "new.dat").write_bytes(network.export())

    recogniser = dlib.face_recognition_model_v1(str(tmp_path / "new.dat"))
    assert np.abs(np.array(recogniser.compute_face_descriptor(list(crops))) - expected).max() < 1e-4
    assert np.abs(pretrained.embed(crops) - expected).max() > 1e-3


def test_weights_that_are_not_finite_are_never_written(pretrained):
    network = pretrained.split("last")
    next(network.tail.parameters()).data[0] = torch.nan
    with pytest.raises(DivergedError):
        network.export()


def test_a_file_cut_anywhere_is_called_truncated(pretrained):
    size = len(pretrained.content)
    for length in [5, 100, 340, size - 1, *random.Random(0).sample(range(size), 25)]:
        with pytest.raises(InputError, match="truncated"):
            read_model(pretrained.content[:length])


@pytest.mark.slow
def test_damage_between_the_weights_is_refused_or_harmless(pretrained, crops):
    generator, refused, expected = random.Random(0), 0, pretrained.embed(crops[:1])
    layers = [layer for layer in dlib_file.parse(pretrained.content).layers if layer.size]
    for layer in generator.sample(layers, 40):
        content = bytearray(pretrained.content)
        content[layer.offset + 4 * layer.size + generator.randrange(60)] ^= 0xFF
        try:
            assert np.array_equal(read_model(bytes(content)).embed(crops[:1]), expected)
        except InputError:
            refused += 1
    assert refused


def test_another_stride_is_refused(pretrained):
    first = dlib_file.parse(pretrained.content).layers[0]
    content = bytearray(pretrained.content)
    stride = first.offset + 4 * first.size + 7
    assert content[stride] == 2
    content[stride] = 1
    with pytest.raises(InputError, match="layers differ"):
        read_model(bytes(content))


def test_bytes_hidden_after_the_network_are_refused(pretrained):
    with pytest.raises(InputError, match="bytes follow"):
        read_model(pretrained.content + b"a template")


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"some text", "unknown format"), (None, "not exist")]
)
def test_other_files_are_refused_by_name(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "model.dat").write_bytes(content)
    with pytest.raises(InputError, match=rf"model\.dat.*{cause}"):
        load_model(tmp_path / "model.dat")
