"""A model that embeds pictures and words alike, such as CLIP or SigLIP.

It compares pictures with each other and with their prompts, and chooses between the concept and
what may stand in for it.
"""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from transformers import AutoModel, AutoProcessor

from audits.concept.judges.base import Concept, Detector, Hits, Judge
from audits.concept.judges.networks import AT_ONCE, loading, pretrained
from unlearning.concept.contexts import Kind, phrases
from unlearning.errors import InputError
from unlearning.face.arrays import Pixels, Vectors, unit
from unlearning.progress import chunks

USUAL_MODEL = "google/siglip-base-patch16-224"


class ClipJudge(Judge):
    name = "An image-text model"

    def __init__(self, source: str = USUAL_MODEL) -> None:
        self._network = pretrained(AutoModel, source)
        if not all(hasattr(self._network, f"get_{of}_features") for of in ("image", "text")):
            raise InputError(f"{source} does not embed both pictures and words, as CLIP does.")
        with loading(source):
            self._prepare = AutoProcessor.from_pretrained(source, trust_remote_code=False)
        self.name = f"{self.name} ({self._network.config.model_type})"
        # Each measure asks for the same pictures, from before the erasure and after it.
        self._embedded = lru_cache(2)(self._embed)

    def detector(self, concept: Concept) -> Detector | None:
        """Not for a person: that it knows their name does not show that it knows their face.

        Nor for explicit content, which it may take for whatever else the picture shows.
        """
        if concept.kind in (Kind.PERSON, Kind.EXPLICIT):
            return None
        frame = "a painting in the style of" if concept.kind is Kind.STYLE else "a picture of"
        rivals = [concept.name, concept.kind.anchor, *phrases("general")]
        texts = self._texts([f"{frame} {words}" for words in rivals])

        def sees(pictures: Pixels) -> Hits:
            return np.asarray((self.features(pictures) @ texts.T).argmax(axis=1) == 0)

        return sees

    def features(self, pictures: Pixels) -> Vectors:
        return self._embedded(pictures.tobytes(), pictures.shape)

    def _embed(self, pixels: bytes, shape: tuple[int, ...]) -> Vectors:
        pictures = np.frombuffer(pixels, np.uint8).reshape(shape).copy()
        given = (
            self._prepare(images=list(some), return_tensors="pt")
            for some in chunks(pictures, AT_ONCE)
        )
        rows = [self._network.get_image_features(**some).pooler_output for some in given]
        return unit(torch.cat(rows).float().numpy())

    def agreement(self, pictures: Pixels, prompts: Sequence[str]) -> Vectors:
        """Beyond that with any everyday prompt, since each model's cosines have another zero."""
        texts = self._texts(prompts) - self._of_any_prompt
        return np.asarray((self.features(pictures) * texts).sum(axis=1))

    @cached_property
    def _of_any_prompt(self) -> Vectors:
        return np.asarray(self._texts([f"a photo of {x}" for x in phrases("general")]).mean(axis=0))

    def _texts(self, prompts: Sequence[str]) -> Vectors:
        # SigLIP reads its last token, so it must be padded as it was in training.
        length = self._network.config.text_config.max_position_embeddings
        padded = {"padding": "max_length", "max_length": length, "truncation": True}
        tokens = self._prepare(text=list(prompts), return_tensors="pt", **padded)
        return unit(self._network.get_text_features(**tokens).pooler_output.float().numpy())
