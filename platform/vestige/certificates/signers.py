"""Open a signing key: a PKCS#12 file, or a token named by a PKCS#11 URI (RFC 7512)."""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote

from pyhanko.sign.signers import Signer, SimpleSigner

from unlearning.files import MEGABYTE, read_input
from vestige.certificates.statement import KeyOrigin
from vestige.core.errors import InputError

_URI = "pkcs11:token=LABEL;object=LABEL?module-path=LIBRARY"
# A token's sign-in is shared by all of a process's threads.
_ONE_AT_A_TIME = threading.Lock()


def origin_of(key: str) -> KeyOrigin:
    return "pkcs11" if key.startswith("pkcs11:") else "pkcs12" if key else "generated"


@contextmanager
def opened(key: str, password: str) -> Iterator[Signer]:
    if origin_of(key) == "pkcs11":
        with _ONE_AT_A_TIME, _on_token(key, password) as signer:
            yield signer
    else:
        yield from_pkcs12(read_input(Path(key), what="signing key", limit=MEGABYTE), password)


def from_pkcs12(content: bytes, password: str = "") -> Signer:
    try:
        signer: Signer = SimpleSigner.load_pkcs12_data(content, [], password.encode() or None)
    except (ValueError, TypeError, AttributeError, AssertionError):
        raise InputError(
            "The signing key is no PKCS#12 file with a key and its certificate, or "
            "VESTIGE_SIGNING_PASSWORD does not open it."
        ) from None
    return signer


@contextmanager
def _on_token(uri: str, pin: str) -> Iterator[Signer]:
    from pkcs11 import PKCS11Error
    from pyhanko.config.pkcs11 import TokenCriteria
    from pyhanko.sign.general import SigningError
    from pyhanko.sign.pkcs11 import PKCS11Signer, open_pkcs11_session

    parts = uri.removeprefix("pkcs11:").replace("?", ";").replace("&", ";").split(";")
    given = {name: unquote(value) for name, _, value in (part.partition("=") for part in parts)}
    if not all(map(given.get, ("token", "object", "module-path"))):
        raise InputError(f"Name the token's key as {_URI}")
    try:
        criteria = TokenCriteria(label=given["token"])
        with open_pkcs11_session(
            given["module-path"], token_criteria=criteria, user_pin=pin
        ) as session:
            signer = PKCS11Signer(session, cert_label=given["object"], use_raw_mechanism=True)
            asyncio.run(signer.ensure_objects_loaded())
            yield signer
    except (PKCS11Error, SigningError, RuntimeError) as error:
        raise InputError(
            f"The token's key cannot be used ({str(error) or type(error).__name__}). "
            "Check its URI, and the PIN in VESTIGE_SIGNING_PASSWORD."
        ) from None
