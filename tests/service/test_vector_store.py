"""One contract, run on FAISS or pgvector according to the installation."""

import numpy as np
import pytest

from vectorstore.base import Entry
from vectorstore.residue import holds_any, vector_needles
from vestige.gallery.vectors import open_store


@pytest.fixture(params=[128, 1024])
def entries(request):
    rows = np.random.default_rng(request.param).normal(size=(30, request.param)).astype(np.float32)
    return [
        Entry(f"p{n // 2:02}", ("face", "prototype")[n % 2], "0", v) for n, v in enumerate(rows)
    ]


@pytest.fixture
def store(blank, entries):
    open_store().put("one", entries[::-1])
    return open_store()


def test_vectors_come_back_exactly_sorted_and_filtered(store, entries):
    def plain(rows):
        return [(entry.key, entry.vector.tobytes()) for entry in rows]

    store.put("one", entries[:3])
    assert plain(store.fetch("one")) == plain(entries)
    assert plain(store.fetch("one", kind="prototype", people=["p01"])) == plain(entries[3:4])
    assert store.fetch("one", people=[]) == store.fetch("other") == []


def test_neighbours_equal_brute_force_even_after_a_removal(store, entries):
    store.remove("one", "p00")
    query = entries[10].vector
    cosines = {
        e.person: e.vector @ query / np.linalg.norm(e.vector) / np.linalg.norm(query)
        for e in entries[2::2]
    }
    found = store.nearest("one", "face", query, 99)
    assert [n.person for n in found] == sorted(cosines, key=cosines.get, reverse=True)
    assert {n.person: n.cosine for n in found} == pytest.approx(cosines, abs=1e-5)


def test_scrubbing_reaches_the_files(store, entries):
    gone, kept = vector_needles(entries[0].vector), vector_needles(entries[2].vector)
    assert store.files_holding(gone)
    store.remove("one", "p00")
    store.scrub()
    assert store.files_holding(gone) == []
    assert store.files_holding(kept)
    store.drop("one")
    assert store.collections() == []


def test_bad_vectors_and_names_change_nothing(store, entries):
    for collection, vector in [
        ("one", np.ones(3, np.float32)),
        ("one", entries[0].vector * np.nan),
        ("../one", entries[0].vector),
    ]:
        with pytest.raises(ValueError, match=r"dimension|NaN|name"):
            store.put(collection, [Entry("new", "face", "0", vector)])
    assert len(store.fetch("one")) == 30


def test_a_needle_is_found_across_two_chunks():
    needle = bytes(range(24))
    assert holds_any([b"x" + needle[:23], needle[23:]], [needle])
    assert not holds_any([needle[:23], b"x"], [needle])
