"""Plain-text mail, through the server that the operator named."""

import logging

from django.conf import settings
from django.core.mail import send_mail

logger = logging.getLogger(__name__)


def try_to_send(to: str, subject: str, body: str) -> bool:
    if not (settings.SENDS_MAIL and to):
        return False
    try:
        send_mail(" ".join(subject.split()), body, None, [to])
    except (OSError, ValueError) as error:
        # The error's own text may repeat the address.
        logger.warning("A mail was not sent (%s).", type(error).__name__)
        return False
    return True
