from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("cases", "0008_turn")]
    operations = [migrations.RemoveField("case", "generator")]
