"""Real installations in throwaway folders, which the test and its child processes share."""

import os
import shutil
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager

import psycopg
from django.db import connection
from django.test import override_settings

from vestige.core.home import Home

SERVER = os.environ["VESTIGE_DATABASE_URL"]


def on_server(statement):
    with psycopg.connect(SERVER, autocommit=True) as server:
        server.execute(statement)


class Installation:
    def __init__(self, folder, copy_of=None, keys=None, bucket=None, is_tiny=False):
        self.is_tiny = is_tiny or bool(copy_of and copy_of.is_tiny)
        self.command = [sys.executable, "-m", "tests.tiny_command" if self.is_tiny else "vestige"]
        self.home = Home(folder / "home", keys, bucket)
        self.name = f"vestige_test_{uuid.uuid4().hex}"
        self.url = SERVER and f"{SERVER.rsplit('/', 1)[0]}/{self.name}"
        if copy_of:
            shutil.copytree(copy_of.home.root, self.home.root)
        self.home.create()
        if SERVER:
            on_server(
                f"CREATE DATABASE {self.name} TEMPLATE {copy_of.name if copy_of else 'template0'}"
            )
        self.environment = os.environ | {
            "VESTIGE_HOME": str(self.home.root),
            "VESTIGE_KEY_FOLDER": str(keys or ""),
            "VESTIGE_DATABASE_URL": self.url,
        }
        if bucket:
            self.environment |= {
                "VESTIGE_BUCKET_URL": f"{bucket.bucket.endpoint}/{bucket.bucket.name}/{bucket.key}",
                "VESTIGE_BUCKET_KEY_ID": bucket.bucket.key_id,
                "VESTIGE_BUCKET_SECRET": bucket.bucket.secret,
            }

    def __enter__(self):
        return self

    def __exit__(self, *error):
        shutil.rmtree(self.home.root)
        if SERVER:
            on_server(f"DROP DATABASE {self.name} WITH (FORCE)")

    @contextmanager
    def active(self):
        """Point this process at the installation."""
        connection.close()
        earlier = connection.settings_dict["NAME"]
        connection.settings_dict["NAME"] = self.name if SERVER else self.home.database
        try:
            with override_settings(
                HOME=self.home,
                DATABASE_URL=self.url,
                BROKER_URL=f"sqla+sqlite:///{self.home.root / 'broker.sqlite3'}",
                SECRET_KEY=self.home.session_secret.read_text(),
            ):
                yield self
        finally:
            connection.close()
            connection.settings_dict["NAME"] = earlier

    def run(self, *arguments):
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=1800
        )

    @contextmanager
    def running(self, *arguments, log=None, **environment):
        process = subprocess.Popen(
            [*self.command, *arguments],
            env=self.environment | environment,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
        )
        with process:
            try:
                yield process
            finally:
                process.terminate()
                try:
                    process.wait(30)
                finally:
                    process.kill()


@contextmanager
def new_machine(old, folder, is_lost=True):
    """An empty home and database, with the key folder that the old one left."""
    for name in ("vectors", "models", "vault") if is_lost else ():
        shutil.rmtree(old.home.root / name, ignore_errors=True)
    with Installation(folder, keys=old.home.keys, is_tiny=old.is_tiny) as new, new.active():
        yield new


def wait_until(condition, patience=600):
    """The patience only stops a hang. It is no measure of speed."""
    give_up = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < give_up, "The condition never came true."
        time.sleep(0.1)
