"""All that the workflow knows of a kind of model."""

import shlex
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any

from pydantic import BaseModel

from audits.concept.report import ConceptReport
from audits.face.report import FaceReport
from unlearning.face.keys import ModelKey
from unlearning.methods import Methods
from vestige.cases.models import Case
from vestige.cases.plan import Cost, ErasureChoice, Outlook, Plan, PlannedErasure
from vestige.certificates.stated_erasures import Erasure
from vestige.jobs.leases import Lease
from vestige.provenance.models import Sketch
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.registry.services import Written
from vestige.reviews.models import AuditReport

Files = Iterator[tuple[str, bytes | IO[bytes]]]


@dataclass(frozen=True)
class Audit:
    """Once the report is saved, `keep` puts what is personal about it in the person's vault."""

    report: FaceReport | ConceptReport
    keep: Callable[[AuditReport], None]


@dataclass(frozen=True)
class Attempt:
    """`record` outlives the cases, so it holds nothing personal.

    `used` are the other people on whose photos it kept the model working. `key` is its new one.
    `sketches` are of its weights and the live ones. `keep` stores whatever else belongs to its
    version, once there is that.
    """

    weights: bytes | Written
    record: dict[str, Any]
    audits: Mapping[Case, Audit]
    used: Collection[str] = ()
    key: ModelKey | None = None
    sketches: Sequence[Sketch] = ()
    keep: Callable[[ModelVersion], None] = lambda version: None


class Eraser(ExitStack, ABC):
    """The live version of a job's model, opened to erase the people of some cases."""

    def __init__(self, lease: Lease, cases: Sequence[Case]) -> None:
        super().__init__()
        self.lease, self.cases, self.live = lease, cases, lease.model.live

    @abstractmethod
    def erase_and_audit(self, plan: PlannedErasure, seed: int, checkpoint: Path) -> Attempt: ...

    @abstractmethod
    def audit_again(self, last: AuditReport) -> Audit:
        """On all the evidence that there is by now, which includes the earlier audit's."""


class ModelKind(ABC):
    # Its `Eraser`, by name, since the web process must not import torch.
    eraser: str
    methods: Methods[BaseModel]
    # What the person is told that we will do.
    promise: str
    # The word after `vestige audit`, and what an export holds beside the two models.
    audit_command: str
    export_holds: str

    def open_eraser(self, lease: Lease, cases: Sequence[Case]) -> Eraser:
        eraser: Eraser = resolve_name(self.eraser)(lease, cases)
        return eraser

    @abstractmethod
    def plan(self, case: Case, model: RegisteredModel, choice: ErasureChoice) -> PlannedErasure:
        """Refuse here whatever could not be carried out."""

    def forecast(self, case: Case, plan: Plan, erasure: PlannedErasure) -> list[Outlook]:
        """Which of the findings that it requires can pass, on the evidence at hand."""
        return []

    def cost(self, model: RegisteredModel, method: str) -> Cost | None:
        """None if it is too small to speak of, or not known."""
        return None

    def offered(self, model: RegisteredModel) -> dict[str, str]:
        """The titles of the methods that an officer chooses among, by name."""
        return self.methods.offered

    def policy_after(self, policy: str, method: str) -> str:
        """For a further attempt with another method."""
        return policy

    def export_note(self, report: AuditReport) -> str:
        return ""

    @abstractmethod
    def export(self, report: AuditReport) -> tuple[dict[str, object], Files]:
        """The flags and the files with which an outsider repeats the audit."""

    @abstractmethod
    def certified(self, report: AuditReport, common: dict[str, Any]) -> Erasure:
        """What a certificate says of an accepted report. `common` has the fields of `Erasure`."""


def command_line(verb: str, kind: str, flags: Iterable[tuple[str, object]]) -> str:
    """A flag whose value is a set is given once for each of its members."""
    each = ((name, v) for name, x in flags for v in (sorted(x) if isinstance(x, set) else [x]))
    return shlex.join(["vestige", verb, kind, *map(_flag, each)])


def _flag(item: tuple[str, object]) -> str:
    name, value = item
    if isinstance(value, list):
        value = ("x" if name == "size" else ",").join(map(str, value))
    return f"--{name}={value}"
