"""Untrained pipelines in each family's shape, small enough to erase from in a second."""

import re

import torch
from diffusers import (
    AutoencoderKL,
    DDIMScheduler,
    DiffusionPipeline,
    EulerDiscreteScheduler,
    FlowMatchEulerDiscreteScheduler,
    FluxPipeline,
    FluxTransformer2DModel,
    SD3Transformer2DModel,
    StableDiffusion3Pipeline,
    StableDiffusionPipeline,
    StableDiffusionXLPipeline,
    UNet2DConditionModel,
)
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTextModelWithProjection, CLIPTokenizer

from benchmarks.concepts.pipelines import t5
from unlearning.concept.layout import INDEX
from unlearning.concept.sources import index_of
from unlearning.concept.testbed.shipped import PIPELINE

FAMILIES = ("noise", "v", "xl")
FLOWS = ("sd3", "sd3 without t5", "flux schnell", "flux dev")


def tokenizer():
    return CLIPTokenizer.from_pretrained(PIPELINE / "tokenizer")


def text_config(width):
    words = tokenizer()
    return CLIPTextConfig(
        vocab_size=len(words),
        hidden_size=width,
        intermediate_size=width,
        projection_dim=width,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=words.model_max_length,
        bos_token_id=words.bos_token_id,
        eos_token_id=words.eos_token_id,
        pad_token_id=words.pad_token_id,
    )


def untrained(family):
    torch.manual_seed(0)
    vae = AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        block_out_channels=(8, 8),
        norm_num_groups=4,
        **({"shift_factor": 0.1, "sample_size": 16} if family in FLOWS else {}),
    )
    if family in FLOWS:
        return _flow(family, vae)
    extras = {"cross_attention_dim": 16, "use_linear_projection": family != "noise"}
    if family == "xl":
        extras |= {"cross_attention_dim": 40, "addition_embed_type": "text_time"}
        extras |= {"addition_time_embed_dim": 4, "projection_class_embeddings_input_dim": 48}
    unet = UNet2DConditionModel(
        sample_size=8,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        block_out_channels=(8, 16),
        layers_per_block=1,
        norm_num_groups=4,
        attention_head_dim=2,
        **extras,
    )
    schedule = {"beta_start": 0.00085, "beta_end": 0.012, "beta_schedule": "scaled_linear"}
    schedule |= {
        "steps_offset": 1,
        "prediction_type": "v_prediction" if family == "v" else "epsilon",
    }
    encoder = CLIPTextModel(text_config(16))
    if family == "xl":
        second = CLIPTextModelWithProjection(text_config(24))
        scheduler = EulerDiscreteScheduler(**schedule, timestep_spacing="leading")
        return StableDiffusionXLPipeline(
            vae, encoder, second, tokenizer(), tokenizer(), unet, scheduler, add_watermarker=False
        )
    scheduler = DDIMScheduler(**schedule, clip_sample=False)
    return StableDiffusionPipeline(
        vae, encoder, tokenizer(), unet, scheduler, None, None, None, False
    )


def stock(folder):
    absent = {p: None for p, entry in index_of(folder / INDEX).items() if entry == [None, None]}
    return DiffusionPipeline.from_pretrained(folder, **absent)


def _flow(family, vae):
    sizes = {"num_layers": 2, "attention_head_dim": 8, "num_attention_heads": 2}
    third = (None, None) if "without" in family else t5(tokenizer(), 48)
    if family.startswith("sd3"):
        first, second = (CLIPTextModelWithProjection(text_config(width)) for width in (16, 24))
        sizes |= {"in_channels": 4, "out_channels": 4, "sample_size": 8, "pos_embed_max_size": 8}
        transformer = SD3Transformer2DModel(
            joint_attention_dim=48, caption_projection_dim=16, pooled_projection_dim=40, **sizes
        )
        scheduler = FlowMatchEulerDiscreteScheduler(shift=3)
        return StableDiffusion3Pipeline(
            transformer, scheduler, vae, first, tokenizer(), second, tokenizer(), *third
        )
    is_dev = family.endswith("dev")
    sizes |= {"in_channels": 16, "num_single_layers": 1, "axes_dims_rope": (2, 2, 4)}
    transformer = FluxTransformer2DModel(
        joint_attention_dim=48, pooled_projection_dim=16, guidance_embeds=is_dev, **sizes
    )
    scheduler = FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=is_dev)
    return FluxPipeline(
        scheduler, vae, CLIPTextModel(text_config(16)), tokenizer(), *third, transformer
    )


