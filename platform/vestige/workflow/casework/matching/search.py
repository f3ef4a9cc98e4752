"""Look for somebody everywhere: by their identifier, and with the photos that they sent."""

from django import forms

from vestige.accounts.models import User
from vestige.cases.models import Case
from vestige.gallery.sites import site_of
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.organisation.forms import SiteChoice
from vestige.workflow.step import NOT_HELD, NOT_SEARCHING, UNAPPROVED, VERIFIED, StepForm, step


class WhereForm(StepForm):
    site = SiteChoice(
        label="The only site that they can be at",
        blank="Not known: ask the systems of every site",
        help_text="No other site's systems then hear of them.",
    )

    def fit(self, case: Case) -> None:
        super().fit(case)
        self.initial["site"] = site_of(case.filed_by)


class LookingForm(WhereForm):
    open_record = forms.BooleanField(
        label="Erase them even if nothing is found",
        help_text="For somebody whom you know to be in a system that Vestige cannot search.",
        required=False,
    )

    def fit(self, case: Case) -> None:
        super().fit(case)
        if case.person_id or not case.claimed:
            self.fields.clear()


@step(
    "search",
    operation="search_for_person",
    title="Look for them everywhere",
    intro="Their identifier is sought in the training sets and in each connected system. Any "
    "photos that they sent are compared with every face in the gallery and the training sets. "
    "The search goes on the record, and you decide on each face that it finds.",
    button="Look for them",
    form=LookingForm,
    needs=[
        *(UNAPPROVED, VERIFIED, NOT_HELD, NOT_SEARCHING),
        (
            lambda case: case.claimed or case.evidence.photo_count(),
            "There is no identifier and no photo to look with. Ask them for a photo.",
        ),
    ],
)
def begin(case: Case, actor: User, site: str = "", open_record: bool = False) -> None:
    case.has_failed = False
    given = {"site": site, "open_record": open_record}
    enqueue(Job.Kind.SEARCH, case=case, settings=given, actor=actor)
    case.log(Action.SEARCH_BEGUN, actor, photos=case.evidence.photo_count())


def has_looked(case: Case) -> bool:
    """Under the identifier that it now has."""
    own = Entry.objects.filter(
        case_id=case.id, action__in=[Action.SEARCH_ENDED, Action.RECORD_UNMATCHED]
    )
    return own.values_list("action", flat=True).last() == Action.SEARCH_ENDED
