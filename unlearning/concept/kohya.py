"""Merge the layers of a LoRA in Kohya's format that diffusers would drop or cannot read.

Those are the text encoders', and Stable Diffusion 3's. A layer's name there is its path, with
underscores for dots.
"""

from typing import Any

import torch
from torch import Tensor

from unlearning.concept.stored_tensors import CLIP_PREFIX, Tensors

# T5 is the third to Kohya, even where it is the pipeline's second.
_PREFIXES = {
    "text_encoder": ("te", "te1"),
    "text_encoder_2": ("te2", "te3"),
    "text_encoder_3": ("te3",),
    "transformer": ("transformer",),
}
# From Stability's names to those of diffusers. One matrix may hold the rows of several.
_IN_A_BLOCK = {
    "x_block_attn_qkv": "attn.to_q attn.to_k attn.to_v",
    "x_block_attn_proj": "attn.to_out.0",
    "x_block_attn2_qkv": "attn2.to_q attn2.to_k attn2.to_v",
    "x_block_attn2_proj": "attn2.to_out.0",
    "x_block_mlp_fc1": "ff.net.0.proj",
    "x_block_mlp_fc2": "ff.net.2",
    "x_block_adaLN_modulation_1": "norm1.linear",
    "context_block_attn_qkv": "attn.add_q_proj attn.add_k_proj attn.add_v_proj",
    "context_block_attn_proj": "attn.to_add_out",
    "context_block_mlp_fc1": "ff_context.net.0.proj",
    "context_block_mlp_fc2": "ff_context.net.2",
    "context_block_adaLN_modulation_1": "norm1_context.linear",
}
_OUTSIDE_THE_BLOCKS = {
    "x_embedder_proj": "pos_embed.proj",
    "context_embedder": "context_embedder",
    "t_embedder_mlp_0": "time_text_embed.timestep_embedder.linear_1",
    "t_embedder_mlp_2": "time_text_embed.timestep_embedder.linear_2",
    "y_embedder_mlp_0": "time_text_embed.text_embedder.linear_1",
    "y_embedder_mlp_2": "time_text_embed.text_embedder.linear_2",
    "final_layer_adaLN_modulation_1": "norm_out.linear",
    "final_layer_linear": "proj_out",
}


@torch.no_grad()
def merge_named_layers(pipeline: Any, tensors: Tensors, scale: float) -> Tensors:
    """Gives the tensors that it did not merge."""
    rest = dict(tensors)
    for name, rows in _layers(pipeline).items():
        if {f"{name}.lora_down.weight", f"{name}.lora_up.weight"} <= rest.keys():
            down, up = (rest.pop(f"{name}.lora_{way}.weight").float() for way in ("down", "up"))
            strength = scale * float(rest.pop(f"{name}.alpha", len(down))) / len(down)
            changes = (up.flatten(1) @ down.flatten(1)).split([len(some) for some in rows])
            for some, change in zip(rows, changes, strict=True):
                some.copy_(some + strength * change.view_as(some))
    return rest


def _layers(pipeline: Any) -> dict[str, list[Tensor]]:
    """By Kohya's name, the model's weights that make up that layer's rows, in their order."""
    layers = dict[str, list[Tensor]]()
    for part, prefixes in _PREFIXES.items():
        for path, weight in _weights(getattr(pipeline, part, None)).items():
            # transformers 4 has one more level in CLIP.
            for whole in (path, CLIP_PREFIX + path):
                layers |= {f"lora_{p}_{whole}".replace(".", "_"): [weight] for p in prefixes}
    if type(pipeline).__name__ == "StableDiffusion3Pipeline":
        layers |= _of_stable_diffusion_3(pipeline.transformer)
    return layers


def _of_stable_diffusion_3(transformer: Any) -> dict[str, list[Tensor]]:
    weights, count = _weights(transformer), len(transformer.transformer_blocks)
    paths = {name: [path] for name, path in _OUTSIDE_THE_BLOCKS.items()} | {
        f"joint_blocks_{n}_{name}": [f"transformer_blocks.{n}.{path}" for path in own.split()]
        for n in range(count)
        for name, own in _IN_A_BLOCK.items()
    }
    # In these two, diffusers has the scale before the shift.
    swapped = "norm_out.linear", f"transformer_blocks.{count - 1}.norm1_context.linear"
    return {
        f"lora_unet_{name}": [
            rows for path in own for rows in weights[path].chunk(1 + (path in swapped))[::-1]
        ]
        for name, own in paths.items()
        if own[0] in weights
    }


def _weights(part: Any) -> Tensors:
    named = part.named_parameters() if part is not None else ()
    return {name.removesuffix(".weight"): weight for name, weight in named if weight.ndim > 1}
