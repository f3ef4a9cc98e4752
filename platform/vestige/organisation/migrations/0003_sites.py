from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("organisation", "0002_connected_systems"),
    ]

    operations = [
        migrations.CreateModel(
            name="Site",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
            ],
        ),
        migrations.AddField(
            model_name="outsidesystem",
            name="site",
            field=models.CharField(blank=True, max_length=100),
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
                ],
                default="staff",
                max_length=20,
            ),
        ),
    ]
