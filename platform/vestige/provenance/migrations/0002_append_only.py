"""Have the database refuse to change the record."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_TABLES = ("traininglist", "listed", "descent", "erasure", "ruling", "return", "spelling")
_REFUSAL = "The record of who learnt from whom only grows."
# SQLite rebuilds a table to alter it, which drops its triggers: a later migration of these tables
# must create them again.
_STATEMENTS = {
    "sqlite": [
        f"CREATE TRIGGER provenance_{table}_no_{verb} BEFORE {verb} ON provenance_{table} "
        f"BEGIN SELECT RAISE(ABORT, '{_REFUSAL}'); END"
        for table in _TABLES
        for verb in ("update", "delete")
    ],
    "postgresql": [
        "CREATE FUNCTION provenance_refuse() RETURNS trigger LANGUAGE plpgsql AS "
        f"$$ BEGIN RAISE EXCEPTION '{_REFUSAL}'; END $$",
        *(
            f"CREATE TRIGGER only_grows BEFORE UPDATE OR DELETE OR TRUNCATE ON provenance_{table} "
            "EXECUTE FUNCTION provenance_refuse()"
            for table in _TABLES
        ),
    ],
}


def create_triggers(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in _STATEMENTS[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("provenance", "0001_initial")]
    operations = [migrations.RunPython(create_triggers)]
