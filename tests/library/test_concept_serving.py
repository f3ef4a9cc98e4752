"""What is erased is what the owner serves, and what is handed back is as it came."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
import torch
from diffusers import DiffusionPipeline, EDMEulerScheduler
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import load_file, save_file

from tests import pipelines
from tests.library.test_concept_models import ours, stock
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.errors import InputError
from vestige.cli.main import main

OLDER = Path(sys.prefix, "older")


def served(folder, family="noise", **options):
    """As transformers 4 wrote it."""
    pipeline = pipelines.untrained(family)
    if options.get("variant"):
        pipeline.to(torch.float16)
    pipeline.save_pretrained(folder, **options)
    for file in folder.glob("text_encoder/*.safetensors"):
        tensors = {f"text_model.{name}": t.clone() for name, t in load_file(file).items()}
        save_file(tensors, file, {"format": "pt"})
    for index in folder.glob("text_encoder/*.index*.json"):
        index.write_text(
            index.read_text()
            .replace('    "e', '    "text_model.e')
            .replace('    "f', '    "text_model.f')
        )
    for words in folder.glob("tokenizer*"):
        pipeline.tokenizer.backend_tokenizer.model.save(str(words))
        (words / "tokenizer.json").unlink()
    return folder


def single_file(tmp_path, family="noise", precision=torch.float32, **more):
    tensors = pipelines.as_checkpoint(pipelines.untrained(family)).items()
    save_file(
        {name: tensor.to(precision) for name, tensor in tensors} | more,
        file := tmp_path / "served.safetensors",
        {"format": "pt", "ss_tag_frequency": "Ilsa Varnwick"},
    )
    return file, served(tmp_path / "config", family)


def changed(model, *parts):
    torch.manual_seed(1)
    for part in parts or (model.denoiser, *model.encoders):
        for parameter in part.parameters():
            parameter += 0.02 * torch.randn_like(parameter)
    return model


def files_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def shapes_in(file):
    return {name: (tensor.shape, tensor.dtype) for name, tensor in load_file(file).items()}


@pytest.mark.parametrize("is_dora", [False, True])
def test_a_lora_is_merged_at_the_strength_at_which_diffusers_runs_it(tmp_path, is_dora):
    trained = DiffusionPipeline.from_pretrained(folder := served(tmp_path / "model"))
    config = LoraConfig(r=4, lora_alpha=16, target_modules=["to_v"], use_dora=is_dora)
    trained.unet.add_adapter(config)
    for name, parameter in trained.unet.named_parameters():
        parameter.data += 0.1 * torch.randn_like(parameter) * ("lora_" in name)
    trained.save_lora_weights(
        tmp_path,
        get_peft_model_state_dict(trained.unet),
        weight_name="house.safetensors",
        unet_lora_adapter_metadata=config.to_dict(),
    )
    (theirs := DiffusionPipeline.from_pretrained(folder)).load_lora_weights(
        tmp_path, weight_name="house.safetensors"
    )
    lora = (tmp_path / "house.safetensors").rename(tmp_path / "house.sft")
    merged = ours(load_pipeline(folder, loras={lora: 1}))
    assert np.abs(merged - stock(theirs)).max() <= 1
    assert np.abs(merged - stock(trained)).max() <= 1
    assert np.abs(merged - ours(load_pipeline(folder, loras={lora: 0.25}))).max() > 1

    for name, cause in (("lora_unet_x.dora_scale", "is a DoRA"), ("unet.gone.lora_A.weight", "")):
        save_file(load_file(lora) | {name: torch.ones(4, 8)}, other := tmp_path / "o.safetensors")
        with pytest.raises(InputError, match=cause or "fits no layer|cannot be opened"):
            load_pipeline(folder, loras={other: 1})


@pytest.mark.parametrize("options", [{}, {"variant": "fp16"}, {"max_shard_size": "40KB"}])
def test_a_folder_comes_back_with_only_the_erased_part_changed(tmp_path, options):
    folder, out = served(tmp_path / "model", **options), tmp_path / "out"
    (folder / "safety_checker").mkdir()
    (folder / "safety_checker" / "pytorch_model.bin").write_bytes(b"Never opened")
    index = json.loads((folder / "model_index.json").read_text())
    index["safety_checker"] = ["stable_diffusion", "StableDiffusionSafetyChecker"]
    (folder / "model_index.json").write_text(json.dumps(index))
    before = files_in(folder)
    weights = next(folder.glob("unet/*.safetensors"))
    strays = ["sample.png", "whole.safetensors", "unet/diffusion_pytorch_model.non_ema.safetensors"]
    strays += ["unet/diffusion_pytorch_model.fp16.safetensors"] * ("variant" not in options)
    for stray in strays:
        shutil.copy(weights, folder / stray)

    model = load_pipeline(folder)
    save_pipeline(changed(model, model.denoiser), out)
    after = files_in(out)
    assert after.keys() == before.keys()
    different = {name for name in after if after[name] != before[name]}
    assert different == {f"unet/{file.name}" for file in out.glob("unet/*.safetensors")}
    assert all(shapes_in(out / name) == shapes_in(folder / name) for name in different)
    assert np.abs(ours(load_pipeline(out)) - ours(model)).max() <= 1


@pytest.mark.parametrize("family", pipelines.FAMILIES)
def test_a_single_file_comes_back_as_one(tmp_path, family):
    old_unet = {"model_ema.decay": torch.ones(1)}
    file, config = single_file(tmp_path, family, torch.float16, **old_unet)
    before, model = file.read_bytes(), changed(load_pipeline(file, config=config))
    save_pipeline(model, out := tmp_path / "out.safetensors", single_file=True)
    assert shapes_in(out).items() == shapes_in(file).items() - {
        ("model_ema.decay", ((1,), torch.float32))
    }
    assert (b"Varnwick" in out.read_bytes(), file.read_bytes() == before) == (False, True)
    save_pipeline(model, tmp_path / "folder")
    for again in (load_pipeline(out, config=config), load_pipeline(tmp_path / "folder")):
        for theirs, own in zip(
            (again.denoiser, *again.encoders), (model.denoiser, *model.encoders), strict=True
        ):
            expected = {name: tensor.half().float() for name, tensor in own.state_dict().items()}
            torch.testing.assert_close(theirs.state_dict(), expected, rtol=0, atol=0)


def test_the_command_writes_a_single_file_or_refuses_before_it_erases(tmp_path, capsys):
    file, config = single_file(tmp_path)
    erase = f"erase concept --concept Ilsa --single-file --out {tmp_path}/out.safetensors".split()
    for model, method, cause in (
        (config, "uce", "came as a single"),
        (file, "receler", "no place"),
    ):
        assert main([*erase, f"--model={model}", f"--config={config}", f"--method={method}"]) == 2
        assert cause in capsys.readouterr().err
    assert main([*erase, f"--model={file}", f"--config={config}", "--method=uce"]) == 0
    before, after = load_file(file), load_file(tmp_path / "out.safetensors")
    different = {name for name in before if not torch.equal(before[name], after[name])}
    assert {name.partition("attn2.")[2] for name in different} == {"to_k.weight", "to_v.weight"}


def test_a_noise_schedule_is_read_rightly_or_refused_by_name(tmp_path):
    marks = {"v_pred": torch.tensor([]), "ztsnr": torch.tensor([])}
    file, config = single_file(tmp_path, **marks)
    model = load_pipeline(file, config=config)
    save_pipeline(model, tmp_path / "folder")
    save_pipeline(model, out := tmp_path / "out.safetensors", single_file=True)
    for each in (model, load_pipeline(tmp_path / "folder"), load_pipeline(out, config=config)):
        assert each.schedule.scheduler.config.prediction_type == "v_prediction"
        assert each.schedule.scheduler.alphas_cumprod[-1] == 0

    EDMEulerScheduler().save_pretrained(config / "scheduler")
    index = config / "model_index.json"
    index.write_text(index.read_text().replace("DDIMScheduler", "EDMEulerScheduler"))
    with pytest.raises(InputError, match="EDMEulerScheduler has a noise schedule"):
        load_pipeline(config)
    with pytest.raises(InputError, match="an EDM noise schedule"):
        load_pipeline(single_file(tmp_path, edm_mean=torch.ones(4))[0])
    with pytest.raises(InputError, match=r"2\.x, and does not say.*As its config"):
        load_pipeline(single_file(tmp_path, "v")[0])


def test_a_text_encoder_with_tensors_missing_is_refused(tmp_path):
    file = served(tmp_path) / "text_encoder" / "model.safetensors"
    save_file({name: t.clone() for name, t in load_file(file).items() if "fc1" not in name}, file)
    with pytest.raises(InputError, match="text_encoder lacks 4 of its tensors"):
        load_pipeline(tmp_path)


@pytest.mark.parametrize("options", [{}, {"variant": "fp16"}, {"max_shard_size": "40KB"}])
def test_a_name_on_the_hub_brings_one_copy_of_the_weights(tmp_path, monkeypatch, options):
    hub, cache = served(tmp_path / "hub", **options), tmp_path / "cache"
    wanted = files_in(hub).keys()
    for name in ("diffusion_pytorch_model.bin", "diffusion_pytorch_model.non_ema.safetensors"):
        (hub / "unet" / name).write_bytes(b"Not to be fetched")

    def download(name, allow_patterns):
        names = huggingface_hub.utils.filter_repo_objects(
            files_in(hub), allow_patterns=allow_patterns
        )
        for each in names:
            (cache / each).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(hub / each, cache / each)
        return cache

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda _, name: hub / name)
    assert (ours(load_pipeline("owner/model")) == ours(load_pipeline(hub))).all()
    assert files_in(cache).keys() == wanted


@pytest.mark.slow
@pytest.mark.skipif(not OLDER.exists(), reason="make test-slow installs the older libraries")
def test_what_is_handed_back_draws_the_same_under_transformers_4(tmp_path):
    file, config = single_file(tmp_path)
    save_file({"emb_params": torch.randn(2, 16)}, token := tmp_path / "zed.safetensors")
    models = {
        "folder": load_pipeline(config),
        "with-a-token": load_pipeline(config, tokens=[token]),
        "xl": load_pipeline(served(tmp_path / "xl-before", "xl")),
        "from-a-file": load_pipeline(file, config=config, tokens=[token]),
        "single": load_pipeline(file, config=config),
    }
    for name, model in models.items():
        save_pipeline(changed(model), tmp_path / name, single_file=name == "single")
    script, prompt = Path(__file__).with_name("serve_with_older_libraries.py"), "a photo of zed"
    ran = subprocess.run(
        [sys.executable, script, prompt, *(tmp_path / name for name in models)],
        env=os.environ | {"PYTHONPATH": str(OLDER), "HF_HUB_OFFLINE": "1"},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr[-3000:]
    for name, model in models.items():
        for each in (model, load_pipeline(tmp_path / name)):
            assert np.abs(np.load(tmp_path / f"{name}.npy") - ours(each, prompt)).max() <= 1, name
