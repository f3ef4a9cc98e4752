from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("cases", "0016_purge")]

    operations = [
        migrations.AlterField(
            model_name="case",
            name="duplicate_of",
            field=models.ForeignKey(
                null=True, on_delete=models.PROTECT, related_name="duplicates", to="cases.case"
            ),
        ),
    ]
