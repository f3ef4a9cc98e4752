import uuid

import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cases", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Wording",
            fields=[
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("acknowledgement", "Acknowledgement"),
                            ("proof_needed", "Request for proof of identity"),
                            ("photos_needed", "Request for photos"),
                            ("extension", "Extension"),
                            ("hold", "Legal hold"),
                            ("hold_lifted", "Legal hold lifted"),
                            ("restriction", "Restriction"),
                            ("restriction_lifting", "Restriction to be lifted"),
                            ("interim", "Interim statement"),
                            ("pending", "Erasure pending"),
                            ("completed", "Erasure completed"),
                            ("partial", "Erasure in part"),
                            ("refusal", "Refusal"),
                            ("not_found", "No record found"),
                            ("duplicate", "Duplicate"),
                            ("withdrawal", "Withdrawal"),
                            ("closed", "Closed without proof of identity"),
                            ("recipients", "List of recipients"),
                            ("revoked", "Certificate revoked"),
                            ("new_model", "To a recipient: replace the model"),
                        ],
                        max_length=30,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("subject", models.CharField(max_length=200)),
                ("body", models.TextField()),
            ],
        ),
        migrations.CreateModel(
            name="Notice",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("acknowledgement", "Acknowledgement"),
                            ("proof_needed", "Request for proof of identity"),
                            ("photos_needed", "Request for photos"),
                            ("extension", "Extension"),
                            ("hold", "Legal hold"),
                            ("hold_lifted", "Legal hold lifted"),
                            ("restriction", "Restriction"),
                            ("restriction_lifting", "Restriction to be lifted"),
                            ("interim", "Interim statement"),
                            ("pending", "Erasure pending"),
                            ("completed", "Erasure completed"),
                            ("partial", "Erasure in part"),
                            ("refusal", "Refusal"),
                            ("not_found", "No record found"),
                            ("duplicate", "Duplicate"),
                            ("withdrawal", "Withdrawal"),
                            ("closed", "Closed without proof of identity"),
                            ("recipients", "List of recipients"),
                            ("revoked", "Certificate revoked"),
                            ("new_model", "To a recipient: replace the model"),
                        ],
                        max_length=30,
                    ),
                ),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("next_try_at", models.DateTimeField(null=True)),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                ("sent_at", models.DateTimeField(null=True)),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="notices",
                        to="cases.erasurerequest",
                    ),
                ),
            ],
            options={
                "ordering": ["created_at"],
                "indexes": [
                    models.Index(
                        condition=models.Q(("next_try_at__isnull", False), ("sent_at", None)),
                        fields=["next_try_at"],
                        name="to_mail",
                    ),
                    models.Index(
                        condition=models.Q(("next_try_at", None), ("sent_at", None)),
                        fields=["created_at", "next_try_at", "sent_at"],
                        name="to_send_by_hand",
                    ),
                ],
            },
        ),
    ]
