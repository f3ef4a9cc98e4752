"""Turn the templates in a PostgreSQL table to a new key, and check what came of it."""

import json
from collections.abc import Callable, Collection, Iterable

import numpy as np
from numpy.typing import NDArray

from unlearning.face.arrays import unit
from unlearning.face.keys import ModelKey, migrated
from unlearning.face.template_text import parse_template
from vestige.connectors.sql_catalogue import PARTS
from vestige.connectors.sql_table import ROWS_AT_ONCE, SqlTable
from vestige.core.errors import InputError
from vestige.outbound.calls import CallError

_TEMPLATES = "FROM {table} WHERE {template} IS NOT NULL"
# A row knows only the low half of its transaction's id.
_IS_OURS = "xmin::text = ANY(%s)"
# Of a template's largest number. Floats in the wrong byte order lie far outside.
_SMALLEST, _LARGEST = 1e-6, 1e6
# Half precision rounds a tenth as much.
_ROUNDING = 0.005
_SAMPLE = 2000
# How many times more than chance a template must agree with the others, to be known by that.
_CLEARLY = 16


class SqlTemplates(SqlTable):
    def parts(self) -> dict[str, int]:
        """The table and its partitions, by names that do not depend on how it was connected."""
        query = f"""{PARTS}
            SELECT concat_ws('/', system_identifier, pg_database.oid, parts.oid, %(column)s::text),
                parts.oid
            FROM parts, pg_control_system(), pg_database WHERE datname = current_database()"""
        with self.connected() as connection:
            given = {"table": self.table, "column": self.system.details["template_column"]}
            return dict(connection.execute(query, given).fetchall())

    def was_committed(self, transaction: str) -> bool:
        with self.connected() as connection:
            query = "SELECT pg_xact_status(%s::text::xid8)"
            ((status,),) = connection.execute(query, [transaction])
        if status not in ("committed", "aborted"):
            raise CallError("It cannot say whether an earlier try migrated it. Check it by hand.")
        return bool(status == "committed")

    def migrate(
        self, key: ModelKey, parts: Collection[int], before_commit: Callable[[str], None]
    ) -> int:
        """All the templates of those parts, or none. `before_commit` gets the transaction's id."""
        within = f"{_TEMPLATES} AND tableoid = ANY(%s::oid[])"
        read = self.sql(f"SELECT tableoid, ctid::text, {{template}}::text {within}")
        write = self.sql("UPDATE {table} SET {template} = %s WHERE tableoid = %s AND ctid = %s")
        wanted = _Sums(len(key))
        with self.connected() as connection:
            connection.execute(self.sql("LOCK TABLE {table} IN EXCLUSIVE MODE"))
            with connection.cursor("old") as cursor, connection.cursor() as writer:
                cursor.execute(read, [list(parts)])
                while rows := cursor.fetchmany(ROWS_AT_ONCE):
                    self.pulse()
                    new = [(_under(key, text), *at) for *at, text in rows]
                    writer.executemany(write, new)
                    wanted.add(text for text, *_ in new)
            connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
            with connection.cursor("new") as cursor:
                cursor.execute(read, [list(parts)])
                found = _Sums(len(key))
                while rows := cursor.fetchmany(ROWS_AT_ONCE):
                    self.pulse()
                    found.add(text for *_, text in rows)
            if not found.agrees_with(wanted):
                raise CallError("It did not keep the templates as given, so none was changed.")
            ((transaction,),) = connection.execute("SELECT pg_current_xact_id()::text")
            before_commit(transaction)
        return wanted.count

    def count_written_since(self, transactions: Collection[str]) -> int:
        """Whoever was kept waiting by the migration's lock writes first."""
        with self.connected() as connection:
            connection.execute(self.sql("LOCK TABLE {table} IN SHARE MODE"))
            query = self.sql(f"SELECT count(*) {_TEMPLATES} AND NOT {_IS_OURS}")
            ((count,),) = connection.execute(query, [_as_in_rows(transactions)])
        return int(count)

    def count_old(self, key: ModelKey, transactions: Collection[str]) -> int:
        """Later rows that clearly fit the others only once they are turned by the key too.

        A model's templates lean the same way. Where they hardly do, this finds none.
        """
        ours, templates = [_as_in_rows(transactions)], f"SELECT {{template}}::text {_TEMPLATES}"
        with self.connected() as connection, connection.cursor("later") as later:
            query = self.sql(f"{templates} ORDER BY {_IS_OURS} DESC LIMIT {_SAMPLE}")
            if not (texts := [text for (text,) in connection.execute(query, ours)]):
                return 0
            usual, count = unit(_rows(texts, len(key))), 0
            leaning = usual.T @ usual * len(key) / len(usual)
            later.execute(self.sql(f"{templates} AND NOT {_IS_OURS}"), ours)
            while rows := later.fetchmany(ROWS_AT_ONCE):
                turned = unit(migrated(_rows((text for (text,) in rows), len(key)), key))
                count += int((((turned @ leaning) * turned).sum(axis=1) > _CLEARLY).sum())
        return count


class _Sums:
    """Enough of many templates to tell whether they are others, in whatever order they come."""

    def __init__(self, size: int) -> None:
        self.count, self._size = 0, size
        self._sums, self._sizes = np.zeros(size), np.zeros(size)

    def add(self, texts: Iterable[str]) -> None:
        rows = _rows(texts, self._size).astype(np.float64)
        self.count += len(rows)
        self._sums += rows.sum(axis=0)
        self._sizes += np.abs(rows).sum(axis=0)

    def agrees_with(self, other: "_Sums") -> bool:
        # Rounding errors grow as the root of the count, and one wrong row must still show.
        limit = _ROUNDING * other._sizes.max() / max(1, other.count) ** 0.5
        apart = np.abs([self._sums - other._sums, self._sizes - other._sizes]).max()
        return self.count == other.count and bool(apart <= limit)


def _as_in_rows(transactions: Collection[str]) -> list[str]:
    return [str(int(each) % 2**32) for each in transactions]


def _rows(texts: Iterable[str], size: int) -> NDArray[np.float32]:
    return np.array([_read(text, size)[0] for text in texts], np.float32).reshape(-1, size)


def _read(text: str, size: int) -> tuple[NDArray[np.float32], str]:
    """Its numbers and, if it came as bytes, their type."""
    try:
        if not text.startswith("\\x"):
            readings = {"": np.array(parse_template(text), np.float32)}
        else:
            content = bytes.fromhex(text[2:])
            readings = {order: np.frombuffer(content, order) for order in ("<f4", ">f4")}
    except (InputError, ValueError):
        readings = {}
    sound = [
        (numbers.astype(np.float32), order)
        for order, numbers in readings.items()
        if len(numbers) == size and (not order or _SMALLEST < np.abs(numbers).max() < _LARGEST)
    ]
    if len(sound) != 1:
        raise CallError(f"A row has no template of {size} numbers, so none was changed.")
    return sound[0]


def _under(key: ModelKey, text: str) -> str:
    """In the form that it came in."""
    old, order = _read(text, len(key))
    if order:
        return f"\\x{migrated(old, key).astype(order).tobytes().hex()}"
    numbers = json.dumps(migrated(old, key).tolist())
    return f"{{{numbers[1:-1]}}}" if text.startswith("{") else numbers
