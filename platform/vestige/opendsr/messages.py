"""The protocol's messages."""

from datetime import datetime
from typing import Annotated, Any, Literal
from uuid import UUID

from pydantic import UUID4, BaseModel, ConfigDict, Field

from vestige.api.inputs import Moment
from vestige.gallery.identifiers import MAX_LENGTH
from vestige.outbound.hosts import MAX_ADDRESS_LENGTH

VERSION = "2.0"


class IdentityKind(BaseModel):
    model_config = ConfigDict(strict=True)

    identity_type: str
    identity_format: Literal["raw", "sha1", "md5", "sha256"]


class SubjectIdentity(IdentityKind):
    identity_value: str = Field(min_length=1, max_length=MAX_LENGTH)


class OpenGdprRequest(BaseModel):
    model_config = ConfigDict(strict=True)

    subject_request_id: UUID4
    subject_request_type: Literal["erasure"]
    submitted_time: Moment
    subject_identities: list[SubjectIdentity] = Field(min_length=1, max_length=100)
    regulation: Literal["gdpr", "ccpa"] = "gdpr"
    api_version: str | None = None
    status_callback_urls: list[Annotated[str, Field(max_length=MAX_ADDRESS_LENGTH)]] = Field(
        default=[], max_length=10
    )
    extensions: dict[str, Any] | None = None


class OpenDsrRequest(OpenGdprRequest):
    regulation: Literal["gdpr", "ccpa"] = Field()


class Discovery(BaseModel):
    api_version: str = VERSION
    supported_identities: list[IdentityKind]
    supported_subject_request_types: list[str] = ["erasure"]
    processor_certificate: str


class _Answer(BaseModel):
    api_version: str = VERSION
    controller_id: str
    subject_request_id: UUID


class OpenDsrCancellation(_Answer):
    received_time: datetime
    processor_signature: str = Field(
        default="", description="Of this object without this field, in RFC 8785's form."
    )


class OpenDsrReceipt(OpenDsrCancellation):
    expected_completion_time: datetime
    encoded_request: str


class OpenDsrStatus(_Answer):
    expected_completion_time: datetime
    request_status: Literal["pending", "in_progress", "completed", "cancelled"]
    results_url: str | None = None
    extensions: dict[str, dict[str, str]] = Field(
        description="Under our domain: the request's `reference`, and its `state` here."
    )


class OpenDsrCallback(OpenDsrStatus):
    status_callback_url: str


class OpenDsrFault(BaseModel):
    domain: str
    reason: str
    message: str


class OpenDsrErrorBody(BaseModel):
    code: int
    message: str
    errors: list[OpenDsrFault]


class OpenDsrError(BaseModel):
    error: OpenDsrErrorBody
