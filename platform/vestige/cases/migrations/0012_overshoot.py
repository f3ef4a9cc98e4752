"""A plan holds every setting, and the former default of `overshoot` now goes too far."""

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor


def lower_overshoot(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    cases = apps.get_model("cases", "Case").objects.using(editor.connection.alias)
    for case in cases.filter(closed_at=None, approved_by__isnull=False):
        plan = case.frozen_plan or {}
        for erasure in (plan, *plan.get("erasures", ())):
            if erasure.get("settings", {}).get("overshoot") == 0.7:
                erasure["settings"]["overshoot"] = 0.2
                cases.filter(pk=case.pk).update(frozen_plan=plan)


class Migration(migrations.Migration):
    dependencies = [("cases", "0011_casework")]

    operations = [migrations.RunPython(lower_overshoot, migrations.RunPython.noop)]
