"""Save a training run now and then, so that it can go on after an interruption."""

import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import Tensor, nn

from unlearning.errors import InputError
from unlearning.face.optimising import Descent
from unlearning.files import writing
from unlearning.progress import Progress

SECONDS_BETWEEN_SAVES = 60.0


class Checkpoints:
    """`identity` names the run. Without a `path`, nothing is saved."""

    def __init__(self, path: Path | None, identity: str, learner: nn.Module, descent: Descent):
        self._path, self._identity = path, identity
        self._learner, self._descent, self._optimiser = learner, descent, descent.optimiser
        self._saved_at = time.monotonic()

    def run(self, loss_at: Callable[[int], Tensor], stage: str, progress: Progress) -> None:
        """Take the steps that are left."""
        self._descent.run(loss_at, stage, progress, start=self._resume(), after_step=self._save)

    def _resume(self) -> int:
        """Load what was saved, and return the number of steps already taken."""
        if self._path is None or not self._path.exists():
            return 0
        try:
            saved = torch.load(self._path, map_location="cpu", weights_only=True)
            identity, steps = saved["identity"], int(saved["steps"])
        except Exception:  # A damaged archive raises all manner of things.
            raise InputError(f"{self._path} is damaged. Delete it to start again.") from None
        if identity != self._identity:
            raise InputError(
                f"{self._path} is from a run with other photos, settings or weights. "
                "Restore those, or delete it to start again."
            )
        self._learner.load_state_dict(saved["learner"])
        self._optimiser.load_state_dict(saved["optimiser"])
        return steps

    def _save(self, step: int) -> None:
        if self._path is None or time.monotonic() < self._saved_at + SECONDS_BETWEEN_SAVES:
            return
        weights = self._learner.state_dict()
        # A run that has just diverged must not replace the last good state.
        if not all(weight.isfinite().all() for weight in weights.values()):
            return
        state = {"learner": weights, "optimiser": self._optimiser.state_dict()}
        with writing(self._path) as file:
            torch.save({"identity": self._identity, "steps": step + 1, **state}, file)
        self._saved_at = time.monotonic()

    def delete(self) -> None:
        if self._path is not None:
            self._path.unlink(missing_ok=True)
