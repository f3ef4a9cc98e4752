"""The database does not hold the choices, so a new kind needs no migration after this one."""

from django.db import migrations, models

from vestige.notices.models import Kind


class Migration(migrations.Migration):
    dependencies = [("notices", "0003_casework")]

    operations = [
        migrations.AlterField("notice", "kind", models.CharField(choices=Kind, max_length=30)),
        migrations.AlterField(
            "wording",
            "kind",
            models.CharField(choices=Kind, max_length=30, primary_key=True, serialize=False),
        ),
    ]
