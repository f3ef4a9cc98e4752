from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cases", "0009_no_generator"),
    ]

    operations = [
        migrations.AddField(
            model_name="case",
            name="replace_by",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="lookalike",
            name="in_background",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="lookalike",
            name="pseudonym",
            field=models.CharField(blank=True, max_length=64),
        ),
        migrations.AddField(
            model_name="lookalike",
            name="training_set",
            field=models.CharField(blank=True, max_length=100),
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
                ],
                max_length=20,
            ),
        ),
    ]
