"""The pictures that an officer compares, to decide on a look-alike."""

from collections.abc import Sequence
from uuid import UUID

from vestige.cases.discovery import Candidate
from vestige.cases.models import Case
from vestige.gallery import vectors
from vestige.gallery.models import Photo
from vestige.gallery.thumbnails import picture, small
from vestige.training_sets.files import IndexedFile
from vestige.training_sets.index import Index
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.training_sets import training_files


def of_the_person(case: Case, most: int) -> dict[UUID, str]:
    """Those that they sent, and then those that we hold."""
    found = dict(list(sent(case).items())[:most])
    return found | of_the_record(case, most - len(found))


def sent(case: Case) -> dict[UUID, str]:
    photos = case.evidence.photos().items()
    return {UUID(name.removeprefix("photo-")): small(content) for name, content in photos}


def of_the_record(case: Case, most: int) -> dict[UUID, str]:
    """Those in the vault, and then their training photos."""
    stored = Photo.objects.filter(person__in=filter(None, [case.person_id]))[:most]
    found = {photo.id: picture(photo) for photo in stored}
    with vectors.open_store() as store:
        for index in Index.all(store):
            files = [file for file in training_files.own(case, index) if file.faces]
            found |= _of_files(index.training_set, files[: most - len(found)])
    return found


def of_candidate(candidate: Candidate, most: int) -> dict[UUID, str]:
    """Every photo that was found, and up to `most` of the rest."""
    shown = candidate.all_photos[: len(candidate.photos) + most]
    if training_set := TrainingSet.named(candidate.training_set):
        found = _of_files(training_set, [file for file in candidate.files if file.id in shown])
    else:
        found = {photo.id: picture(photo) for photo in Photo.objects.filter(id__in=shown)}
    return {photo: found.get(photo, "") for photo in shown}


def _of_files(training_set: TrainingSet, files: Sequence[IndexedFile]) -> dict[UUID, str]:
    if not files:
        return {}
    with training_set.opened() as contents:
        return {file.id: small(content) for file, content in contents.read(files)}
