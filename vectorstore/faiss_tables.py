"""How the vectors lie in SQLite: people are spread over a fixed number of tables.

`secure_delete` misses what a page split left behind, but that stays in the pages of its own table,
and a dropped table's pages are zeroed. So scrubbing one person means writing one table anew.
"""

import zlib
from collections.abc import Iterable
from sqlite3 import Connection

EVERY_TABLE = tuple(f"vectors_{part}" for part in range(16))
_SCHEMA = (
    """CREATE TABLE IF NOT EXISTS collections (
        name TEXT PRIMARY KEY, dimension INTEGER NOT NULL, edition TEXT NOT NULL
    )""",
    """CREATE TABLE IF NOT EXISTS editions (
        collection TEXT NOT NULL,
        people TEXT NOT NULL,
        edition TEXT NOT NULL,
        PRIMARY KEY (collection, people)
    ) WITHOUT ROWID""",
    "CREATE TABLE unscrubbed (name TEXT PRIMARY KEY) WITHOUT ROWID",
)
_TABLE = """
    CREATE TABLE {table} (
        collection TEXT NOT NULL,
        person TEXT NOT NULL,
        kind TEXT NOT NULL,
        item TEXT NOT NULL,
        embedding BLOB NOT NULL,
        UNIQUE (collection, person, kind, item)
    )
"""


def table_of(person: str) -> str:
    return EVERY_TABLE[zlib.crc32(person.encode()) % len(EVERY_TABLE)]


def united(query: str, tables: Iterable[str] = EVERY_TABLE) -> str:
    """The rows that `query` gives for each `{table}`."""
    return " UNION ALL ".join(query.format(table=table) for table in tables)


def prepare(database: Connection) -> None:
    database.executescript(
        "PRAGMA page_size = 32768; PRAGMA journal_mode = WAL; PRAGMA secure_delete = ON;"
    )
    if _has(database, "unscrubbed"):
        return
    with database:
        database.execute("BEGIN IMMEDIATE")
        if _has(database, "unscrubbed"):
            return
        for statement in (*_SCHEMA, *(_TABLE.format(table=table) for table in EVERY_TABLE)):
            database.execute(statement)
        # Releases up to 0.2.0 kept everybody in one table.
        if _has(database, "vectors"):
            for row in database.execute("SELECT * FROM vectors"):
                database.execute(f"INSERT INTO {table_of(row[1])} VALUES (?, ?, ?, ?, ?)", row)
            database.execute("DROP TABLE vectors")


def note_unscrubbed(database: Connection, table: str) -> None:
    database.execute("INSERT OR IGNORE INTO unscrubbed VALUES (?)", [table])


def rewrite_unscrubbed(database: Connection) -> None:
    """One at a time, so that writers wait only for one."""
    for (table,) in database.execute("SELECT name FROM unscrubbed").fetchall():
        with database:
            database.execute("BEGIN IMMEDIATE")
            database.execute(_TABLE.format(table="fresh"))
            database.execute(f"INSERT INTO fresh SELECT * FROM {table}")
            database.execute(f"DROP TABLE {table}")
            database.execute(f"ALTER TABLE fresh RENAME TO {table}")
            database.execute("DELETE FROM unscrubbed WHERE name = ?", [table])


def _has(database: Connection, table: str) -> bool:
    return bool(database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchall())
