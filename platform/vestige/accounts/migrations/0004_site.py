"""A system's account takes the site of the outside system that has its name."""

import json
from datetime import datetime
from typing import Any

from django.apps.registry import Apps
from django.db import migrations, models
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.utils import timezone


def give_sites(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    def rows(label: str) -> Any:
        return apps.get_model(label).objects.using(schema_editor.connection.alias)

    def said(action: str) -> list[tuple[datetime, Any]]:
        entries = rows("ledger.Entry").filter(action=action).order_by("sequence")
        return [(entry.at, json.loads(entry.details)) for entry in entries]

    if not rows("organisation.Site").exists():
        return
    first_added = {details["system"]: at for at, details in reversed(said("system.added"))}
    placed = {details["system"] for _, details in said("site.changed") if details["site"]}
    for account in rows("accounts.User").filter(role="system"):
        system = rows("organisation.OutsideSystem").filter(name=account.name).first()
        if system and system.site:
            rows("accounts.User").filter(pk=account.pk).update(site=system.site)
            continue
        # Removing a system lifted its keys' limit, and nothing says any more which site that was.
        is_gone = (
            not system
            and not rows("registry.Deployment").filter(name=account.name).exists()
            and (account.name in placed or rows("cases.Task").filter(system=account.name).exists())
        )
        for key in rows("accounts.ApiKey").filter(user=account, revoked_at=None):
            # Issuing a key with that scope added its system, if there was none.
            has_outlived = "tasks" in key.scopes and (
                not system or first_added.get(system.pk, key.issued_at) > key.issued_at
            )
            if has_outlived or (is_gone and key.scopes != ["release"]):
                rows("accounts.ApiKey").filter(pk=key.pk).update(revoked_at=timezone.now())


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0003_connected_systems"),
        ("cases", "0011_casework"),
        ("ledger", "0002_append_only"),
        ("organisation", "0003_sites"),
        ("registry", "0005_releases"),
    ]

    operations = [
        migrations.AddField(
            model_name="user",
            name="site",
            field=models.CharField(blank=True, max_length=100),
        ),
        migrations.RunPython(give_sites, migrations.RunPython.noop),
    ]
