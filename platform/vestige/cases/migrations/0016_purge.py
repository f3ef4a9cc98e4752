from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("cases", "0015_starts_of_names")]

    operations = [
        migrations.RemoveIndex(model_name="case", name="to_shed"),
        migrations.RenameField(model_name="case", old_name="is_shed", new_name="is_purged"),
        migrations.RenameField(model_name="case", old_name="shed_on", new_name="purge_on"),
        migrations.AddIndex(
            model_name="case",
            index=models.Index(
                condition=models.Q(("is_purged", False)), fields=["purge_on"], name="to_purge"
            ),
        ),
    ]
