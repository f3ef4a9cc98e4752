"""The scheduler makes the words of each name again, now with their starts."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def forget_words(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    apps.get_model("cases", "NameWord").objects.using(editor.connection.alias).all().delete()


class Migration(migrations.Migration):
    dependencies = [("cases", "0014_retention")]

    operations = [migrations.RunPython(forget_words, migrations.RunPython.noop)]
