"""A request, from its arrival to long after its answer."""

import uuid
from datetime import date
from functools import cached_property
from typing import Any, Self

from django.db import connection, models, transaction
from django.db.models import Exists, OuterRef, Q
from django.urls import reverse
from django.utils import timezone

from vestige.accounts.models import User
from vestige.cases.anonymity import check_is_silent_on
from vestige.cases.case_file import CaseFile
from vestige.cases.concept_requests import ConceptRequest
from vestige.cases.deadlines import RETENTION_SCHEDULE, Regime, acknowledge_by, deadline
from vestige.cases.evidence import Evidence
from vestige.cases.law import REFUSALS, Exemption, Ground, Proof
from vestige.cases.models.lookalike import Lookalike
from vestige.cases.models.task import Task
from vestige.cases.plan import Plan
from vestige.cases.states import TABLE, UNAPPROVED, UNDER_WAY, Row, State, leading_to
from vestige.core.errors import ConflictError, NotAllowedError
from vestige.gallery.identifiers import identifier_of
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.registry.models import RegisteredModel

REFERENCE_DIGITS = 8
HELD_OR_RESTRICTED = Q(hold_until__isnull=False) | Q(is_restricted=True)
_ID_IN_RANGE = "SELECT 1 FROM cases_erasurerequest WHERE id BETWEEN %s AND %s"


class Channel(models.TextChoices):
    FORM = "form", "The public form"
    STAFF = "staff", "Entered by staff"
    IMPORT = "import", "An imported file"
    API = "api", "The API"
    OPENDSR = "opendsr", "OpenDSR"
    SEARCH = "search", "Found as a second record"
    RETENTION = "retention", "Fell due under the retention schedule"


class Cases(models.QuerySet["Case"]):
    def open(self) -> Self:
        return self.filter(closed_at=None)

    def approved(self) -> Self:
        """Those whose person has been erased, or is being."""
        return self.exclude(state__in=UNAPPROVED)

    def erased(self) -> Self:
        return self.approved().exclude(closed_at=None)

    def erasing_from(self, model: RegisteredModel) -> list["Case"]:
        """Those that are under way, and have it in their plan."""
        return [c for c in self.filter(state__in=UNDER_WAY) if model.id in c.plan.model_ids]

    def seen_by(self, user: User) -> Self:
        """A connected system sees what it filed, what took that over, and where it has a task."""
        if not user.is_system:
            return self
        own = Case.objects.filter(filed_by=user, verified_at__isnull=False)
        return self.filter(
            Q(filed_by=user)
            | Exists(own.filter(Q(joined_to=OuterRef("id")) | Q(duplicate_of=OuterRef("id"))))
            | Exists(Task.objects.seen_by(user).filter(case=OuterRef("id")))
        )

    def locked(self, case_id: uuid.UUID) -> "Case":
        return self.select_for_update().get(id=case_id)

    def rescan_soon(self, case_id: uuid.UUID | None = None) -> None:
        """Something that may have held up this erasure, or any, has gone.

        A scan that is running may have seen it still, so it is told too: see `destroyed`.
        """
        waiting = self.filter(state__in=(State.PENDING, State.FINALISING))
        told = waiting.filter(id=case_id) if case_id else waiting
        transaction.on_commit(lambda: told.update(pending_until=timezone.localdate()))

    def referred_to_as(self, digits: str) -> Self:
        return self.filter(id__range=[uuid.UUID(digits.ljust(32, fill)) for fill in "0f"])


