"""The database does not hold the choices, so a new kind needs no migration after this one."""

from django.db import migrations, models

from vestige.jobs.models import Job


class Migration(migrations.Migration):
    dependencies = [("jobs", "0007_more_kinds")]

    operations = [
        migrations.AlterField("job", "kind", models.CharField(choices=Job.Kind, max_length=20))
    ]
