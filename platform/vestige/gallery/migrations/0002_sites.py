import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("gallery", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="person",
            name="opened_for",
            field=models.UUIDField(db_index=True, null=True),
        ),
        migrations.AddField(
            model_name="photo",
            name="has_all_faces",
            field=models.BooleanField(default=False),
        ),
        migrations.CreateModel(
            name="SiteMember",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("site", models.CharField(blank=True, max_length=100)),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="sites",
                        to="gallery.person",
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("site", "person"), name="once_a_site")
                ],
            },
        ),
    ]
