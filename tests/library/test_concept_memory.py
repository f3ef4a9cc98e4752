"""A generator is held once, in its own precision, and a change of low rank where no other fits."""

from functools import partial

import pytest
import torch
from safetensors.torch import load_file, save_file

from benchmarks.concepts import full_size
from benchmarks.concepts.meters import Meter, Tracer
from tests import pipelines
from tests.library.test_concept_methods import TARGETS, erased, prediction
from tests.library.test_concept_models import ours
from unlearning import devices
from unlearning.concept import model as models
from unlearning.concept import offloading
from unlearning.concept.erasure import erase_concept
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.methods import loop
from unlearning.concept.model import ConceptModel, Origin
from unlearning.concept.trainables import Weights, rounded
from unlearning.errors import InputError


def saved(folder, family, precision=torch.float32):
    pipelines.untrained(family).to(precision).save_pretrained(folder)
    return folder


@pytest.fixture
def half(monkeypatch):
    """As on a card that computes in bfloat16."""
    for module in (models, offloading):
        monkeypatch.setattr(module, "best_device", lambda: devices.Device("cpu", torch.bfloat16))


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("family", "method", "rank"),
    [
        ("xl", "robust", 0),
        ("noise", "robust", 2),
        ("sd3", "diversified-uce", None),
        ("sd3", "esd", 0),
        ("flux dev", "diversified-robust", 2),
    ],
)
def test_half_precision_stays_so_and_the_file_holds_the_change(
    tmp_path, half, family, method, rank
):
    before = load_pipeline(folder := saved(tmp_path / "model", family, torch.bfloat16))
    model, _ = erased(folder, method, rank=rank)
    parts = (model.denoiser, model.vae, *model.encoders)
    assert {weight.dtype for part in parts for weight in part.parameters()} == {torch.bfloat16}
    save_pipeline(model, tmp_path / "out")
    after = load_pipeline(tmp_path / "out", beside=before)
    assert prediction(after).equal(prediction(model))
    assert not prediction(after).equal(prediction(before))
    assert (after.encoders, after.vae) == (before.encoders, before.vae)


def test_a_part_that_differs_or_has_a_lora_in_it_is_not_shared(tmp_path):
    before = load_pipeline(saved(tmp_path / "model", "noise"))
    save_pipeline(erased(tmp_path / "model", "advunlearn")[0], tmp_path / "out")
    after = load_pipeline(tmp_path / "out", beside=before)
    assert (after.vae is before.vae, after.encoders == before.encoders) == (True, False)
    before.origin.hashes["+house.safetensors"] = "0"
    assert load_pipeline(tmp_path / "model", beside=before).encoders != before.encoders


def test_a_file_of_mixed_precisions_loses_nothing(tmp_path, half):
    (file,) = saved(tmp_path / "model", "noise", torch.float16).glob("unet/*.safetensors")
    tensors = {name: x.clone() for name, x in load_file(file).items()}
    save_file(tensors | {"conv_out.bias": torch.rand(4)}, file)
    save_pipeline(load_pipeline(tmp_path / "model"), tmp_path / "out")
    assert (tmp_path / "out/unet" / file.name).read_bytes() == file.read_bytes()


def test_the_card_holds_one_denoiser_and_esd_sends_the_encoders_off(tmp_path):
    first, second = (load_pipeline(saved(tmp_path / name, "xl")) for name in "ab")
    for model in (first, second):
        ours(model)
        assert offloading.resident["denoiser"] is model.pipeline.unet
    held = []
    erased(tmp_path / "a", "esd", lambda *_: held.append(set(offloading.resident)))
    assert not held[-1] & {"text_encoder", "text_encoder_2"}


def test_the_rank_follows_the_memory_and_what_cannot_fit_is_refused(tmp_path, monkeypatch):
    size = load_pipeline(saved(tmp_path, "noise")).size
    least, whole = (size.memory(has_bfloat16=False, is_whole=each) for each in (False, True))
    for memory, rank in ((whole, 0), (least, 32)):
        monkeypatch.setattr(devices.Device, "memory", memory)
        assert erased(tmp_path, "esd")[1].settings["rank"] == rank
    monkeypatch.setattr(devices.Device, "memory", least - 1)
    with pytest.raises(InputError, match="Use a larger GPU"):
        erase_concept(load_pipeline(tmp_path), TARGETS)


def test_only_a_card_without_room_computes_activations_again(tmp_path, monkeypatch):
    model = load_pipeline(saved(tmp_path, "noise"))
    assert model.denoiser.is_gradient_checkpointing
    model.device = devices.Device("cpu", torch.bfloat16)
    room = model.size.memory(has_bfloat16=True, recomputes=False)
    monkeypatch.setattr(devices.Device, "memory", room)
    whole = Weights(model, list(model.denoiser.parameters()))
    assert model.denoiser.is_gradient_checkpointing
    whole.finish()
    assert not model.denoiser.is_gradient_checkpointing


@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_a_change_of_under_half_a_step_survives_rounding_on_average(precision):
    torch.manual_seed(0)
    weights = (1 + torch.rand(100_000)).to(precision).float()
    change = torch.finfo(precision).eps / 10
    assert (weights + change).to(precision).float().equal(weights)
    kept = (rounded(weights + change, precision) - weights).mean()
    assert kept == pytest.approx(change, rel=0.05)
    assert rounded(weights, precision).float().equal(weights)


def test_retained_prompts_in_parts_give_the_gradient_of_all_at_once(tmp_path, monkeypatch):
    saved(tmp_path, "noise")
    gradients = []

    def note(optimiser):
        gradients.append(torch.cat([p.grad.flatten() for p in optimiser.param_groups[0]["params"]]))

    def trained_already(self, *_):
        trainable = usual(self, "keys-and-values", 0)
        for parameter in trainable.parameters:
            parameter.data += 0.1
        return trainable

    usual = loop.SteppedMethod.of_denoiser
    monkeypatch.setattr(loop.SteppedMethod, "of_denoiser", trained_already)
    monkeypatch.setattr(torch.optim.Adam, "step", note)
    for size in (64, 2):
        monkeypatch.setattr(ConceptModel, "batch_size", size)
        erased(tmp_path, "esd", steps=1, batch_size=5, retain_weight=100)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4 * gradients[0].abs().max())


def test_a_short_run_writes_no_checkpoint(tmp_path):
    erased(saved(tmp_path, "noise"), "esd", checkpoint=tmp_path / "checkpoint")
    assert not (tmp_path / "checkpoint").exists()


def test_whoever_asks_for_a_gpu_and_has_none_gets_an_error(monkeypatch):
    for asked, cause in (("cuda", "A GPU is asked for, and torch cannot"), ("gpu", "cpu or cuda")):
        monkeypatch.setenv("VESTIGE_DEVICE", asked)
        with pytest.raises(InputError, match=cause):
            devices.best_device()


@pytest.mark.thorough
def test_the_benchmark_of_real_sizes_runs():
    def costs(meter, work, count):
        with meter:
            layout = partial(pipelines.untrained, "noise")
            built = [meter.build(layout, torch.float32) for _ in range(count)]
            return work(meter, *(ConceptModel(each, Origin(is_small=True)) for each in built))

    for work, count in ((full_size.request, 1), (full_size.esd, 2)):
        assert min(costs(Meter(), work, count)) > 0
    traced, stock = costs(Tracer(1e10), full_size.drawing, 1)
    assert traced == pytest.approx(stock, rel=0.1)
