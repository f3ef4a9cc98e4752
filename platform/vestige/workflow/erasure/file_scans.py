"""Search the files once for many people, and tell afterwards whose bytes were found."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

from django.conf import settings

from audits.stores import Place, Sighting
from vectorstore.base import ScrubError, VectorStore
from vectorstore.file_search import Search
from vectorstore.residue import Hits
from vestige.core import file_search
from vestige.workflow.erasure.inert_files import InertFiles


@dataclass(frozen=True)
class Sought:
    """Runs of one person's bytes, and the hashes of the weights that may hold them."""

    needles: set[bytes]
    hashes: list[str]


@dataclass(frozen=True)
class Seen:
    """`hindrance` is what stopped the scrubbing. The sightings decide whether that matters."""

    sightings: Mapping[Place, Sighting]
    hindrance: str


@dataclass
class FileScan:
    hindrance: str = ""
    hits: dict[Place, Hits] = field(default_factory=dict)
    obstacles: dict[Place, str] = field(default_factory=dict)

    def of(self, sought: Sought) -> Seen:
        own = sought.needles | set(map(bytes.fromhex, sought.hashes))
        sightings = {
            place: Sighting(found=[name for name, found in hits.items() if found & own])
            for place, hits in self.hits.items()
        }
        sightings |= {place: Sighting(obstacle=why) for place, why in self.obstacles.items()}
        return Seen(sightings, self.hindrance)

    def add(self, place: Place, search: Callable[[], Hits]) -> None:
        try:
            self.hits[place] = search()
        except ScrubError as error:
            self.obstacles[place] = str(error)


def control(store: VectorStore, everybody: Collection[Sought]) -> FileScan:
    scan = _of_the_store(store, search := _search_for(everybody), "")
    scan.add(Place.ANY_FILE, lambda: file_search.vectors_and_models_holding(settings.HOME, search))
    return scan


def after_scrubbing(store: VectorStore, everybody: Collection[Sought]) -> FileScan:
    search, inert = _search_for(everybody), InertFiles()
    try:
        store.scrub()
    except ScrubError as error:
        scan = _of_the_store(store, search, str(error))
    else:
        scan = _of_the_store(store, search, "")
    scan.add(
        Place.ANY_FILE, lambda: file_search.files_holding(settings.HOME, search, inert.include)
    )
    return scan


def _of_the_store(store: VectorStore, search: Search, hindrance: str) -> FileScan:
    scan = FileScan(hindrance)
    if not settings.HOSTED_DATABASE_DAYS:
        scan.add(Place.VECTOR_FILES, lambda: store.files_holding(search))
    elif hindrance:
        # No search could show that it did not matter.
        scan.obstacles[Place.VECTOR_FILES] = hindrance
    return scan


def _search_for(everybody: Collection[Sought]) -> Search:
    needles = {needle for one in everybody for needle in one.needles}
    return Search(needles, [each for one in everybody for each in one.hashes])
