"""Every tensor of a LoRA is merged, or the file is refused."""

import pytest
import torch
from diffusers.loaders.single_file_utils import convert_sd3_transformer_checkpoint_to_diffusers
from peft import LoraConfig, get_peft_model_state_dict
from safetensors.torch import save_file

from tests import pipelines
from unlearning.concept.loading import load_pipeline
from unlearning.errors import InputError

RANK, ALPHA, SCALE = 2, 3, 0.5
CLIP, T5 = "encoder.layers.0.self_attn.q_proj", "encoder.block.1.layer.0.SelfAttention.v"


def kohya(name, outputs, *inputs):
    """Its tensors, and the change that they stand for."""
    down, up = torch.randn(RANK, *inputs), torch.randn(outputs, RANK, *[1] * (len(inputs) - 1))
    tensors = {"lora_down.weight": down, "lora_up.weight": up, "alpha": torch.tensor(1.0 * ALPHA)}
    change = SCALE * ALPHA / RANK * (up.flatten(1) @ down.flatten(1)).view(outputs, *inputs)
    return {f"lora_{name.replace('.', '_')}.{key}": x for key, x in tensors.items()}, change


def changes(folder, family, tensors):
    """By part and name."""
    pipelines.untrained(family).save_pretrained(folder / "model")
    save_file(tensors, lora := folder / "house.safetensors")
    before, after = (
        {
            f"{part}.{name}".replace("text_model.", ""): weight
            for part, module in load_pipeline(
                folder / "model", loras=loras
            ).pipeline.components.items()
            if isinstance(module, torch.nn.Module)
            for name, weight in module.named_parameters()
        }
        for loras in ({}, {lora: SCALE})
    )
    return {name: after[name] - x for name, x in before.items() if not after[name].equal(x)}


def test_kohyas_lora_changes_both_of_fluxs_encoders_and_its_transformer(tmp_path):
    made = {
        f"text_encoder.{CLIP}.weight": kohya(f"te1.text_model.{CLIP}", 16, 16),
        f"text_encoder_2.{T5}.weight": kohya(f"te3.{T5}", 48, 48),
        "transformer.transformer_blocks.0.attn.to_out.0.weight": kohya(
            "unet.double_blocks.0.img_attn.proj", 16, 16
        ),
    }
    tensors = {name: x for own, _ in made.values() for name, x in own.items()}
    wanted = {name: change for name, (_, change) in made.items()}
    torch.testing.assert_close(changes(tmp_path, "flux dev", tensors), wanted)


def test_the_text_encoders_part_of_a_lora_by_diffusers_is_merged_into_flux(tmp_path):
    trained, tensors = pipelines.untrained("flux dev"), {}
    for part, layer in (("transformer", "to_v"), ("text_encoder", "q_proj")):
        config = LoraConfig(r=2, lora_alpha=2, target_modules=[layer], init_lora_weights=False)
        (module := getattr(trained, part)).add_adapter(config)
        tensors |= {f"{part}.{name}": x for name, x in get_peft_model_state_dict(module).items()}
    down, up = (tensors[f"text_encoder.{CLIP}.lora_{way}.weight"] for way in "AB")
    changed = changes(tmp_path, "flux dev", tensors)
    torch.testing.assert_close(changed[f"text_encoder.{CLIP}.weight"], SCALE * up @ down)
    assert len(changed) == len(tensors) / 2


def test_kohyas_lora_changes_stable_diffusion_3_as_diffusers_would_read_the_sum(tmp_path):
    layers = {"x_embedder.proj": (16, 4, 2, 2), "context_embedder": (16, 48)}
    layers |= {"t_embedder.mlp.0": (16, 256), "y_embedder.mlp.0": (16, 40)}
    layers |= dict.fromkeys(
        ("t_embedder.mlp.2", "y_embedder.mlp.2", "final_layer.linear"), (16, 16)
    )
    layers["final_layer.adaLN_modulation.1"] = 32, 16
    for block in ("0.x", "0.context", "1.x", "1.context"):
        own = {"attn.qkv": (48, 16), "adaLN_modulation.1": (32, 16)}
        if block != "1.context":
            own |= {"attn.proj": (16, 16), "mlp.fc1": (64, 16), "mlp.fc2": (16, 64)}
            own["adaLN_modulation.1"] = 96, 16
        layers |= {f"joint_blocks.{block}_block.{name}": shape for name, shape in own.items()}
    tensors, checkpoint = {}, {"pos_embed": torch.zeros(1)}
    for name, shape in layers.items():
        own, checkpoint[f"{name}.weight"] = kohya(f"unet.{name}", *shape)
        tensors, checkpoint[f"{name}.bias"] = tensors | own, torch.zeros(shape[0])
    converted = convert_sd3_transformer_checkpoint_to_diffusers(checkpoint)
    wanted = {f"transformer.{name}": x for name, x in converted.items() if x.any()}
    own, wanted[f"text_encoder_2.{CLIP}.weight"] = kohya(f"te2.text_model.{CLIP}", 24, 24)
    torch.testing.assert_close(changes(tmp_path, "sd3", tensors | own), wanted)


def in_pefts_words(name, width):
    return {
        f"{name}.lora_A.weight": torch.ones(2, width),
        f"{name}.lora_B.weight": torch.ones(width, 2),
    }


@pytest.mark.parametrize(
    ("family", "stray"),
    [
        ("sd3 without t5", kohya(f"te3.{T5}", 48, 48)[0]),
        ("flux dev", in_pefts_words(f"text_encoder_2.{T5}", 48)),
        ("flux dev", in_pefts_words("transformer.transformer_blocks.7.attn.to_v", 16)),
        ("flux dev", in_pefts_words("vae.decoder.mid_block.attentions.0.to_q", 8)),
        ("flux dev", {"transformer.transformer_blocks.0.attn.norm_q.weight": torch.ones(8)}),
        ("sd3", {"lora_unet_context_embedder.diff_b": torch.ones(16)}),
        ("sd3", {"lora_unet_context_embedder.lora_down.weight": torch.ones(2, 48)}),
    ],
)
def test_a_file_with_a_tensor_that_would_be_left_out_is_refused_by_name(tmp_path, family, stray):
    sound = in_pefts_words("transformer.transformer_blocks.0.attn.to_v", 16)
    assert len(changes(tmp_path, family, sound)) == 1
    with pytest.raises(InputError, match=r"house\.safetensors (is refused|cannot be opened)"):
        changes(tmp_path, family, sound | stray)
