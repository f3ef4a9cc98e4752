import hashlib
import os

import pytest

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
