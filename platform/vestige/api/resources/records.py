"""The installation as a whole: its people, its figures and its ledger."""

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.utils import timezone
from pydantic import BaseModel, Field

from vestige.accounts.models import Duty, Role, Scope, User
from vestige.api.inputs import Paged, Query
from vestige.api.operations import Call, Resource, Routes
from vestige.cases.deadlines import GDPR_APPLIES_FROM
from vestige.core.errors import CorruptionError
from vestige.recovery import checkpoints
from vestige.recovery.checkpoints import exported
from vestige.workflow.casework.overview import figures

routes = Routes("Records")


class Colleague(Resource):
    id: int
    name: str
    role: Role

    @classmethod
    def extras(cls, row: User, call: Call) -> dict[str, object]:
        return {"name": str(row)}


class Year(Query):
    year: int | None = Field(default=None, ge=GDPR_APPLIES_FROM.year, le=9000)


class YearlyFigures(BaseModel):
    year: int
    tables: figures.Figures = Field(description="As on the page. The labels may be reworded.")


class LedgerCheck(BaseModel):
    is_whole: bool
    detail: str


@routes.get("colleagues/", Scope.HANDLE_REQUESTS, gives=Colleague, order="id")
def list_colleagues(call: Call, query: Paged) -> QuerySet[User]:
    """List those who can be given a request or an export"""
    return User.objects.filter(is_active=True, role__in=[Role.DPO, Role.AUDITOR])


@routes.get("figures/", Scope.READ_REQUESTS, gives=YearlyFigures)
def get_figures(call: Call, query: Year) -> YearlyFigures:
    """Count a year's requests"""
    call.user.require(Duty.READ)
    year = query.year or timezone.localdate().year
    return YearlyFigures(year=year, tables=figures.of_year(year))


@routes.post("ledger/check/", Scope.LEDGER, gives=LedgerCheck, has_key=False)
def check_ledger(call: Call) -> LedgerCheck:
    """Check the ledger, from its first entry"""
    try:
        sequence, _ = checkpoints.check()
    except CorruptionError as error:
        return LedgerCheck(is_whole=False, detail=str(error))
    return LedgerCheck(is_whole=True, detail=f"It holds up to entry {sequence}.")


@routes.post("ledger/export/", Scope.LEDGER, gives="application/jsonl", has_key=False)
def export_ledger(call: Call) -> HttpResponseBase:
    """Download the ledger, with its signed checkpoints"""
    return exported(call.user)
