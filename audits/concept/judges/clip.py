"""CLIP: CLIP-i and CLIP-t, and a choice between the concept and what may stand in for it."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import CLIPModel, CLIPTokenizer

from audits.concept.judges.base import Concept, Hits, Judge, Sees
from audits.concept.judges.networks import batches, pretrained
from unlearning.concept.contexts import Kind, phrases
from unlearning.face.arrays import Pixels, Vectors, unit

_MEAN, _SPREAD = (0.481, 0.458, 0.408), (0.269, 0.261, 0.276)


class ClipJudge(Judge):
    name = "CLIP"

    def __init__(self, source: str) -> None:
        self._network = pretrained(CLIPModel, source)
        self._tokenizer = CLIPTokenizer.from_pretrained(source)

    def detector(self, concept: Concept) -> Sees | None:
        """Not for a person: that it knows their name does not show that it knows their face."""
        frame = "a painting in the style of" if concept.kind is Kind.STYLE else "a picture of"
        rivals = [concept.name, concept.kind.anchor, *phrases("general")]
        texts = self._texts([f"{frame} {words}" for words in rivals])

        def sees(pictures: Pixels) -> Hits:
            return np.asarray((self.features(pictures) @ texts.T).argmax(axis=1) == 0)

        return None if concept.kind is Kind.PERSON else sees

    def features(self, pictures: Pixels) -> Vectors:
        network, side = self._network, self._network.config.vision_config.image_size
        pooled = [
            network.vision_model(b).pooler_output for b in batches(pictures, side, _MEAN, _SPREAD)
        ]
        return unit(network.visual_projection(torch.cat(pooled)).numpy())

    def agreement(self, pictures: Pixels, prompts: Sequence[str]) -> Vectors:
        return np.asarray((self.features(pictures) * self._texts(prompts)).sum(axis=1))

    def _texts(self, prompts: Sequence[str]) -> Vectors:
        tokens = self._tokenizer(list(prompts), padding=True, truncation=True, return_tensors="pt")
        pooled = self._network.text_model(**tokens).pooler_output
        return unit(self._network.text_projection(pooled).numpy())
