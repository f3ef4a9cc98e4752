"""A scripted officer and auditor, and the people who come to them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from django.db.models import Q

from audits.face.pairs import with_central_face
from unlearning.errors import InputError
from unlearning.face.orl import orl_photos
from unlearning.face.people import FacePhoto, Use
from unlearning.progress import silent
from vestige.accounts.models import Role, User
from vestige.cases.discovery import discover
from vestige.cases.models import Case, Lookalike
from vestige.cases.states import State
from vestige.core.errors import ConflictError
from vestige.demo.population import populate
from vestige.registry.models import RegisteredModel
from vestige.reviews import services as reviews
from vestige.workflow.access.team import issue_credentials
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.matching.identity import verify
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.casework.review import decisions
from vestige.workflow.enrolment.enroller import Enroller

_WAITING = Q(state__in=[State.RECEIVED, State.IN_REVIEW, State.LOOKALIKE, State.PENDING])


class Office:
    """`by_hand` counts what it had to start again."""

    def __init__(self) -> None:
        for role in (Role.DPO, Role.AUDITOR):
            issue_credentials(username=role.value, role=role)
        self._officer, self._auditor = (User.objects.get(username=n) for n in ("dpo", "auditor"))
        self.by_hand = Counter[str]()

    def file(self, subject: str) -> None:
        case = file_case(actor=self._officer, subject=subject)
        verify(actor=self._officer, case_id=case.id, proof="document")

    def tend(self) -> None:
        for case in Case.objects.open().filter(_WAITING | Q(has_failed=True)):
            # A worker may have moved it on.
            with suppress(ConflictError):
                self._move_on(case)

    def _move_on(self, case: Case) -> None:
        named: dict[str, Any] = {"actor": self._officer, "case_id": case.id}
        if case.state == State.IN_REVIEW:
            self._review(case)
            return
        for other in discover(case).undecided if lookalikes.can_decide(case) else ():
            verdict = Lookalike.Verdict.SOMEONE_ELSE
            lookalikes.decide(**named, person_id=other.id, verdict=verdict)
        if case.state == State.RECEIVED:
            approval.approve(**named)
            return
        cause = case.jobs.latest("created_at").error if case.has_failed else case.state
        if case.state == State.PENDING:
            cause += f": {case.stores_finding['summary']}"
        retries.retry(**named)
        self.by_hand[cause] += 1
        print("Started again:", cause, flush=True)

    def _review(self, case: Case) -> None:
        report = case.reports.last()
        assert report is not None
        passed = reviews.Decision.ACCEPT in reviews.open_decisions(report)
        decisions.review(
            actor=self._auditor,
            report_id=report.id,
            decision=reviews.Decision.ACCEPT if passed else reviews.Decision.QUALIFY,
            reason="A script accepted this, to measure the workers.",
        )


def demo_members() -> list[str]:
    """Registers the demo's model and enrols its people. Returns those whom it was trained on."""
    populate(silent)
    return sorted({photo.person for photo in orl_photos() if photo.use is Use.TRAIN})


def newcomers(paths: Iterable[Path], use: Use) -> Iterator[str]:
    """Enrols each photo as a person of its own."""
    for live, photos in groupby(enumerate(paths), lambda _: RegisteredModel.objects.get().live):
        with Enroller(live) as enroller:
            align = with_central_face(enroller.align)
            for number, path in photos:
                content, identifier = path.read_bytes(), f"{use.value}-{number}"
                try:
                    face = FacePhoto.from_file(content, person="", use=use, align=align)
                except InputError:
                    continue
                theirs = [(face, content)]
                enroller.take(identifier=identifier, photos=theirs, declared_in="A script")
                yield identifier
