"""`model` becomes the one whose turn it is, of whatever kind."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import F


def take_turns(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    cases: Any = apps.get_model("cases.Case")._base_manager.using(editor.connection.alias)
    cases.exclude(generator=None).update(model=F("generator"))


class Migration(migrations.Migration):
    dependencies = [("cases", "0007_case")]
    operations = [migrations.RunPython(take_turns)]
