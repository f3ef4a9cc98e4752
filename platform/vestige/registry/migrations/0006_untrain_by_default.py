from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def untrain(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    registered = apps.get_model("registry", "RegisteredModel")
    registered.objects.using(editor.connection.alias).update(default_method="untrain")


class Migration(migrations.Migration):
    dependencies = [("registry", "0005_releases")]

    operations = [
        migrations.AlterField(
            model_name="registeredmodel",
            name="default_method",
            field=models.CharField(default="untrain", max_length=30),
        ),
        migrations.RunPython(untrain, migrations.RunPython.noop),
    ]
