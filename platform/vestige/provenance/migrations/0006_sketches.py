import uuid

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_STATEMENTS = {
    "sqlite": [
        f"CREATE TRIGGER provenance_sketch_no_{verb} BEFORE {verb} ON provenance_sketch "
        "BEGIN SELECT RAISE(ABORT, 'The record of who learnt from whom only grows.'); END"
        for verb in ("update", "delete")
    ],
    "postgresql": [
        "CREATE TRIGGER only_grows BEFORE UPDATE OR DELETE OR TRUNCATE ON provenance_sketch "
        "EXECUTE FUNCTION provenance_refuse()"
    ],
}


def create_triggers(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in _STATEMENTS[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [
        ("provenance", "0005_shards"),
    ]

    operations = [
        migrations.CreateModel(
            name="Sketch",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("sequence", models.PositiveBigIntegerField(db_index=True)),
                ("at", models.DateTimeField()),
                ("weights", models.CharField(db_index=True, max_length=64)),
                ("start", models.CharField(blank=True, max_length=64)),
                ("content", models.JSONField()),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AlterField(
            model_name="descent",
            name="making",
            field=models.CharField(
                choices=[
                    ("training", "training"),
                    ("erasure", "erasure"),
                    ("retraining", "retraining"),
                    ("rebuild", "rebuild"),
                    ("conversion", "conversion"),
                    ("update", "update"),
                    ("build", "build"),
                    ("base", "base"),
                    ("scratch", "scratch"),
                    ("unstated", "unstated"),
                    ("found", "found"),
                ],
                max_length=20,
            ),
        ),
        migrations.RunPython(create_triggers),
    ]
