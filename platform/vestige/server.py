"""The web server, on loopback only."""

import os
import socket
from typing import Any

import waitress
from django.conf import settings
from django.core.wsgi import get_wsgi_application

from unlearning.errors import InputError

_HOST = "127.0.0.1"
_USUAL_PORT = 8000


class Server:
    """Takes its port at once, so that a clash shows before any slow work."""

    def __init__(self, port: int | None) -> None:
        try:
            self._socket = socket.create_server((_HOST, _USUAL_PORT if port is None else port))
        except OSError as error:
            if port is not None:
                raise InputError(f"Port {port} cannot be used: {error.strerror}.") from None
            self._socket = socket.create_server((_HOST, 0))
        self.address = f"http://{_HOST}:{self._socket.getsockname()[1]}"
        # Links and mails name it, unless the operator has given a public address.
        if not os.environ.get("VESTIGE_PUBLIC_URL"):
            os.environ["VESTIGE_PUBLIC_URL"] = settings.PUBLIC_URL = self.address

    def run(self) -> None:
        # Any other address is that of a proxy on this machine, which knows who is calling.
        proxy: dict[str, Any] = {
            "trusted_proxy": _HOST,
            "trusted_proxy_headers": {"x-forwarded-for", "x-forwarded-proto"},
        }
        most = settings.FILE_UPLOAD_MAX_MEMORY_SIZE
        waitress.serve(
            get_wsgi_application(),
            sockets=[self._socket],
            max_request_body_size=most,
            # Past these, waitress spools a body to the temporary folder.
            inbuf_overflow=2 * most,
            outbuf_overflow=8 * most,
            **({} if self.address == settings.PUBLIC_URL else proxy),
        )
