"""Who may not be trained on. They are known only by keyed hash, so a list must be put to us."""

from collections.abc import Iterable

from django.db.models import QuerySet

from vestige.cases.models import Case
from vestige.core.errors import ErasedError
from vestige.gallery.models import Person
from vestige.provenance.models import Erasure
from vestige.provenance.queries import record_of
from vestige.registry.models import ModelVersion, RegisteredModel


def barred() -> set[str]:
    """Those who are erased, being erased or restricted, and have not been enrolled anew."""
    people = Person.objects.values_list("pseudonym", flat=True)
    erased = set(Case.objects.approved().values_list("pseudonym", flat=True))
    erased -= set(people.filter(state=Person.State.ENROLLED))
    return erased | set(people.filter(state=Person.State.RESTRICTED))


def erased_from(model: RegisteredModel | None) -> list[Case]:
    """The approved requests that speak of it. None stands for any recogniser."""
    approved: QuerySet[Case] = Case.objects.approved().filter(joined_to=None)
    cases = approved.only("pseudonym", "closed_at", "generator_ids").order_by("filed_at")
    if model and model.is_generator:
        return [case for case in cases if str(model.id) in case.generator_ids]
    return list(cases.filter(frozen_plan__has_record=True))


def only_adjusted_out(model: RegisteredModel) -> list[Case]:
    """The requests whose person its live version once learnt from, and was not rebuilt without."""
    erased, live = set(Erasure.objects.values_list("strand", flat=True)), model.live.sha256
    cases = [case for case in erased_from(model) if case.pseudonym in erased]
    record = record_of(*(case.pseudonym for case in cases))
    return [
        case
        for case in cases
        if record.membership(live, case.pseudonym, erased_at=case.closed_at).is_only_adjusted
    ]


def check_holds_nobody_erased(weights: str, model: RegisteredModel | None, what: str) -> None:
    cases = erased_from(model)
    record = record_of(*(case.pseudonym for case in cases))
    for case in cases:
        if record.membership(weights, case.pseudonym, erased_at=case.closed_at).may_hold:
            raise ErasedError(f"{what} may hold the person who asked to be erased in {case}.")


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
