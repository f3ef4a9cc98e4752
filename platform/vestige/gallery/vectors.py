"""The installation's vector store, and how its collections are named."""

from collections.abc import Iterable
from uuid import UUID

from django.conf import settings

from vectorstore.base import VectorStore
from vectorstore.faiss_store import FaissStore
from vestige.gallery import model_keys

TEMPLATE, FACE, FINGERPRINT = "template", "face", "fingerprint"
# A face that is not its photo's main one, and a template that came without photos.
OTHER_FACE, GIVEN = "other-face", "given"
PHOTOS = "photos"
"""The collection of every photo's perceptual hash."""


def open_store() -> VectorStore:
    if not settings.DATABASE_URL:
        return FaissStore(settings.HOME.vectors)
    # Imported late: its driver is an optional extra.
    from vectorstore.pgvector_store import PgVectorStore

    return PgVectorStore(settings.DATABASE_URL, is_hosted=bool(settings.HOSTED_DATABASE_DAYS))


def templates_collection(model_id: UUID) -> str:
    """The templates in use. They outlive a version, because nobody enrols again on release."""
    return _under_key(f"templates-{model_id}", model_id)


def faces_collection(model_id: UUID) -> str:
    """Every photo's vector, probes included, to find a second enrolment by. No method sees it."""
    return _under_key(f"faces-{model_id}", model_id)


def _under_key(name: str, model_id: UUID) -> str:
    """Each key has collections of its own, so none can ever hold vectors under two."""
    return "".join([name, *(f"-{space}" for space in model_keys.spaces(model_id)[-1:])])


def outdated(names: Iterable[str], model_id: UUID) -> list[str]:
    """Those of the model's collections that are from before its latest key."""
    current = (templates_collection(model_id), faces_collection(model_id))
    ours = (f"templates-{model_id}", f"faces-{model_id}")
    return [name for name in names if name.startswith(ours) and name not in current]


def version_collection(version_id: UUID) -> str:
    """Face, region and prototype vectors, which erasure methods work from."""
    return f"version-{version_id}"


def is_templates(collection: str) -> bool:
    return collection.startswith("templates-")


def is_of_training_set(collection: str) -> bool:
    """Its people go by pseudonym, where all other collections have a record's id."""
    return collection.startswith("set-")


def forget(store: VectorStore, person_id: UUID) -> None:
    for collection in store.collections():
        if not is_of_training_set(collection):
            store.remove(collection, str(person_id))


def forget_in_versions(store: VectorStore, person_id: UUID) -> None:
    """For someone whose photos have changed. The next erasure indexes them again."""
    for collection in store.collections():
        if collection.startswith("version-"):
            store.remove(collection, str(person_id))
