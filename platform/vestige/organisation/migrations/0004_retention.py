from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("organisation", "0003_sites"),
    ]

    operations = [
        migrations.AddField(
            model_name="organisation",
            name="days_after_last_visit",
            field=models.PositiveSmallIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="organisation",
            name="days_after_leaving",
            field=models.PositiveSmallIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="organisation",
            name="keeps_no_imports",
            field=models.BooleanField(default=False),
        ),
        migrations.AlterField(
            model_name="outsidesystem",
            name="way",
            field=models.CharField(
                choices=[
                    ("staff", "By hand"),
                    ("itself", "It confirms by the API"),
                    ("compreface", "CompreFace"),
                    ("rekognition", "Amazon Rekognition"),
                    ("signed_call", "Signed calls"),
                    ("sql_table", "A PostgreSQL table"),
                    ("training_set", "A training set"),
                    ("checkpoints", "A folder of checkpoints"),
                ],
                default="staff",
                max_length=20,
            ),
        ),
    ]
