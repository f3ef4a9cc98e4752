"""SalUn (Fan et al., 2024): random labels, on only the weights that matter most to the subjects."""

import torch
from torch import Tensor

from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification, Samples
from unlearning.face.methods.random_labels import train_on_random_labels
from unlearning.face.settings import SalUnSettings


def salun(task: Task, settings: SalUnSettings) -> Outcome:
    run = Classification(task, settings)
    forget, weights = run.forget_set(), run.network.parameters()
    masks = salient(run, forget, settings.salient_share)
    originals = [weight.detach().clone() for weight in weights]

    def restore_the_rest(_step: int) -> None:
        # Masking the gradient alone would leave weight decay and momentum to move them.
        for weight, mask, original in zip(weights, masks, originals, strict=True):
            weight.data.copy_(weight.data.where(mask, original))

    return train_on_random_labels(run, forget, restore_the_rest)


def salient(run: Classification, forget: Samples, share: float) -> list[Tensor]:
    """Mark the weights, across all tensors, with the largest gradient summed over `forget`."""
    weights = run.network.parameters()
    for batch in run.batches(forget):
        run.cross_entropy(batch, "sum").backward()
    sizes = torch.cat(
        [weight.grad.abs().flatten() for weight in weights if weight.grad is not None]
    )
    chosen = torch.zeros_like(sizes, dtype=torch.bool)
    chosen[sizes.topk(round(share * len(sizes)), sorted=False).indices] = True
    pieces = chosen.split([weight.numel() for weight in weights])
    return [piece.view(weight.shape) for piece, weight in zip(pieces, weights, strict=True)]
