"""Documents share files, and each is still read and replaced by itself."""

import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from django.test import override_settings

from vestige.core.errors import CorruptionError
from vestige.core.home import Home
from vestige.recovery import journal_files
from vestige.recovery.journal_files import read, write


@pytest.fixture
def folder(tmp_path):
    with override_settings(HOME=Home(tmp_path)):
        yield journal_files.folder()


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def test_packed_and_loose_documents_come_back_in_order_from_few_files(folder):
    (folder / "ledger").mkdir(parents=True)
    (folder / "ledger" / f"{95:012}.json").write_text('{"format": 2, "n": 95}')
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: write(f"ledger/{n:012}", n=n), [104, 99, 90, 100, 96, 91]))
    assert [each["n"] for each in read("ledger/*")] == [90, 91, 95, 96, 99, 100, 104]
    assert [each["n"] for n in (91, 92, 95) for each in read(f"ledger/{n:012}")] == [91, 95]
    assert len(files_in(folder)) == 3


def test_nothing_stays_of_what_a_document_held_before(folder):
    names = [f"cases/abc{str(uuid.uuid4())[3:]}" for _ in range(3)]
    for name in names[:2]:
        write(name, text="searchable")
    (pack,) = files_in(folder)
    (folder / "drafts" / ".pack.of-a-killed-writer.partial").write_bytes(pack.read_bytes())
    (folder / f"{names[2]}.json").write_text('{"format": 2, "text": "searchable"}')
    for name in names:
        write(name, text="two\nlines, é")
    assert [each["text"] for each in read("cases/*")] == ["two\nlines, é"] * 3
    assert not any(b"searchable" in path.read_bytes() for path in files_in(folder))


@pytest.mark.parametrize("damage", [b"\xff\xd8", b"abc3 {", b"abc1 {}"])
def test_damage_to_a_pack_is_told_to_readers_and_stops_no_writer(folder, damage):
    write("cases/abc1")
    (pack,) = files_in(folder)
    pack.write_bytes(pack.read_bytes() + damage)
    write("cases/abc2")
    with pytest.raises(CorruptionError, match=r"abc\.pack is damaged"):
        list(read("cases/*"))


def test_a_long_part_of_the_ledger_keeps_its_own_file_and_its_place(folder):
    for number, size in enumerate((1, 60_000, 1)):
        write(f"ledger/90000000000{number}", said="x" * size)

    assert [len(each["said"]) for each in read("ledger/*")] == [1, 60_000, 1]
    assert (folder / "ledger" / "9000000000.pack").stat().st_size < 1000
