from datetime import timedelta

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor

_ON_THE_WAY = (
    *("acknowledgement", "proof_needed", "photos_needed", "extension", "hold", "hold_lifted"),
    *("interim", "pending"),
)


def date_unsent(apps: Apps, editor: BaseDatabaseSchemaEditor) -> None:
    """Those that speak of a closed request, or of a day that has passed, are no longer sent."""
    notices = apps.get_model("notices", "Notice").objects.using(editor.connection.alias)
    for notice in notices.filter(sent_at=None, kind__in=_ON_THE_WAY).select_related("case"):
        case = notice.case
        if case.closed_at:
            notice.lapses_on = case.closed_at.date()
        elif notice.kind in ("acknowledgement", "extension"):
            notice.lapses_on = case.due + timedelta(1)
        notice.save(update_fields=["lapses_on"])


class Migration(migrations.Migration):
    dependencies = [
        ("cases", "0011_casework"),
        ("notices", "0002_new_day"),
    ]

    operations = [
        migrations.RemoveIndex(
            model_name="notice",
            name="to_send_by_hand",
        ),
        migrations.AddField(
            model_name="notice",
            name="lapses_on",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="notice",
            name="promises",
            field=models.DateField(null=True),
        ),
        migrations.AlterField(
            model_name="notice",
            name="kind",
            field=models.CharField(
                choices=[
                    ("acknowledgement", "Acknowledgement"),
                    ("proof_needed", "Request for proof of identity"),
                    ("photos_needed", "Request for photos"),
                    ("extension", "Extension"),
                    ("new_deadline", "New deadline"),
                    ("new_address", "Corrected address"),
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
                    ("new_deadline", "New deadline"),
                    ("new_address", "Corrected address"),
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
        migrations.AddIndex(
            model_name="notice",
            index=models.Index(
                condition=models.Q(("next_try_at", None), ("sent_at", None)),
                fields=["created_at", "next_try_at", "sent_at", "lapses_on"],
                name="to_send_by_hand",
            ),
        ),
        migrations.RunPython(date_unsent, migrations.RunPython.noop),
    ]
