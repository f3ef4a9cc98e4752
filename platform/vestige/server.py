"""The web server, on loopback only."""

import socket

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
        self.address = f"http://{_HOST}:{self._socket.getsockname()[1]}/"

    def run(self) -> None:
        most = settings.FILE_UPLOAD_MAX_MEMORY_SIZE
        waitress.serve(
            get_wsgi_application(),
            sockets=[self._socket],
            max_request_body_size=most,
            # Past these, waitress spools a body to the temporary folder.
            inbuf_overflow=2 * most,
            outbuf_overflow=8 * most,
        )
