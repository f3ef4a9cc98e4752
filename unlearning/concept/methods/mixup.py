"""Diversified Embedding Mixup: the concept's tokens, blended with a context's before encoding."""

from collections.abc import Sequence
from itertools import accumulate, cycle, islice, pairwise

import torch
from torch import Tensor

from unlearning.concept.contexts import Kind, phrases
from unlearning.concept.model import ConceptModel
from unlearning.concept.settings import Uce
from unlearning.concept.text import Text

_NEGLIGIBLE = 0.01


def partners(kind: Kind, count: int) -> list[str]:
    """Things of the concept's kind, such as "an actor". Past their number, they gain places."""
    plain = phrases("people" if kind in (Kind.PERSON, Kind.CHARACTER, Kind.EXPLICIT) else "things")
    placed = [f"{words} {place}" for place in phrases("places")[::2] for words in plain]
    return [*plain, *placed][:count]


def mixed(
    model: ConceptModel, wordings: Sequence[tuple[str, Sequence[str]]], settings: Uce
) -> list[Text]:
    """For each wording, the encodings of its blends with the others that come with it."""
    blends = [_blends(model, words, others, settings) for words, others in wordings]
    prompts = [words for (words, _), own in zip(wordings, blends, strict=True) for _ in own[0]]
    rows = [torch.cat(of_encoder) for of_encoder in zip(*blends, strict=True)]
    text = model.encode(
        prompts, lambda n, plain: rows[n][:, : plain.shape[1]], padding=settings.padding
    )
    ends = [0, *accumulate(len(own[0]) for own in blends)]
    return [text[start:end] for start, end in pairwise(ends)]


def _blends(model: ConceptModel, words: str, others: Sequence[str], settings: Uce) -> list[Tensor]:
    """For each encoder, [blends, tokens, width].

    A closed form takes only the mean and the covariance of their encodings. Where the blends all
    but coincide, the first is their mean's encoding and the second is tiny, so the mean will do.
    """
    blends = []
    for reader in model.readers:
        span, vectors = reader.span(words, words), reader.vectors
        partner = (plain := vectors(reader.tokens([words]))).repeat(len(others), 1, 1)
        if settings.mixup == "prompt":
            partner = vectors(reader.tokens(others))
        elif settings.mixup == "noise":
            partner[:, span] = torch.randn(partner[:, span].shape).to(partner.device)
        else:
            # Their last tokens meet. A shorter partner is repeated.
            backwards = [cycle(reader.word_ids(other)[::-1]) for other in others]
            theirs = [list(islice(each, span.stop - span.start))[::-1] for each in backwards]
            partner[:, span] = vectors(torch.tensor(theirs))
        blends.append(torch.lerp(partner, plain, settings.alpha))
    means = [each.mean(dim=0, keepdim=True) for each in blends]
    coincide = all(
        ((each - mean).norm(dim=-1) <= _NEGLIGIBLE * mean.norm(dim=-1)).all()
        for each, mean in zip(blends, means, strict=True)
    )
    return means if coincide else blends
