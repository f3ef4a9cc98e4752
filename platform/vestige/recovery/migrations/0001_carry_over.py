"""Fill the record of who learnt from whom, from the rows of release 0.1.0."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from vestige.recovery.carry_over import carry_over


def fill(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    database = editor.connection.alias
    memberships = apps.get_model("registry.Membership")._base_manager.using(database)  # type: ignore[misc]
    carry_over(apps, database, memberships.values().iterator(), None)


class Migration(migrations.Migration):
    dependencies = [
        ("provenance", "0002_append_only"),
        ("cases", "0007_case"),
        ("ledger", "0002_append_only"),
        ("registry", "0002_generators"),
    ]
    operations = [migrations.RunPython(fill)]
