"""Keep the database's writers waiting, from another connection."""

from contextlib import closing, contextmanager

from django.db import OperationalError, connection, connections

from vestige.ledger.services import _LOCK


@contextmanager
def write_lock_held():
    """Gives the statements that waited for it. Each fails after a moment, and not after 30 s."""
    waits, is_sqlite = [], connection.vendor == "sqlite"

    def watch(execute, statement, *more):
        try:
            return execute(statement, *more)
        except OperationalError:
            if not is_sqlite or connection.connection.execute("PRAGMA busy_timeout").fetchone()[0]:
                waits.append(statement)
            raise

    with closing(connections.create_connection("default")) as writer:
        writer.cursor().execute("BEGIN IMMEDIATE" if is_sqlite else f"BEGIN; {_LOCK}")
        impatient = "PRAGMA busy_timeout = 10" if is_sqlite else "SET lock_timeout = 10"
        connection.cursor().execute(impatient)
        with closing(connection), connection.execute_wrapper(watch):
            yield waits
