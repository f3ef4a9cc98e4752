import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cases", "0010_replacements"),
    ]

    operations = [
        migrations.AlterField(
            model_name="case",
            name="hold",
            field=models.CharField(
                blank=True,
                choices=[
                    ("expression", "Freedom of expression and information"),
                    ("public_task", "A legal duty, or a task in the public interest"),
                    ("health", "Public health"),
                    ("research", "Archiving, research or statistics"),
                    ("claims", "Making or defending legal claims"),
                    ("ccpa_transaction", "Completing a transaction or a contract with the person"),
                    ("ccpa_security", "Helping to ensure security and integrity"),
                    (
                        "ccpa_debugging",
                        "Finding and repairing errors in what a system is meant to do",
                    ),
                    ("ccpa_speech", "Free speech, or another right that the law gives"),
                    (
                        "ccpa_warrant",
                        "Complying with California's Electronic Communications Privacy Act",
                    ),
                    ("ccpa_research", "Research to which the person consented"),
                    ("ccpa_internal_use", "A solely internal use that the person would expect"),
                    ("ccpa_obligation", "Complying with a legal obligation"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="case",
            name="refusal",
            field=models.CharField(
                blank=True,
                choices=[
                    ("unproved", "Who made the request could not be confirmed"),
                    ("excessive", "The request is manifestly unfounded or excessive"),
                    ("no_ground", "No ground for erasure applies"),
                    ("expression", "Freedom of expression and information"),
                    ("public_task", "A legal duty, or a task in the public interest"),
                    ("health", "Public health"),
                    ("research", "Archiving, research or statistics"),
                    ("claims", "Making or defending legal claims"),
                    ("ccpa_transaction", "Completing a transaction or a contract with the person"),
                    ("ccpa_security", "Helping to ensure security and integrity"),
                    (
                        "ccpa_debugging",
                        "Finding and repairing errors in what a system is meant to do",
                    ),
                    ("ccpa_speech", "Free speech, or another right that the law gives"),
                    (
                        "ccpa_warrant",
                        "Complying with California's Electronic Communications Privacy Act",
                    ),
                    ("ccpa_research", "Research to which the person consented"),
                    ("ccpa_internal_use", "A solely internal use that the person would expect"),
                    ("ccpa_obligation", "Complying with a legal obligation"),
                ],
                max_length=20,
            ),
        ),
        migrations.AlterField(
            model_name="task",
            name="exemption",
            field=models.CharField(
                blank=True,
                choices=[
                    ("expression", "Freedom of expression and information"),
                    ("public_task", "A legal duty, or a task in the public interest"),
                    ("health", "Public health"),
                    ("research", "Archiving, research or statistics"),
                    ("claims", "Making or defending legal claims"),
                    ("ccpa_transaction", "Completing a transaction or a contract with the person"),
                    ("ccpa_security", "Helping to ensure security and integrity"),
                    (
                        "ccpa_debugging",
                        "Finding and repairing errors in what a system is meant to do",
                    ),
                    ("ccpa_speech", "Free speech, or another right that the law gives"),
                    (
                        "ccpa_warrant",
                        "Complying with California's Electronic Communications Privacy Act",
                    ),
                    ("ccpa_research", "Research to which the person consented"),
                    ("ccpa_internal_use", "A solely internal use that the person would expect"),
                    ("ccpa_obligation", "Complying with a legal obligation"),
                ],
                max_length=20,
            ),
        ),
        migrations.CreateModel(
            name="NameWord",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.CharField(db_index=True, max_length=32)),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="name_words",
                        to="cases.case",
                    ),
                ),
            ],
        ),
    ]
