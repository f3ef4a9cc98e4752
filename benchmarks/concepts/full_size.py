"""Time UCE, and a step of ESD, on untrained networks of Stable Diffusion 1.4's size."""

import argparse
import resource
import time

from diffusers import AutoencoderKL, DDIMScheduler, StableDiffusionPipeline, UNet2DConditionModel
from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

from unlearning.concept.erasure import erase_concept
from unlearning.concept.model import ConceptModel
from unlearning.concept.targets import Target
from unlearning.concept.testbed import cast, shipped


def _untrained() -> ConceptModel:
    """The words are the testbed's, and the decoder, which neither method runs, is small."""
    tokenizer = CLIPTokenizer.from_pretrained(shipped.PIPELINE / "tokenizer", model_max_length=77)
    ends = {f"{e}_token_id": getattr(tokenizer, f"{e}_token_id") for e in ("bos", "eos", "pad")}
    sizes = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12}
    encoder = CLIPTextModel(CLIPTextConfig(**sizes, **ends))  # type: ignore[arg-type]
    unet = UNet2DConditionModel(sample_size=64, cross_attention_dim=768)
    scheduler = DDIMScheduler(beta_schedule="scaled_linear", clip_sample=False, steps_offset=1)
    parts = (AutoencoderKL(), encoder, tokenizer, unet, scheduler)
    return ConceptModel(StableDiffusionPipeline(*parts, None, None, None, False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("method", choices=["uce", "diversified-uce", "esd"])
    method, model = parser.parse_args().method, _untrained()
    words = [member.name.split() for member in cast.everybody() if member.face]
    names = sorted({f"{first} {last}" for first, _ in words for _, last in words})
    count, settings = (1, {"steps": 1, "sampling_steps": 2}) if method == "esd" else (100, {})
    started = time.perf_counter()
    erase_concept(model, [Target(name) for name in names[:count]], method=method, settings=settings)
    print(
        f"{model.denoiser.num_parameters():,} parameters in the UNet. {count} concepts in "
        f"{time.perf_counter() - started:.1f} s. "
        f"At most {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB."
    )


if __name__ == "__main__":
    main()