def as_checkpoint(pipeline):
    """Its tensors under the names of a single file. One that predicts v is laid out as 2.x is."""
    unet, vae = pipeline.unet.state_dict().items(), pipeline.vae.state_dict().items()
    tensors = {f"model.diffusion_model.{_unet_name(n)}": t for n, t in unet}
    tensors |= {f"first_stage_model.{_vae_name(n)}": t for n, t in vae}
    if second := getattr(pipeline, "text_encoder_2", None):
        tensors |= _as_open_clip(second, "conditioner.embedders.1.model.")
    if pipeline.scheduler.config.prediction_type == "v_prediction":
        return tensors | _as_open_clip(pipeline.text_encoder, "cond_stage_model.model.")
    prefix = "conditioner.embedders.0" if second else "cond_stage_model"
    texts = _plain(pipeline.text_encoder).items()
    return tensors | {f"{prefix}.transformer.text_model.{n}": t for n, t in texts}


def _plain(encoder):
    return {n.removeprefix("text_model."): t for n, t in encoder.state_dict().items()}


def _as_open_clip(encoder, prefix):
    plain, tensors = _plain(encoder), {}
    for name, tensor in plain.items():
        if "q_proj" in name:
            whole = [plain[name.replace("q_proj", f"{part}_proj")] for part in "qkv"]
            tensors[name.replace("q_proj.", "in_proj_")] = torch.cat(whole)
        elif name == "text_projection.weight":
            tensors["text_projection"] = tensor.T.contiguous()
        elif not re.search("[kv]_proj", name):
            tensors[name] = tensor
    rules = (
        ("embeddings.position_embedding.weight", "positional_embedding"),
        *(("^embeddings.", ""), ("final_layer_norm", "ln_final"), ("layer_norm", "ln_")),
        *(("encoder.layers", "transformer.resblocks"), ("self_attn", "attn")),
        *(("fc1", "c_fc"), ("fc2", "c_proj")),
    )
    return {prefix + _renamed(name, *rules): tensor for name, tensor in tensors.items()}


def _renamed(name, *rules):
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def _unet_name(name):
    inner = {"norm1": "in_layers.0", "conv1": "in_layers.2", "norm2": "out_layers.0"}
    inner |= {"conv2": "out_layers.3", "time_emb_proj": "emb_layers.1"}
    inner |= {"conv_shortcut": "skip_connection"}
    return _renamed(
        name,
        (r"(resnets\.\d\.)(\w+)", lambda m: m[1] + inner[m[2]]),
        (r"^time_embedding.linear_(\d)", lambda m: f"time_embed.{2 * int(m[1]) - 2}"),
        (r"^add_embedding.linear_(\d)", lambda m: f"label_emb.0.{2 * int(m[1]) - 2}"),
        *(("^conv_in", "input_blocks.0.0"), ("^conv_norm_out", "out.0"), ("^conv_out", "out.2")),
        ("^down_blocks.0.downsamplers.0.conv", "input_blocks.2.0.op"),
        ("^up_blocks.0.upsamplers.0", "output_blocks.1.1"),
        (r"^down_blocks.(\d).(\w+).0", lambda m: f"input_blocks.{2 * int(m[1]) + 1}.{_slot(m[2])}"),
        (
            r"^up_blocks.(\d).(\w+).(\d)",
            lambda m: f"output_blocks.{2 * int(m[1]) + int(m[3])}.{_slot(m[2])}",
        ),
        (r"^mid_block.(\w+).(\d)", lambda m: f"middle_block.{2 * int(m[2]) + _slot(m[1])}"),
    )


def _slot(kind):
    return int(kind == "attentions")


def _vae_name(name):
    return _renamed(
        name,
        *(("conv_norm_out", "norm_out"), ("conv_shortcut", "nin_shortcut")),
        (r"mid_block.resnets.(\d)", lambda m: f"mid.block_{int(m[1]) + 1}"),
        *(("mid_block.attentions.0", "mid.attn_1"), ("group_norm", "norm")),
        *(("to_out.0", "proj_out"), (r"\.to_(\w)\.", r".\1."), (r"samplers\.0", "sample")),
        *(("down_blocks", "down"), (r"up_blocks.(\d)", lambda m: f"up.{1 - int(m[1])}")),
        ("resnets", "block"),
    )
