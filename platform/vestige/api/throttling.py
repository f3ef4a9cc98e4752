"""Limit a key's calls in each minute, across all processes."""

import threading
from datetime import datetime

from django.db.models import Case, F, IntegerField, Q, Value, When
from django.utils import timezone
from rest_framework.exceptions import Throttled

from vestige.accounts.models import ApiKey

# A process takes this share of the allowance at a time, so that few calls write to the database.
_SHARES = 100
_in_hand: dict[str, tuple[datetime, int]] = {}
_lock = threading.Lock()


def count_call(key: ApiKey) -> None:
    now = timezone.now()
    minute = now.replace(second=0, microsecond=0)
    with _lock:
        since, left = _in_hand.get(key.sha256, (minute, 0))
        if since == minute and left:
            _in_hand[key.sha256] = minute, left - 1
            return
    used = key.calls if key.used_at == minute else 0
    share = max(1, min(key.calls_a_minute // _SHARES, key.calls_a_minute - used))
    is_new_minute = Q(used_at=None) | Q(used_at__lt=minute)
    has_room = is_new_minute | Q(calls__lte=key.calls_a_minute - share)
    if not ApiKey.objects.filter(has_room, pk=key.pk).update(
        calls=Case(
            When(is_new_minute, then=Value(0)),
            default=F("calls"),
            output_field=IntegerField(),
        )
        + share,
        used_at=Case(When(is_new_minute, then=Value(minute)), default=F("used_at")),
    ):
        raise Throttled(wait=60 - now.second)
    with _lock:
        since, left = _in_hand.get(key.sha256, (minute, 0))
        _in_hand[key.sha256] = minute, share - 1 + (left if since == minute else 0)
