"""One contract, run on FAISS or pgvector according to the installation."""

import sqlite3
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vectorstore.base import Entry
from vectorstore.faiss_store import FaissStore
from vectorstore.file_search import Search
from vectorstore.residue import Needles, vector_needles
from vestige.gallery.vectors import open_store


@pytest.fixture(params=[128, 1024, 4096])
def entries(request):
    rows = np.random.default_rng(request.param).normal(size=(30, request.param)).astype(np.float32)
    return [
        Entry(f"p{n // 2:02}", ("face", "prototype")[n % 2], "0", v) for n, v in enumerate(rows)
    ]


@pytest.fixture
def store(blank, entries, monkeypatch):
    with open_store() as store:
        monkeypatch.setattr(f"{type(store).__module__}.INDEXED_FROM", 10)
        store.put("one", entries[::-1])
        store.prepare("one", "face")
        yield store


def test_vectors_come_back_exactly_sorted_and_filtered(store, entries):
    def plain(rows):
        return [(entry.key, entry.vector.tobytes()) for entry in rows]

    store.put("one", entries[:3])
    assert plain(store.fetch("one")) == plain(entries)
    assert plain(store.fetch("one", kind="prototype", people=["p01"])) == plain(entries[3:4])
    assert store.fetch("one", people=[]) == store.fetch("other") == []
    assert (store.count("one", "face"), store.count("other", "face")) == (15, 0)


def test_neighbours_equal_brute_force_after_a_removal_by_another_process(store, entries):
    query = entries[10].vector
    assert len(store.nearest("one", "face", query, 99)) == 15
    with open_store() as other:
        other.remove("one", "p00")
    cosines = {
        e.person: e.vector @ query / np.linalg.norm(e.vector) / np.linalg.norm(query)
        for e in entries[2::2]
    }
    found = store.nearest("one", "face", query, 99)
    assert [n.person for n in found] == sorted(cosines, key=cosines.get, reverse=True)
    assert {n.person: n.cosine for n in found} == pytest.approx(cosines, abs=1e-5)


def test_a_loaded_index_follows_every_change(store):
    draw, held = np.random.default_rng(0), {}
    names = ["a", "ab", "ab1", "ab2", "ac", "é✓", "é✓x", "zz"]
    for _ in range(60):
        person, action = str(draw.choice(names)), draw.choice(3, p=[0.6, 0.35, 0.05])
        with open_store() as other:
            if action == 0:
                held[person] = draw.normal(size=4).astype(np.float32)
                other.put("two", [Entry(person, "face", "0", held[person])])
            elif action == 1:
                held.pop(person, None)
                other.remove("two", person)
            else:
                held.clear()
                other.drop("two")
        found = store.nearest("two", "face", np.float32([1, 0, 0, 0]), 99)
        cosines = {name: vector[0] / np.linalg.norm(vector) for name, vector in held.items()}
        assert sorted(n.person for n in found) == sorted(held)
        assert {n.person: n.cosine for n in found} == pytest.approx(cosines, abs=1e-5)
        large = store.sift("two", "face", lambda rows: np.flatnonzero(rows[:, 1] > 0.5).tolist())
        assert sorted(large) == sorted((name, "0") for name in held if held[name][1] > 0.5)


def test_an_approximate_search_comes_back_full_after_many_removals(store, entries):
    assert store.nearest("one", "face", entries[0].vector, 1, exact=False)[0].person == "p00"
    for number in range(10):
        store.remove("one", f"p{number:02}")
    found = store.nearest("one", "face", entries[20].vector, 5, exact=False)
    assert found[0].person == "p10"
    assert {n.person for n in found} == {f"p{number}" for number in range(10, 15)}


def test_scrubbing_reaches_the_files_while_reads_go_on(store, entries):
    gone, kept = vector_needles(entries[0].vector), vector_needles(entries[2].vector)
    assert store.files_holding(Search(gone))
    store.remove("one", "p00")
    counts, done = [], threading.Event()

    def read():
        with open_store() as reader:
            while not (counts and done.is_set()):
                counts.append(len(reader.nearest("one", "face", entries[2].vector, 99)))

    reading = threading.Thread(target=read)
    reading.start()
    try:
        store.scrub()
    finally:
        done.set()
        reading.join()
    assert set(counts) == {14}
    assert not store.files_holding(Search(gone))
    assert store.files_holding(Search(kept))
    assert store.nearest("one", "face", entries[2].vector, 1, exact=False)[0].person == "p01"
    store.drop("one")
    store.scrub()
    assert (store.collections(), store.files_holding(Search(kept))) == ([], {})


