from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from vestige.recovery import unstated_starts


def fill(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    unstated_starts.enter(apps, editor.connection.alias)


class Migration(migrations.Migration):
    dependencies = [("recovery", "0001_carry_over"), ("provenance", "0006_sketches")]
    operations = [migrations.RunPython(fill)]
