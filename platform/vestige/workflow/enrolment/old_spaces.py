"""Drop what was computed under a model's earlier key, or before it was trained anew."""

from vectorstore.base import VectorStore
from vestige.gallery import caches, vectors
from vestige.gallery.models import Person
from vestige.registry.models import RegisteredModel
from vestige.training_sets.index import Index


def drop_old_vectors(store: VectorStore, model: RegisteredModel) -> None:
    """The caller scrubs the store, since no later scan would know these vectors' bytes."""
    held, live = store.collections(), model.live
    earlier = model.versions.exclude(id=live.id).values_list("id", flat=True)
    for name in {*vectors.outdated(held, model.id), *map(vectors.version_collection, earlier)}:
        if name in held:
            store.drop(name)
    for index in Index.all(store):
        if index.model == model:
            index.drop(outdated_only=True)
    for person_id in Person.objects.values_list("id", flat=True):
        caches.prune(person_id, model.id, keeping=[live.sha256, model.base_sha256])
