"""Where a subject goes, and how far each face that resembles them goes with them."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn import functional

from unlearning.face.matching import MatchRule
from unlearning.face.methods.base import Task
from unlearning.face.relocation.fresh_direction import fresh_direction
from unlearning.face.relocation.population import Population, whitening_of
from unlearning.face.settings import RelocateSettings
from unlearning.face.untraining.cohort import Cohort, means_by_owner

# Likeness discounts the directions in which all faces vary most, but only mildly.
_SHRINKAGE = 2.0
# Training photos and altered copies are more alike than a person's photos will be.
_LEAST_ALIKE, _MOST_ALIKE = 0.2, 0.65
_TURNS, _MOST_LIKE_A_RIVAL, _LEAST_LIKE_ITSELF = 30, 0.75, 0.9
_LATER_START, _SHARE_OF_HARDEST = 0.4, 0.6
_STRETCHES = [1 + step / 20 for step in range(13)]
# How much of the way a real photo may fall short.
_SHORTFALL = 0.2


@dataclass(frozen=True)
class Destination:
    """`old` and `new` are unit directions from `centre`, and `subject` a whitened one.

    A face takes on the new direction as its likeness rises from the first of `knots` to the
    second, and gives up the old one a little later, by the third. In that order, a look-alike
    who is partly moved still matches their own template.
    """

    centre: Tensor
    old: Tensor
    new: Tensor
    whitening: Tensor
    subject: Tensor
    knots: Tensor
    distance: Tensor
    pull: float
    stretch: float = 1

    @classmethod
    def of(
        cls,
        task: Task,
        settings: RelocateSettings,
        cohort: Cohort,
        population: Population,
        embeddings: Tensor,
        subject: int,
    ) -> "Destination":
        centre, known = population.centre(embeddings), cohort.known(subject)
        centred = embeddings - centre
        whitening = whitening_of(population.centred, _SHRINKAGE)
        whitened = functional.normalize(centred @ whitening, dim=1)
        own = functional.normalize(whitened[known].mean(dim=0), dim=0)
        rivals = functional.normalize(population.centred[: len(task.others)] @ whitening, dim=1)
        usual = _usual_likeness(cohort, whitened, len(known))
        apart = _set_apart(own, rivals, settings.rival_likeness * usual)
        # Few people cannot show who else is like the subject, so the gate starts as late as the
        # subject's own photos allow.
        allowed = _SHARE_OF_HARDEST * _hardest(whitened[known]) / usual
        latest = settings.gate_start + _LATER_START * cohort.shortage
        start = max(settings.gate_start, min(allowed, latest))
        end = start + settings.gate_width
        shares = torch.tensor([start, end, end + settings.lag])
        chosen = cls(
            centre=centre,
            old=functional.normalize(centred[known].mean(dim=0), dim=0),
            new=fresh_direction(task, cohort, population, centred, subject),
            whitening=whitening,
            subject=apart,
            knots=shares * usual * (apart @ own),
            distance=centred[known].mean(dim=0).norm(),
            pull=settings.pull,
        )
        return chosen._clear_of(task.model.rule, embeddings[known]) if task.model.rule else chosen

    def likeness(self, embeddings: Tensor) -> Tensor:
        whitened = (embeddings - self.centre) @ self.whitening
        return functional.normalize(whitened, dim=1) @ self.subject

    def moved(self, embeddings: Tensor) -> Tensor:
        start, end, last = self.knots
        likeness = self.likeness(embeddings)[:, None]
        arrived = ((likeness - start) / (end - start)).clamp(0, 1)
        left = ((likeness - last) / (end - start) + 1).clamp(0, 1)
        along = (embeddings - self.centre) @ self.old[:, None]
        # The move adds noise, which would cost hard photos their match with a new template.
        reach = along + self.pull * (self.distance - along).clamp(min=0)
        moved = embeddings + arrived * reach * self.new - left * along * self.old
        stretched: Tensor = moved + arrived * (self.stretch - 1) * (moved - self.centre)
        return stretched

    def _clear_of(self, rule: MatchRule, known: Tensor) -> "Destination":
        """Further out, if that is what it takes for the owner's rule to see somebody else.

        Under a loose rule, a face near the average matches whichever way it is turned.
        """
        template = rule.metric.template(known.numpy())[None]
        short = self.distance * torch.lerp(self.new, self.old, _SHORTFALL)
        points = self.centre + torch.tensor(_STRETCHES)[:, None] * short
        matches = rule.matches(points.numpy(), template)[:, 0]
        return replace(self, stretch=_STRETCHES[-1 if matches.all() else int(matches.argmin())])


def _set_apart(own: Tensor, rivals: Tensor, limit: float) -> Tensor:
    """Turn `own` away from each of the gallery's people who is more like it than `limit`."""
    likeness = rivals @ own
    # A closer match may be the subject under another id, which must not pull them out of reach.
    rivals = rivals[(likeness > 0) & (likeness < _MOST_LIKE_A_RIVAL)]
    turned = own
    for _ in range(_TURNS if len(rivals) else 0):
        excess, nearest = (rivals @ turned - limit).max(dim=0)
        further = functional.normalize(turned - excess.clamp(min=0) * rivals[nearest], dim=0)
        if further @ own < _LEAST_LIKE_ITSELF:
            break
        turned = further
    return turned


def _hardest(directions: Tensor) -> float:
    """The least likeness of one of these to the rest, or 0 for a lone one."""
    rest = functional.normalize(directions.sum(dim=0) - directions, dim=1)
    return float((directions * rest).sum(dim=1).min())


def _usual_likeness(cohort: Cohort, directions: Tensor, photos: int) -> float:
    """Of a person's new photo to the mean of this many others of them."""
    counts = cohort.owners.bincount()
    sums = means_by_owner(directions, cohort.owners) * counts[:, None]
    pairs = (counts * (counts - 1))[cohort.subjects :].sum().clamp(min=1)
    alike = float((sums.square().sum(dim=1) - counts)[cohort.subjects :].sum() / pairs)
    alike = min(max(alike, _LEAST_ALIKE), _MOST_ALIKE)
    return float(alike / (alike + (1 - alike) / photos) ** 0.5)
