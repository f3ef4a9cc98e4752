"""What a request asks of one generator. It names the person, so it goes with their data."""

from uuid import UUID

from pydantic import BaseModel

from unlearning.concept.contexts import Kind
from unlearning.methods import CONCEPT_METHODS
from vestige.core.errors import ConflictError
from vestige.gallery.vault import Shelf, Vault


class ConceptRequest(BaseModel):
    """`similar` are the concepts that must stay, the most alike first."""

    concept: str
    kind: Kind = Kind.PERSON
    anchor: str = ""
    prompts: list[str] = []
    similar: list[str] = []
    policy: str = CONCEPT_METHODS.default.policy
    method: str = CONCEPT_METHODS.default.name

    @property
    def for_the_erasure(self) -> list[str]:
        """Every second description. The audit needs others, which the erasure never saw."""
        return [p for p in self.prompts if self.concept not in p and "{}" not in p][1::2]

    def keep(self, case_id: UUID, model_id: UUID) -> None:
        _vault(case_id).create_key()
        _vault(case_id).write(_name(model_id), self.model_dump_json().encode())

    @classmethod
    def find(cls, case_id: UUID, model_id: UUID) -> "ConceptRequest | None":
        found = _vault(case_id).find(_name(model_id))
        return cls.model_validate_json(found) if found else None

    @classmethod
    def read(cls, case_id: UUID, model_id: UUID) -> "ConceptRequest":
        if (concept_request := cls.find(case_id, model_id)) is None:
            raise ConflictError("What to erase from the generator is not on file. Name it again.")
        return concept_request


def _vault(case_id: UUID) -> Vault:
    return Vault(case_id, Shelf.EVIDENCE)


def _name(model_id: UUID) -> str:
    return f"generator-{model_id}"
