"""Name a generator in a request, and say what is to be erased from it."""

from typing import Any
from uuid import UUID

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.cases.briefs import Brief
from vestige.cases.changes import record
from vestige.cases.models import Case, State
from vestige.core.errors import ConflictError
from vestige.registry.models import RegisteredModel, Registry
from vestige.workflow.moves import changing


def nameable(case: Case) -> Registry:
    """Once it is approved, only those that it names, and only until their audit is accepted."""
    generators = RegisteredModel.objects.generators().order_by("name")
    if case.state == State.RECEIVED:
        return generators
    if not (case.is_open and case.generator_id):
        return generators.none()
    ahead = case.plan.model_ids[case.plan.model_ids.index(case.generator_id) :]
    return generators.filter(id__in=ahead)


def named(case: Case) -> Registry:
    """In the order in which they are erased from."""
    return RegisteredModel.objects.filter(id__in=case.generator_ids).order_by("id")


def name(*, actor: User, case_id: UUID, generator: RegisteredModel, **given: Any) -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    brief = Brief(**given)
    with changing(case_id) as case:
        if generator not in nameable(case):
            raise ConflictError("A generator can be named only before the approval.")
        if case.state != State.RECEIVED and (earlier := Brief.find(case.id, generator.id)):
            _check_only_adds(brief, earlier)
        brief.keep(case.id, generator.id)
        case.generator_ids = sorted({*case.generator_ids, str(generator.id)})
        record(case, "generator.named", actor, model=generator.name, prompts=len(brief.prompts))


def _check_only_adds(brief: Brief, earlier: Brief) -> None:
    """Or a prompt that still draws the person could be taken out of the next audit."""
    if (brief.concept, brief.kind) != (earlier.concept, earlier.kind):
        raise InputError("What is to be erased was fixed by the approval.")
    for now, before in ((brief.prompts, earlier.prompts), (brief.similar, earlier.similar)):
        if now[: len(before)] != before:
            raise InputError("After the approval, keep the earlier lines and add yours below them.")


def drop(*, actor: User, case_id: UUID, generator: RegisteredModel, note: str) -> None:
    actor.require(Duty.HANDLE_REQUESTS)
    with changing(case_id) as case:
        if case.state != State.RECEIVED or generator not in named(case):
            raise ConflictError("The request is approved, or does not name that generator.")
        case.generator_ids.remove(str(generator.id))
        record(case, "generator.dropped", actor, note=note, model=generator.name)
