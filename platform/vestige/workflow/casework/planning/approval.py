"""Approve a case: freeze its plan, and set the erasure going."""

from collections.abc import Collection, Sequence
from datetime import date
from typing import Any

from django import forms
from django.db.models import BLANK_CHOICE_DASH
from pydantic import JsonValue

from vestige.accounts.models import Scope, User
from vestige.cases import leads
from vestige.cases.discovery import discover
from vestige.cases.law import Exemption, offer_grounds
from vestige.cases.leads import leads_of
from vestige.cases.models import Case, State
from vestige.cases.plan import DATA_ONLY, ErasureChoice, Plan
from vestige.core.errors import ConflictError, InputError
from vestige.core.forms import Choice, Day, Json, Line
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.near_misses import others_like
from vestige.provenance.record import Relation
from vestige.workflow import provenance
from vestige.workflow.casework.endings import nothing_held
from vestige.workflow.casework.matching import lookalikes, records, wrong_person
from vestige.workflow.casework.planning import replacements
from vestige.workflow.casework.planning.planner import costs_of, draft_plan
from vestige.workflow.casework.systems import tasks
from vestige.workflow.moves import advance
from vestige.workflow.step import MATCHED, NOT_HELD, NOT_SEARCHING, UNAPPROVED, VERIFIED, Bulk, step

POLICY_WORDING = {
    "exact": "That the model was rebuilt, and is the very one that training without them gives",
    "forgotten": "That our tests find nothing of them in the model, or in its weights",
    "retrained": "That the model was trained anew without them",
    "strict": "That the model no longer links them to old templates, shows no trace of "
    "having learnt from them, and its outputs do not give away the erasure",
    "influence": "Only that it shows no trace of them, and its outputs do not give "
    "away the erasure",
    "unrecognisable": "Only that it no longer links them to old templates",
}


def _exemption(label: str, help_text: str) -> forms.ChoiceField:
    choices = [*BLANK_CHOICE_DASH, *Exemption.choices]
    return forms.ChoiceField(label=label, help_text=help_text, choices=choices, required=False)


class ApprovalForm(nothing_held.SimilarForm):
    policy = Choice(
        label="What the audit must show",
        choices=POLICY_WORDING | {DATA_ONLY: "Nothing, since no face model holds them"},
        help_text="Each also requires that everybody else is recognised as before.",
        required=False,
    )
    method = Line(help_text="For each recogniser.", required=False)
    replace_by = Day(
        label="The day by which it will be replaced",
        help_text="For the method 'replace'. They are told this day.",
        required=False,
    )
    settings = Json(dict[str, JsonValue], "The method's own.")
    erasures = Json(list[ErasureChoice], "Another policy, method or settings for some models.")
    model_exemption = _exemption(
        "Leave the face models as they are, under this exception",
        "Their photos and templates are still erased. They are told why, and get no certificate.",
    )
    kept_in = forms.MultipleChoiceField(
        label="Leave their data in these outside systems",
        help_text="A connected system deletes it as soon as you approve.",
        choices=lambda: [(name, name) for name in tasks.standing_systems()],
        widget=forms.CheckboxSelectMultiple,
        required=False,
    )
    kept_exemption = _exemption("The exception for those systems", "There is then no certificate.")

    def fit(self, case: Case) -> None:
        super().fit(case)
        for name in ("model_exemption", "kept_exemption"):
            offer_grounds(self.fields[name], case.regime)


def needs_no_record(case: Case) -> bool:
    """A generator may draw somebody who was never enrolled."""
    if case.person_id or not case.generator_ids:
        return False
    taken = Case.objects.open().filter(pseudonym=case.claimed).exclude(pseudonym="")
    return not (leads.has_record(case) or taken.exists() or leads_of(case).training_sets)


def check_lookalikes(case: Case, **answers: object) -> None:
    if lookalikes.can_decide(case) and (undecided := discover(case).undecided):
        raise ConflictError(
            f"Other records look like this person ({len(undecided)}). Decide on each of them first."
        )


