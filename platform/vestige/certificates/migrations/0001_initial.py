import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cases", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Certificate",
            fields=[
                (
                    "case",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="certificate",
                        serialize=False,
                        to="cases.erasurerequest",
                    ),
                ),
                ("opinion", models.CharField(max_length=20)),
                ("statement", models.JSONField()),
                ("sha256", models.CharField(max_length=64)),
                ("issued_at", models.DateTimeField()),
                ("countersigned_sha256", models.CharField(blank=True, max_length=64)),
                ("revoked_at", models.DateTimeField(null=True)),
                (
                    "revocation",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("remnant", "Something of the person was found afterwards"),
                            ("declaration", "A declaration that it relied on was wrong"),
                            ("error", "It was issued in error"),
                        ],
                        max_length=20,
                    ),
                ),
            ],
        ),
    ]
