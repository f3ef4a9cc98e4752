from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Organisation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("contact", models.EmailField(blank=True, max_length=254)),
                ("authority", models.CharField(blank=True, max_length=200)),
                ("details_days", models.PositiveSmallIntegerField(default=30)),
                ("requires_second_factor", models.BooleanField(default=False)),
                ("has_public_form", models.BooleanField(default=True)),
            ],
        ),
        migrations.CreateModel(
            name="OutsideSystem",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(max_length=100, unique=True)),
                ("instructions", models.TextField(blank=True)),
            ],
        ),
    ]
