"""Make the vector store anew from the database and the vault."""

from uuid import UUID

from django.db import transaction

from unlearning.progress import Progress
from vestige.gallery import descriptions, vectors
from vestige.gallery.models import Person


def rebuild(progress: Progress) -> int:
    """Returns how many people it holds. Each is replaced in turn, so others may go on reading."""
    with vectors.open_store() as store:
        held = {entry.person for name in store.collections() for entry in store.fetch(name)}
        everybody = set(Person.objects.values_list("id", flat=True)) | set(map(UUID, held))
        indexed = 0
        for done, person_id in enumerate(everybody, start=1):
            with transaction.atomic():
                person = Person.objects.select_for_update().filter(id=person_id).first()
                # The scan of someone who is being destroyed must be able to find them first.
                is_destroying = person is not None and person.state == Person.State.DESTROYING
                if str(person_id) in held and not is_destroying:
                    vectors.forget(store, person_id)
                if person and person.state in Person.SEARCHABLE:
                    descriptions.index(store, person, descriptions.of_person(person_id))
                    indexed += 1
            progress("Indexing", done / len(everybody))
    return indexed
