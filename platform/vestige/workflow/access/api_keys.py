"""Issue, find and revoke API keys."""

import hashlib
import secrets
from collections.abc import Collection
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from vestige.accounts.models import CALLS_A_MINUTE, ApiKey, Duty, Role, User, scopes_of
from vestige.core.errors import InputError
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action

MAX_CALLS_A_MINUTE = 1_000_000
MAX_DAYS = 3660
# Written out, because building it takes the ORM a tenth of a whole call.
_FIND = """
    SELECT k.*, u.role, u.site FROM accounts_apikey k JOIN accounts_user u ON u.id = k.user_id
    WHERE k.sha256 = %s AND k.revoked_at IS NULL AND u.is_active
"""


@transaction.atomic
def issue(
    *,
    actor: User | None,
    owner: User,
    name: str,
    scopes: Collection[str],
    days: int | None = None,
    calls_a_minute: int = CALLS_A_MINUTE,
) -> tuple[ApiKey, str]:
    """Returns the key's secret too, which is never known again. The actor is None for a command."""
    if actor and actor != owner:
        actor.require(Duty.ADMINISTER)
    allowed = scopes_of(owner.role)
    if not scopes or not set(scopes) <= set(allowed):
        role = Role(owner.role).label
        raise InputError(f"A key of the {role} takes some of these scopes: {', '.join(allowed)}.")
    if not (0 < calls_a_minute <= MAX_CALLS_A_MINUTE and (days is None or 0 < days <= MAX_DAYS)):
        raise InputError(
            f"A key lasts 1 to {MAX_DAYS:,} days, and makes 1 to {MAX_CALLS_A_MINUTE:,} calls "
            "a minute."
        )
    secret = f"vst_{secrets.token_urlsafe(32)}"
    key = ApiKey.objects.create(
        user=owner,
        name=name,
        scopes=[scope.value for scope in allowed if scope in scopes],
        sha256=_hash(secret),
        ending=secret[-4:],
        expires_at=timezone.now() + timedelta(days) if days else None,
        calls_a_minute=calls_a_minute,
    )
    granted = " ".join(key.scopes)
    ledger.append(
        Action.API_KEY_ISSUED,
        actor=actor,
        key=key.pk,
        user=owner.pk,
        scopes=granted,
        site=owner.site,
    )
    return key, secret


@transaction.atomic
def revoke(*, actor: User | None, key: ApiKey) -> None:
    if actor and actor != key.user:
        actor.require(Duty.ADMINISTER)
    if ApiKey.objects.filter(pk=key.pk, revoked_at=None).update(revoked_at=timezone.now()):
        ledger.append(Action.API_KEY_REVOKED, actor=actor, key=key.pk)
        # A restore reads it from there, and so does not bring the key back.


def find(secret: str) -> ApiKey | None:
    """Asked afresh on every call, so that a revocation takes effect at once."""
    for key in ApiKey.objects.raw(_FIND, [_hash(secret)]):
        if key.expires_at is None or key.expires_at > timezone.now():
            known = {"id": key.user_id, "is_active": True}
            known |= {name: vars(key)[name] for name in ("role", "site")}
            key.user = User.from_db(key._state.db, list(known), list(known.values()))
            return key
    return None


def _hash(secret: str) -> str:
    """A key has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
