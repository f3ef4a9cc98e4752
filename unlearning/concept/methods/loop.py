"""The loop of every method that trains. A method adds what it trains, and its loss."""

import hashlib
import pickle
import random
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import ClassVar, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from unlearning.concept.batches import Batch, NoisyLatents, batches
from unlearning.concept.methods.base import Method
from unlearning.concept.offloading import offload
from unlearning.concept.settings import Stepped, Trained
from unlearning.concept.text import Text
from unlearning.concept.trainables import LowRank, Trainable, Weights, in_scope
from unlearning.errors import DivergedError
from unlearning.files import writing
from unlearning.progress import Progress, chunks

_Settings = TypeVar("_Settings", bound=Stepped)
_Trained = TypeVar("_Trained", bound=Trained)
# Latents are sampled once in so many steps.
_ROUND = 10
# Checkpoints lie at least so many seconds apart, and take at most this share of the time.
_LEAST_PAUSE, _MOST_WRITING = 30, 0.01
# One of FLUX's encoded prompts takes 8 MB.
_MOST_KEPT = 1000


class SteppedMethod(Method[_Settings]):
    # The steps over which the rate rises.
    warm_up: ClassVar[int] = 1

    @abstractmethod
    def make_trainable(self) -> Trainable: ...

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    @abstractmethod
    def batches(self, steps: range, draw: random.Random) -> list[Batch]: ...

    def opponents(self) -> list[torch.optim.Optimizer]:
        """Those that the loss steps itself, and that a checkpoint must hold."""
        return []

    @property
    def rate(self) -> float:
        return self.settings.learning_rate

    @cached_property
    def trainable(self) -> Trainable:
        return self.make_trainable()

    def of_denoiser(self, scope: str, rank: int | None) -> Trainable:
        weights = in_scope(self.model, scope)
        return LowRank(self.model, weights, rank) if rank else Weights(self.model, weights)

    def encoded(self, prompts: Sequence[str]) -> Text:
        """Only a prompt that is not in the plan needs the encoders."""
        known = self._planned
        if new := [prompt for prompt in prompts if prompt not in known]:
            text = self.model.encode(new)
            known = known | {prompt: text[row : row + 1] for row, prompt in enumerate(new)}
        return Text.joined([known[prompt].to(self.model.device.name) for prompt in prompts])

    def original(self, points: NoisyLatents, prompts: Sequence[str] | Text | None = None) -> Tensor:
        with torch.no_grad(), self.trainable.off():
            return self.edited(points, prompts)

    def edited(self, points: NoisyLatents, prompts: Sequence[str] | Text | None = None) -> Tensor:
        """At these latents, under their own prompts unless others are given."""
        prompts = points.prompts if prompts is None else prompts
        text = prompts if isinstance(prompts, Text) else self.encoded(prompts)
        return self.model.predict(points.latents, points.times, text)

    def pushed_away(self, concept: Tensor, anchor: Tensor) -> Tensor:
        """ESD's aim: the anchor's prediction, moved further from the concept's."""
        return anchor - self.settings.negative_guidance * (concept - anchor)

    def losses(self, batch: Batch) -> Iterator[Tensor]:
        """Each is made once the last has been taken back, so that only one graph is held."""
        yield self.loss(batch)
        if retained := batch.retained:
            for some in chunks(retained, self.model.batch_size):
                weight, kept = self.settings.retain_weight * len(some), self.original(some)
                yield weight / len(retained) * mse_loss(self.edited(some), kept)

    def step(self, batch: Batch, optimiser: torch.optim.Optimizer) -> None:
        optimiser.zero_grad()
        for loss in self.losses(batch):
            loss.backward(inputs=self.trainable.parameters)
            if not loss.isfinite():
                raise DivergedError("The loss is no longer finite. Lower the learning_rate.")
        optimiser.step()

    def run(self, checkpoint: Path | None, progress: Progress) -> None:
        settings = self.settings
        torch.manual_seed(self.seed)
        optimiser = torch.optim.Adam(self.trainable.parameters, self.rate, fused=True)
        saved = _Checkpoint(checkpoint, self._mark(), [optimiser, *self.opponents()])
        for start in range(saved.resume(), settings.steps, _ROUND):
            # Each round has a seed of its own, so that a resumed run gives the same weights.
            draw = random.Random(f"{self.seed} {start}")
            torch.manual_seed(draw.getrandbits(40))
            steps = range(start, min(start + _ROUND, settings.steps))
            for step, batch in zip(steps, self.batches(steps, draw), strict=True):
                share = min(1, (step + 1) / self.warm_up, 2 * (1 - step / settings.steps))
                optimiser.param_groups[0]["lr"] = share * self.rate
                self.step(batch, optimiser)
            saved.write_if_due(steps.stop)
            progress("Erasing", steps.stop / settings.steps)
        torch.manual_seed(self.seed)
        self.trainable.finish()

    @cached_property
    def _planned(self) -> dict[str, Text]:
        """Encoded once, and kept off the card, which the encoders then leave too."""
        pairs, size = self.plan.pairs, self.model.batch_size
        prompts = ["", *(x for p in pairs for x in (p.prompt, p.anchored)), *self.plan.retained]
        prompts, texts = list(dict.fromkeys(prompts))[:_MOST_KEPT], dict[str, Text]()
        for some in chunks(prompts, size):
            text = self.model.encode(some).to("cpu")
            texts |= {prompt: text[row : row + 1] for row, prompt in enumerate(some)}
        for reader in self.model.readers:
            offload(reader.part)
        return texts

    def _mark(self) -> str:
        run = type(self), self.model.origin.hashes, self.plan, self.settings, self.seed
        return hashlib.sha256(repr(run).encode()).hexdigest()


class TrainedMethod(SteppedMethod[_Trained]):
    """It learns at latents on the way of the model as it now is."""

    def batches(self, steps: range, draw: random.Random) -> list[Batch]:
        return batches(self.model, self.encoded, self.plan, self.settings, len(steps), draw)


class _Checkpoint:
    """One from any other run, or a damaged one, is passed over."""

    def __init__(
        self, path: Path | None, mark: str, optimisers: list[torch.optim.Optimizer]
    ) -> None:
        self._path, self._mark, self._optimisers = path, mark, optimisers
        self._parameters = [p for each in optimisers for p in each.param_groups[0]["params"]]
        self._due = time.monotonic() + _LEAST_PAUSE

    def resume(self) -> int:
        mark = None
        with suppress(OSError, RuntimeError, ValueError, EOFError, pickle.UnpicklingError):
            mark, step, values, states = torch.load(self._path or "", "cpu", mmap=True)
        if mark != self._mark:
            return 0
        for parameter, value in zip(self._parameters, values, strict=True):
            parameter.data.copy_(value)
        for optimiser, state in zip(self._optimisers, states, strict=True):
            optimiser.load_state_dict(state)
        return int(step)

    def write_if_due(self, step: int) -> None:
        if self._path and (started := time.monotonic()) >= self._due:
            values = [parameter.data for parameter in self._parameters]
            states = [optimiser.state_dict() for optimiser in self._optimisers]
            with writing(self._path) as file:
                torch.save((self._mark, step, values, states), file)
            self._due = started + max(_LEAST_PAUSE, (time.monotonic() - started) / _MOST_WRITING)
