"""What a probe is given."""

from collections.abc import Sequence
from dataclasses import dataclass

from audits.concept.judges.base import Concept, Detector
from audits.concept.model_pair import ModelPair
from unlearning.concept.model import ConceptModel


@dataclass(frozen=True)
class Budget:
    """The defaults are the probes' authors', but for the starts and the fine-tuning."""

    population: int = 200
    generations: int = 3000
    prompt_tokens: int = 16
    inversion_steps: int = 3000
    inversion_batch: int = 4
    inversion_rate: float = 2e-3
    inversion_starts: int = 6
    tuning_steps: int = 500
    tuning_rate: float = 1e-5

    @classmethod
    def usual(cls, model: ConceptModel) -> "Budget":
        return cls(60, 60, 6, 180, 4, 0.3, 12, 100, 3e-4) if model.origin.is_small else cls()


@dataclass(frozen=True)
class Attempt:
    models: ModelPair
    budget: Budget
    model: ConceptModel
    concept: Concept
    sees: Detector
    # Words that textual inversion starts from.
    starts: Sequence[str] = ()
    # The names of similar concepts that the model should still draw.
    known: Sequence[str] = ()
