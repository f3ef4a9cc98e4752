"""Whatever a program could send to the last release, or read from it, it still can."""

import json
from collections import defaultdict
from pathlib import Path

import pytest

from vestige.api.operations import Resource
from vestige.urls import OPERATIONS

RELEASED = json.loads((Path(__file__).parents[1] / "releases/openapi-0.3.0.json").read_text())


def facts(document):
    """What it offers, and what it demands of a caller."""
    offered, demanded = set(), set()

    def walk(schema, where, is_sent, seen=()):
        if reference := schema.get("$ref"):
            if reference not in seen:
                named = document["components"]["schemas"][reference.rpartition("/")[2]]
                walk(named, where, is_sent, (*seen, reference))
            return
        offered.add((where, "field"))
        values = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
        offered.update((where, "value", value) for value in values)
        if "type" in schema and not (is_sent and values):
            offered.add((where, "type", str(schema["type"])))
        for name in schema.get("required", ()):
            (demanded if is_sent else offered).add((where, "required", name))
        for option in (
            *schema.get("anyOf", ()),
            *schema.get("oneOf", ()),
            *schema.get("allOf", ()),
        ):
            walk(option, where, is_sent, seen)
        inner = {name: schema.get(name) for name in ("items", "additionalProperties")}
        for name, part in (inner | schema.get("properties", {})).items():
            if isinstance(part, dict):
                walk(part, f"{where}.{name}", is_sent, seen)

    for path, item in (document["paths"] | document["webhooks"]).items():
        for method, operation in item.items():
            route = f"{method} {path}"
            offered.add((route, operation.get("operationId"), str(operation.get("security"))))
            for parameter in operation.get("parameters", ()):
                walk(parameter["schema"], where := f"{route} {parameter['name']}", True)
                demanded.update([(where, "required")] * parameter.get("required", False))
            for status, part in {
                "body": operation.get("requestBody", {}),
                **operation["responses"],
            }.items():
                for media_type, content in part.get(
                    "content", {"": {"schema": {}}} if part else {}
                ).items():
                    is_sent = status == "body" and path in document["paths"]
                    walk(content["schema"], f"{route} {status} {media_type}", is_sent)
    return offered, demanded


def breaks(old, new):
    (offered, demanded), (still_offered, now_demanded) = facts(old), facts(new)
    places = {fact[0] for fact in offered}
    newly_demanded = {fact for fact in now_demanded - demanded if fact[0] in places}
    listed = {fact[0] for fact in still_offered if fact[1] == "value"}
    # A field that now takes any value of its type still takes those that were listed.
    widened = {f for f in offered if f[1] == "value" and " body " in f[0] and f[0] not in listed}
    return sorted((offered - widened - still_offered) | newly_demanded, key=str)


def test_no_route_field_or_value_has_gone(blank, client_of):
    document = client_of(None).get("/api/v1/openapi.json").json()

    assert breaks(RELEASED, document) == []


def test_no_two_shapes_share_a_name():
    """The document would describe one as the other."""
    fields = defaultdict(set)
    for shape in (each for one in OPERATIONS for each in (one.shapes.get("body"), one.gives)):
        if isinstance(shape, type):
            whole = shape.model_json_schema()
            for name, part in (whole.get("$defs", {}) | {whole["title"]: whole}).items():
                fields[name].add(json.dumps(part.get("properties") or part.get("enum")))

    assert [name for name, kinds in fields.items() if len(kinds) > 1] == []


@pytest.mark.parametrize(
    "change",
    [
        lambda document: document["paths"].popitem(),
        lambda document: document["components"]["schemas"]["Plan"]["properties"].pop("erasures"),
        lambda document: document["components"]["schemas"]["Proof"]["enum"].pop(),
        lambda document: document["components"]["schemas"]["Note"].update(required=["note"]),
    ],
)
def test_the_comparison_notices(change):
    change(changed := json.loads(json.dumps(RELEASED)))

    assert breaks(RELEASED, changed)


def test_whatever_takes_an_idempotency_key_gives_a_row_that_can_be_found_again():
    given = {one.gives for one in OPERATIONS if one.is_idempotent_by_key} - {None}

    assert [shape for shape in given if not issubclass(shape, Resource)] == []
