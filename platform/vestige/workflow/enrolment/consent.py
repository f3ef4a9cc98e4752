"""Nothing is taken in of somebody who was erased, or has asked to be, unless they agree anew."""

from django.db.models import QuerySet

from vestige.cases.models import Case
from vestige.core.errors import ErasedError, NearMissError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.provenance.near_misses import others_like


def check_not_erased(pseudonym: str, consent: str = "") -> None:
    cases = Case.objects.filter(pseudonym=pseudonym)
    if not cases.exists():
        return
    if open_request := cases.open().first():
        raise ErasedError(f"They have asked to be erased, in {open_request.reference}.")
    if restricting := cases.filter(is_restricted=True).first():
        raise ErasedError(f"The use of their data is restricted, in {restricting.reference}.")
    erasure = cases.erased().order_by("closed_at").last()
    if erasure and not (_is_enrolled(pseudonym) or consent.strip()):
        raise ErasedError(f"They were erased in {erasure.reference}, and have not consented anew.")


def check_may_enrol(
    identifier: str, consent: str = "", *, is_someone_else: bool = False
) -> set[str]:
    """Returns those with a request whose identifier a new one is spelt almost like.

    By citing a `consent`, the caller says that it is them, and by `is_someone_else` that it is not.
    """
    check_not_erased(pseudonym := pseudonym_of(identifier), consent)
    if _is_enrolled(pseudonym):
        return set()
    others = others_like([identifier])[identifier]
    for other in others.same if is_someone_else else others.all:
        try:
            check_not_erased(other, consent)
        except ErasedError as error:
            if other in others.same:
                raise
            raise NearMissError(
                f"The identifier is spelt almost like somebody else's. {error} If this is "
                "another person, say so."
            ) from None
    asked = Case.objects.filter(pseudonym__in=others.undecided)
    if not is_someone_else:
        asked = asked.erased().exclude(pseudonym__in=_enrolled().values("pseudonym"))
    return set(asked.values_list("pseudonym", flat=True))


def _is_enrolled(pseudonym: str) -> bool:
    return _enrolled().filter(pseudonym=pseudonym).exists()


def _enrolled() -> QuerySet[Person]:
    return Person.objects.filter(state=Person.State.ENROLLED)
