"""A PostgreSQL table of templates. Names are quoted, and every value is a bound parameter."""

import json
from collections.abc import Callable, Collection, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import numpy as np
from django.conf import settings

from unlearning.face.keys import Key, migrated
from unlearning.face.template_text import parse_template
from vestige.connectors.base import Connector, ids_of
from vestige.connectors.matches import Match, Record
from vestige.core.errors import InputError
from vestige.outbound.calls import CallError, require_allowed

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg.sql import Composed

PORT = 5432
_ROW = "row"
_ROWS_AT_ONCE = 1000
# By SQLSTATE, or its class. The server's own words may repeat a value.
_CAUSES = {
    "42P01": "It has no such table.",
    "42703": "The table has no such column.",
    "42501": "Our role lacks a right to the table, or a policy hides some of its rows.",
    "23503": "Another table refers to their rows. Delete those first.",
    "57014": "It did not answer in time.",
    "55P03": "The table is locked.",
}


class SqlTable(Connector):
    """A row has no id of its own here, so it goes by its label and its place among that one's."""

    can_search = True
    knows_faces = False

    def find(self, identifiers: Collection[str], known: Set[Record]) -> set[Record]:
        query = (
            "SELECT {label}::text, count(*) FROM {table} WHERE {label}::text = ANY(%s) GROUP BY 1"
        )
        with self._connected() as connection:
            counts = connection.execute(self._sql(query), [[*identifiers, *_labels(known)]])
            return {record for label, count in counts for record in _rows(label, count)}

    def delete(self, records: Set[Record]) -> None:
        with self._connected() as connection:
            query = self._sql("DELETE FROM {table} WHERE {label}::text = ANY(%s)")
            connection.execute(query, [_labels(records)])

    def labelled(self, is_sought: Callable[[str], bool]) -> list[Match]:
        query = "SELECT {label}::text, count(*) FROM {table} WHERE {label} IS NOT NULL GROUP BY 1"
        with self._connected() as connection, connection.cursor("labels") as cursor:
            cursor.itersize = 10 * _ROWS_AT_ONCE
            rows = cursor.execute(self._sql(query))
            return [Match(_rows(label, n), (label,)) for label, n in rows if is_sought(label)]

    def check(self) -> None:
        """That it may delete and, if it has templates, write. No row is touched."""
        super().check()
        with self._connected() as connection:
            connection.execute(self._sql("DELETE FROM {table} WHERE false"))
            if self.system.details.get("template_column"):
                connection.execute(
                    self._sql("UPDATE {table} SET {template} = {template} WHERE false")
                )

    def was_committed(self, transaction: str) -> bool:
        with self._connected() as connection:
            query = "SELECT pg_xact_status(%s::text::xid8)"
            ((status,),) = connection.execute(query, [transaction])
        if status not in ("committed", "aborted"):
            raise CallError("It cannot say whether an earlier try migrated it. Check it by hand.")
        return bool(status == "committed")

    def migrate(self, key: Key, before_commit: Callable[[str], None]) -> int:
        """All its templates or none. `before_commit` gets the id by which to ask which it was."""
        read = (
            "SELECT tableoid, ctid::text, {template}::text FROM {table} "
            "WHERE {template} IS NOT NULL"
        )
        done = 0
        with self._connected() as connection:
            connection.execute(self._sql("LOCK TABLE {table} IN EXCLUSIVE MODE"))
            write = self._sql(
                "UPDATE {table} SET {template} = %s WHERE tableoid = %s AND ctid = %s"
            )
            with connection.cursor("templates") as cursor, connection.cursor() as writer:
                cursor.execute(self._sql(read))
                while rows := cursor.fetchmany(_ROWS_AT_ONCE):
                    self.pulse()
                    writer.executemany(write, [(_under(key, text), *at) for *at, text in rows])
                    if writer.rowcount != len(rows):
                        raise CallError("It did not take every template, so none was changed.")
                    done += len(rows)
            ((transaction,),) = connection.execute("SELECT pg_current_xact_id()::text")
            before_commit(transaction)
        return done

    def _sql(self, query: str) -> "Composed":
        from psycopg.sql import SQL, Identifier

        details = self.system.details
        return SQL(query).format(
            table=Identifier(*details["table"].split(".", 1)),
            label=Identifier(details["identifier_column"]),
            template=Identifier(details.get("template_column") or "none"),
        )

    @contextmanager
    def _connected(self) -> Iterator["Connection[Any]"]:
        """One transaction."""
        try:
            import psycopg
        except ImportError:
            raise CallError("A table needs the extra [postgres].") from None
        self.pulse()
        require_allowed(self.system.address, is_database=True)
        url, details = urlsplit(self.system.address), self.system.details
        if (url.hostname, url.port or PORT, details["database"]) == _own_database():
            raise CallError("That is Vestige's own database.")
        try:
            with psycopg.connect(
                host=url.hostname,
                port=url.port or PORT,
                dbname=details["database"],
                user=details["user"],
                password=self.system.secret,
                sslmode="disable" if details.get("is_plain") else "verify-full",
                sslrootcert=None if details.get("is_plain") else "system",
                connect_timeout=max(2, round(settings.CALL_SECONDS)),
                tcp_user_timeout=round(2000 * settings.CALL_SECONDS),
                client_encoding="UTF8",
            ) as connection:
                # A policy that hid rows would make it look as if they were gone.
                connection.execute(
                    "SELECT set_config('row_security', 'off', true), "
                    "set_config('statement_timeout', %s, true)",
                    [str(round(1000 * settings.CALL_SECONDS))],
                )
                yield connection
        except psycopg.Error as error:
            if error.sqlstate is None:
                raise CallError("It cannot be reached, or refuses our sign-in or TLS.") from None
            raise CallError(
                _CAUSES.get(error.sqlstate, f"It gave error {error.sqlstate}.")
            ) from None


def _own_database() -> tuple[str | None, int, str]:
    own = urlsplit(settings.DATABASE_URL)
    return own.hostname, own.port or PORT, own.path.lstrip("/")


def _rows(label: str, count: int) -> frozenset[Record]:
    return frozenset(Record(_ROW, f"{label} #{number}") for number in range(1, count + 1))


def _labels(records: Set[Record]) -> Sequence[str]:
    return sorted({each.rpartition(" #")[0] for each in ids_of(_ROW, records)})


def _under(key: Key, text: str) -> str:
    """In the form that it came in. Bytes are 32-bit floats, the low byte first."""
    try:
        if text.startswith("\\x"):
            old = np.frombuffer(bytes.fromhex(text[2:]), "<f4")
            return f"\\x{migrated(old, key).astype('<f4').tobytes().hex()}"
        numbers = json.dumps(migrated(np.array(parse_template(text)), key).tolist())
    except (InputError, ValueError):
        raise CallError(
            f"A row has no template of {len(key)} numbers, so none was changed."
        ) from None
    return f"{{{numbers[1:-1]}}}" if text.startswith("{") else numbers
