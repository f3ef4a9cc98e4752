from datetime import datetime
from typing import Literal
from uuid import UUID

from django.db.models import QuerySet
from django.http import HttpResponseBase
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from unlearning.methods import Grade
from vestige.accounts.models import Scope
from vestige.api.inputs import Base64, Body, Paged, Query, decoded
from vestige.api.operations import Call, Resource, Routes
from vestige.cases.models import Case
from vestige.certificates import countersignatures, downloads, models
from vestige.certificates.doubts import Level, standing_of
from vestige.certificates.statement import Statement
from vestige.workflow.casework.endings import after_issue

routes = Routes("Certificates")
_CERTIFICATE = "certificates/<uuid:certificate_id>/"


class Certificate(Resource):
    id: UUID = Field(description="That of its request.")
    opinion: Literal["unqualified", "qualified"]
    sha256: str = Field(description="Of the PDF as it is now given out.")
    standing: Level = Field(description="The gravest that applies. Read it beside `grade`.")
    grade: Grade = Field(
        description="As it is now. `adjusted` means that a model once learnt from the person, and "
        "was not rebuilt without them."
    )
    is_countersigned: bool = Field(
        description="Whether the PDF carries a second signature. See `countersignature.counts`."
    )
    issued_at: datetime
    revoked_at: datetime | None = Field(description="If it is set, do not rely on it.")
    revocation: models.Certificate.Revocation | None

    @classmethod
    def extras(cls, row: models.Certificate, call: Call) -> dict[str, object]:
        standing = standing_of(row)
        return {
            "id": row.case_id,
            "sha256": row.countersigned_sha256 or row.sha256,
            "standing": standing.level,
            "grade": standing.outcome.grade,
            "is_countersigned": bool(row.countersigned_sha256),
            "revocation": row.revocation or None,
        }


class JudgedCountersignature(BaseModel):
    by: str = Field(description="The name that its key claims.")
    counts: bool = Field(description="Whether it is an outsider's, and a trusted root vouches.")
    flaw: str = Field(description="Why it counts for nothing. Empty if it counts.")


class FullCertificate(Certificate):
    doubts: list[str] = Field(description="What has happened since that a reader should know.")
    successors: list[str] = Field(description="Of each tested file that is no longer in service.")
    countersignature: JudgedCountersignature | None
    statement: Statement

    @classmethod
    def extras(cls, row: models.Certificate, call: Call) -> dict[str, object]:
        second, standing = countersignatures.countersignature_of(row), standing_of(row)
        return super().extras(row, call) | {
            "doubts": standing.outcome.doubts,
            "successors": standing.successors,
            "countersignature": second and vars(second) | {"counts": second.counts},
        }


class Edition(Query):
    as_issued: bool = Field(default=False, description="Leave out any countersignature.")


class Countersignature(Body):
    pdf: Base64


@routes.get("certificates/", Scope.READ_CERTIFICATES, gives=Certificate, order="-issued_at")
def list_certificates(call: Call, query: Paged) -> QuerySet[models.Certificate]:
    """List certificates, the newest first"""
    return _visible(call)


@routes.get("certificates/root/", None, gives="application/x-pem-file")
def download_trust_root(call: Call) -> HttpResponseBase:
    """Download the root of the generated signing keys

    Keep it, and check later certificates against the copy that you kept.
    """
    return downloads.trust_root(call.request)


@routes.get(_CERTIFICATE, Scope.READ_CERTIFICATES, gives=FullCertificate)
def get_certificate(call: Call, certificate_id: UUID) -> models.Certificate:
    """Read a certificate's statement, and whether it still stands"""
    return get_object_or_404(_visible(call), case=certificate_id)


@routes.get(f"{_CERTIFICATE}pdf/", Scope.READ_CERTIFICATES, gives="application/pdf")
def download_certificate(call: Call, certificate_id: UUID, query: Edition) -> HttpResponseBase:
    """Download the signed PDF"""
    return downloads.as_download(get_certificate(call, certificate_id), as_issued=query.as_issued)


@routes.post(f"{_CERTIFICATE}countersign/", Scope.REVIEWS)
def countersign_certificate(call: Call, certificate_id: UUID, body: Countersignature) -> None:
    """Add the PDF that `vestige countersign` made

    Whoever approved, ran or reviewed the erasure may not. It replaces one that counts for nothing.
    """
    case_id, pdf = get_certificate(call, certificate_id).case_id, decoded(body.pdf, "The PDF")
    after_issue.countersign(actor=call.user, case_id=case_id, pdf=pdf)


def _visible(call: Call) -> QuerySet[models.Certificate]:
    if not call.user.is_system:
        return models.Certificate.objects.all()
    cases = Case.objects.seen_by(call.user)
    return models.Certificate.objects.filter(case__in=cases)
