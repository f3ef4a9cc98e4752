"""Standard Webhooks: a message's id, time and body, under HMAC-SHA256."""

import base64
import secrets

from django.utils import timezone
from standardwebhooks.webhooks import Webhook


def new_secret() -> str:
    return f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"


def signed_headers(message_id: str, body: str, *signing_secrets: str) -> dict[str, str]:
    now = timezone.now()
    signatures = (Webhook(secret).sign(message_id, now, body) for secret in signing_secrets)
    return {
        "Content-Type": "application/json",
        "webhook-id": message_id,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": " ".join(signatures),
    }
