"""The OpenAPI document, and the page that shows it. Neither needs a key."""

import json
from functools import cache
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe
from drf_spectacular.generators import SchemaGenerator
from pydantic import BaseModel

from vestige.accounts.models import Scope
from vestige.api.descriptions import SCHEME
from vestige.events.catalogue import Event
from vestige.opendsr.messages import OpenDsrCallback

_INTRODUCTION = """\
Enrol people, file erasure requests, hear what happens, confirm your own deletion, and fetch the
certificate. Get a key under *Settings, API keys*.

Later releases may add operations, fields, event types and values of an enumeration. Ignore those
that you do not know."""


@login_not_required
@require_safe
def document(request: HttpRequest) -> HttpResponse:
    return HttpResponse(_document(), "application/json")


@login_not_required
@require_safe
def page(request: HttpRequest) -> HttpResponse:
    return render(request, "api.html")


@cache
def _document() -> str:
    whole = SchemaGenerator().get_schema(public=True)  # type: ignore[no-untyped-call]
    whole["info"]["description"] = _INTRODUCTION
    scopes = "\n".join(f"- `{scope}`: {scope.label}" for scope in Scope)
    whole["components"]["securitySchemes"] = {
        SCHEME: {"type": "http", "scheme": "bearer", "description": f"Scopes:\n\n{scopes}"}
    }
    for item in whole["paths"].values():
        for operation in item.values():
            if "requestBody" in operation:
                operation["requestBody"]["required"] = True
    standard = ("webhook-id", "webhook-timestamp", "webhook-signature")
    opendsr = ("X-OpenDSR-Processor-Domain", "X-OpenDSR-Signature")
    whole["webhooks"] = {
        "event": _sent("An event, signed as in Standard Webhooks", Event, standard, whole),
        "opendsr_callback": _sent("A change of status", OpenDsrCallback, opendsr, whole),
    }
    return json.dumps(whole, indent=1)


def _sent(
    summary: str, shape: type[BaseModel], headers: tuple[str, ...], whole: dict[str, Any]
) -> dict[str, Any]:
    reference = "#/components/schemas/{model}"
    schema = shape.model_json_schema(ref_template=reference, mode="serialization")
    whole["components"]["schemas"] |= schema.pop("$defs", {}) | {shape.__name__: schema}
    body = {"schema": {"$ref": reference.format(model=shape.__name__)}}
    return {
        "post": {
            "summary": summary,
            "parameters": [
                {"name": name, "in": "header", "required": True, "schema": {"type": "string"}}
                for name in headers
            ],
            "requestBody": {"required": True, "content": {"application/json": body}},
            "responses": {"2XX": {"description": "Taken. Any other answer is tried again."}},
        }
    }
