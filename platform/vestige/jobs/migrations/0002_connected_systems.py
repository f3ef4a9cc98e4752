import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cases", "0002_connected_systems"),
        ("jobs", "0001_initial"),
        ("registry", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="person_id",
            field=models.UUIDField(null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="requested_by",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="kind",
            field=models.CharField(
                choices=[
                    ("seal", "Delete templates"),
                    ("erase", "Erase and audit"),
                    ("audit", "Audit again"),
                    ("finalise", "Destroy and certify"),
                    ("decoder", "Train a decoder"),
                    ("register", "Register a model"),
                    ("admit", "Admit a version"),
                    ("base", "Add a base model"),
                    ("reindex", "Make the templates again"),
                    ("import", "Import photos"),
                    ("enrol", "Enrol somebody"),
                ],
                max_length=20,
            ),
        ),
        migrations.AddIndex(
            model_name="job",
            index=models.Index(fields=["created_at", "id"], name="jobs_by_age"),
        ),
    ]
