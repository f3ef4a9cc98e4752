"""The web server. It speaks no TLS, so it listens on loopback unless a proxy is named."""

import gc
import os
import socket
import threading
from typing import Any

import waitress
from django.conf import settings
from django.core.exceptions import RequestDataTooBig
from django.core.wsgi import get_wsgi_application
from django.db import connections
from django.template.loader import render_to_string
from django.urls import get_resolver
from waitress.channel import HTTPChannel
from waitress.task import ErrorTask
from waitress.utilities import RequestEntityTooLarge

from vestige.core.errors import InputError

_HOST = "127.0.0.1"
_USUAL_PORT = 8000
_MOST_PROCESSES = 4


class _TooLarge(RequestEntityTooLarge):
    def to_response(self, ident: str | None = None) -> Any:
        """`body` is the path that was asked for."""
        # These need the apps, which have been loaded by now.
        from vestige.api.middleware import is_for_programs
        from vestige.api.problems import problem_of

        if is_for_programs(self.body):
            kind, text = (
                "application/problem+json",
                problem_of(RequestDataTooBig()).model_dump_json(),
            )
        else:
            kind, text = "text/html; charset=utf-8", render_to_string("413.html")
        return f"{self.code} {self.reason}", [("Content-Type", kind)], text.encode()


class _Refusal(ErrorTask):
    """The server refuses a large body before Django hears of it."""

    request: Any

    def execute(self) -> None:
        if isinstance(self.request.error, RequestEntityTooLarge):
            self.request.error = _TooLarge(self.request.path)
        super().execute()


class Server:
    """Takes its port at once, so that a clash shows before any slow work."""

    def __init__(self, port: int | None, *, proxy: str = "") -> None:
        self._proxy = proxy
        try:
            host = "0.0.0.0" if proxy else _HOST
            self._socket = socket.create_server((host, _USUAL_PORT if port is None else port))
        except OSError as error:
            if port is not None:
                raise InputError(f"Port {port} cannot be used: {error.strerror}.") from None
            self._socket = socket.create_server((_HOST, 0))
        self.address = f"http://{_HOST}:{self._socket.getsockname()[1]}"
        # Links and mails name it, unless the operator has given a public address.
        if not os.environ.get("VESTIGE_PUBLIC_URL"):
            os.environ["VESTIGE_PUBLIC_URL"] = settings.PUBLIC_URL = self.address

    def run(self, processes: int = 1) -> None:
        """Python runs one thread at a time, so only more processes use more cores."""
        application = get_wsgi_application()
        # Now, so that the first call does not wait for it, and all processes share the memory.
        get_resolver().reverse_dict  # noqa: B018
        gc.freeze()
        _fork(processes - 1)
        # Any other address is that of a proxy, which knows who is calling.
        proxy: dict[str, Any] = {
            "trusted_proxy": self._proxy or _HOST,
            "trusted_proxy_headers": {"x-forwarded-for", "x-forwarded-proto"},
        }
        most = settings.FILE_UPLOAD_MAX_MEMORY_SIZE
        HTTPChannel.error_task_class = _Refusal
        waitress.serve(
            application,
            sockets=[self._socket],
            max_request_body_size=most,
            # Past these, waitress spools a body to the temporary folder.
            inbuf_overflow=2 * most,
            outbuf_overflow=8 * most,
            **({} if self.address == settings.PUBLIC_URL else proxy),
        )


def usual_processes() -> int:
    """SQLite takes one writer at a time, so it gains little from more."""
    return min(os.cpu_count() or 1, _MOST_PROCESSES) if settings.DATABASE_URL else 1


def _fork(children: int) -> None:
    """Each child ends when its parent does, however that came about."""
    if not (children and hasattr(os, "fork")):
        return
    connections.close_all()
    watched, held = os.pipe()

    def end_with_parent() -> None:
        os.read(watched, 1)
        os._exit(0)

    for _ in range(children):
        if os.fork() == 0:
            os.close(held)
            threading.Thread(target=end_with_parent, daemon=True).start()
            return
