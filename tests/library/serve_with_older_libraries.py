"""Run under transformers 4 and diffusers 0.35, and draw with each pipeline."""

import sys
from pathlib import Path

import numpy as np
import torch
import transformers
from diffusers import DDIMScheduler, DiffusionPipeline, StableDiffusionPipeline

assert transformers.__version__.startswith("4.")
prompt, *folders = sys.argv[1:]
for folder in map(Path, folders):
    if (file := folder / "checkpoint.safetensors").exists():
        pipeline = StableDiffusionPipeline.from_single_file(str(file), config=str(folder))
    else:
        pipeline = DiffusionPipeline.from_pretrained(folder)
    pipeline.scheduler = DDIMScheduler.from_config(
        pipeline.scheduler.config, set_alpha_to_one=True, clip_sample=False
    )
    asked = {"num_inference_steps": 4, "guidance_scale": 3, "output_type": "np"}
    (image,) = pipeline(prompt, generator=torch.Generator().manual_seed(7), **asked).images
    np.save(f"{folder}.npy", (255 * image).round())
