"""A model's new key: migrate our templates, hand it to whoever has more, and destroy it."""

import io
import json
from collections.abc import Iterator
from contextlib import suppress

import numpy as np
from django.db import transaction
from django.db.models import F, QuerySet
from django.http import FileResponse
from django.utils import timezone

from unlearning.face.keys import key_file, migrated
from unlearning.progress import Progress
from vestige.accounts.models import Duty, User
from vestige.cases.models import Case
from vestige.connectors.sql_templates import SqlTemplates
from vestige.core.errors import ConflictError, CorruptionError, InputError
from vestige.gallery import descriptions, model_keys, vectors
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.organisation.models import FILE_STORES, OutsideSystem, Way
from vestige.outbound.calls import CallError
from vestige.registry import services as registry
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.training_sets.index import Index
from vestige.workflow.enrolment.old_spaces import drop_old_vectors
from vestige.workflow.registry.versions import check_undisturbed
from vestige.workflow.training_sets import registering


@transaction.atomic
def request(*, actor: User, model: RegisteredModel) -> Job:
    """A new key with no erasure, such as after a leak of templates."""
    actor.require(Duty.MANAGE_MODELS)
    registry.lock(model)
    check_may_take_key(model)
    if model.job_set.filter(kind=Job.Kind.REKEY, state__in=Job.ACTIVE).exists():
        raise ConflictError(f"{model} is already being given a new key.")
    return enqueue(Job.Kind.REKEY, model=model, actor=actor)


# A receipt that Vestige gave itself, for a table that it migrated.
CHECKED = "migrated_here"


def check_may_take_key(model: RegisteredModel) -> None:
    if model.obstacle:
        raise ConflictError(f"{model} cannot be changed, because {model.obstacle}")
    check_undisturbed(model)


def begin(version: ModelVersion, actor: User | None = None) -> Entry:
    """In the transaction that releases it. Nobody is enrolled from here until `migrate` ends."""
    model = RegisteredModel.objects.select_for_update().get(id=version.model_id)
    if model_keys.of_candidate(model.id, version.sha256) is None:
        raise CorruptionError(f"The new key of {version} is missing.")
    if model.is_reindexing:
        raise ConflictError(f"The photos are being indexed for {model}. Wait for that.")
    RegisteredModel.objects.filter(id=model.id).update(space=F("space") + 1)
    ModelVersion.objects.filter(id=version.id).update(key_space=model.space + 1)
    model.decoders.filter(destroyed_at=None).update(destroyed_at=timezone.now())
    return ledger.append(Action.MODEL_REKEYED, actor=actor, sha256=version.sha256)


def unmigrated() -> QuerySet[ModelVersion]:
    """Those whose key is all that our stored vectors lack."""
    return kept().filter(key_space=F("model__space"), model__indexed_space=F("key_space") - 1)


def migrate(model: RegisteredModel, progress: Progress) -> None:
    """Exactly, and without photos. A second run finishes whatever a first one left."""
    registry.put_keys_in_force(model)
    if (version := unmigrated().filter(model=model).first()) is None:
        return
    assert version.key_space is not None
    if (key := model_keys.read(model.id, version.key_space)) is None:
        raise CorruptionError(f"The new key of {version} is missing. Run 'vestige reindex'.")
    people = list(Person.objects.values_list("id", flat=True))
    with vectors.open_store() as store:
        for index in Index.all(store):
            if index.model == model:
                index.migrate(key)
        drop_old_vectors(store, model)
        for done, person_id in enumerate(people, start=1):
            with transaction.atomic():
                searchable = Person.objects.select_for_update().filter(state__in=Person.SEARCHABLE)
                if person := searchable.filter(id=person_id).first():
                    for photo, description in (own := descriptions.of_person(person_id)).items():
                        descriptions.keep(photo, description)
                    descriptions.keep_given(person_id, descriptions.given(person_id))
                    descriptions.index(store, person, own)
                    if person.state == Person.State.SEALED:
                        _migrate_sealed(Vault(person_id), version)
            progress("Migrating templates", done / len(people))
        store.scrub()
    RegisteredModel.objects.filter(id=model.id, space=version.key_space).update(
        indexed_space=version.key_space
    )
    registering.index_unready()
    Case.objects.rescan_soon()


def _migrate_sealed(vault: Vault, version: ModelVersion) -> None:
    """The copy of their deleted template, which their own audit is still to test."""
    assert version.key_space is not None
    key = model_keys.read(version.model_id, version.key_space)
    for name in vectors.outdated(vault.names(), version.model_id):
        if key is not None and len(old := np.array(json.loads(vault.read(name)))) == len(key):
            new = json.dumps(migrated(old, key).tolist()).encode()
            vault.write(vectors.templates_collection(version.model_id), new)
        vault.delete(name)


