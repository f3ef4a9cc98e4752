from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cases", "0013_set_gaps"),
    ]

    operations = [
        migrations.AlterField(
            model_name="case",
            name="channel",
            field=models.CharField(
                choices=[
                    ("form", "The public form"),
                    ("staff", "Entered by staff"),
                    ("import", "An imported file"),
                    ("api", "The API"),
                    ("opendsr", "OpenDSR"),
                    ("search", "Found as a second record"),
                    ("retention", "Fell due under the retention schedule"),
                ],
                default="staff",
                max_length=20,
            ),
        ),
        migrations.AlterField(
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
                    ("sql_table", "A PostgreSQL table"),
                    ("training_set", "A training set"),
                    ("checkpoints", "A folder of checkpoints"),
                ],
                max_length=20,
            ),
        ),
    ]
