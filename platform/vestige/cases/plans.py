"""What an approval freezes."""

from datetime import date
from typing import TYPE_CHECKING
from uuid import UUID

from pydantic import BaseModel, ConfigDict, JsonValue

if TYPE_CHECKING:
    from vestige.registry.models import RegisteredModel

DATA_ONLY = "data_only"


class Declaration(BaseModel):
    """Whether one live model was trained on the person, and who says so."""

    model_config = ConfigDict(frozen=True)

    model: str
    version: int
    sha256: str
    membership: str
    source: str

    @property
    def wording(self) -> str:
        return {
            "trained": "Trained on the person",
            "not_trained": "Not trained on the person",
        }.get(self.membership, "Not known whether it was trained on the person")


class Search(BaseModel):
    """The last search for the person under other identifiers, and what a human made of it."""

    model_config = ConfigDict(frozen=True)

    on: date
    photos_compared: int
    own_photos: int
    own_photos_found: int
    records_joined: int = 0
    records_with_misfiled_photos: int = 0
    records_of_others: int = 0


class GeneratorPlan(BaseModel):
    model_config = ConfigDict(frozen=True)

    model_id: UUID
    name: str
    policy: str
    method: str


class Plan(BaseModel):
    """`policy`, `model_id`, `method` and `settings` are for the face recogniser."""

    model_config = ConfigDict(frozen=True)

    policy: str
    declarations: list[Declaration]
    model_id: UUID | None = None
    method: str | None = None
    settings: dict[str, JsonValue] = {}
    # The exception under which the models stay as they are, if there is one.
    model_exemption: str = ""
    known_photos: list[UUID]
    probes: list[UUID]
    generators: list[GeneratorPlan] = []
    # Somebody whom only a generator knows has no record, and may have no identifier.
    has_record: bool = True
    has_identifier: bool = True

    @property
    def model_ids(self) -> list[UUID]:
        """In the order of erasure. All requests share it, so no two wait for each other."""
        return [*(g.model_id for g in self.generators), *filter(None, [self.model_id])]

    def of_generator(self, model_id: UUID) -> GeneratorPlan:
        return next(generator for generator in self.generators if generator.model_id == model_id)

    def concerns(self, model: "RegisteredModel") -> bool:
        return model.id in self.model_ids if model.is_generator else self.has_record

    @property
    def photo_count(self) -> int:
        return len(self.known_photos) + len(self.probes)
