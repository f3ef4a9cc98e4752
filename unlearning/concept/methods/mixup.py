"""Diversified Embedding Mixup: the concept's tokens, blended with a context's before encoding."""

from collections.abc import Sequence
from itertools import cycle, islice

import torch
from torch import Tensor

from unlearning.concept.contexts import Kind, phrases
from unlearning.concept.model import ConceptModel, Text
from unlearning.concept.settings import Uce


def partners(kind: Kind, count: int) -> list[str]:
    """Things of the concept's kind, such as "an actor". Past their number, they gain places."""
    plain = phrases("people" if kind in (Kind.PERSON, Kind.CHARACTER, Kind.EXPLICIT) else "things")
    placed = [f"{words} {place}" for place in phrases("places")[::2] for words in plain]
    return [*plain, *placed][:count]


def mixed(model: ConceptModel, words: str, others: Sequence[str], settings: Uce) -> Text:
    """One encoding of the words for each of the others."""
    span = model.span(words, words)

    def edit(encoder: int, embeddings: Tensor) -> Tensor:
        table = model.encoders[encoder].get_input_embeddings().weight
        partner = embeddings.clone()
        if settings.mixup == "prompt":
            partner = table[model.tokens(others)[encoder][:, : embeddings.shape[1]]]
        elif settings.mixup == "noise":
            partner[:, span] = torch.randn(partner[:, span].shape).to(partner.device)
        else:
            # Their last tokens meet. A shorter partner is repeated.
            backwards = [cycle(model.word_ids(other, encoder)[::-1]) for other in others]
            ids = [list(islice(each, span.stop - span.start))[::-1] for each in backwards]
            partner[:, span] = table[torch.tensor(ids)]
        return torch.lerp(partner, embeddings, settings.alpha)

    return model.encode([words] * len(others), edit, padding=settings.padding)
