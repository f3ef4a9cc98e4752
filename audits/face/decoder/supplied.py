"""A decoder trained elsewhere: a diffusers folder of `unet`, `scheduler` and perhaps `vae`.

The U-Net attends to one token, the embedding at unit length. Only safetensors are read.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from diffusers.models.autoencoders.autoencoder_kl import AutoencoderKL
from diffusers.models.unets.unet_2d_condition import UNet2DConditionModel
from diffusers.schedulers.scheduling_ddim import DDIMScheduler
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional

from audits.face.decoder.base import Decoder, resized
from unlearning.devices import best_device, exact_convolutions
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels
from unlearning.files import MEGABYTE, read_input
from unlearning.onnx_file import MAX_BYTES, first_line
from unlearning.readers.encodings import decode_text

_WEIGHTS = "diffusion_pytorch_model.safetensors"
_PREDICTIONS = ("epsilon", "v_prediction")


class SuppliedDecoder(Decoder):
    def __init__(self, folder: Path) -> None:
        self._hash, self._device, self.pool = hashlib.sha256(), best_device().name, None
        try:
            schedule = self._config(folder / "scheduler" / "scheduler_config.json")
            self._prediction = schedule.get("prediction_type", "epsilon")
            if self._prediction not in _PREDICTIONS:
                raise InputError(f"A decoder predicts {' or '.join(_PREDICTIONS)}.")
            self._unet = self._network(UNet2DConditionModel, folder / "unet")
            has_vae = (folder / "vae").exists()
            self._vae = self._network(AutoencoderKL, folder / "vae") if has_vae else None
            self.scheduler = DDIMScheduler.from_config(
                schedule, prediction_type="epsilon", clip_sample=False
            )
            config = self._unet.config
            self.dimension = config.encoder_hid_dim or config.cross_attention_dim
            self.latent_shape = (config.in_channels, config.sample_size, config.sample_size)
            blank = torch.zeros(1, *self.latent_shape)
            noise = self.predict_noise(blank, torch.tensor([0]), torch.ones(1, self.dimension))
            if not (noise.isfinite().all() and self.scheduler.alphas_cumprod.isfinite().all()):
                raise InputError(f"The decoder {folder} gives NaN or infinity.")
            _, colours, self._side, _ = self.decode(blank).shape
        except InputError:
            raise
        except (AttributeError, LookupError, RuntimeError, TypeError, ValueError) as error:
            raise InputError(f"The decoder {folder} cannot be run: {first_line(error)}") from None
        if colours != 3:
            raise InputError(f"The decoder {folder} draws no RGB pictures. Is its vae missing?")
        self.sha256 = self._hash.hexdigest()

    @torch.no_grad()
    @exact_convolutions()
    def encode(self, crops: Pixels) -> Tensor:
        pictures = resized(crops, self._side)
        if self._vae is None:
            return pictures
        latents: Tensor = self._vae.encode(pictures.to(self._device)).latent_dist.mode().cpu()
        return latents * float(self._vae.config.scaling_factor)

    @torch.no_grad()
    @exact_convolutions()
    def decode(self, latents: Tensor) -> Tensor:
        if self._vae is None:
            return latents
        scaled = latents.to(self._device) / self._vae.config.scaling_factor
        pictures: Tensor = self._vae.decode(scaled).sample
        return pictures.cpu()

    @torch.no_grad()
    @exact_convolutions()
    def predict_noise(self, noisy: Tensor, timesteps: Tensor, embeddings: Tensor) -> Tensor:
        tokens = functional.normalize(embeddings, dim=1)[:, None]
        inputs = (tensor.to(self._device) for tensor in (noisy, timesteps, tokens))
        predicted: Tensor = self._unet(*inputs).sample.cpu()
        if self._prediction == "epsilon":
            return predicted
        signal: Tensor = self.scheduler.alphas_cumprod[timesteps].view(-1, 1, 1, 1)
        return signal.sqrt() * predicted + (1 - signal).sqrt() * noisy

    def _read(self, path: Path, limit: int) -> bytes:
        content = read_input(path, what="decoder's file", limit=limit)
        self._hash.update(hashlib.sha256(content).digest())
        return content

    def _config(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(decode_text(self._read(path, MEGABYTE), path)))
        except (TypeError, ValueError):
            raise InputError(f"{path} is not a JSON object.") from None

    def _network(self, kind: Any, folder: Path) -> Any:
        config, content = (
            self._config(folder / "config.json"),
            self._read(folder / _WEIGHTS, MAX_BYTES),
        )
        try:
            weights = safetensors.torch.load(content)
        except SafetensorError:
            raise InputError(f"{folder / _WEIGHTS} is truncated or damaged.") from None
        network = kind.from_config(config)
        network.load_state_dict(weights)
        return network.to(self._device).eval()
