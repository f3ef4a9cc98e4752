"""A broker that can be restarted empty: Redis beside PostgreSQL, and else the embedded one."""

import socket
import sqlite3
import subprocess
from contextlib import closing, contextmanager

from django.test import override_settings

from tests.service.installations import SERVER, wait_until
from tests.support import free_ports, program


class Redis:
    def __init__(self, password):
        (self.port,) = free_ports(1)
        self.password, self.url = password, f"redis://:{password}@127.0.0.1:{self.port}/0"

    def start(self):
        settings = {
            "port": self.port,
            "bind": "127.0.0.1",
            "save": "",
            "requirepass": self.password,
        }
        flags = [str(part) for name, value in settings.items() for part in (f"--{name}", value)]
        self._process = subprocess.Popen(
            [program("redis-server"), *flags], stdout=subprocess.DEVNULL
        )
        wait_until(self._listens)

    def stop(self):
        self._process.kill()
        self._process.wait()

    def _listens(self):
        with socket.socket() as caller:
            return caller.connect_ex(("127.0.0.1", self.port)) == 0


class Embedded:
    def __init__(self, home):
        self._path = home.root / "broker.sqlite3"

    def start(self):
        self.stop()

    def stop(self):
        if self._path.exists():
            with closing(sqlite3.connect(self._path, timeout=60)) as database, database:
                database.execute("DELETE FROM kombu_message")


@contextmanager
def redis_for(installation):
    (redis := Redis("k3Jx9qLw27TzVb5m")).start()
    installation.environment["VESTIGE_BROKER_URL"] = redis.url
    try:
        with override_settings(BROKER_URL=redis.url):
            yield redis
    finally:
        redis.stop()


@contextmanager
def broker_for(installation):
    if SERVER:
        with redis_for(installation) as redis:
            yield redis
    else:
        yield Embedded(installation.home)
