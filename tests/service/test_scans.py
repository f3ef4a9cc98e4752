"""A scan reads little and serves many requests, and still finds a stray copy anywhere."""

import os
from pathlib import Path

import pytest
from django.conf import settings
from django.db import connection

from tests.service.installations import SERVER
from tests.service.steps import approved, do, photos_of, work
from vestige.core import file_search
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.workflow.casework.planning import retries
from vestige.workflow.erasure import destruction, file_scans, scan_queue
from vestige.workflow.erasure.inert_files import InertFiles


@pytest.fixture
def opened(gallery, monkeypatch):
    """The files that scans have opened, once all that was there has been read twice."""
    monkeypatch.setattr(file_search, "SETTLED_NANOSECONDS", 0)
    for subject in ("orl-27", "orl-28"):
        assert work(approved(subject)).state == "certified"
    paths, include = [], InertFiles.include
    monkeypatch.setattr(InertFiles, "include", lambda s, p: paths.append(p) or include(s, p))
    return paths


def test_a_scan_opens_no_file_of_other_people_and_no_earlier_certificate(opened, gallery):
    first = min(gallery.home.certificates.iterdir(), key=os.path.getmtime)
    case = work(approved("orl-21"))
    others = [str(person.id) for person in Person.objects.all()]
    assert (case.state, len(others)) == ("certified", 5)
    assert [p for p in opened if p.name == first.name or p.parent.name in others] == []
    assert gallery.home.root / "models" in {path.parents[1] for path in opened}


@pytest.mark.slow
@pytest.mark.database
def test_a_copy_is_found_in_any_file_that_an_earlier_scan_had_cleared(opened, gallery, tmp_path):
    home, photo = gallery.home, photos_of("orl-21")[0]
    other = str(Person.objects.exclude(pseudonym=(case := approved("orl-21")).pseudonym)[0].id)
    changed = [
        next((home.vault / other).glob("photo-*")),
        min(home.certificates.iterdir(), key=os.path.getmtime),
        min((home.keys / "journal" / "cases").iterdir(), key=os.path.getmtime),
    ]
    added = [home.vault / other / "photo-new", home.keys / "people" / other / "other.json"]
    originals = {path: path.read_bytes() for path in changed}
    # Of the same size, and with the same modification time, as `cp -p` or a restore may leave it.
    for path in changed[:2]:
        status = path.stat()
        path.write_bytes(photo.ljust(status.st_size))
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    changed[2].write_bytes(originals[changed[2]] + photo)
    for path in added:
        path.write_bytes(photo)
    (old := tmp_path / "old").mkdir()
    (old / "copy.pdf").write_bytes(photo)
    added.append(old.rename(home.certificates / "moved") / "copy.pdf")

    for planted in [*changed, *added]:
        assert work(case).state == "pending"
        left = [path for path in [*changed, *added] if path.exists() and photo in path.read_bytes()]
        assert case.stores_finding["figures"]["any_file"]["value"] == len(left)
        planted.write_bytes(originals[planted]) if planted in originals else planted.unlink()
        do(retries.retry, case)
    assert work(case).state == "certified"


@pytest.mark.database
def test_a_copy_is_found_in_the_database(gallery):
    case = approved("orl-21")
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE stray (photo bytea)")
        if SERVER:
            cursor.execute("ALTER TABLE stray ALTER photo SET STORAGE EXTERNAL")
        cursor.execute("INSERT INTO stray VALUES (%s)", [photos_of("orl-21")[0]])
    assert work(case).state == "pending"
    assert ("base/" if SERVER else "vestige.sqlite3") in case.stores_finding["summary"]


def waiting(*subjects):
    with scan_queue._lock():
        cases = [approved(subject) for subject in subjects]
        work()
    assert Job.objects.filter(stage=scan_queue.WAITING).count() == len(cases)
    scan_queue._wake_if_free()
    return cases


@pytest.mark.slow
@pytest.mark.database
def test_one_scan_serves_all_who_wait_and_holds_back_only_whom_it_finds(gallery, monkeypatch):
    cases, scans, scan = waiting("orl-21", "orl-22", "orl-23"), [], file_scans.after_scrubbing
    Path(settings.HOME.root, "stray").write_bytes(photos_of("orl-22")[0])
    monkeypatch.setattr(file_scans, "after_scrubbing", lambda *a: scans.append(a) or scan(*a))
    assert [work(case).state for case in cases] == ["certified", "pending", "certified"]
    assert (len(scans), "stray" in cases[1].stores_finding["summary"]) == (1, True)
    assert all(case.stores_finding["figures"]["vector_files"]["before"] for case in cases)


@pytest.mark.slow
@pytest.mark.database
def test_a_request_that_fails_in_a_shared_scan_fails_alone(gallery, monkeypatch):
    cases, destroy = waiting("orl-21", "orl-22", "orl-23"), destruction._destroy

    def faulty(case, store):
        return 1 / 0 if case.id == cases[1].id else destroy(case, store)

    monkeypatch.setattr(destruction, "_destroy", faulty)
    assert [work(case).state for case in cases] == ["certified", "finalising", "certified"]
    assert "ZeroDivisionError" in cases[1].jobs.last().error
