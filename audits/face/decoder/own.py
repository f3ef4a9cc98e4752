"""A decoder that Vestige trained: one safetensors file, with its record in the header."""

import hashlib
import json

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor
from torch.nn import functional

from audits.face.decoder.base import Decoder, resized
from audits.face.decoder.denoiser import Denoiser, new_scheduler
from audits.face.decoder.settings import DecoderRecord, DecoderSettings, parse_decoder_settings
from unlearning.devices import best_device, exact_convolutions
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels

_RECORD = "vestige"
_GUIDANCE = 1.5


class OwnDecoder(Decoder):
    # At full strength, the starting noise drowns the identity in a small decoder's faces.
    temperature = 0.4

    def __init__(self, content: bytes) -> None:
        self.content, self.sha256 = content, hashlib.sha256(content).hexdigest()
        try:
            weights = safetensors.torch.load(content)
            header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
            self.record = DecoderRecord.model_validate_json(header["__metadata__"][_RECORD])
            settings = parse_decoder_settings(self.record.settings.model_dump())
            self._network = Denoiser(self.record.dimension, settings).eval()
            self._network.load_state_dict(weights)
        except (SafetensorError, KeyError, RuntimeError, ValueError):
            raise InputError(
                "The file is damaged, or is not a decoder that this release reads. "
                "'vestige train decoder' makes one."
            ) from None
        if not all(weight.isfinite().all() for weight in weights.values()):
            raise InputError("The decoder's weights hold NaN or infinity.")
        self.dimension, self.pool = self.record.dimension, self.record.pool
        self.scheduler = new_scheduler()
        cells = settings.side // settings.patch
        self.latent_shape = (settings.patch**2, cells, cells)
        self._device = best_device().name
        self._network.to(self._device)

    @classmethod
    def saved(cls, network: Denoiser, record: DecoderRecord) -> "OwnDecoder":
        weights = {name: value.cpu().contiguous() for name, value in network.state_dict().items()}
        return cls(safetensors.torch.save(weights, {_RECORD: record.model_dump_json()}))

    def encode(self, crops: Pixels) -> Tensor:
        settings = self.record.settings
        return functional.pixel_unshuffle(grey_faces(crops, settings), settings.patch)

    def decode(self, latents: Tensor) -> Tensor:
        return functional.pixel_shuffle(latents, self.record.settings.patch)

    def predict_noise(self, noisy: Tensor, timesteps: Tensor, embeddings: Tensor) -> Tensor:
        with torch.no_grad(), exact_convolutions():
            inputs = (tensor.to(self._device) for tensor in (noisy, timesteps, embeddings))
            noise: Tensor = self._network(*inputs)[0]
        return noise.cpu()

    def guided_noise(self, noisy: Tensor, timesteps: Tensor, embeddings: Tensor) -> Tensor:
        """Away from what the average face would give."""
        own, nobody = (
            self.predict_noise(noisy, timesteps, condition)
            for condition in (embeddings, self._network.centre.expand_as(embeddings))
        )
        return nobody + _GUIDANCE * (own - nobody)


def grey_faces(crops: Pixels, settings: DecoderSettings) -> Tensor:
    return resized(crops, settings.side).mean(dim=1, keepdim=True)
