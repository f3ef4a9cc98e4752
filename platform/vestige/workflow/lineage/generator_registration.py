"""Take a generator in, with its LoRAs and learned tokens merged, as one diffusers folder."""

from functools import partial

from django.db import transaction

from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.model import ConceptModel
from unlearning.errors import InputError
from vestige.core.errors import ConflictError
from vestige.intake import uploads
from vestige.jobs.leases import Lease
from vestige.ledger import services as ledger
from vestige.provenance.record import Making
from vestige.recovery import journal
from vestige.registry import archives, work_folders
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow import provenance


def register_generator(*, name: str, opened: ConceptModel) -> ModelVersion:
    name = registry.checked_name(name)
    if opened.adapters:
        raise InputError("This model has Receler's adapters. Register the one before them.")
    with work_folders.opened(None) as work:
        save_pipeline(opened, work / "model")
        archives.pack(work / "model", work / "model.zip")
        packed = registry.Written.at(work / "model.zip")
        with transaction.atomic():
            # Under another name, weights from before an erasure would come back.
            if same := ModelVersion.objects.filter(sha256=packed.sha256).first():
                raise ConflictError(f"These weights are on record already, as {same}.")
            model, is_new = RegisteredModel.objects.get_or_create(
                name=name,
                defaults={
                    "format": RegisteredModel.GENERATOR,
                    "suffix": ".zip",
                    "profile": {"made_from": opened.origin.hashes},
                    "threshold_is_measured": False,
                },
            )
            if not is_new:
                raise ConflictError("A model of that name is already registered.")
            version = registry.add_version(
                model, packed, parent=None, origin=ModelVersion.Origin.REGISTRATION
            )
            entry = ledger.append("model.registered", model=str(model.id), sha256=version.sha256)
            provenance.add_descent(entry, version.sha256, Making.TRAINING)
            transaction.on_commit(partial(journal.record_model, model.id))
    return version


def register_upload(lease: Lease) -> None:
    given = lease.job.settings
    lease.report("Checking the model", 0)
    with work_folders.opened(None) as work, uploads.opened(given["file"]) as file:
        archives.unpack(file, folder := work / "model")
        try:
            opened = load_pipeline(folder)
        except InputError as error:
            raise InputError(str(error).replace(str(folder), "The archive")) from None
        # A worker may have died after this step.
        same = RegisteredModel.objects.filter(
            name=given["name"], profile={"made_from": opened.origin.hashes}
        )
        if not (lease.job.tries > 1 and same.exists()):
            register_generator(name=given["name"], opened=opened)
    with lease.ending(outcome=f"{given['name']} is registered."):
        pass
