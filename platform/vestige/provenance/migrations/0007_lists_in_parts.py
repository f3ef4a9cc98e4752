"""Let a list's rows be stored before the list, each with the ledger entry that it came with."""

import django.db.models.deletion
from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_FILL = (
    "UPDATE provenance_listed SET sequence = "
    "(SELECT sequence FROM provenance_traininglist WHERE id = training_list_id)"
)
# SQLite has rebuilt the table, which dropped its triggers.
_STATEMENTS = {
    "sqlite": [
        _FILL,
        *(
            f"CREATE TRIGGER provenance_listed_no_{verb} BEFORE {verb} ON provenance_listed "
            "BEGIN SELECT RAISE(ABORT, 'The record of who learnt from whom only grows.'); END"
            for verb in ("update", "delete")
        ),
    ],
    "postgresql": [
        "ALTER TABLE provenance_listed DISABLE TRIGGER only_grows",
        _FILL,
        "ALTER TABLE provenance_listed ENABLE TRIGGER only_grows",
    ],
}


def fill_in(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    for statement in _STATEMENTS[editor.connection.vendor]:
        editor.execute(statement)


class Migration(migrations.Migration):
    dependencies = [("provenance", "0006_sketches")]

    operations = [
        migrations.AlterField(
            model_name="listed",
            name="training_list",
            field=models.ForeignKey(
                db_constraint=False,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="rows",
                to="provenance.traininglist",
            ),
        ),
        migrations.AddField(
            model_name="listed",
            name="sequence",
            field=models.PositiveBigIntegerField(db_index=True, default=0),
        ),
        migrations.RunPython(fill_in),
    ]