def _effect(case: Case) -> str:
    if (plan := draft_plan(case)).replacements:
        raise ConflictError("A model must be replaced, so it needs a day. Approve it alone.")
    models = " and ".join(erasure.name for erasure in plan.erasures)
    erased = f", and they are erased from {models}" * bool(models)
    return f"Their templates and {plan.photo_count} photos are destroyed{erased}."


@step(
    "approve",
    operation="approve_request",
    title="Approve the erasure",
    button="Approve and erase",
    done="The erasure has begun.",
    form=ApprovalForm,
    needs=[
        (UNAPPROVED[0], "This request has already been approved or closed."),
        VERIFIED,
        (lambda case: case.person_id or needs_no_record(case), MATCHED[1]),
        NOT_HELD,
        NOT_SEARCHING,
        (
            lambda case: not wrong_person.photo_doubt(case),
            "They sent a photo that is not known to match their record. Look for them with it, or "
            "compare the two yourself.",
        ),
    ],
    scope=Scope.APPROVE_REQUESTS,
    prepare=check_lookalikes,
    bulk=Bulk(
        "approve",
        "Approve and erase",
        "This cannot be undone.",
        _effect,
    ),
)
def approve(
    case: Case,
    actor: User,
    erasures: Sequence[object] | None = None,
    kept_in: Collection[str] = (),
    kept_exemption: str = "",
    similar_are_others: bool = False,
    replace_by: date | None = None,
    **choices: Any,
) -> None:
    """It cannot be undone. Their identity must be confirmed, and each look-alike decided."""
    if not case.person_id:
        leads_of(case).check_ruled(similar_are_others)
    own = list(map(ErasureChoice.model_validate, erasures or ()))
    plan = draft_plan(case, erasures=own, **{name: v for name, v in choices.items() if v})
    planned = {*plan.model_ids, *(each.model_id for each in plan.replacements)}
    if not {choice.model_id for choice in own} <= planned:
        raise InputError("`erasures` names a model that they are not to be erased from.")
    for model_id, cost in costs_of(plan).items():
        if cost.is_too_large:
            raise ConflictError(f"{plan.of(model_id).name} does not fit. {cost.wording}")
    if plan.replacements:
        case.replace_by = replacements.checked_day(replace_by)
    case.approved_by = actor
    if not plan.has_record:
        _open_record(case)
    freeze(case, plan)
    policy = " ".join(erasure.policy for erasure in plan.erasures) or DATA_ONLY
    method = " ".join(erasure.method for erasure in plan.erasures) or None
    entry = case.log(Action.REQUEST_APPROVED, actor, policy=policy, method=method)
    lookalikes.enter_rulings(case, entry)
    if not plan.has_record:
        _enter_identifier(case, entry)
    tasks.keep(case, actor, kept_in, kept_exemption)
    tasks.add_standing(case)


def _open_record(case: Case) -> None:
    """An empty one, with a key for what the erasure makes. It goes as any other does."""
    case.pseudonym = case.claimed = case.claimed or records.without_identifier(case)
    case.person_id = Person.objects.create(pseudonym=case.pseudonym).id
    Vault(case.person_id).create_key(case.pseudonym)


def _enter_identifier(case: Case, entry: Entry) -> None:
    """It was never enrolled, and is barred all the same. The officer has ruled out its likes."""
    if identifier := case.file.details().identifier:
        alike = others_like([identifier])[identifier].undecided
        enrolled = Person.objects.filter(pseudonym__in=alike).values_list("pseudonym", flat=True)
        provenance.add_spellings(entry, [identifier])
        provenance.add_rulings(entry, [(case.pseudonym, p) for p in enrolled], Relation.DIFFERENT)


def freeze(case: Case, plan: Plan) -> None:
    case.frozen_plan, case.model_id = plan.model_dump(mode="json"), next(iter(plan.model_ids), None)
    Person.objects.filter(id=case.record_id).update(state=Person.State.SEALED)
    lookalikes.join(case)
    records.drop_opened(case)
    case.is_restricted = False
    case.of_the_person().update(is_restricted=False)
    advance(case, State.SEALING)
