import hashlib
import json
import os
import time
from array import array

import pytest

from vectorstore import file_listing, file_search
from vectorstore.file_search import Search, files_holding
from vectorstore.residue import CHUNK_BYTES

NEEDLE = bytes(range(1, 25))


@pytest.mark.parametrize("before", [0, 3, (1 << 16) - 9, CHUNK_BYTES - 9])
def test_a_needle_or_a_hash_is_found_in_a_file_of_any_size(tmp_path, before):
    (tmp_path / "holds").write_bytes(content := bytes(before) + NEEDLE)
    (tmp_path / "nearly").write_bytes(content[:-1])
    (tmp_path / "empty").touch()
    assert files_holding(tmp_path, Search([NEEDLE, NEEDLE[::-1]])) == {"holds": {NEEDLE}}
    digest = hashlib.sha256(content)
    assert files_holding(tmp_path, Search([], [digest.hexdigest()])) == {"holds": {digest.digest()}}


def test_links_are_followed_and_a_circle_of_them_ends(tmp_path):
    home, elsewhere = tmp_path / "home", tmp_path / "elsewhere" / "deep"
    home.mkdir()
    elsewhere.mkdir(parents=True)
    (elsewhere / "store.sqlite3").write_bytes(NEEDLE)
    (elsewhere / "back").symlink_to(home)
    (home / "folder").symlink_to(elsewhere.parent)
    (home / "file").symlink_to(elsewhere / "store.sqlite3")
    (home / "broken").symlink_to(tmp_path / "gone")
    os.link(elsewhere / "store.sqlite3", home / "hard")
    assert set(files_holding(home, Search([NEEDLE]))) == {
        "file",
        "folder/deep/store.sqlite3",
        "hard",
    }


def test_a_large_database_is_read_whole_and_a_failure_to_read_it_is_told(tmp_path, monkeypatch):
    monkeypatch.setattr(file_search, "_SENT_FROM", 0)
    (path := tmp_path / "store.sqlite3").write_bytes(content := os.urandom(3 * CHUNK_BYTES + 5))
    assert b"".join(file_search.chunks_of(path)) == content
    (folder := tmp_path / "folder.sqlite3").mkdir()
    with pytest.raises(OSError, match="could not be read"):
        list(file_search.chunks_of(folder))


class Listings:
    """Of a home with two files. Each clears whatever it lists."""

    def __init__(self, folder, capsys):
        self.home, self.inventory, self._row = folder / "home", folder / "paths", folder / "row"
        self._capsys, self.deep = capsys, self.home / "a" / "b"
        self.deep.mkdir(parents=True)
        for name in ("one", "two"):
            (self.deep / name).write_bytes(b"old")
        assert (self(), self()) == ({"one", "two"}, set())

    def __call__(self, settled=2**62):
        file_listing._main(self.inventory, self._row, settled, [str(self.home)])
        rows = list(map(json.loads, self._capsys.readouterr().out.splitlines()))
        self._row.write_bytes(array("q", [stamp for _, stamp in rows if stamp]))
        time.sleep(0.02)  # A tick of the file system's clock.
        return {path.rpartition("/")[2] for path, _ in rows}


@pytest.fixture
def listed(tmp_path, capsys):
    return Listings(tmp_path, capsys)


def test_a_change_is_listed_though_the_modification_times_are_set_back(listed):
    times = {path: path.stat().st_mtime_ns for path in (listed.deep, listed.deep / "one")}
    (listed.deep / "one").write_bytes(b"new")
    (listed.deep / "three").touch()
    for path, modified in times.items():
        os.utime(path, ns=(modified, modified))
    assert (listed(), listed()) == ({"one", "three"}, set())


def test_a_broken_link_is_followed_once_it_leads_somewhere(listed, tmp_path):
    (listed.deep / "link").symlink_to(tmp_path / "volume")
    assert listed() == listed() == set()
    (tmp_path / "volume").mkdir()
    (tmp_path / "volume" / "three").touch()
    assert listed() == {"three"}


def test_what_was_away_during_a_listing_is_listed_on_its_return(listed, tmp_path):
    (listed.home / "a").rename(tmp_path / "away")
    assert listed() == set()
    (tmp_path / "away").rename(listed.home / "a")
    assert listed() == {"one", "two"}


def test_a_damaged_inventory_clears_nothing(listed):
    listed.inventory.write_bytes(listed.inventory.read_bytes().replace(b"/one", b"/two"))
    assert listed() == {"one", "two"}


@pytest.mark.parametrize(("is_exact", "is_settled"), [(True, True), (True, False), (False, True)])
def test_only_a_settled_folder_on_an_exact_file_system_is_known_by_its_stamp(
    listed, monkeypatch, is_exact, is_settled
):
    devices = {listed.deep.stat().st_dev} if is_exact else set()
    monkeypatch.setattr(file_listing, "_exact_devices", lambda: devices)
    listed.inventory.unlink()
    listed() if is_settled else listed(settled=0)
    opened, listdir = [], os.listdir
    monkeypatch.setattr(os, "listdir", lambda path: opened.append(path) or listdir(path))
    listed()
    assert len(opened) == (0 if is_exact and is_settled else 3)
