"""What an approval freezes."""

from datetime import date, timedelta
from typing import TYPE_CHECKING, Any, Literal, Self
from uuid import UUID

from django.utils import timezone
from django.utils.timesince import timesince
from pydantic import BaseModel, ConfigDict, JsonValue

from audits.findings import Record, Result
from unlearning.methods import Grade
from vestige.provenance.record import Status

if TYPE_CHECKING:
    from vestige.registry.models import RegisteredModel

DATA_ONLY = "data_only"
# In a method's place: the model stays until one that was trained without them is admitted.
REPLACE = "replace"
RECOGNISER, GENERATOR = "recogniser", "generator"


class Declaration(Record):
    """Whether one version of a model was trained on the person, and who says so."""

    model: str
    version: int
    sha256: str
    membership: str
    source: str
    is_near_miss: bool = False
    # Releases up to 0.2.0 did not say how somebody was erased from it, so the weakest is assumed.
    grade: Grade = Grade.ADJUSTED
    # Of the test for a trace of the person, if they still had photos when it was admitted.
    trace: Result | None = None

    @property
    def may_hold(self) -> bool:
        return Status(self.membership).may_hold

    @property
    def is_only_adjusted(self) -> bool:
        return self.membership == Status.ERASED and self.grade is Grade.ADJUSTED

    @property
    def wording(self) -> str:
        if self.is_near_miss:
            return "Perhaps trained on the person: its list has an identifier spelt like theirs"
        if self.is_only_adjusted:
            return "It, or the version that it came from, was adjusted to forget the person"
        return {
            "trained": "Trained on the person",
            "not_trained": "Declared not trained on the person",
            "erased": "It, or the version that it came from, was trained anew without the person",
        }.get(self.membership, "Not known whether it was trained on the person")


class Search(Record):
    """The last search for the person under other identifiers, and what a human made of it."""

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
    # False if there was no photo or template of them to search with.
    is_by_face: bool = True
    sent_photos: int = 0
    # Those compared in which only the main face had been described.
    main_face_only: int = 0
    # For each training set that was searched by face, the number of its photos.
    training_sets: dict[str, int] = {}
    # Their photos in which no face was sought, such as those of other people who were erased.
    files_not_compared: int = 0
    # For each of them, how many photos it had been given by then. And those that came later.
    training_photos_seen: dict[str, int] = {}
    training_photos_since: int = 0
    # Their photos in those sets that could not be fetched, and so reached no erasure.
    unfetched_photos: int = 0

    @property
    def passed_control(self) -> bool:
        return self.own_photos > 1 and self.own_photos_found == self.own_photos


class SetGaps(Record):
    """What the last census of a training set could not account for, in files."""

    # They cannot be read and may hold anybody, or they name the person. And their suffixes.
    unread: int = 0
    unread_kinds: list[str] = []
    said_to_hold_nobody: int = 0
    # The person's own, which were missing from the start or were linked to a copy elsewhere.
    unseen: int = 0


class PlannedErasure(Record):
    model_id: UUID
    name: str
    kind: str
    policy: str
    method: str
    settings: dict[str, JsonValue] = {}


class Replacement(Record):
    model_id: UUID
    name: str


class Outlook(Record):
    """`prospect` says whether a finding can pass. `remedy` is what would mend that, or help."""

    finding: str
    prospect: Literal["possible", "unlikely", "impossible"]
    reason: str = ""
    remedy: str = ""
    # The least and the most on our testbeds: how often so many photos let the test conclude.
    chance: tuple[float, float] | None = None


class Cost(Record):
    """Of erasing from one model and auditing that, on the smallest worker at hand, if one is."""

    gigabytes: float
    device: str = ""
    device_gigabytes: float | None = None
    minutes: int | None = None

    @property
    def is_too_large(self) -> bool:
        return self.device_gigabytes is not None and self.gigabytes > self.device_gigabytes

    @property
    def wording(self) -> str:
        needs = f"It needs about {max(self.gigabytes, 0.1):.1f} GB of memory"
        if self.minutes is None:
            return f"{needs} on a GPU. No worker is running, so we cannot say how long it takes."
        has = f"{needs}, and our smallest worker ({self.device}) has {self.device_gigabytes} GB."
        if self.is_too_large:
            return f"{has} Give the workers a larger GPU first."
        time = timesince(now := timezone.now(), now + timedelta(minutes=self.minutes))
        return f"{has} It takes {'some minutes' if self.minutes < 10 else f'roughly {time}'} there."


class ErasureChoice(BaseModel):
    """What an officer asks for one model. Whatever is left out is the usual."""

    model_config = ConfigDict(extra="forbid")

    model_id: UUID
    policy: str | None = None
    method: str | None = None
    settings: dict[str, JsonValue] = {}


class Plan(Record):
    # All cases take the models in one order, so no two wait for each other.
    erasures: list[PlannedErasure] = []
    declarations: list[Declaration]
    # The exception under which the recognisers stay as they are, if there is one.
    model_exemption: str = ""
    known_photos: list[UUID]
    probes: list[UUID]
    # Somebody whom only a generator knows has no record, and may have no identifier.
    has_record: bool = True
    has_identifier: bool = True
    # The recognisers that stay as they are, until a version without the person is admitted.
    replacements: list[Replacement] = []
    # Their files in training sets. An erasure from a model fetches the photos among them.
    training_files: int = 0
    training_photos: int = 0
    # Those whose systems hear of the erasure. Null for all.
    sites: list[str] | None = None
    # By an admitted version's hash, how its test for a trace of them came out.
    traces: dict[str, Result] = {}
    # Whether some of their photos came from files that lie in no registered training set.
    was_imported: bool = False

    @classmethod
    def read(cls, stored: dict[str, Any]) -> Self:
        """Release 0.1.0 kept a list of generators, and one recogniser among the other fields."""
        erasures = [each | {"kind": GENERATOR} for each in stored.get("generators", ())]
        if stored.get("model_id"):
            holders = (d for d in stored["declarations"] if Status(d["membership"]).may_hold)
            erasures.append(stored | {"kind": RECOGNISER, "name": next(holders)["model"]})
        return cls.model_validate({"erasures": erasures} | stored)

    @property
    def model_ids(self) -> list[UUID]:
        return [erasure.model_id for erasure in self.erasures]

    def of(self, model_id: UUID | None) -> PlannedErasure:
        return next(erasure for erasure in self.erasures if erasure.model_id == model_id)

    @property
    def recognisers(self) -> list[PlannedErasure]:
        return [erasure for erasure in self.erasures if erasure.kind == RECOGNISER]

    def concerns(self, model: "RegisteredModel") -> bool:
        return model.id in self.model_ids if model.is_generator else self.has_record

    @property
    def photo_count(self) -> int:
        return len(self.known_photos) + len(self.probes)
