import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("registry", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ErasureRequest",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("person_id", models.UUIDField(null=True)),
                ("pseudonym", models.CharField(blank=True, db_index=True, max_length=64)),
                ("claimed", models.CharField(blank=True, db_index=True, max_length=64)),
                ("name_key", models.CharField(blank=True, db_index=True, max_length=64)),
                ("email_key", models.CharField(blank=True, db_index=True, max_length=64)),
                (
                    "channel",
                    models.CharField(
                        choices=[
                            ("form", "The public form"),
                            ("staff", "Entered by staff"),
                            ("import", "An imported file"),
                            ("api", "The API"),
                            ("search", "Found as a second record"),
                        ],
                        default="staff",
                        max_length=20,
                    ),
                ),
                (
                    "ground",
                    models.CharField(
                        choices=[
                            ("unstated", "No reason given"),
                            ("not_needed", "The data is no longer needed"),
                            ("consent", "Consent is withdrawn"),
                            ("objection", "Objection to the use of the data"),
                            ("unlawful", "The data was used unlawfully"),
                            ("legal_duty", "The law requires its erasure"),
                            ("child", "The data was collected from a child"),
                        ],
                        default="unstated",
                        max_length=20,
                    ),
                ),
                ("by_agent", models.BooleanField(default=False)),
                ("filed_at", models.DateTimeField(auto_now_add=True)),
                ("regime", models.CharField(default="gdpr", max_length=20)),
                ("country", models.CharField(blank=True, max_length=60)),
                ("received", models.DateField()),
                ("counts_from", models.DateField()),
                ("due", models.DateField()),
                ("is_extended", models.BooleanField(default=False)),
                ("verified_at", models.DateTimeField(null=True)),
                (
                    "proof",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("address", "It came from an address that our records hold for them"),
                            ("account", "They were signed in to their account"),
                            ("document", "We checked an identity document"),
                            ("in_person", "They asked in person, or are known to us"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "hold",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("expression", "Freedom of expression and information"),
                            ("public_task", "A legal duty, or a task in the public interest"),
                            ("health", "Public health"),
                            ("research", "Archiving, research or statistics"),
                            ("claims", "Making or defending legal claims"),
                        ],
                        max_length=20,
                    ),
                ),
                ("hold_until", models.DateField(null=True)),
                ("is_restricted", models.BooleanField(default=False)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("received", "Received"),
                            ("sealing", "Deleting templates"),
                            ("erasing", "Erasing from the model"),
                            ("auditing", "Auditing again"),
                            ("in_review", "Waiting for the auditor"),
                            ("rejected", "Rejected by the auditor"),
                            ("lookalike", "Look-alike to check"),
                            ("finalising", "Destroying data"),
                            ("pending", "Erasure pending"),
                            ("joined", "Joined to another request"),
                            ("certified", "Certified"),
                            ("partial", "Erased in part"),
                            ("refused", "Refused"),
                            ("not_found", "No record found"),
                            ("duplicate", "Duplicate"),
                            ("withdrawn", "Withdrawn"),
                        ],
                        default="received",
                        max_length=20,
                    ),
                ),
                ("has_failed", models.BooleanField(default=False)),
                ("frozen_plan", models.JSONField(null=True)),
                ("control_scan", models.JSONField(default=dict)),
                ("stores_finding", models.JSONField(null=True)),
                ("search", models.JSONField(null=True)),
                ("clean_since", models.DateField(null=True)),
                ("pending_until", models.DateField(null=True)),
                (
                    "refusal",
                    models.CharField(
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
                        ],
                        max_length=20,
                    ),
                ),
                ("closed_at", models.DateTimeField(null=True)),
                ("shed_on", models.DateField(null=True)),
                ("is_shed", models.BooleanField(default=False)),
                (
                    "approved_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "assignee",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "filed_by",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "joined_to",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="joined",
                        to="cases.erasurerequest",
                    ),
                ),
                (
                    "model",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="registry.registeredmodel",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Lookalike",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("person_id", models.UUIDField()),
                (
                    "verdict",
                    models.CharField(
                        choices=[
                            ("same_person", "The same person: erase this record with theirs"),
                            (
                                "some_photos",
                                "Someone else, but the ticked photos show the person: erase those",
                            ),
                            ("someone_else", "Someone else: leave the record alone"),
                        ],
                        max_length=20,
                    ),
                ),
                ("photos", models.JSONField()),
                ("misfiled", models.JSONField(default=list)),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="lookalikes",
                        to="cases.erasurerequest",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Task",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, primary_key=True, serialize=False)),
                ("system", models.CharField(max_length=100)),
                (
                    "outcome",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("erased", "Their data there is erased"),
                            ("nothing", "It held nothing of theirs"),
                            ("kept", "Their data there is kept, under an exception"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "exemption",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("expression", "Freedom of expression and information"),
                            ("public_task", "A legal duty, or a task in the public interest"),
                            ("health", "Public health"),
                            ("research", "Archiving, research or statistics"),
                            ("claims", "Making or defending legal claims"),
                        ],
                        max_length=20,
                    ),
                ),
                ("done_at", models.DateTimeField(null=True)),
                (
                    "case",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="tasks",
                        to="cases.erasurerequest",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="erasurerequest",
            index=models.Index(
                fields=[
                    "closed_at",
                    "due",
                    "id",
                    "state",
                    "regime",
                    "received",
                    "hold",
                    "hold_until",
                    "has_failed",
                    "assignee",
                    "model",
                ],
                name="by_deadline",
            ),
        ),
        migrations.AddIndex(
            model_name="erasurerequest",
            index=models.Index(
                fields=["received", "id", "closed_at", "state", "regime"], name="by_receipt"
            ),
        ),
        migrations.AddIndex(
            model_name="erasurerequest",
            index=models.Index(
                fields=["state", "received", "id", "closed_at", "regime"], name="by_state"
            ),
        ),
        migrations.AddIndex(
            model_name="erasurerequest",
            index=models.Index(
                condition=models.Q(("is_shed", False)), fields=["shed_on"], name="to_shed"
            ),
        ),
        migrations.AddIndex(
            model_name="erasurerequest",
            index=models.Index(
                condition=models.Q(
                    ("hold_until__isnull", False), ("is_restricted", True), _connector="OR"
                ),
                fields=["due", "id"],
                name="held",
            ),
        ),
        migrations.AddConstraint(
            model_name="erasurerequest",
            constraint=models.UniqueConstraint(
                condition=models.Q(("closed_at", None), models.Q(("pseudonym", ""), _negated=True)),
                fields=("pseudonym",),
                name="one_open_request_a_person",
            ),
        ),
        migrations.AddConstraint(
            model_name="erasurerequest",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    ("approved_by", None), ("verified_at__isnull", False), _connector="OR"
                ),
                name="approval_needs_verification",
            ),
        ),
        migrations.AddConstraint(
            model_name="lookalike",
            constraint=models.UniqueConstraint(
                fields=("case", "person_id"), name="one_verdict_a_record"
            ),
        ),
        migrations.AddIndex(
            model_name="task",
            index=models.Index(
                condition=models.Q(("done_at", None)), fields=["case"], name="open_tasks"
            ),
        ),
        migrations.AddConstraint(
            model_name="task",
            constraint=models.UniqueConstraint(fields=("case", "system"), name="one_task_a_system"),
        ),
    ]