def kept() -> QuerySet[ModelVersion]:
    return ModelVersion.objects.filter(key_space__isnull=False, key_destroyed_at=None)


def waiting_for(version: ModelVersion) -> list[str]:
    """Whatever may keep templates of its model, and has yet to confirm."""
    if not version.keeps_key:
        return []
    copies = Deployment.objects.filter(
        version__model=version.model_id, holds_templates=True, retired_at=None
    )
    systems = OutsideSystem.objects.exclude(way__in=FILE_STORES)
    own = ("", str(version.model_id))
    names = {each.name for each in systems if each.details.get("model", "") in own}
    names |= set(copies.values_list("name", flat=True))
    return sorted(names - set(version.key_receipts))


def download(*, actor: User, version: ModelVersion) -> FileResponse:
    actor.require(Duty.MANAGE_MODELS)
    if (
        version.key_space is None
        or (key := model_keys.read(version.model_id, version.key_space)) is None
    ):
        raise ConflictError(f"No key of {version} is kept.")
    ledger.append(Action.MODEL_KEY_DOWNLOADED, actor=actor, sha256=version.sha256)
    return FileResponse(
        io.BytesIO(key_file(key)),
        as_attachment=True,
        filename=f"key-v{version.number}.npy",
        content_type="application/octet-stream",
    )


@transaction.atomic
def confirm(
    *, actor: User, version: ModelVersion, system: str, outcome: str, key_is_deleted: bool
) -> None:
    actor.require(Duty.TRACK_COPIES)
    check_waits_for(version, system)
    if not key_is_deleted:
        raise InputError("Confirm that it has no copy of the key, and no template from before.")
    note_receipt(version, system, outcome, actor)


def check_waits_for(version: ModelVersion, system: str) -> None:
    """In a transaction, until whose end that stays so."""
    registry.lock(version.model)
    version.refresh_from_db()
    if system not in waiting_for(version):
        raise ConflictError(f"The key of {version} is not waiting for a system of that name.")
    earlier = kept().filter(model=version.model, number__lt=version.number)
    if any(system in waiting_for(each) for each in earlier):
        raise ConflictError("It has an earlier key to confirm. Keys are applied in their order.")


def note_receipt(version: ModelVersion, system: str, outcome: str, actor: User | None) -> None:
    version.key_receipts[system] = outcome
    version.save(update_fields=["key_receipts"])
    ledger.append(Action.MODEL_KEY_CONFIRMED, actor=actor, sha256=version.sha256, outcome=outcome)
    transaction.on_commit(destroy_spent)


def destroy_spent() -> None:
    """Each key that nothing here or elsewhere still needs."""
    for version in kept().filter(key_space__lte=F("model__indexed_space")):
        doubted = [] if waiting_for(version) else list(_with_old_templates(version))
        with transaction.atomic():
            registry.lock(version.model)
            version.refresh_from_db()
            for name in doubted:
                _withdraw_receipt(version, name)
            if version.keeps_key and not waiting_for(version):
                assert version.key_space is not None
                registry.put_keys_in_force(version.model)
                model_keys.destroy(version.model_id, version.key_space)
                kept().filter(id=version.id).update(key_destroyed_at=timezone.now())
                ledger.append(Action.MODEL_KEY_DESTROYED, sha256=version.sha256)
                Case.objects.rescan_soon()


def _with_old_templates(version: ModelVersion) -> Iterator[str]:
    """Tables that we migrated, and that have got old templates since or cannot show otherwise."""
    noted, key = version.key_transactions, model_keys.read(version.model_id, version.key_space or 0)
    for system in OutsideSystem.objects.filter(way=Way.SQL_TABLE, name__in=noted):
        if key is not None and version.key_receipts.get(system.name) == CHECKED:
            with suppress(CallError):
                if not SqlTemplates(system).count_old(key, set(noted.values())):
                    continue
            yield system.name


def _withdraw_receipt(version: ModelVersion, system: str) -> None:
    version.key_receipts.pop(system, None)
    version.save(update_fields=["key_receipts"])
    ledger.append(Action.MODEL_KEY_DOUBTED, sha256=version.sha256)


def not_destroyed(case: Case) -> list[str]:
    """The keys that came with this request's erasures, as the record and the files have it."""
    released = ModelVersion.objects.filter(id__in=case.reports.values("candidate"))
    return [
        f"{version}, for {' and '.join(waiting_for(version)) or 'our own templates'}"
        for version in released
        if version.key_space is not None
        if version.keeps_key
        or model_keys.is_kept(version.model_id, version.sha256, version.key_space)
    ]
