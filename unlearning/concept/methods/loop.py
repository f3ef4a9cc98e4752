"""The loop of every method that trains. A method adds what it trains, and its loss."""

import hashlib
import io
import pickle
import random
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar, TypeVar

import torch
from torch import Tensor, nn

from unlearning.concept.lessons import Lesson, Points, lessons
from unlearning.concept.methods.base import Method
from unlearning.concept.settings import Stepped, Trained
from unlearning.concept.text import Text
from unlearning.concept.trainees import Trainee
from unlearning.errors import DivergedError
from unlearning.files import write_atomically
from unlearning.progress import Progress

_Settings = TypeVar("_Settings", bound=Stepped)
_Trained = TypeVar("_Trained", bound=Trained)
# Latents are sampled, and a checkpoint is written, once in so many steps.
_ROUND = 10


class SteppedMethod(Method[_Settings]):
    # The steps over which the rate rises.
    warm_up: ClassVar[int] = 1

    @abstractmethod
    def make_trainee(self) -> Trainee: ...

    @abstractmethod
    def loss(self, lesson: Lesson) -> Tensor: ...

    @abstractmethod
    def lessons(self, steps: range, draw: random.Random) -> list[Lesson]: ...

    def opponents(self) -> list[torch.optim.Optimizer]:
        """Those that the loss steps itself, and that a checkpoint must hold."""
        return []

    @cached_property
    def trainee(self) -> Trainee:
        return self.make_trainee()

    def original(self, points: Points, prompts: Sequence[str] | Text | None = None) -> Tensor:
        with torch.no_grad(), self.trainee.off():
            return self.edited(points, prompts)

    def edited(self, points: Points, prompts: Sequence[str] | Text | None = None) -> Tensor:
        """At these latents, under their own prompts unless others are given."""
        prompts = points.prompts if prompts is None else prompts
        text = prompts if isinstance(prompts, Text) else self.model.encode(prompts)
        return self.model.predict(points.latents, points.times, text)

    def pushed_away(self, concept: Tensor, anchor: Tensor) -> Tensor:
        """ESD's aim: the anchor's prediction, moved further from the concept's."""
        return anchor - self.settings.negative_guidance * (concept - anchor)

    def retain_loss(self, lesson: Lesson) -> Tensor | float:
        if lesson.retained is None:
            return 0.0
        kept = self.original(lesson.retained)
        return self.settings.retain_weight * error(self.edited(lesson.retained), kept)

    def run(self, checkpoint: Path | None, progress: Progress) -> None:
        settings = self.settings
        torch.manual_seed(self.seed)
        optimiser = torch.optim.Adam(self.trainee.parameters, settings.learning_rate, foreach=True)
        saved = _Checkpoint(checkpoint, self._mark(), [optimiser, *self.opponents()])
        for start in range(saved.resume(), settings.steps, _ROUND):
            # Each round has a seed of its own, so that a resumed run gives the same weights.
            draw = random.Random(f"{self.seed} {start}")
            torch.manual_seed(draw.getrandbits(40))
            steps = range(start, min(start + _ROUND, settings.steps))
            for step, lesson in zip(steps, self.lessons(steps, draw), strict=True):
                loss = self.loss(lesson) + self.retain_loss(lesson)
                if not loss.isfinite():
                    raise DivergedError("The loss is no longer finite. Lower the learning_rate.")
                optimiser.zero_grad()
                loss.backward(inputs=self.trainee.parameters)
                share = min(1, (step + 1) / self.warm_up, 2 * (1 - step / settings.steps))
                optimiser.param_groups[0]["lr"] = share * settings.learning_rate
                optimiser.step()
            saved.write(steps.stop)
            progress("Erasing", steps.stop / settings.steps)
        self.trainee.finish()

    def _mark(self) -> str:
        run = type(self), self.model.origin.hashes, self.plan, self.settings, self.seed
        return hashlib.sha256(repr(run).encode()).hexdigest()


class TrainedMethod(SteppedMethod[_Trained]):
    """It learns at latents on the way of the model as it now is."""

    def lessons(self, steps: range, draw: random.Random) -> list[Lesson]:
        return lessons(self.model, self.plan, self.settings, len(steps), draw)


def error(ours: Tensor, aim: Tensor) -> Tensor:
    return nn.functional.mse_loss(ours, aim)


class _Checkpoint:
    """One from any other run, or a damaged one, is passed over."""

    def __init__(
        self, path: Path | None, mark: str, optimisers: list[torch.optim.Optimizer]
    ) -> None:
        self._path, self._mark, self._optimisers = path, mark, optimisers
        self._parameters = [p for each in optimisers for p in each.param_groups[0]["params"]]

    def resume(self) -> int:
        mark = None
        with suppress(OSError, RuntimeError, ValueError, EOFError, pickle.UnpicklingError):
            mark, step, values, states = torch.load(self._path or "", "cpu", weights_only=True)
        if mark != self._mark:
            return 0
        for parameter, value in zip(self._parameters, values, strict=True):
            parameter.data.copy_(value)
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state)
        return int(step)

    def write(self, step: int) -> None:
        if self._path:
            values = [parameter.data for parameter in self._parameters]
            states = [optimiser.state_dict() for optimiser in self._optimisers]
            torch.save((self._mark, step, values, states), file := io.BytesIO())
            write_atomically(self._path, file.getvalue())
