import uuid

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_STATEMENTS = {
    "sqlite": [
        f"CREATE TRIGGER provenance_departure_no_{verb} BEFORE {verb} ON provenance_departure "
        "BEGIN SELECT RAISE(ABORT, 'The record of who learnt from whom only grows.'); END"
        for verb in ("update", "delete")
    ],
    "postgresql": [
        "CREATE TRIGGER only_grows BEFORE UPDATE OR DELETE OR TRUNCATE ON provenance_departure "
        "EXECUTE FUNCTION provenance_refuse()"
    ],
}


def create_triggers(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in _STATEMENTS[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [
        ("provenance", "0002_append_only"),
    ]

    operations = [
        migrations.CreateModel(
            name="Departure",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("sequence", models.PositiveBigIntegerField(db_index=True)),
                ("at", models.DateTimeField()),
                ("pseudonym", models.CharField(db_index=True, max_length=64)),
                ("person_id", models.UUIDField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.RunPython(create_triggers),
    ]
