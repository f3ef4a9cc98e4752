"""A model's decoder: kept for every audit, until someone in its pool is erased."""

import hashlib
from collections.abc import Collection, Mapping

from django.db import transaction
from django.utils import timezone

from audits.face.decoder.settings import parse_decoder_settings
from vestige.cases.models import Case
from vestige.core import file_storage
from vestige.core.errors import ConflictError
from vestige.core.file_storage import StoredPath
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.registry.models import Decoder, RegisteredModel
from vestige.registry.services import lock, read_checked


@transaction.atomic
def request_training(model: RegisteredModel, settings: Mapping[str, object]) -> Job:
    parsed = parse_decoder_settings(settings)
    lock(model)
    if any(job.is_active for job in Job.objects.filter(model=model, kind=Job.Kind.DECODER)):
        raise ConflictError(f"A decoder for {model} is already waiting or being trained.")
    return enqueue(Job.Kind.DECODER, model=model, settings=parsed.model_dump())


@transaction.atomic
def add(model: RegisteredModel, content: bytes, pool: Collection[str]) -> Decoder:
    """Replace the model's decoder. `pool` holds pseudonyms."""
    lock(model)
    # Under the rows' locks, so that nothing is written for someone whose scan has begun.
    states = {person.pseudonym: person.state for person in Person.objects.select_for_update()}
    asked = set(Case.objects.approved().values_list("pseudonym", flat=True))
    for pseudonym in pool:
        if states.get(pseudonym) == Person.State.DESTROYING or (
            pseudonym in asked and pseudonym not in states
        ):
            raise ConflictError("Someone in the decoder's pool has been erased. Train it again.")
    model.decoders.filter(destroyed_at=None).update(destroyed_at=timezone.now())
    decoder = Decoder.objects.create(
        model=model, sha256=hashlib.sha256(content).hexdigest(), pool=sorted(pool)
    )
    file_storage.write(decoder.path, content)
    ledger.append(Action.DECODER_ADDED, sha256=decoder.sha256, people=len(pool))
    transaction.on_commit(lambda: delete_retired_files(model))
    return decoder


@transaction.atomic
def read_current(model: RegisteredModel) -> bytes | None:
    lock(model)
    decoder = model.decoders.filter(destroyed_at=None).first()
    return read_checked(decoder.path, decoder.sha256, f"the {decoder}") if decoder else None


def trained_on(pseudonym: str) -> list[Decoder]:
    return [decoder for decoder in Decoder.objects.all() if pseudonym in decoder.pool]


def extend_pools(*, of: str, by: str) -> None:
    """Whatever learnt from the first pseudonym's photos has learnt from the second."""
    for decoder in trained_on(of):
        decoder.pool = sorted({*decoder.pool, by})
        decoder.save(update_fields=["pool"])


def files_that_may_hold(pseudonym: str) -> list[StoredPath]:
    """Every file but the decoders that are known not to, so a crashed writer's leavings count."""
    clear = {decoder.path for decoder in Decoder.objects.all() if pseudonym not in decoder.pool}
    folders = [model.decoder_folder for model in RegisteredModel.objects.all()]
    return [
        path for folder in folders for path in file_storage.files_in(folder) if path not in clear
    ]


def destroy_those_of(case: Case) -> None:
    for decoder in trained_on(case.pseudonym):
        with transaction.atomic():
            kept = Decoder.objects.filter(id=decoder.id, destroyed_at=None)
            if kept.update(destroyed_at=timezone.now()):
                case.log(Action.DECODER_DESTROYED, sha256=decoder.sha256)
    for model in RegisteredModel.objects.all():
        delete_retired_files(model)


@transaction.atomic
def delete_retired_files(model: RegisteredModel) -> None:
    lock(model)
    wanted = {decoder.path for decoder in model.decoders.filter(destroyed_at=None)}
    unlocked = {
        decoder.path for decoder in model.decoders.all() if file_storage.has_key(decoder.path)
    }
    for path in {*file_storage.files_in(model.decoder_folder), *unlocked} - wanted:
        path.unlink(missing_ok=True)
