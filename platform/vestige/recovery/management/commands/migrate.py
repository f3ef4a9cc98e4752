"""The journal reads today's columns, which a database lacks until it is migrated."""

from typing import Any

from django.core.management.commands import migrate

from vestige.recovery import journalling


class Command(migrate.Command):
    def handle(self, *arguments: Any, **options: Any) -> None:
        with journalling.paused():
            super().handle(*arguments, **options)
