from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0004_keys"),
    ]

    operations = [
        migrations.AddField(
            model_name="deployment",
            name="fetched",
            field=models.JSONField(default=list),
        ),
        migrations.AddField(
            model_name="deployment",
            name="site",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.AddField(
            model_name="modelversion",
            name="key_transactions",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="registeredmodel",
            name="has_no_training_set",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="registeredmodel",
            name="release_day",
            field=models.DateField(null=True),
        ),
        migrations.AddField(
            model_name="registeredmodel",
            name="release_weeks",
            field=models.PositiveSmallIntegerField(default=1),
        ),
        migrations.AddField(
            model_name="registeredmodel",
            name="withheld_since",
            field=models.DateField(null=True),
        ),
    ]
