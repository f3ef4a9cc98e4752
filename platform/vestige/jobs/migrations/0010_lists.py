from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("jobs", "0009_builds"),
    ]

    operations = [
        migrations.AlterField(
            model_name="job",
            name="kind",
            field=models.CharField(
                choices=[
                    ("seal", "Delete templates"),
                    ("erase", "Erase and audit"),
                    ("audit", "Audit again"),
                    ("finalise", "Destroy and certify"),
                    ("decoder", "Train a decoder"),
                    ("register", "Register a model"),
                    ("generator", "Take in a generator"),
                    ("admit", "Admit a version"),
                    ("declare", "Declare a training list"),
                    ("preview", "See what a training list changes"),
                    ("manifest", "Check a training manifest"),
                    ("build", "Check a build"),
                    ("checkpoints", "Look through a folder of checkpoints"),
                    ("base", "Add a base model"),
                    ("reindex", "Make the templates again"),
                    ("rekey", "Give a model a new key"),
                    ("import", "Import photos"),
                    ("enrol", "Enrol somebody"),
                    ("search", "Look for the person"),
                    ("index", "Index a training set"),
                    ("remove", "Remove a leaver"),
                    ("migrate", "Migrate a table to a new key"),
                    ("convert", "List and measure a model's shards"),
                    ("shard", "Train a shard"),
                    ("adopt", "Release a model in shards"),
                ],
                max_length=20,
            ),
        ),
    ]
