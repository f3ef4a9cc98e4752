from concurrent.futures import ThreadPoolExecutor

import pytest
from django.core.management import call_command
from django.db import DatabaseError, connection

from vestige.errors import CorruptionError
from vestige.ledger.models import Entry
from vestige.ledger.services import append, check_chain


def drop_triggers():
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("DROP TRIGGER ledger_no_update")
            cursor.execute("DROP TRIGGER ledger_no_delete")
        else:
            cursor.execute("DROP TRIGGER ledger_append_only ON ledger_entry")


def test_the_database_refuses_changes(blank):
    with pytest.raises(DatabaseError, match="append-only"):
        Entry.objects.update(action="other")
    with pytest.raises(DatabaseError, match="append-only"):
        Entry.objects.all().delete()
    assert check_chain().sequence == 3


def test_tampering_behind_the_triggers_shows(blank):
    drop_triggers()
    second = Entry.objects.get(sequence=2)
    second.details = "{}"
    second.save()
    with pytest.raises(CorruptionError, match="2 was edited"):
        check_chain()
    second.sha256 = second.computed_sha256()
    second.save()
    with pytest.raises(CorruptionError, match="3 does not follow"):
        check_chain()
    second.delete()
    with pytest.raises(CorruptionError, match="2 is missing"):
        check_chain()


def test_appends_at_once_make_one_chain(blank):
    def write(number):
        append("test", number=number)
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(40)))
    assert check_chain().sequence == 43


def test_the_migrations_match_the_models(blank, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes" in capsys.readouterr().out