def test_bad_vectors_and_names_change_nothing(store, entries):
    for collection, vector in [
        ("one", np.ones(3, np.float32)),
        ("one", entries[0].vector * np.nan),
        ("two", entries[0].vector * np.nan),
        ("../one", entries[0].vector),
    ]:
        with pytest.raises(ValueError, match=r"dimension|NaN|name"):
            store.put(collection, [Entry("new", "face", "0", vector)])
    with pytest.raises(ValueError, match="dimension"):
        store.nearest("one", "face", np.ones(3, np.float32), 1)
    assert (len(store.fetch("one")), store.collections()) == (30, ["one"])


def test_names_stay_text(store, entries):
    odd = "100% '; DROP TABLE vectors; -- {é}"
    store.put("one", [Entry(odd, odd, odd, entries[0].vector)])
    assert store.nearest("one", odd, entries[0].vector, 9)[0].person == odd
    assert len(store.fetch("one", kind=odd, people=[odd])) == 1


@given(st.binary(max_size=40), st.binary(min_size=1, max_size=24), st.binary(), st.integers(1, 50))
def test_the_sieve_finds_what_a_plain_search_finds(before, needle, after, size):
    for content in (before + needle + after, before + needle[:-1] + after):
        chunks = [content[start : start + size] for start in range(0, len(content), size)]
        assert Needles(sought := [needle, before + needle]).found_in(chunks) == {
            each for each in sought if each in content
        }


def test_a_log_that_another_writer_is_emptying_is_waited_for(tmp_path):
    with FaissStore(tmp_path) as store:
        reader, writer = (
            sqlite3.connect(tmp_path / "vectors.sqlite3", 60, check_same_thread=False)
            for _ in range(2)
        )
        reader.executescript("BEGIN; SELECT count(*) FROM sqlite_master;")
        store.put("one", [Entry("p", "face", "0", np.ones(4, np.float32))])
        threading.Thread(target=writer.execute, args=["PRAGMA wal_checkpoint(FULL)"]).start()
        time.sleep(0.3)
        threading.Timer(0.5, reader.rollback).start()
        assert store._empty_the_log()
        assert (tmp_path / "vectors.sqlite3-wal").stat().st_size == 0


def test_scrubbing_clears_what_is_left_within_pages(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 128)).astype(np.float32)
    needles = [rows[n].tobytes()[200:224] for n in (3, 50, 199)]
    with FaissStore(tmp_path) as store:
        store.put("one", [Entry(f"p{n}", "face", "0", row) for n, row in enumerate(rows[:-1])])
        store.put("two", [Entry("p199", "face", "0", rows[199])])
        # A page split leaves such bytes too, but seldom.
        store._database.execute("PRAGMA secure_delete = OFF")
        store.remove("one", "p3")
        store.replace("one", "p50", [])
        store.drop("two")
        assert store._empty_the_log()
        assert store.files_holding(Search(needles)) == {"vectors.sqlite3": set(needles)}
    with FaissStore(tmp_path) as store:
        store.scrub()
        assert (store.files_holding(Search(needles)), store.count("one", "face")) == ({}, 197)


def test_the_one_table_of_earlier_releases_is_spread_and_leaves_no_copy(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 128)).astype(np.float32)
    with closing(sqlite3.connect(tmp_path / "vectors.sqlite3")) as old, old:
        old.execute("CREATE TABLE vectors (collection, person, kind, item, embedding)")
        named = ((f"p{n:03}", row.tobytes()) for n, row in enumerate(rows))
        old.executemany("INSERT INTO vectors VALUES ('one', ?, 'face', '0', ?)", named)
    with FaissStore(tmp_path) as store:
        assert np.array_equal([entry.vector for entry in store.fetch("one")], rows)
        assert store.files_holding(Search(vector_needles(rows[7])))
        store.remove("one", "p007")
        store.scrub()
        assert not store.files_holding(Search(vector_needles(rows[7])))
