"""Log lines with nothing personal in them.

An exception's message may quote whatever it was given, and a path may hold a secret link. So an
exception is logged as its type and its frames, and a failed page as its route.
"""

import json
import logging
import traceback
from datetime import UTC, datetime


class Plain(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = _fields(record)
        line = " ".join(fields[name] for name in ("time", "level", "logger", "message"))
        return f"{line}\n{fields.get('exception', '')}".strip()


class Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(_fields(record))


def _fields(record: logging.LogRecord) -> dict[str, str]:
    fields = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname,
        "logger": record.name,
        "message": _message(record),
    }
    if record.exc_info and (error := record.exc_info[1]):
        fields["exception"] = _frames(error)
    return fields


def _message(record: logging.LogRecord) -> str:
    if request := getattr(record, "request", None):
        match = getattr(request, "resolver_match", None)
        route = f"/{match.route}" if match else "no route"
        return f"Status {getattr(record, 'status_code', 'unknown')} for {route}"
    # Celery and waitress put the exception's text, or the path, into their own messages.
    if record.exc_info and not record.name.startswith("vestige"):
        return f"An error in {record.module}.{record.funcName}"
    return record.getMessage()


def _frames(error: BaseException) -> str:
    earlier = error.__cause__ or (None if error.__suppress_context__ else error.__context__)
    code = getattr(error, "errno", None) or getattr(error, "sqlstate", None)
    kind = f"{type(error).__module__}.{type(error).__qualname__}" + f" ({code})" * bool(code)
    own = "".join(traceback.format_tb(error.__traceback__)) + kind
    return f"{_frames(earlier)}\nThat led to:\n{own}" if earlier else own
