"""Who may not be trained on. They are known only by keyed hash, so a list must be put to us."""

from collections.abc import Iterable, Iterator

from django.db.models import QuerySet

from vestige.cases.models import Case
from vestige.core.batches import batches
from vestige.core.errors import ErasedError
from vestige.gallery.models import Person
from vestige.provenance.models import Erasure
from vestige.provenance.queries import record_of
from vestige.provenance.record import Membership
from vestige.registry.models import ModelVersion, RegisteredModel


def barred() -> set[str]:
    """Those who are erased, being erased or restricted, and have not been enrolled anew."""
    people = Person.objects.values_list("pseudonym", flat=True)
    erased = set(Case.objects.approved().values_list("pseudonym", flat=True))
    erased -= set(people.filter(state=Person.State.ENROLLED))
    return erased | set(people.filter(state=Person.State.RESTRICTED))


def erased_from(model: RegisteredModel | None) -> QuerySet[Case]:
    """The approved requests that speak of it. None stands for any recogniser."""
    approved: QuerySet[Case] = Case.objects.approved().filter(joined_to=None)
    cases = approved.only("pseudonym", "closed_at").order_by("filed_at")
    if model and model.is_generator:
        return cases.filter(generator_ids__icontains=str(model.id))
    return cases.filter(frozen_plan__has_record=True)


def held_by(weights: str, cases: Iterable[Case]) -> list[Case]:
    """Those whose person the weights may hold."""
    return [case for case, membership in _memberships(weights, cases) if membership.may_hold]


def only_adjusted_out(model: RegisteredModel) -> list[Case]:
    """The requests whose person its live version once learnt from, and was not rebuilt without."""
    cases = erased_from(model).filter(pseudonym__in=Erasure.objects.values("strand"))
    return [case for case, held in _memberships(model.live.sha256, cases) if held.is_only_adjusted]


def check_holds_nobody_erased(weights: str, model: RegisteredModel | None, what: str) -> None:
    for case in held_by(weights, erased_from(model)):
        raise ErasedError(f"{what} may hold the person who asked to be erased in {case}.")


def _memberships(weights: str, cases: Iterable[Case]) -> Iterator[tuple[Case, Membership]]:
    for some in batches(cases):
        record = record_of(*(case.pseudonym for case in some))
        for case in some:
            yield case, record.membership(weights, case.pseudonym, erased_at=case.closed_at)


def check_descent(sources: Iterable[str], model: RegisteredModel) -> None:
    """`sources` are the weights that a file was made from, by its own evidence."""
    for source in sorted(sources):
        version = ModelVersion.objects.filter(sha256=source).first() or "a file on record"
        what = (
            f"Its weights show that its training began from {version}, or from a model made from "
            "that. Give the true start as the base or, if you did, train again with another seed "
            "and with augmentation. That version"
        )
        check_holds_nobody_erased(source, model, what)
