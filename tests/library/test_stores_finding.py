import pytest

from audits.stores import Place, Sighting, stores_finding

FOUND = dict.fromkeys(Place, 1)
CLEAN = dict.fromkeys(Place, Sighting())


def test_found_before_and_not_after_passes():
    assert stores_finding(FOUND, CLEAN).result == "pass"


@pytest.mark.parametrize("place", Place)
def test_every_place_can_hold_the_finding_back(place):
    remnant = stores_finding(FOUND, CLEAN | {place: Sighting(found=["a-file"])})
    assert (remnant.result, "a-file" in remnant.summary) == ("fail", True)
    blocked = stores_finding(FOUND, CLEAN | {place: Sighting(obstacle="No rights.")})
    assert (blocked.result, "No rights." in blocked.summary) == ("inconclusive", True)
    skipped = {other: seen for other, seen in CLEAN.items() if other != place}
    assert stores_finding(FOUND, skipped).result == "inconclusive"


@pytest.mark.parametrize("place", [Place.PHOTO_RECORDS, Place.VAULT, Place.VECTOR_FILES])
def test_a_search_that_never_found_them_proves_nothing(place):
    assert stores_finding(FOUND | {place: 0}, CLEAN).result == "inconclusive"
