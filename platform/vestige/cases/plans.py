"""What an approval freezes."""

from datetime import date
from uuid import UUID

from pydantic import BaseModel, ConfigDict, JsonValue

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


class Plan(BaseModel):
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

    @property
    def photo_count(self) -> int:
        return len(self.known_photos) + len(self.probes)
