"""The class is renamed, and its table is not."""

from django.db import migrations


class Migration(migrations.Migration):
    # Each of the others still refers to the old name.
    dependencies = [
        ("cases", "0006_starting_label"),
        ("certificates", "0002_replaced_countersignatures"),
        ("jobs", "0004_waiting"),
        ("notices", "0001_initial"),
        ("opendsr", "0001_initial"),
        ("reviews", "0001_initial"),
    ]
    operations = [
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.AlterModelTable("erasurerequest", "cases_erasurerequest"),
                migrations.RenameModel("ErasureRequest", "Case"),
            ]
        )
    ]
