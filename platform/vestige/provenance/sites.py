"""Every site at which somebody has ever been on record. A site that they left may keep them."""

import json
from collections.abc import Collection
from uuid import UUID

from vestige.gallery import sites
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.models import Departure


def sites_ever(people: Collection[UUID], pseudonyms: Collection[str]) -> list[str] | None:
    """Of these records, and of earlier ones under these identifiers. None if that is not known."""
    if (present := sites.sites_of(people)) is None:
        return None
    found, earlier = set(present), Departure.objects.filter(pseudonym__in=pseudonyms)
    for person in (*people, *earlier.values_list("person_id", flat=True)):
        leavings = Entry.objects.filter(
            action__in=(Action.PERSON_SITE_LEFT, Action.PERSON_REMOVED),
            details__contains=str(person),
        )
        for said in map(json.loads, leavings.values_list("details", flat=True)):
            found.update(
                [said["site"]]
                if "site" in said
                else json.loads(said.get("sites", "null")) or [sites.ANYWHERE]
            )
    return None if sites.ANYWHERE in found else sorted(set(sites.present_names(found)))
