"""What an approval freezes."""

from datetime import date
from typing import TYPE_CHECKING
from uuid import UUID

from pydantic import BaseModel, ConfigDict, JsonValue

from vestige.provenance.record import Status

if TYPE_CHECKING:
    from vestige.registry.models import RegisteredModel

DATA_ONLY = "data_only"


class Declaration(BaseModel):
    """Whether one version of a model was trained on the person, and who says so."""

    model_config = ConfigDict(frozen=True)

    model: str
    version: int
    sha256: str
    membership: str
    source: str
    is_near_miss: bool = False

    @property
    def may_hold(self) -> bool:
        return Status(self.membership).may_hold

    @property
    def wording(self) -> str:
        if self.is_near_miss:
            return "Perhaps trained on the person: its list has an identifier spelt like theirs"
        return {
            "trained": "Trained on the person",
            "not_trained": "Declared not trained on the person",
            "erased": "The person was erased from it, or from the version that it came from",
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
    # The ledger's last entry when it began, and the records that got photos from then to signing.
    ledger_sequence: int | None = None
    records_since: int = 0

    @property
    def passed_control(self) -> bool:
        return self.own_photos > 1 and self.own_photos_found == self.own_photos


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
