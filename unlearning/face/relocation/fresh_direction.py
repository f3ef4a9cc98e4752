"""The secret direction that a subject is moved to."""

import hashlib

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.methods.base import Task
from unlearning.face.people import crops_of
from unlearning.face.relocation.population import Population, whitening_of
from unlearning.face.untraining.cohort import Cohort, means_by_owner

# How many candidates are left after each choice.
_CANDIDATES, _PLAUSIBLE, _UNLIKE_THE_SUBJECT, _NEAR_IN_TRAITS = 8000, 4000, 200, 8
_ODDNESS_SHRINKAGE = 0.04
_FLATTENING = 0.2
_TINY = 1e-12


def fresh_direction(
    task: Task, cohort: Cohort, population: Population, centred: Tensor, subject: int
) -> Tensor:
    """A mixture of other people, so that it lies where faces go, yet like none of them."""
    # The seed is on record. The photos are destroyed, and with them the way to draw this again.
    secret = hashlib.sha256(b"relocate %d " % task.seed)
    secret.update(crops_of(task.people[task.subjects[subject]]).tobytes())
    generator = torch.Generator().manual_seed(int.from_bytes(secret.digest()[:7]))
    typical = centred[cohort.typical]
    mixtures = torch.randn(_CANDIDATES, len(typical), generator=generator) @ typical
    if cohort.shortage:
        # Mixtures of a few people crowd into a few directions, where a new face would not.
        variances, axes = torch.linalg.eigh(torch.cov(typical.T, correction=0))
        floored = variances.clamp(min=0) + _ODDNESS_SHRINKAGE * variances.mean() + _TINY
        mixtures = mixtures @ (axes * floored ** (-_FLATTENING * cohort.shortage)) @ axes.T
    candidates = functional.normalize(mixtures, dim=1)

    oddness = (candidates @ whitening_of(typical, _ODDNESS_SHRINKAGE)).norm(dim=1)
    candidates = candidates[oddness.argsort()[:_PLAUSIBLE]]
    own = functional.normalize(centred[cohort.known(subject)], dim=1)
    candidates = candidates[(candidates @ own.T).norm(dim=1).argsort()[:_UNLIKE_THE_SUBJECT]]
    # A move along the traits in which faces differ most would look tighter or looser to anybody
    # whose idea of the average face is not quite ours.
    moves = candidates - functional.normalize(own.mean(dim=0), dim=0)
    candidates = candidates[(moves @ typical.T).norm(dim=1).argsort()[:_NEAR_IN_TRAITS]]
    # The cohort adds the other subjects, who may have been moved already.
    everyone = torch.cat([population.centred, means_by_owner(centred, cohort.owners)])
    crowding = (candidates @ functional.normalize(everyone, dim=1).T).amax(dim=1)
    return candidates[crowding.argmin()]
