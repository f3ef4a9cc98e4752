from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from unlearning.concept.model import ConceptModel
from unlearning.concept.planning import Plan
from unlearning.concept.settings import Settings
from unlearning.progress import Progress

_Settings = TypeVar("_Settings", bound=Settings)


class Method(ABC, Generic[_Settings]):
    """It changes the model in place."""

    # The part that it changes, if not the denoiser. Putting the old one back undoes the erasure.
    changes: ClassVar[str] = ""

    def __init__(self, model: ConceptModel, plan: Plan, settings: _Settings, seed: int) -> None:
        self.model, self.plan, self.settings, self.seed = model, plan, settings, seed

    @cached_property
    def other_words(self) -> list[str]:
        """The vocabulary, without the words that name or describe what is erased."""
        own = {word for pair in self.plan.pairs for word in pair.words.lower().split()}
        return [word for word in self.model.readers[0].whole_words() if word not in own]

    @abstractmethod
    def run(self, checkpoint: Path | None, progress: Progress) -> None: ...
