from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.UUIDField(primary_key=True, serialize=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("email_key", models.CharField(db_index=True, max_length=64)),
                ("visitor_key", models.CharField(db_index=True, max_length=64)),
                ("code_key", models.CharField(max_length=64)),
                ("tries", models.PositiveSmallIntegerField(default=0)),
                ("regime", models.CharField(max_length=20)),
                ("ground", models.CharField(max_length=20)),
            ],
        ),
    ]
