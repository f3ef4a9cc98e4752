"""After a replay, make rows and files agree with the keys that are left."""

from uuid import UUID

from django.utils import timezone

from vestige.cases.models import Case
from vestige.certificates.models import Certificate
from vestige.core import file_storage
from vestige.core.errors import ConflictError
from vestige.gallery.models import Person
from vestige.gallery.vault import Shelf, Vault
from vestige.provenance.models import Departure
from vestige.recovery import backup_keys, journal
from vestige.registry import services as registry
from vestige.registry.models import Decoder, RegisteredModel
from vestige.reviews import decoders


def settle() -> list[str]:
    """Returns what could not be restored."""
    _settle_people()
    for certificate in Certificate.objects.all():
        if (
            not certificate.path.exists()
            and (copy := journal.certificate_copy(certificate)).exists()
        ):
            file_storage.copy(copy, certificate.path)
    for decoder in Decoder.objects.filter(destroyed_at=None):
        if not decoder.path.exists():
            Decoder.objects.filter(id=decoder.id).update(destroyed_at=timezone.now())
    return [loss for model in RegisteredModel.objects.all() for loss in _settle_model(model)]


def _settle_people() -> None:
    for case in Case.objects.erased():
        case.vault.destroy()
    for person_id in Departure.objects.values_list("person_id", flat=True):
        Vault(person_id).destroy()
    # Files whose key has gone since the backup cannot be read, and only confuse the scan.
    for shelf in (Shelf.CASES, Shelf.EVIDENCE, Shelf.SHARDS):
        names = (
            file_storage.name_within(shelf.folder, p)
            for p in file_storage.files_under(shelf.folder)
        )
        for owner in {UUID(name.partition("/")[0]) for name in names} - shelf.owners():
            Vault(owner, shelf).destroy()
    for person in Person.objects.all():
        vault = Vault(person.id)
        if vault.has_key():
            if revoked := vault.revoked:
                vault.delete_files(keeping=set(vault.names()) - revoked)
                for photo in person.photos.all():
                    if photo.vault_name in revoked:
                        photo.delete()
        elif person.opened_for or Case.objects.approved().filter(person_id=person.id).exists():
            vault.destroy()
            person.delete()
        elif person.state != Person.State.ENROLLING:
            raise ConflictError(
                f"The key of person {person.id} is missing, though nobody erased them. "
                "The key folder is incomplete, or older than this copy."
            )
    restricted = Person.objects.filter(state=Person.State.RESTRICTED).values("id")
    lapsed = Case.objects.filter(is_restricted=True).exclude(person_id__in=restricted)
    lapsed.update(is_restricted=False)
    backup_keys.note_orphans()


def _settle_model(model: RegisteredModel) -> list[str]:
    live, losses = model.live, []
    if not live.path.exists() and (copy := journal.weights_path(live)).exists():
        file_storage.copy(copy, live.path)
    for path, copy in journal.shard_copies(live).items():
        if not path.exists() and copy.exists():
            file_storage.copy(copy, path)
    if live.path.exists():
        registry.check_weights(live)
        registry.destroy_retired_weights(model)
    else:
        losses.append(
            f"No backup held {live}. Copy the file with SHA-256 {live.sha256} to {live.path}"
        )
    if model.base_sha256 and not model.base_path.exists():
        losses.append(f"No backup held the base of {model}. Copy it to {model.base_path}")
    if model.is_reindexing:
        losses.append(
            f"{model} was trained anew or given a key since the backup. Run 'vestige reindex'"
        )
    decoders.delete_retired_files(model)
    return losses
