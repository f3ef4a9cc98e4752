import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import rfc8785
from django.core.management import call_command
from django.db import DatabaseError, connection
from hypothesis import example, given
from hypothesis import strategies as st

from vestige.cli.main import main
from vestige.core.errors import CorruptionError
from vestige.ledger.chain import hash_of
from vestige.ledger.models import Entry
from vestige.ledger.services import append
from vestige.recovery import checkpoints


def drop_triggers():
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            cursor.execute("DROP TRIGGER ledger_no_update")
            cursor.execute("DROP TRIGGER ledger_no_delete")
        else:
            cursor.execute("DROP TRIGGER ledger_append_only ON ledger_entry")


@given(
    st.dictionaries(
        st.sampled_from(["sequence", "at", "action", "actor", "case", "details", "previous"]),
        st.none() | st.integers(0, 2**53 - 1) | st.text(),
    )
)
@example({"details": '"\\/\0\b\t\n\f\r\x1f\x7f\u2028é😀'})
def test_an_entrys_hash_is_that_of_its_canonical_json(entry):
    assert hash_of(entry) == hashlib.sha256(rfc8785.dumps(entry)).hexdigest()


def test_the_database_refuses_changes(blank):
    with pytest.raises(DatabaseError, match="append-only"):
        Entry.objects.update(action="other")
    with pytest.raises(DatabaseError, match="append-only"):
        Entry.objects.all().delete()
    assert checkpoints.check()[0] == 10


def test_tampering_behind_the_triggers_shows(blank):
    drop_triggers()
    second = Entry.objects.get(sequence=2)
    second.details = "{}"
    second.save()
    with pytest.raises(CorruptionError, match="2 was edited"):
        checkpoints.check()
    second.sha256 = hash_of(second.fields)
    second.save()
    with pytest.raises(CorruptionError, match="3 does not follow"):
        checkpoints.check()
    second.delete()
    with pytest.raises(CorruptionError, match="2 is missing"):
        checkpoints.check()


def test_a_checkpoint_shows_a_rewritten_or_a_cut_ledger(blank, client_of):
    checkpoints.make()
    drop_triggers()
    last = Entry.objects.last()
    last.details = "{}"
    last.sha256 = hash_of(last.fields)
    last.save()
    with pytest.raises(CorruptionError, match="rewritten"):
        checkpoints.check(from_start=False)
    last.delete()
    checked = blank.run("ledger", "check")
    assert (checked.returncode, "ends at entry 9 of 10" in checked.stderr) == (1, True)
    assert "cut short" in client_of("auditor").post("/settings/ledger/", follow=True).text


@pytest.mark.slow
@pytest.mark.database
def test_an_export_is_checked_offline_against_the_ledgers_key(blank, tmp_path, capsys):
    checkpoints.make()
    path = tmp_path / "ledger.jsonl"
    assert blank.run("ledger", "export", path).returncode == 0
    header, *entries = path.read_text().splitlines()

    def check(lines, key=None, encoding="utf-8"):
        path.write_text("\r\n".join(lines), encoding=encoding)
        status = main(["ledger", "check", str(path), "--key", key or checkpoints.public_key()])
        return status, "".join(capsys.readouterr())

    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        status, said = check([header, *entries], encoding=encoding)
        assert (status, "up to entry 11" in said) == (0, True)
    edited = entries[1].replace("admin", "dpo")
    for lines, cause in (
        ([header, entries[0], edited, *entries[2:]], "2 was edited"),
        ([header, entries[0], *entries[2:]], "2 is missing"),
        ([header, *entries[:-1]], "cut short"),
        ([header.replace('"sequence":11', '"sequence":4'), *entries[:4]], "checkpoint"),
        ([header, *entries[:-1], entries[-1][:50]], "damaged"),
        ([], "damaged"),
    ):
        status, said = check(lines)
        assert (status, cause in said) == (1, True), said
    assert "another key" in check([header, *entries], key="ab" * 32)[1]


def test_appends_at_once_make_one_chain(blank):
    def write(number):
        append("test", number=number)
        connection.close()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(40)))
    assert checkpoints.check()[0] == 50


def test_the_migrations_match_the_models(blank, capsys):
    call_command("makemigrations", "--check", "--dry-run")
    assert "No changes" in capsys.readouterr().out
