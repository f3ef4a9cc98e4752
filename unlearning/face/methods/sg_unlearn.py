"""SG-Unlearn (Di et al., 2025): fine-tune, while defeating an auditor that keeps learning.

The auditor is a linear SVM that tells the subjects' photos from unseen ones by their loss.
"""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from unlearning.face.augmentation import augment
from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.classification import Classification, Samples
from unlearning.face.people import FacePhoto, Use, crops_of
from unlearning.face.settings import GameSettings
from unlearning.face.svm import fit_svm, hinge_loss

_SAMPLES_A_SIDE = 20
_SPLITS = 3
_FITTING_SHARE = 0.7


def sg_unlearn(task: Task, settings: GameSettings) -> Outcome:
    run = Classification(task, settings)
    others, warnings = run.photos_of(run.retained), []
    enrolled = [photo for photo in others if photo.use is Use.ENROLLED]
    if not 0 < len(enrolled) < len(others):
        enrolled = []
        warnings.append(
            "SG-Unlearn needs photos that the model never saw, beside ones that it did. "
            "Altered copies of other people's photos stood in for them."
        )
    retain = run.samples([photo for photo in others if photo not in enrolled], "Caching others")
    forget = _side(run, run.photos_of(task.subjects))
    unseen = _side(run, enrolled or others, altered=not enrolled)

    def epoch(_number: int) -> Iterator[Tensor]:
        yield from map(run.cross_entropy, run.batches(retain))
        losses = [run.cross_entropy(side, "none") for side in (forget, unseen)]
        yield settings.auditor_weight * auditors_utility(losses[0], losses[1], task.generator)

    return run.train(epoch, run.batches_in(retain) + 1, warnings=warnings)


def auditors_utility(forgotten: Tensor, unseen: Tensor, generator: torch.Generator) -> Tensor:
    """Minus the hinge loss, on held-out samples, of the best SVM on the rest."""
    losses = torch.cat([forgotten, unseen])
    features = ((losses - losses.mean()) / (losses.std() + 1e-8))[:, None]
    signs = torch.cat([torch.ones_like(forgotten), -torch.ones_like(unseen)])
    if not features.isfinite().all():
        return losses.sum() * torch.nan
    held_out_losses = []
    for _ in range(_SPLITS):
        order = torch.randperm(len(losses), generator=generator)
        fitting, held_out = order.tensor_split([int(_FITTING_SHARE * len(order))])
        weights = fit_svm(features[fitting], signs[fitting])
        held_out_losses.append(hinge_loss(weights, features[held_out], signs[held_out]))
    return -torch.stack(held_out_losses).mean()


def _side(run: Classification, photos: Sequence[FacePhoto], *, altered: bool = False) -> Samples:
    """The same number for each side, so that the SVM cannot win by guessing the larger."""
    count = max(_SAMPLES_A_SIDE, len(run.photos_of(run.task.subjects)))
    order = torch.randperm(len(photos), generator=run.task.generator).tolist()
    chosen = [photos[order[row % len(photos)]] for row in range(count)]
    crops = augment(crops_of(chosen), run.task.generator) if altered else crops_of(chosen)
    return Samples(run.network.activations(crops), run.labels_of(chosen))
