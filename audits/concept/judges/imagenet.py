"""ResNet-50, for an object that is one of ImageNet's classes. It gives ESR-5 and PSR-5."""

import re

import numpy as np
import torch
from transformers import AutoModelForImageClassification

from audits.concept.judges.base import Concept, Detector, Hits, Judge
from audits.concept.judges.networks import IMAGENET_MEAN, IMAGENET_SPREAD, batches, pretrained
from unlearning.concept.contexts import Kind
from unlearning.face.arrays import Pixels

USUAL = "microsoft/resnet-50"
_TOP, _SIDE = 5, 224


class ImageNetJudge(Judge):
    name = "ResNet-50"

    def __init__(self, source: str = USUAL) -> None:
        self._network = pretrained(AutoModelForImageClassification, source)

    def detector(self, concept: Concept) -> Detector | None:
        name = re.sub(r"^(a|an|the) ", "", concept.name.lower())
        labels = self._network.config.id2label.items()
        classes = [number for number, label in labels if name in label.lower().split(", ")]

        def sees(pictures: Pixels) -> Hits:
            logits = [
                self._network(some).logits
                for some in batches(pictures, _SIDE, IMAGENET_MEAN, IMAGENET_SPREAD)
            ]
            return np.asarray(np.isin(torch.cat(logits).topk(_TOP).indices, classes).any(axis=1))

        return sees if classes and concept.kind is Kind.OBJECT else None
