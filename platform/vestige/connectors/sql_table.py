"""A PostgreSQL table of templates. Names are quoted, and every value is a bound parameter."""

from collections.abc import Callable, Collection, Iterator, Sequence, Set
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from django.conf import settings

from vestige.connectors import sql_catalogue
from vestige.connectors.base import Connector, ids_of
from vestige.connectors.matches import Match, Record
from vestige.outbound.calls import CallError, authorities, require_allowed

if TYPE_CHECKING:
    from psycopg import Connection
    from psycopg.sql import Composed

PORT = 5432
_ROW = "row"
ROWS_AT_ONCE = 1000
_LIKE_PATHS = (
    "Its identifiers look like paths. An officer must rule on each row whose path has the person's "
    "identifier as a folder or a file's name, and no other row is found."
)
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
        with self.connected() as connection:
            counts = connection.execute(self.sql(query), [[*identifiers, *_labels(known)]])
            self._check_erases(connection)
            return {record for label, count in counts for record in _rows(label, count)}

    def delete(self, records: Set[Record]) -> None:
        with self.connected() as connection:
            # So that nobody adds a trigger between the check and the deletion.
            connection.execute(self.sql("LOCK TABLE {table} IN ROW EXCLUSIVE MODE"))
            self._check_erases(connection)
            query = self.sql("DELETE FROM {table} WHERE {label}::text = ANY(%s)")
            matched = connection.execute(query, [_labels(records)]).rowcount
            sql_catalogue.check_deleted_only(connection, self.table, matched)

    def labelled(self, is_sought: Callable[[str], bool]) -> list[Match]:
        query = "SELECT {label}::text, count(*) FROM {table} WHERE {label} IS NOT NULL GROUP BY 1"
        with self.connected() as connection, connection.cursor("labels") as cursor:
            cursor.itersize = 10 * ROWS_AT_ONCE
            rows = cursor.execute(self.sql(query))
            return [Match(_rows(label, n), (label,)) for label, n in rows if is_sought(label)]

    def check(self) -> str:
        """That it may delete and, if it has templates, write. No row is touched."""
        super().check()
        with self.connected() as connection:
            connection.execute(self.sql("DELETE FROM {table} WHERE false"))
            if self.system.details.get("template_column"):
                connection.execute(
                    self.sql("UPDATE {table} SET {template} = {template} WHERE false")
                )
            sample = self.sql(f"SELECT {{label}}::text FROM {{table}} LIMIT {ROWS_AT_ONCE}")
            labels = [label or "" for (label,) in connection.execute(sample)]
        return _LIKE_PATHS * any("/" in label or "\\" in label for label in labels)

    @property
    def table(self) -> str:
        """Quoted."""
        return self.sql("{table}").as_string()

    def _check_erases(self, connection: "Connection[Any]") -> None:
        sql_catalogue.check_erases(connection, self.table, self.system.details["identifier_column"])

    def sql(self, query: str) -> "Composed":
        from psycopg.sql import SQL, Identifier

        details = self.system.details
        return SQL(query).format(
            table=Identifier(*details["table"].split(".", 1)),
            label=Identifier(details["identifier_column"]),
            template=Identifier(details.get("template_column") or "none"),
        )

    @contextmanager
    def connected(self) -> Iterator["Connection[Any]"]:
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
                sslrootcert=None if details.get("is_plain") else authorities(),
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
