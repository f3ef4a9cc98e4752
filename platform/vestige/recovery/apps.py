from django.apps import AppConfig
from django.db.backends.signals import connection_created


class RecoveryConfig(AppConfig):
    name = "vestige.recovery"

    def ready(self) -> None:
        from vestige.recovery.journalling import watch

        connection_created.connect(watch)
