"""What the uses of somebody's photos say of whether a version was trained on them."""

from collections.abc import Set
from dataclasses import dataclass

from django.db import transaction
from django.utils import timezone

from unlearning.face.people import Use
from vestige.gallery.identifiers import pseudonym_of
from vestige.intake.training_lists import checked_citation
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.provenance.models import Listed
from vestige.provenance.queries import record_under
from vestige.provenance.record import Claim, Membership
from vestige.registry.models import ModelVersion
from vestige.workflow import provenance


@dataclass(frozen=True)
class Said:
    """`offered` are the uses that are given now, and `stored` those of the photos on file."""

    identifier: str
    offered: Set[Use]
    stored: Set[Use] = frozenset()

    @property
    def is_trained(self) -> bool | None:
        """That some photos were not trained on says nothing of the rest."""
        if Use.TRAIN in self.offered:
            return True
        may_be = any(use.may_be_trained for use in self.offered | self.stored)
        return None if may_be or self.offered <= {Use.HOLDOUT} else False

    def declare(self, version: ModelVersion, source: str) -> None:
        pseudonym, weights = pseudonym_of(self.identifier), version.sha256
        if (is_trained := self.is_trained) is None:
            return
        same = Listed.objects.filter(pseudonym=pseudonym, is_trained=is_trained)
        if same.filter(training_list__weights=weights, training_list__is_own_run=False).exists():
            return
        with transaction.atomic():
            entry = ledger.append(Action.MEMBERSHIP_DECLARED, sha256=weights, people=1)
            source = checked_citation(source)
            provenance.add_list(entry, weights, {pseudonym: is_trained}, source=source)
            provenance.add_spellings(entry, [self.identifier])

    def foresee(self, version: ModelVersion) -> tuple[Membership, Membership]:
        """Their membership now, and once this is declared."""
        pseudonym, record = pseudonym_of(self.identifier), record_under(self.identifier)
        before = record.membership(version.sha256, pseudonym)
        if self.is_trained is not None:
            record.add_row(Claim(version.sha256, "", timezone.now()), pseudonym, self.is_trained)
        return before, record.membership(version.sha256, pseudonym)
