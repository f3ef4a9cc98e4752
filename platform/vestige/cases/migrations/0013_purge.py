from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

from vestige.cases.models import Channel
from vestige.organisation.models import Way


def forget_words(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """The scheduler makes the words of each name again, now with their starts."""
    apps.get_model("cases", "NameWord").objects.using(editor.connection.alias).all().delete()


class Migration(migrations.Migration):
    dependencies = [("cases", "0012_overshoot")]

    operations = [
        migrations.AddField("task", "gaps", models.JSONField(default=dict)),
        # The database does not hold the choices, so a new one needs no migration after this.
        migrations.AlterField(
            "case", "channel", models.CharField(choices=Channel, default="staff", max_length=20)
        ),
        migrations.AlterField(
            "task", "confirmed_by", models.CharField(blank=True, choices=Way, max_length=20)
        ),
        migrations.AlterField(
            "case",
            "duplicate_of",
            models.ForeignKey("cases.case", models.PROTECT, null=True, related_name="duplicates"),
        ),
        migrations.RemoveIndex("case", "to_shed"),
        migrations.RenameField("case", old_name="is_shed", new_name="is_purged"),
        migrations.RenameField("case", old_name="shed_on", new_name="purge_on"),
        migrations.AddIndex(
            "case",
            models.Index(condition=models.Q(is_purged=False), fields=["purge_on"], name="to_purge"),
        ),
        migrations.RunPython(forget_words, migrations.RunPython.noop),
    ]
