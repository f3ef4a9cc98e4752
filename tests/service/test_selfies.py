"""Somebody who knows no identifier is sought by face, and a human rules on what is found."""

import io
import zipfile

import numpy as np
import pytest
from PIL import Image

from tests import tiny
from tests.service.calling import Api, content_of
from tests.service.sets import FILES, OTHERS, files_in, register, write
from tests.service.steps import (
    approved,
    claimed,
    do,
    enrol,
    filed,
    photos_of,
    settled,
    sought,
    unverified,
    work,
)
from vestige.cases.case_file import Details
from vestige.cases.discovery import discover
from vestige.core.errors import ConflictError
from vestige.gallery.models import Person
from vestige.ledger.models import Entry
from vestige.workflow.casework.arrival.filing import find_person
from vestige.workflow.casework.endings import closing, nothing_held
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.matching import lookalikes, search
from vestige.workflow.casework.planning.approval import approve

SELFIE = tiny.photo(1, "selfie")


def rule(case, verdict, **more):
    (found,) = discover(case).undecided
    ticked = {"photos": found.photos} if verdict == "some_photos" else {}
    return do(lookalikes.decide, case, person_id=found.id, verdict=verdict, **ticked)


def test_nobody_is_sought_until_their_identity_is_confirmed(gallery):
    case = do(attachments.add_photos, unverified("", details=Details(name="A")), photos=[SELFIE])

    with pytest.raises(ConflictError):
        do(search.begin, case)


def test_no_record_is_refused_until_the_photo_is_searched_and_each_face_ruled_on(folder):
    register(folder)
    case = claimed(photos=[SELFIE])
    with pytest.raises(ConflictError, match="has not been searched"):
        do(nothing_held.close_as_not_found, case)

    work(do(search.begin, case))
    assert Entry.objects.filter(action="search.begun").count() == 1
    with pytest.raises(ConflictError, match="Decide on each"):
        do(nothing_held.close_as_not_found, case)

    do(nothing_held.close_as_not_found, rule(case, "someone_else"))
    letter = case.notices.get(kind="not_found").letter.body
    assert "our training photos: Faces" in letter
    assert "By face, with the photos that you sent (1)" in letter
    assert files_in(folder) == FILES


@pytest.mark.slow
def test_a_selfie_finds_both_their_record_and_their_training_photos(folder, client_of):
    register(folder)
    enrol("badge-7", [tiny.photo(1, "a"), tiny.photo(1, "b")])
    case, dpo = sought(photos=[SELFIE]), Api("dpo")
    found = dpo.all(path := f"requests/{case.id}/look-alikes/")
    assert [(each["identifier"], each["training_set"]) for each in found] == [
        *(("badge-7", None), ("ann", "Faces"))
    ]
    for each in found:
        faces = dpo.do(f"{path}{each['person_id']}/faces/")
        assert faces["own"]
        assert faces["theirs"]
        dpo.do(f"{path}{each['person_id']}/decide/", verdict="same_person")

    assert settled(do(approve, case)).state == "certified"
    assert (files_in(folder), find_person("badge-7")) == (OTHERS, None)
    barred = dpo.do("exclusions/", identifiers=["ann", "badge-7", "bob"])["excluded"]
    assert barred == ["ann", "badge-7"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bob/stray.png", "stray.png"])
def test_a_photo_of_them_that_is_filed_elsewhere_goes_alone(folder, name):
    write(folder, {name: tiny.photo(9, "stray")})
    register(folder)

    case = rule(sought(photos=[tiny.photo(9, "selfie")]), "some_photos")

    assert (settled(do(approve, case)).state, files_in(folder)) == ("certified", FILES)


def test_a_record_that_was_opened_for_a_request_ends_with_it(folder):
    register(folder)
    case = rule(sought(photos=[SELFIE]), "same_person")
    assert Person.objects.count() == 9

    do(closing.withdraw, case)

    assert Person.objects.count() == 8
    assert Api("dpo").do("exclusions/", identifiers=["ann"])["excluded"] == []


def together(main, other):
    """The first in the middle, and the second at the edge."""
    canvas = Image.new("L", (460, 160), 90)
    for content, left in ((main, 184), (other, 20)):
        canvas.paste(Image.open(io.BytesIO(content)), (left, 24))
    Image.fromarray(np.asarray(canvas)).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


@pytest.mark.slow
@pytest.mark.real
def test_a_face_in_the_background_is_ruled_on_and_is_in_nobodys_copy(gallery):
    own = photos_of("orl-30")
    group = together(own[2], photos_of("orl-21")[0])
    host = enrol("host", [*own[:2], group])
    asked = {"identifier": "host", "proof": "document", "is_checked": True}
    copy = zipfile.ZipFile(io.BytesIO(content_of(Api("dpo").post("people/copy/", asked))))
    assert {copy.read(n) for n in copy.namelist() if n.startswith("photos/")} == set(own[:2])

    (found,) = discover(case := filed("orl-21")).undecided
    assert (found.identifier, len(found.in_background), found.same_face) == ("host", 1, set())
    with pytest.raises(ConflictError, match="look like this person"):
        do(approve, case)

    assert settled(do(approve, rule(case, "some_photos"))).state == "certified"
    assert host.photos.count() == 2
    assert settled(approved("host")).state == "certified"