class Case(models.Model):
    """It outlives the person's data, so it names them only by keyed hashes."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    # Both are empty until it is matched to a record. The scan needs them once that row is gone.
    person_id = models.UUIDField(null=True)
    pseudonym = models.CharField(max_length=64, db_index=True, blank=True)
    # To search by: the identifier that was given, the name and the address.
    claimed = models.CharField(max_length=64, db_index=True, blank=True)
    name_key = models.CharField(max_length=64, db_index=True, blank=True)
    email_key = models.CharField(max_length=64, db_index=True, blank=True)
    # Of who sent it and whom it is about, so that sending it again makes no second one.
    sender_key = models.CharField(max_length=64, blank=True)
    channel = models.CharField(max_length=20, choices=Channel, default=Channel.STAFF)
    ground = models.CharField(max_length=20, choices=Ground, default=Ground.UNSTATED)
    by_agent = models.BooleanField(default=False)
    filed_at = models.DateTimeField(auto_now_add=True)
    filed_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    assignee = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")

    regime = models.CharField(max_length=20, default="gdpr")
    # Whose holidays count.
    country = models.CharField(max_length=60, blank=True)
    received = models.DateField()
    counts_from = models.DateField()
    due = models.DateField()
    is_extended = models.BooleanField(default=False)

    verified_at = models.DateTimeField(null=True)
    proof = models.CharField(max_length=20, choices=Proof, blank=True)
    hold = models.CharField(max_length=20, choices=Exemption, blank=True)
    hold_until = models.DateField(null=True)
    is_restricted = models.BooleanField(default=False)

    state = models.CharField(max_length=20, choices=State, default=State.RECEIVED)
    # Whether its latest job did.
    has_failed = models.BooleanField(default=False)
    approved_by = models.ForeignKey(User, null=True, on_delete=models.PROTECT, related_name="+")
    frozen_plan = models.JSONField(null=True)
    # The one of its plan whose turn it is, or was last.
    model = models.ForeignKey(RegisteredModel, null=True, on_delete=models.PROTECT)
    # The image generators that it names.
    generator_ids = models.JSONField(default=list)
    control_scan = models.JSONField(default=dict)
    stores_finding = models.JSONField(null=True)
    search = models.JSONField(null=True)
    clean_since = models.DateField(null=True)
    # The day of the next scan, while the state is pending.
    pending_until = models.DateField(null=True)
    # The day by which they were told that a model would be replaced.
    replace_by = models.DateField(null=True)
    # Set where this identifier turned out to be a second one of that request's person.
    joined_to = models.ForeignKey(
        "self", null=True, on_delete=models.PROTECT, related_name="joined"
    )

    duplicate_of = models.ForeignKey(
        "self", null=True, on_delete=models.PROTECT, related_name="duplicates"
    )
    refusal = models.CharField(max_length=20, choices=REFUSALS, blank=True)
    closed_at = models.DateTimeField(null=True)
    purge_on = models.DateField(null=True)
    is_purged = models.BooleanField(default=False)

    objects = Cases.as_manager()

    class Meta:
        db_table = "cases_erasurerequest"
        constraints = [
            models.UniqueConstraint(
                fields=["pseudonym"],
                condition=Q(closed_at=None) & ~Q(pseudonym=""),
                name="one_open_request_a_person",
            ),
            models.UniqueConstraint(
                fields=["sender_key"],
                condition=Q(closed_at=None) & ~Q(sender_key=""),
                name="one_open_request_a_sending",
            ),
            models.CheckConstraint(
                condition=Q(approved_by=None) | Q(verified_at__isnull=False),
                name="approval_needs_verification",
            ),
        ]
        # The rows are wide, so each list's index also holds all that it can be filtered by.
        indexes = [
            models.Index(
                fields=[
                    "closed_at",
                    "due",
                    "id",
                    "state",
                    "regime",
                    "received",
                    "hold",
                    "hold_until",
                    "has_failed",
                    "assignee",
                    "model",
                ],
                name="by_deadline",
            ),
            models.Index(
                fields=["received", "id", "closed_at", "state", "regime"], name="by_receipt"
            ),
            models.Index(
                fields=["state", "received", "id", "closed_at", "regime"], name="by_state"
            ),
            models.Index(fields=["filed_at", "id"], name="by_filing"),
            models.Index(fields=["purge_on"], condition=Q(is_purged=False), name="to_purge"),
            models.Index(fields=["due", "id"], condition=HELD_OR_RESTRICTED, name="held"),
        ]

    def __str__(self) -> str:
        return self.reference

    def save(self, **options: Any) -> None:
        """Only `move_to` changes its state."""
        if not self._state.adding:
            every = (field.name for field in self._meta.concrete_fields if not field.primary_key)
            options["update_fields"] = set(options.get("update_fields") or every) - {"state"}
        super().save(**options)

    def get_absolute_url(self) -> str:
        return reverse("case", args=[self.id])

    def move_to(self, state: State) -> None:
        """From its state in the database, since a worker's copy may be old."""
        stored = Case.objects.filter(id=self.id, state__in=leading_to(state))
        if not stored.update(state=state, has_failed=False):
            raise ConflictError(f"As it now stands, {self} cannot become “{state.label}”.")
        self.state, self.has_failed = state, False

    @property
    def row(self) -> Row:
        return TABLE[State(self.state)]

    def log(
        self,
        action: Action,
        actor: User | None = None,
        *,
        note: str = "",
        **details: str | int | None,
    ) -> Entry:
        """The note may be personal, so the ledger holds only the name of its encrypted file."""
        if name := self.file.note(note):
            details["note"] = name
        return ledger.append(action, actor=actor, case_id=self.id, **details)

    def check_open(self) -> None:
        if not self.is_open:
            raise ConflictError("This request is closed.")
        if self.joined_to_id:
            raise ConflictError("This request is dealt with under another one.")

    def with_joined(self) -> list["Case"]:
        return [self, *self.joined.all()]

    def with_followers(self) -> list["Case"]:
        """It, and then every request that is dealt with under it: joined, or merged."""
        found = level = [self]
        while level := list(
            Case.objects.filter(Q(joined_to__in=level) | Q(duplicate_of__in=level))
        ):
            found = found + level
        return found

    def record_ids(self) -> list[uuid.UUID]:
        return [each.record_id for each in self.with_joined()]

    def pseudonyms(self) -> set[str]:
        """Its own, and those of the records that were judged to be the person's."""
        whole = self.lookalikes.filter(verdict=Lookalike.Verdict.SAME_PERSON)
        judged = Person.objects.filter(id__in=whole.values("person_id"))
        theirs = {each.pseudonym for each in self.with_joined()} | {p.pseudonym for p in judged}
        return theirs - {""}

    def of_the_person(self) -> Cases:
        """Every request that names one of their identifiers or follows this one, and this one."""
        named = Q(claimed__in=[each.pseudonym for each in self.with_joined() if each.pseudonym])
        return Case.objects.filter(named | Q(id__in=[each.id for each in self.with_followers()]))

    def related(self) -> Cases:
        """Others that give the same identifier, name or address."""
        keys = {name: getattr(self, name) for name in ("claimed", "name_key", "email_key")}
        same = Q(pk__in=[])
        for name, key in keys.items():
            same |= Q(**{name: key}) if key else Q()
        return Case.objects.filter(same).exclude(id=self.id)

    def check_may_speak_for(self, actor: User | None) -> None:
        if actor and actor.is_system and actor.pk != self.filed_by_id:
            raise NotAllowedError(
                "A connected system may do this only for a request that it filed."
            )

    def check_covers(self, other: "Case") -> None:
        """Before it takes the other over."""
        if not set(other.generator_ids) <= set(self.generator_ids):
            raise ConflictError(
                f"{other} names an image generator that {self} does not. Name it there too, or "
                f"approve {other} once {self} has ended."
            )

    def check_names_nobody(self, text: str, what: str) -> None:
        """Under any name that it, or another request known to be theirs, has for them."""
        theirs = self.of_the_person().exclude(verified_at=None)
        same = self.lookalikes.filter(verdict=Lookalike.Verdict.SAME_PERSON)
        records = filter(None, [self.person_id, *same.values_list("person_id", flat=True)])
        identifiers, names = [identifier_of(record) or "" for record in records], list[str]()
        for each in {*self.with_joined(), *theirs}:
            details = each.file.details()
            identifiers += [details.identifier, details.email]
            names += [details.name, details.agent]
            concept_requests = (
                ConceptRequest.find(each.id, uuid.UUID(i)) for i in each.generator_ids
            )
            names += [
                concept_request.concept for concept_request in concept_requests if concept_request
            ]
        check_is_silent_on(identifiers, text, what, names=names)

    @property
    def reference(self) -> str:
        return f"ER-{self.id.hex[:REFERENCE_DIGITS].upper()}"

    @property
    def record_id(self) -> uuid.UUID:
        if self.person_id is None:
            raise ConflictError("This request has not been matched to a record.")
        return self.person_id

    @property
    def dealt_with_under(self) -> "Case":
        """The request that it was joined to or closed as a duplicate of, or else itself."""
        following = self.joined_to or self.duplicate_of
        return following.dealt_with_under if following else self

    @property
    def as_its_sender_sees_it(self) -> "Case":
        """Only somebody who is confirmed may learn that there is another request about them."""
        return self.dealt_with_under if self.verified_at else self

    @cached_property
    def file(self) -> CaseFile:
        return CaseFile(self.id)

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.id)

    @property
    def vault(self) -> Vault:
        """The person's."""
        return Vault(self.record_id)

    @property
    def plan(self) -> Plan:
        return Plan.read(self.frozen_plan or {})

    @property
    def is_retention(self) -> bool:
        """Nobody asked for it, so nobody is written to, and it is counted apart."""
        return self.channel == Channel.RETENTION

    @property
    def right(self) -> str:
        return RETENTION_SCHEDULE if self.is_retention else Regime(self.regime).right

    @property
    def is_open(self) -> bool:
        return self.closed_at is None

    @property
    def unrolled_due(self) -> date:
        regime = Regime(self.regime)
        return deadline(self.counts_from, regime, self.country, extended=self.is_extended).unrolled

    @property
    def acknowledge_by(self) -> date | None:
        return acknowledge_by(self.received, Regime(self.regime))

    @property
    def days_left(self) -> int | None:
        """None once the case is closed, because the clock has stopped."""
        today: date = timezone.localdate()
        return (self.due - today).days if self.is_open else None


def unused_id() -> uuid.UUID:
    """Among 100,000 random ones, two would likely share a reference."""
    while True:
        new = uuid.uuid4()
        with connection.cursor() as cursor:
            # Either database takes a UUID as plain hexadecimal.
            cursor.execute(_ID_IN_RANGE, [new.hex[:REFERENCE_DIGITS].ljust(32, f) for f in "0f"])
            if not cursor.fetchone():
                return new


class NameWord(models.Model):
    """The keyed hash of one word of a request's name, to search by. It goes when the name does."""

    case = models.ForeignKey(Case, on_delete=models.CASCADE, related_name="name_words")
    key = models.CharField(max_length=32, db_index=True)

    def __str__(self) -> str:
        return self.key
