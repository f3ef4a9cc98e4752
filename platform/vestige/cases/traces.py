"""What is on record under the details of a request that is matched to no record."""

from dataclasses import dataclass

from vestige.cases.models import Case
from vestige.core.errors import NearMissError
from vestige.gallery.identifiers import MAX_LENGTH, identifier_of, pseudonym_of
from vestige.gallery.models import Person
from vestige.provenance.near_misses import others_like
from vestige.provenance.queries import record_under
from vestige.provenance.record import Standing, Status
from vestige.registry.models import Deployment, ModelVersion


@dataclass(frozen=True)
class Traces:
    """`similar` are other records' identifiers. The rest are versions whose lists have them."""

    similar: list[str]
    trained: list[str]
    nearly_trained: list[str]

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


def traces_of(case: Case) -> Traces:
    """A name or an address counts too, since many systems enrol people under those."""
    details = case.file.details()
    given = [details.identifier, details.email, details.name, *details.other_identifiers]
    given = [each for each in given if 0 < len(each) <= MAX_LENGTH and each.isprintable()]
    alike = {other for others in others_like(given).values() for other in others.all}
    records = Person.objects.filter(pseudonym__in=alike | set(map(pseudonym_of, given)))
    records = records.filter(state__in=Person.SEARCHABLE).exclude(pseudonym=case.claimed)
    standings = _standings(given)
    trained = {name for name, each, s in standings if each == case.claimed and _is_named(s)}
    return Traces(
        similar=sorted(filter(None, (identifier_of(person.id) for person in records))),
        trained=sorted(trained),
        nearly_trained=sorted(
            {name for name, _, s in standings if s.is_near_miss or _is_named(s)} - trained
        ),
    )


def _is_named(standing: Standing) -> bool:
    return standing.status is Status.TRAINED


def _standings(identifiers: list[str]) -> list[tuple[str, str, Standing]]:
    record = record_under(*identifiers)
    released = ModelVersion.objects.filter(state__in=ModelVersion.RELEASED).select_related("model")
    deployed = set(Deployment.objects.filter(retired_at=None).values_list("version", flat=True))
    return [
        (str(version), pseudonym, record.standing(version.sha256, pseudonym))
        for version in released
        if version.state == ModelVersion.State.LIVE or version.is_held or version.id in deployed
        for pseudonym in map(pseudonym_of, identifiers)
    ]


def has_record(case: Case) -> bool:
    return Person.objects.filter(pseudonym=case.claimed).exists()
