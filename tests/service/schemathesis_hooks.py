"""Give each operation a key that has its scope, and most of its calls ids that exist."""

import json
import re
import uuid
from collections import Counter
from pathlib import Path

import schemathesis

GIVEN, calls = json.loads(Path("given.json").read_text()), Counter()
# A call that follows a link names what the last one made, and must find just that.
made = set()


def name_of(operation):
    return operation.definition.raw["operationId"]


@schemathesis.auth(refresh_interval=None)
class Key:
    def get(self, case, context):
        return GIVEN["keys"].get(name_of(context.operation), "")

    def set(self, case, data, context):
        case.headers["Authorization"] = f"Bearer {data}"


@schemathesis.hook
def before_call(context, case, kwargs):
    for name, value in case.path_parameters.items():
        calls[turn := (name_of(case.operation), name)] += 1
        known = GIVEN["ids"].get(name)
        if known and calls[turn] % 7 and is_uuid(value) and value not in made:
            case.path_parameters[name] = known[calls[turn] % len(known)]


@schemathesis.hook
def after_call(context, case, response):
    if response.status_code in (201, 202):
        made.update(re.findall(r"[0-9a-f-]{36}", response.text))
    if response.status_code < 300:
        with Path("succeeded").open("a") as file:
            print(name_of(case.operation), file=file)


def is_uuid(value):
    try:
        return str(uuid.UUID(value)) == value
    except (ValueError, AttributeError, TypeError):
        return False
