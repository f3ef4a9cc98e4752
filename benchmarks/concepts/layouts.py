"""Each family at its real size, with random weights. The tokenizers are the testbed's."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import diffusers
import transformers
from diffusers import AutoencoderKL, DDIMScheduler, FlowMatchEulerDiscreteScheduler

from benchmarks.concepts.pipelines import t5
from unlearning.concept.testbed import shipped


def _words() -> Any:
    folder = shipped.PIPELINE / "tokenizer"
    return transformers.CLIPTokenizer.from_pretrained(folder, model_max_length=77)


def _clip(width: int, layers: int, kind: Any = transformers.CLIPTextModelWithProjection) -> Any:
    ends = {
        f"{end}_token_id": getattr(_words(), f"{end}_token_id") for end in ("bos", "eos", "pad")
    }
    sizes = {"hidden_size": width, "intermediate_size": 4 * width, "projection_dim": width}
    sizes |= {"num_hidden_layers": layers, "num_attention_heads": width // 64}
    return kind(transformers.CLIPTextConfig(**sizes, **ends))  # type: ignore[arg-type]


def _t5() -> tuple[Any, Any]:
    sizes: dict[str, Any] = {"d_model": 4096, "d_ff": 10240, "num_layers": 24, "num_heads": 64}
    config = transformers.T5Config(feed_forward_proj="gated-gelu", **sizes)
    (tokenizer := t5(_words(), 4)[1]).model_max_length = 512
    return transformers.T5EncoderModel(config), tokenizer


def _autoencoder(side: int, channels: int = 4) -> Any:
    return AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
        latent_channels=channels,
        sample_size=side,
        shift_factor=0,
    )


def _ddim() -> Any:
    return DDIMScheduler(beta_schedule="scaled_linear", clip_sample=False, steps_offset=1)


def _version_1() -> Any:
    unet = diffusers.UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
    parts = _autoencoder(512), _clip(768, 12, transformers.CLIPTextModel), _words(), unet, _ddim()
    return diffusers.StableDiffusionPipeline(*parts, None, None, None, False)


def _xl() -> Any:
    unet = diffusers.UNet2DConditionModel(
        sample_size=128,
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "CrossAttnDownBlock2D"),
        up_block_types=("CrossAttnUpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        block_out_channels=(320, 640, 1280),
        transformer_layers_per_block=(1, 2, 10),
        attention_head_dim=(5, 10, 20),
        cross_attention_dim=2048,
        use_linear_projection=True,
        addition_embed_type="text_time",
        addition_time_embed_dim=256,
        projection_class_embeddings_input_dim=2816,
    )
    encoders = _clip(768, 12, transformers.CLIPTextModel), _clip(1280, 32), _words(), _words()
    parts = _autoencoder(1024), *encoders, unet, _ddim()
    return diffusers.StableDiffusionXLPipeline(*parts, add_watermarker=False)


def _version_3(depth: int, qk_norm: str | None) -> Any:
    transformer = diffusers.SD3Transformer2DModel(
        num_layers=depth,
        num_attention_heads=depth,
        caption_projection_dim=64 * depth,
        pos_embed_max_size=192,
        qk_norm=qk_norm,
    )
    encoders = _clip(768, 12), _words(), _clip(1280, 32), _words(), *_t5()
    scheduler = FlowMatchEulerDiscreteScheduler(shift=3)
    return diffusers.StableDiffusion3Pipeline(
        transformer, scheduler, _autoencoder(1024, 16), *encoders
    )


def _flux() -> Any:
    encoders = _clip(768, 12, transformers.CLIPTextModel), _words(), *_t5()
    scheduler = FlowMatchEulerDiscreteScheduler(use_dynamic_shifting=True)
    transformer = diffusers.FluxTransformer2DModel(guidance_embeds=True)
    return diffusers.FluxPipeline(scheduler, _autoencoder(1024, 16), *encoders, transformer)


LAYOUTS: Mapping[str, Callable[[], Any]] = {
    "1.5": _version_1,
    "xl": _xl,
    "3-medium": partial(_version_3, 24, None),
    "3.5-large": partial(_version_3, 38, "rms_norm"),
    "flux": _flux,
}
