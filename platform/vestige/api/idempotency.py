"""Do a call once. Its key is written in the transaction of its work, so both happen or neither."""

import hashlib
import re
from collections.abc import Callable
from datetime import timedelta

from django.apps import apps
from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone

from vestige.accounts.models import User
from vestige.api.models import Answered
from vestige.api.problems import Malformed
from vestige.core.errors import ConflictError, InputError
from vestige.core.inserts import insert
from vestige.gallery.identifiers import keyed

HEADER = "Idempotency-Key"
PATTERN = "^[!-~]{1,255}$"
KEPT = timedelta(days=7)
# The ledger's lock is held by now, so this bypasses the ORM.
_NOTE_RESULT = (
    "UPDATE api_answered SET status = %s, result_model = %s, result_id = %s WHERE key = %s"
)

Outcome = tuple[int, Model | None]


def once(user: User, key: str, call: str, act: Callable[[], Outcome]) -> tuple[Outcome, bool]:
    """Also says whether it was done before. A twin that comes at the same time waits its turn."""
    if not re.fullmatch(PATTERN, key):
        raise Malformed(f"{HEADER} is 1 to 255 visible ASCII characters, such as a UUID.")
    digest = hashlib.sha256(call.encode()).hexdigest()
    row = Answered(key=keyed(f"\0idempotency {user.pk} {key}"), call_key=keyed(f"\0call {digest}"))
    with transaction.atomic():
        if insert(row):
            status, result = act()
            named = (result._meta.label, str(result.pk)) if result else ("", "")
            with connection.cursor() as cursor:
                cursor.execute(_NOTE_RESULT, [status, *named, row.key])
            return (status, result), False
    earlier = Answered.objects.get(key=row.key)
    if earlier.call_key != row.call_key:
        raise InputError(f"This {HEADER} was used for another call.")
    return (earlier.status, _result_of(earlier)), True


def discard_old() -> None:
    Answered.objects.filter(at__lt=timezone.now() - KEPT).delete()


def _result_of(earlier: Answered) -> Model | None:
    if not earlier.result_model:
        return None
    rows = apps.get_model(earlier.result_model)._default_manager.filter(pk=earlier.result_id)
    result: Model | None = rows.first()
    if result is None:
        raise ConflictError("This call was done before, and what it made has since been removed.")
    return result
