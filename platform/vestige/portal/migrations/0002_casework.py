from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("portal", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="SentForm",
            fields=[
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("at", models.DateTimeField(auto_now_add=True, db_index=True)),
                ("answer", models.BinaryField(null=True)),
            ],
        ),
        migrations.AddField(
            model_name="submission",
            name="codes_sent",
            field=models.PositiveSmallIntegerField(default=1),
        ),
        migrations.AddField(
            model_name="submission",
            name="tried_key",
            field=models.CharField(blank=True, max_length=64),
        ),
    ]
