"""Calls are counted apart from their keys. On SQLite, that is in a file of its own."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def create_table(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    if editor.connection.vendor == "postgresql":
        columns = "name text PRIMARY KEY, until bigint, calls bigint"
        editor.execute(f"CREATE TABLE call_counts ({columns})")
        editor.execute("CREATE INDEX call_counts_until ON call_counts (until)")


def drop_table(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    editor.execute("DROP TABLE IF EXISTS call_counts")


class Migration(migrations.Migration):
    dependencies = [("accounts", "0004_site")]
    operations = [
        migrations.RemoveField(model_name="apikey", name="calls"),
        migrations.RunPython(create_table, drop_table),
    ]
