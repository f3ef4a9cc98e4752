"""The gallery's average face, at any layer, from a sample and the stored prototypes."""

import torch
from torch import Tensor

from unlearning.face.methods import retrieval
from unlearning.face.methods.base import Task
from unlearning.face.untraining.cohort import Cohort

_SHRINKAGE = 0.1
_TINY = 1e-12


class Population:
    """Weights for the cohort's typical views, under which they average to the gallery's mean.

    How tight a cluster looks depends on the centre that it is seen from, and a sample's own
    mean is too rough for that. This is a survey's regression estimator.
    """

    def __init__(self, task: Task, cohort: Cohort, embeddings: Tensor) -> None:
        prototypes = retrieval.prototypes(task, task.others)
        self.rows = cohort.typical.nonzero()[:, 0]
        sample = torch.tensor(task.model.metric.comparable(embeddings[self.rows].numpy()))
        centred = sample - sample.mean(dim=0)
        scatter = centred.T @ centred
        scatter += (_SHRINKAGE * scatter.diag().mean() + _TINY) * torch.eye(len(scatter))
        self.centred = torch.cat([prototypes - prototypes.mean(dim=0), centred])
        missing = prototypes.mean(dim=0) - sample.mean(dim=0)
        self._weights = 1 / len(sample) + centred @ torch.linalg.solve(scatter, missing)

    def centre(self, features: Tensor) -> Tensor:
        """`features` has a row for each view of the cohort."""
        centre: Tensor = self._weights @ features[self.rows]
        return centre


def whitening_of(rows: Tensor, shrinkage: float) -> Tensor:
    """Evens out their variances, after adding `shrinkage` times the mean one to each."""
    variances, axes = torch.linalg.eigh(torch.cov(rows.T, correction=0))
    scaled: Tensor = axes * (variances.clamp(min=0) + shrinkage * variances.mean() + _TINY).rsqrt()
    return scaled
