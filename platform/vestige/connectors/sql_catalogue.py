"""Ask PostgreSQL whether deleting somebody's rows erases them, and nobody else."""

from typing import TYPE_CHECKING, Any

from vestige.outbound.calls import CallError

if TYPE_CHECKING:
    from psycopg import Connection

# The table with its partitions, and all that a deletion from those cascades to.
PARTS = """
WITH RECURSIVE parts AS (
    SELECT %(table)s::text::regclass::oid AS oid
    UNION SELECT inhrelid FROM pg_inherits JOIN parts ON inhparent = parts.oid
), reached AS (
    SELECT oid FROM parts
    UNION SELECT conrelid FROM pg_constraint JOIN reached ON confrelid = reached.oid
    WHERE contype = 'f' AND confdeltype = 'c'
)"""
_WRITES = r"\m(insert\s+into|merge\s+into|copy|execute|call|perform\s+(?!\s|pg_notify))"
_HAZARDS = f"""{PARTS}
SELECT 'view', oid::regclass::text FROM pg_class JOIN parts USING (oid)
WHERE relkind NOT IN ('r', 'p')
UNION ALL SELECT 'rule', rulename::text FROM pg_rewrite
WHERE ev_class IN (TABLE reached) AND ev_type <> '1'
UNION ALL SELECT 'trigger', tgname::text FROM pg_trigger
JOIN pg_proc ON pg_proc.oid = tgfoid JOIN pg_language ON pg_language.oid = prolang
WHERE tgrelid IN (TABLE reached) AND NOT tgisinternal AND tgenabled <> 'D'
AND proname NOT IN ('moddatetime', 'tsvector_update_trigger', 'suppress_redundant_updates_trigger')
AND (lanname <> 'plpgsql' OR prosrc ~* %(writes)s)
UNION ALL SELECT 'orphans', conrelid::regclass::text FROM pg_constraint
WHERE confrelid IN (TABLE reached) AND confdeltype IN ('n', 'd') AND conrelid NOT IN (TABLE parts)
UNION ALL SELECT 'others', conrelid::regclass::text FROM pg_constraint
JOIN pg_attribute ON attrelid = conrelid AND attname = %(label)s AND attnum <> ALL (conkey)
WHERE confrelid IN (TABLE reached) AND confdeltype = 'c' AND conrelid NOT IN (TABLE parts)
UNION ALL SELECT 'copy', ev_class::regclass::text FROM pg_depend
JOIN pg_rewrite ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
JOIN pg_class ON pg_class.oid = ev_class AND relkind = 'm'
WHERE refobjid IN (TABLE reached)
"""
_CAUSES = {
    "view": "{} is a view or a foreign table, which may only hide a deleted row. Connect the table "
    "that holds the rows.",
    "rule": "The rule {} may keep a row that is deleted, or a copy of it. Drop it.",
    "trigger": "The trigger {} may keep copies of rows. Drop it, and delete the copies.",
    "orphans": "The rows of {} would stay, with only their link to the person removed. Make its "
    "foreign key ON DELETE CASCADE.",
    "others": "A deletion cascades to {}, whose rows have identifiers of their own, and so may be "
    "other people's. Change that foreign key.",
    "copy": "The materialised view {} keeps a copy of its rows. Drop it.",
}
_COUNTS = f"""{PARTS}
SELECT coalesce(sum(n_tup_del) FILTER (WHERE relid IN (TABLE parts)), 0),
    sum(n_tup_ins) + coalesce(sum(n_tup_upd) FILTER (WHERE relid NOT IN (TABLE parts)), 0)
FROM pg_stat_xact_user_tables
"""


def check_erases(connection: "Connection[Any]", table: str, label: str) -> None:
    """`table` is quoted, and `label` is the column of identifiers."""
    given = {"table": table, "label": label, "writes": _WRITES}
    for kind, name in connection.execute(_HAZARDS, given):
        raise CallError(f"{_CAUSES[kind].format(name)} Otherwise, staff must erase there by hand.")


def check_deleted_only(connection: "Connection[Any]", table: str, matched: int) -> None:
    """Before the commit, by the server's own count of what this transaction did."""
    connection.execute("SET CONSTRAINTS ALL IMMEDIATE")
    ((deleted, written),) = connection.execute(_COUNTS, {"table": table})
    if deleted > matched:
        cause = f"Deleting their rows would delete other people's too ({deleted - matched})."
    elif written:
        cause = f"Deleting their rows would write others ({written}), which may keep the person."
    elif deleted < matched:
        cause = "The server does not count what is deleted. Turn its setting track_counts on."
    else:
        return
    raise CallError(f"{cause} Nothing was deleted.")
