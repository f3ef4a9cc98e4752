"""Each family loads as it is served, draws what diffusers draws, and nothing else is let in."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from diffusers import DDIMScheduler, DiffusionPipeline
from diffusers.utils import convert_state_dict_to_diffusers
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import save_file

from tests import pipelines
from unlearning.concept.contexts import LEVELS, Context, Kind, Side, built_in
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.concept.sampling import Sampler, draw
from unlearning.concept.targets import read_prompts, target_for
from unlearning.errors import InputError

PROMPT = "a photo of Ilsa Varnwick waving"


@pytest.fixture(params=pipelines.FAMILIES)
def folder(request, tmp_path):
    pipelines.untrained(request.param).save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def ours(model, prompt=PROMPT):
    return draw(model, [prompt], [7], Sampler(4, 3))[0].astype(int)


def stock(pipeline, prompt=PROMPT):
    pipeline.scheduler = DDIMScheduler.from_config(
        pipeline.scheduler.config, set_alpha_to_one=True, clip_sample=False
    )
    asked = {"num_inference_steps": 4, "guidance_scale": 3, "output_type": "np"}
    (image,) = pipeline(prompt, generator=torch.Generator().manual_seed(7), **asked).images
    return (255 * image).round().astype(int)


def test_it_draws_what_stock_diffusers_draws(folder):
    model, theirs = load_pipeline(folder), stock(DiffusionPipeline.from_pretrained(folder))
    assert np.abs(ours(model) - theirs).max() <= 1
    assert np.abs(ours(model, "a tree") - theirs).max() > 1


@pytest.mark.parametrize("family", pipelines.FLOWS)
def test_a_transformer_draws_what_stock_diffusers_draws(tmp_path, family):
    pipelines.untrained(family).save_pretrained(tmp_path)
    model, served = load_pipeline(tmp_path), pipelines.stock(tmp_path)
    sampler = replace(Sampler.usual(model), steps=4)
    asked = {"num_inference_steps": 4, "output_type": "np", "height": 16, "width": 16}
    if "without" not in family:
        asked["max_sequence_length"] = model.readers[-1].length
    (image,) = served(PROMPT, generator=torch.Generator().manual_seed(7), **asked).images
    same, other = draw(model, [PROMPT, "a tree"], [7, 7], sampler) - (255 * image).round()
    assert np.abs(same).max() <= 1 < np.abs(other).max()


@pytest.mark.parametrize("family", [*pipelines.FAMILIES, *pipelines.FLOWS])
def test_a_learned_word_that_is_a_real_one_reads_as_it(family):
    model, context = ConceptModel(pipelines.untrained(family)), Context("a photo of {} waving")
    words = ["Ilsa Varnwick", "somebody"]
    learned = model.encode_learned([context] * 2, list(map(model.word, words)))
    typed = model.encode(list(map(context.of, words)))
    assert torch.allclose(learned.hidden, typed.hidden, atol=1e-5)
    assert torch.allclose(learned.pooled, typed.pooled, atol=1e-5)


@pytest.mark.parametrize("family", ["noise", "v", "sd3", "flux dev"])
def test_a_perfect_prediction_gives_back_the_picture_and_its_noise(family):
    noising, (clean, noise) = (
        ConceptModel(pipelines.untrained(family)).schedule,
        torch.randn(2, 3, 4, 8, 8),
    )
    times = noising.at(torch.tensor([0, 0.5, 1]))
    latents, output = noising.noised(clean, noise, times)
    found = noising.clean_and_noise(output, latents, times)
    assert torch.allclose(torch.stack(found), torch.stack([clean, noise]), atol=1e-4)
    assert (latents[0] - clean[0]).norm() < 0.1 * (latents[2] - clean[2]).norm()


def test_a_transformer_takes_a_lora_and_keeps_the_vocabulary_of_t5(tmp_path):
    (served := pipelines.untrained("flux dev")).save_pretrained(folder := tmp_path / "model")
    (folder / "tokenizer_2/spiece.model").write_bytes(b"read by older servers")
    served.transformer.add_adapter(
        LoraConfig(r=2, lora_alpha=2, target_modules=["to_v"], init_lora_weights=False)
    )
    served.save_lora_weights(tmp_path, get_peft_model_state_dict(served.transformer))
    lora = tmp_path / "pytorch_lora_weights.safetensors"
    save_pipeline(load_pipeline(folder, loras={lora: 1}), out := tmp_path / "out")

    merged = ours(load_pipeline(out))
    assert np.abs(merged - ours(ConceptModel(served))).max() <= 1
    assert np.abs(merged - ours(load_pipeline(folder))).max() > 1
    for name in ("tokenizer_2/spiece.model", "text_encoder_2/model.safetensors"):
        assert (out / name).read_bytes() == (folder / name).read_bytes()
    with pytest.raises(InputError, match="Learned tokens can be merged into"):
        load_pipeline(folder, tokens=[lora])


def test_loras_and_learned_tokens_are_merged_in_and_written_out(folder, tmp_path):
    served = DiffusionPipeline.from_pretrained(folder)
    served.unet.add_adapter(
        LoraConfig(r=2, lora_alpha=2, target_modules=["to_v"], init_lora_weights=False)
    )
    lora = convert_state_dict_to_diffusers(get_peft_model_state_dict(served.unet))
    save_file(
        {f"unet.{name}": tensor for name, tensor in lora.items()}, tmp_path / "lora.safetensors"
    )
    token = {"emb_params": torch.randn(2, 16)}
    if hasattr(served, "text_encoder_2"):
        token = {"clip_l": torch.randn(2, 16), "clip_g": torch.randn(2, 24)}
    save_file(token, tmp_path / "zed.safetensors")

    model = load_pipeline(
        folder, loras={tmp_path / "lora.safetensors": 1}, tokens=[tmp_path / "zed.safetensors"]
    )
    assert (
        np.abs(ours(model) - stock(served)).max()
        <= 1
        < np.abs(ours(model) - ours(load_pipeline(folder))).max()
    )
    assert {"+lora.safetensors", "+zed.safetensors", "unet", "vae"} <= set(model.origin.hashes)
    assert (model.origin.learned_tokens, len(model.readers[0].word_ids("zed"))) == (["zed"], 2)
    save_pipeline(model, tmp_path / "out")
    written = DiffusionPipeline.from_pretrained(tmp_path / "out")
    assert np.abs(ours(model, "a photo of zed") - stock(written, "a photo of zed")).max() <= 1
    assert load_pipeline(tmp_path / "out").origin.learned_tokens == ["zed"]


def test_a_single_file_draws_as_its_folder_does(tmp_path):
    (pipeline := pipelines.untrained("noise")).save_pretrained(tmp_path / "model")
    save_file(pipelines.as_checkpoint(pipeline), tmp_path / "model.safetensors")
    expected = ours(load_pipeline(tmp_path / "model"))
    for weights in (tmp_path / "model").rglob("*.safetensors"):
        weights.unlink()
    single = load_pipeline(tmp_path / "model.safetensors", config=tmp_path / "model")
    assert (ours(single) == expected).all()


def test_other_families_pickles_and_foreign_code_are_refused_by_name(tmp_path):
    pipelines.untrained("noise").save_pretrained(whole := tmp_path / "whole")

    def changed(name, **entries):
        index = shutil.copytree(whole, tmp_path / name) / "model_index.json"
        index.write_text(json.dumps(json.loads(index.read_text()) | entries))
        return index.parent

    weights = next((changed("pickled") / "unet").glob("*.safetensors"))
    weights.rename(weights.with_suffix(".bin"))
    next((changed("cut") / "vae").glob("*.safetensors")).write_bytes(b"\x08" + bytes(9))
    save_file({"double_blocks.0.weight": torch.ones(1)}, tmp_path / "flux.safetensors")
    (tmp_path / "old.ckpt").write_bytes(b"pickle")
    for source, cause in {
        changed("pixart", _class_name="PixArtSigmaPipeline"): "is a PixArtSigmaPipeline",
        changed("code", unet=["my_unet", "MyUNet"]): "unet needs code of its own",
        tmp_path / "pickled": "holds no safetensors",
        tmp_path / "cut": "cannot be opened",
        tmp_path / "flux.safetensors": "checkpoint of FLUX",
        tmp_path / "old.ckpt": "can run code",
        tmp_path / "missing": "does not exist",
        tmp_path: "no diffusers folder",
    }.items():
        with pytest.raises(InputError, match=cause):
            load_pipeline(source)
    with pytest.raises(InputError, match="no LoRA for this model|cannot be opened"):  # noqa: RUF043
        load_pipeline(whole, loras={tmp_path / "flux.safetensors": 1})


@pytest.mark.parametrize("kind", Kind)
def test_the_audit_s_contexts_are_never_the_erasure_s(kind):
    erasure, audit = (
        {context.text for level in LEVELS for context in built_in(kind, level, side, 10**6)}
        for side in Side
    )
    assert len(audit) > 100
    assert not erasure & audit


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("p.txt", "\ufeff# Ours\r\n Zoë  waving\r\n\r\nthe baker\r\nthe baker".encode()),
        ("p.txt", "Zoë waving\nthe baker\n".encode("utf-16")),
        ("p.csv", "case_number;Prompt\n1;Zoë waving\n2;the baker\n".encode("utf-16")),
    ],
)
def test_a_file_gives_contexts_and_descriptions_however_it_was_saved(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    pipelines.untrained("noise").save_pretrained(tmp_path / "model")
    prompts = read_prompts(tmp_path / name)
    target = target_for(load_pipeline(tmp_path / "model"), "Zoë", Side.AUDIT, prompts=prompts)
    assert ([c.text for c in target.contexts], target.descriptions) == (
        ["{} waving"],
        ("the baker",),
    )
