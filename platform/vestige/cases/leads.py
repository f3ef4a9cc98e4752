"""What is on record under the details of a request that is matched to no record."""

from dataclasses import dataclass

from vestige.cases.models import Case
from vestige.core.errors import NearMissError
from vestige.gallery import vectors
from vestige.gallery.identifiers import identifier_of, is_identifier, pseudonym_of
from vestige.gallery.models import Person
from vestige.provenance.models import Departure
from vestige.provenance.near_misses import others_like
from vestige.provenance.queries import record_under
from vestige.provenance.record import Membership, Status
from vestige.registry.models import Deployment, ModelVersion
from vestige.training_sets.files import IndexedFile
from vestige.training_sets.index import Index
from vestige.training_sets.sets import TrainingSet


@dataclass(frozen=True)
class Leads:
    """`similar` are other people's identifiers. `training_sets` have files under their own.

    The rest are versions: whose lists have them, or that may hold somebody who was enrolled once.
    """

    similar: list[str]
    trained: list[str]
    nearly_trained: list[str]
    training_sets: list[str]

    @property
    def are_theirs(self) -> bool:
        return bool(self.trained or self.training_sets)

    @property
    def doubts(self) -> list[str]:
        """What a person must rule on, in words for an officer."""
        return [
            *(f"the record {identifier}" for identifier in self.similar),
            *(f"a row in the training list of {name}" for name in self.nearly_trained),
        ]

    def check_ruled(self, similar_are_others: bool) -> None:
        if self.doubts and not similar_are_others:
            raise NearMissError(
                f"Their details are spelt almost like {', and '.join(self.doubts)}. If that is "
                "them, confirm their identity under that identifier. If not, say so."
            )


def leads_of(case: Case) -> Leads:
    """A name or an address counts too, since many systems enrol people under those."""
    details = case.file.details()
    given = [details.identifier, details.email, details.name, *details.other_identifiers]
    given = list(filter(is_identifier, given))
    alike = {other for others in others_like(given).values() for other in others.all}
    records = Person.objects.filter(pseudonym__in=alike | set(map(pseudonym_of, given)))
    records = records.filter(state__in=Person.SEARCHABLE).exclude(pseudonym=case.claimed)
    memberships = _memberships(given)
    trained = {name for name, each, s in memberships if each == case.claimed and _is_named(s)}
    if Departure.objects.filter(pseudonym=case.claimed).exists():
        trained |= {name for name, each, s in memberships if each == case.claimed and s.may_hold}
    filed = _filed_in_sets(alike | set(map(pseudonym_of, given)))
    similar = {identifier_of(person.id) for person in records}
    similar |= {file.person for _, file in filed if file.pseudonym != case.claimed}
    return Leads(
        training_sets=sorted({name for name, file in filed if file.pseudonym == case.claimed}),
        similar=sorted(filter(None, similar)),
        trained=sorted(trained),
        nearly_trained=sorted(
            {name for name, _, s in memberships if s.is_near_miss or _is_named(s)} - trained
        ),
    )


def _filed_in_sets(pseudonyms: set[str]) -> list[tuple[str, IndexedFile]]:
    if not (registered := TrainingSet.all()):
        return []
    with vectors.open_store() as store:
        return [
            (s.name, file) for s in registered for file in Index(store, s).with_claims(pseudonyms)
        ]


def _is_named(membership: Membership) -> bool:
    return membership.status is Status.TRAINED


def _memberships(identifiers: list[str]) -> list[tuple[str, str, Membership]]:
    record = record_under(*identifiers)
    released = ModelVersion.objects.filter(state__in=ModelVersion.RELEASED).select_related("model")
    deployed = set(Deployment.objects.filter(retired_at=None).values_list("version", flat=True))
    return [
        (str(version), pseudonym, record.membership(version.sha256, pseudonym))
        for version in released
        if version.state == ModelVersion.State.LIVE or version.is_held or version.id in deployed
        for pseudonym in map(pseudonym_of, identifiers)
    ]


def has_record(case: Case) -> bool:
    return Person.objects.filter(pseudonym=case.claimed).exists()
