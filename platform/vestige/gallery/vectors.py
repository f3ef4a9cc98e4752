"""The installation's vector store, and how its collections are named."""

from uuid import UUID

from django.conf import settings

from vectorstore.base import VectorStore
from vectorstore.faiss_store import FaissStore

TEMPLATE, FACE, FINGERPRINT = "template", "face", "fingerprint"
PHOTOS = "photos"
"""The collection of every photo's perceptual hash."""


def open_store() -> VectorStore:
    if not settings.DATABASE_URL:
        return FaissStore(settings.HOME.vectors)
    # Imported late: its driver is an optional extra.
    from vectorstore.pgvector_store import PgVectorStore

    return PgVectorStore(settings.DATABASE_URL)


def templates_collection(model_id: UUID) -> str:
    """The templates in use. They outlive a version, because nobody enrols again on release."""
    return f"templates-{model_id}"


def faces_collection(model_id: UUID) -> str:
    """Every photo's vector, probes included, to find a second enrolment by. No method sees it."""
    return f"faces-{model_id}"


def version_collection(version_id: UUID) -> str:
    """Face, region and prototype vectors, which erasure methods work from."""
    return f"version-{version_id}"


def is_templates(collection: str) -> bool:
    return collection.startswith("templates-")


def forget(store: VectorStore, person_id: UUID) -> None:
    for collection in store.collections():
        store.remove(collection, str(person_id))


def forget_in_versions(store: VectorStore, person_id: UUID) -> None:
    """For someone whose photos have changed. The next erasure indexes them again."""
    for collection in store.collections():
        if collection.startswith("version-"):
            store.remove(collection, str(person_id))
