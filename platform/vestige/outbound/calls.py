"""One HTTP call: to an allowed host, by no proxy or redirect, and within a time and a size."""

import asyncio
import os
import ssl
from dataclasses import dataclass
from functools import cache
from typing import Any

import certifi
import httpx
from django.conf import settings

from unlearning.files import MEGABYTE
from vestige.core.errors import InputError, VestigeError
from vestige.outbound.hosts import check_allowed

_MAX_REPLY_BYTES = 100 * MEGABYTE


class CallError(VestigeError):
    """The words are ours alone, since a peer's may repeat a name or a key."""


@dataclass(frozen=True)
class Reply:
    status: int
    headers: httpx.Headers
    content: bytes

    @property
    def is_success(self) -> bool:
        return httpx.codes.is_success(self.status)


def call(method: str, address: str, *, reads_reply: bool = True, **options: Any) -> Reply:
    """`options` are those of an httpx request."""
    require_allowed(address)
    try:
        return asyncio.run(_call(method, address, reads_reply, options))
    except TimeoutError:
        raise too_slow() from None
    except httpx.ConnectError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise CallError("Its TLS certificate is not trusted.") from None
        raise unreachable() from None
    except (httpx.HTTPError, OSError, UnicodeError) as error:
        raise CallError(f"The call broke off ({type(error).__name__}).") from None


def require_allowed(address: str, *, is_database: bool = False) -> None:
    """Before every call, so that a host that is taken off the list gets nothing more."""
    try:
        check_allowed(address, is_database=is_database)
    except InputError as error:
        raise CallError(str(error)) from None


def too_slow() -> CallError:
    return CallError(f"It did not answer within {settings.CALL_SECONDS:g} seconds.")


def unreachable() -> CallError:
    return CallError("It cannot be reached.")


async def _call(method: str, address: str, reads_reply: bool, options: dict[str, Any]) -> Reply:
    # httpx times each read alone, so a peer that drips bytes would never run out.
    async with (
        asyncio.timeout(settings.CALL_SECONDS),
        httpx.AsyncClient(
            verify=_trust(),
            trust_env=False,
            timeout=None,
            headers={"User-Agent": "Vestige", "Accept-Encoding": "identity"},
        ) as client,
        client.stream(method, address, **options) as response,
    ):
        content = bytearray()
        if reads_reply:
            async for piece in response.aiter_raw():
                content += piece
                if len(content) > _MAX_REPLY_BYTES:
                    raise CallError(f"Its reply is over {_MAX_REPLY_BYTES // MEGABYTE} MB.")
        return Reply(response.status_code, response.headers, bytes(content))


def authorities() -> str:
    """The file of those that we trust. A wheel's own OpenSSL finds none of the system's."""
    return os.environ.get("SSL_CERT_FILE") or certifi.where()


@cache
def _trust() -> ssl.SSLContext:
    """It chooses its authorities in the same way."""
    return httpx.create_ssl_context()
