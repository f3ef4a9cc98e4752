"""Replace and revoke signing keys."""

from django.conf import settings

from vestige.accounts.models import Duty, User
from vestige.certificates.signing_keys import KeyRecord, SigningKeys
from vestige.core.errors import ConflictError
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import Organisation


def rotate_key(*, actor: User) -> None:
    actor.require(Duty.ADMINISTER)
    if settings.SIGNING_KEY:
        raise ConflictError("To change your own key, name the new one in VESTIGE_SIGNING_KEY.")
    SigningKeys(settings.HOME).rotate(Organisation.current().name)
    ledger.append(Action.SIGNING_KEY_ROTATED, actor=actor)


def revoke_key(*, actor: User, key: KeyRecord) -> None:
    actor.require(Duty.ADMINISTER)
    (keys := SigningKeys(settings.HOME)).revoke(key)
    if not settings.SIGNING_KEY:
        keys.generated(Organisation.current().name)  # So that the trust root is never empty.
    ledger.append(Action.SIGNING_KEY_REVOKED, actor=actor, fingerprint=key.fingerprint)
