from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("registry", "0007_shards"),
    ]

    operations = [
        migrations.AddField(
            model_name="deployment",
            name="build",
            field=models.CharField(blank=True, max_length=40),
        ),
        migrations.AddField(
            model_name="modelversion",
            name="builds",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="modelversion",
            name="last_space",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="registeredmodel",
            name="has_no_checkpoints",
            field=models.BooleanField(default=False),
        ),
        migrations.AddField(
            model_name="registeredmodel",
            name="same_as_space",
            field=models.PositiveIntegerField(null=True),
        ),
    ]
