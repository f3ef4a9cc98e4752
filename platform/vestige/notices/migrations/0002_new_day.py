from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("notices", "0001_initial"),
    ]

    operations = [
        migrations.AlterField(
            model_name="notice",
            name="kind",
            field=models.CharField(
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
                    ("new_day", "New day for replacing the model"),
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
        migrations.AlterField(
            model_name="wording",
            name="kind",
            field=models.CharField(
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
                    ("new_day", "New day for replacing the model"),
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
    ]
