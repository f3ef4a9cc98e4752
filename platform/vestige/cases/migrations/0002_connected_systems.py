import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cases", "0001_initial"),
        ("registry", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="erasurerequest",
            name="duplicate_of",
            field=models.ForeignKey(
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="cases.erasurerequest",
            ),
        ),
        migrations.AddField(
            model_name="erasurerequest",
            name="sender_key",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="task",
            name="busy_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="cause",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="task",
            name="confirmed_by",
            field=models.CharField(
                blank=True,
                choices=[
                    ("staff", "By hand"),
                    ("itself", "It confirms by the API"),
                    ("compreface", "CompreFace"),
                    ("rekognition", "Amazon Rekognition"),
                    ("signed_call", "Signed calls"),
                ],
                max_length=20,
            ),
        ),
        migrations.AddField(
            model_name="task",
            name="created_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddField(
            model_name="task",
            name="is_probed",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="task",
            name="next_try_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="records",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AddField(
            model_name="task",
            name="tries",
            field=models.PositiveIntegerField(default=0),
        ),
        migrations.AlterField(
            model_name="erasurerequest",
            name="channel",
            field=models.CharField(
                choices=[
                    ("form", "The public form"),
                    ("staff", "Entered by staff"),
                    ("import", "An imported file"),
                    ("api", "The API"),
                    ("opendsr", "OpenDSR"),
                    ("search", "Found as a second record"),
                ],
                default="staff",
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="erasurerequest",
            name="proof",
            field=models.CharField(
                blank=True,
                choices=[
                    ("address", "It came from an address that our records hold for them"),
                    ("account", "They were signed in to their account"),
                    ("document", "We checked an identity document"),
                    ("controller", "The controller that sent the request has verified it"),
                    ("in_person", "They asked in person, or are known to us"),
                ],
                max_length=20,
            ),
        ),
        migrations.AddIndex(
            model_name="erasurerequest",
            index=models.Index(fields=["filed_at", "id"], name="by_filing"),
        ),
        migrations.AddConstraint(
            model_name="erasurerequest",
            constraint=models.UniqueConstraint(
                condition=models.Q(
                    ("closed_at", None), models.Q(("sender_key", ""), _negated=True)
                ),
                fields=("sender_key",),
                name="one_open_request_a_sending",
            ),
        ),
    ]
