from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("organisation", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="outsidesystem",
            name="address",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="outsidesystem",
            name="details",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="outsidesystem",
            name="sealed_secret",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="outsidesystem",
            name="way",
            field=models.CharField(
                choices=[
                    ("staff", "By hand"),
                    ("itself", "It confirms by the API"),
                    ("compreface", "CompreFace"),
                    ("rekognition", "Amazon Rekognition"),
                    ("signed_call", "Signed calls"),
                ],
                default="staff",
                max_length=20,
            ),
        ),
    ]
