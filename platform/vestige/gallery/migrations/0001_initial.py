import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Person",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("pseudonym", models.CharField(max_length=64, unique=True)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("enrolling", "Enrolling"),
                            ("enrolled", "Enrolled"),
                            ("restricted", "Restricted"),
                            ("sealed", "Sealed"),
                            ("destroying", "Destroying"),
                        ],
                        default="enrolling",
                        max_length=20,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Photo",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "use",
                    models.CharField(
                        choices=[
                            ("train", "train"),
                            ("enrolled", "enrolled"),
                            ("unknown", "unknown"),
                            ("holdout", "holdout"),
                            ("reference", "reference"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "person",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="photos",
                        to="gallery.person",
                    ),
                ),
            ],
        ),
    ]
