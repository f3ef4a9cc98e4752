"""Somebody else's PostgreSQL, on loopback, with a table of templates."""

import os
import shutil
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import psycopg

from tests.service.installations import wait_until
from tests.service.peers import Identity
from tests.support import free_ports, program

PASSWORD = "Hq7 Rv2;Lm'9"

AUTHORITY = Identity("Root")


class Table:
    """`settings` are those with which Vestige connects to it."""

    def __init__(self, port, column_type):
        self._port, self._name = port, f"site_{uuid.uuid4().hex}"
        self.address = f"postgresql://127.0.0.1:{port}"
        with _owner(port, "postgres") as server:
            server.execute(f"CREATE DATABASE {self._name}")
        self.run("CREATE EXTENSION vector")
        self.run(f'CREATE TABLE "Door Faces" ("badge id" text, face {column_type})')
        self.run('GRANT SELECT, UPDATE, DELETE ON "Door Faces" TO vestige')
        self.settings = {
            "address": self.address,
            "database": self._name,
            "user": "vestige",
            "secret": PASSWORD,
            "table": "public.Door Faces",
            "identifier_column": "badge id",
            "is_plain": True,
        }

    def run(self, statement, *values):
        with _owner(self._port, self._name) as connection:
            cursor = connection.execute(statement, values or None)
            return cursor.fetchall() if cursor.description else None

    def add(self, identifier, template=None):
        self.run('INSERT INTO "Door Faces" VALUES (%s, %s)', identifier, template)

    def rows(self):
        return self.run('SELECT "badge id", face::text FROM "Door Faces" ORDER BY 1')

    def people(self):
        return [identifier for identifier, _ in self.rows()]


def _owner(port, database):
    return psycopg.connect(
        host="127.0.0.1", port=port, user="owner", dbname=database, autocommit=True
    )


@contextmanager
def table_server():
    """Gives a function that makes a new table, in a database of its own."""
    (port,), user = free_ports(1), None if os.getuid() else "nobody"
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        given = {"user": user, "cwd": "/", "stdout": subprocess.DEVNULL}
        subprocess.run(
            [program("initdb"), "-D", folder, "-U", "owner", "-A", "trust", "-E", "UTF8", "-N"],
            check=True,
            **given,
        )
        Path(folder, "pg_hba.conf").write_text(
            "host all owner 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256"
        )
        own = Identity("localhost", AUTHORITY)
        for name, content in {"server.crt": own.pem, "server.key": own.key_pem}.items():
            (path := Path(folder, name)).write_bytes(content)
            path.chmod(0o600)
            shutil.chown(path, user or os.getuid())
        command = [
            program("postgres"),
            "-lD",
            folder,
            "-h",
            "127.0.0.1",
            "-p",
            str(port),
            "-Fk",
            "",
        ]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **given) as server:

            def has_role():
                assert server.poll() is None
                with suppress(psycopg.OperationalError), _owner(port, "postgres") as owner:
                    return owner.execute(f"CREATE ROLE vestige LOGIN PASSWORD $${PASSWORD}$$")

            try:
                wait_until(has_role)
                yield lambda column_type="vector": Table(port, column_type)
            finally:
                server.terminate()
