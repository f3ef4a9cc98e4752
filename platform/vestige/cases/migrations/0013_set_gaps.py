from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("cases", "0012_overshoot")]

    operations = [
        migrations.AddField(model_name="task", name="gaps", field=models.JSONField(default=dict)),
    ]
