"""Take a generator in, with its LoRAs and learned tokens merged, as one diffusers folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO

from django.db import transaction

from unlearning.concept.layout import WEIGHTED
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.model import ConceptModel
from vestige.accounts.models import User
from vestige.cases import exclusions
from vestige.core.errors import ConflictError, InputError
from vestige.intake.training_lists import HandedList, checked_citation
from vestige.provenance.models import Sketch
from vestige.provenance.queries import record_of
from vestige.provenance.record import Making
from vestige.registry import archives, work_folders
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.registry import admission
from vestige.workflow.registry.declarations import declare, store_ahead
from vestige.workflow.registry.registration import create


@contextmanager
def unpacked(file: Path | IO[bytes]) -> Iterator[ConceptModel]:
    with work_folders.opened(None) as work:
        archives.unpack(file, folder := work / "model")
        try:
            opened = load_pipeline(folder)
        except InputError as error:
            raise InputError(str(error).replace(str(folder), "The archive")) from None
        yield opened


def made_from(opened: ConceptModel) -> RegisteredModel | None:
    """The generator that was last given these files, however they were packed.

    Once somebody is erased from it, the same weights count under any configuration.
    """
    given = opened.origin.hashes
    for model in RegisteredModel.objects.generators() if given else ():
        known = model.profile.get("made_from", {})
        if _may_be_misread(model):
            continue
        if known == given or (
            _weights_among(known) == _weights_among(given)
            and exclusions.erased_from(model).exists()
        ):
            return model
    return None


def _may_be_misread(model: RegisteredModel) -> bool:
    """Release 0.1.0, which kept no family, misread some LoRAs and single files.

    Release 0.2.0, which kept no size, misread FLUX's LoRAs. Those must be registered again.
    """
    is_old = "size" not in model.profile and model.profile.get("family") in (None, "FLUX")
    return is_old and any(p.endswith(".safetensors") for p in model.profile.get("made_from", ()))


def _weights_among(hashes: Mapping[str, str]) -> set[str]:
    return {h for part, h in hashes.items() if part in WEIGHTED or part.endswith(".safetensors")}


@contextmanager
def _packed(opened: ConceptModel, single_file: bool = False) -> Iterator[registry.Written]:
    if opened.adapters:
        raise InputError("This model has Receler's adapters. Give the one before them.")
    if same := made_from(opened):
        raise ConflictError(f"These weights are on record already, as {same}.")
    # Each erasure keeps the fingerprint of what it began from.
    alike = Sketch.objects.filter(content__fingerprint=opened.fingerprint()).values("weights")
    for version in ModelVersion.objects.filter(sha256__in=alike):
        what = f"These are the tensors of {version}, which"
        exclusions.check_holds_nobody_erased(version.sha256, version.model, what)
    with work_folders.opened(None) as work:
        save_pipeline(opened, work / "model", single_file=single_file)
        archives.pack(work / "model", work / "model.zip")
        yield registry.Written.at(work / "model.zip")


def _profile_of(opened: ConceptModel) -> dict[str, object]:
    return {
        "made_from": opened.origin.hashes,
        "family": opened.family.name,
        "size": opened.size._asdict(),
    }


def register_generator(
    *, name: str, opened: ConceptModel, single_file: bool = False
) -> ModelVersion:
    name = registry.checked_name(name)
    with _packed(opened, single_file) as packed, transaction.atomic():
        # Under another name, weights from before an erasure would come back.
        if same := ModelVersion.objects.filter(sha256=packed.sha256).first():
            raise ConflictError(f"These weights are on record already, as {same}.")
        profile = _profile_of(opened)
        fields = {
            "format": RegisteredModel.GENERATOR,
            "suffix": ".zip",
            "threshold_is_measured": False,
        }
        model, entry = create(name, packed.sha256, None, profile=profile, **fields)
        provenance.add_descent(entry, packed.sha256, Making.TRAINING)
        return registry.add_version(model, packed, ModelVersion.Origin.REGISTRATION)


def admit_generator(
    model: RegisteredModel,
    *,
    opened: ConceptModel,
    handed: HandedList,
    began_from: str = "",
    actor: User | None = None,
) -> ModelVersion:
    """It may draw somebody whom no list can name, so its list speaks only for those erased so far.

    Somebody else's checkpoint may know anybody, so `began_from` is never vouched for. Without
    it, training began from nothing.
    """
    handed = replace(handed, is_complete=False, source=checked_citation(handed.source))
    with _packed(opened) as packed:
        store_ahead(packed.sha256, handed)
        with transaction.atomic():
            entry = admission.begin(model, packed.sha256, handed, began_from, actor)
            admission.enter_start(entry, packed.sha256, began_from)
            declare(packed.sha256, handed, actor)
            erased = [case.pseudonym for case in exclusions.erased_from(model)]
            record = record_of(*erased)
            cleared = {each: False for person in erased for each in record.identifiers(person)}
            provenance.add_list(entry, packed.sha256, cleared, source=handed.source)
            exclusions.check_holds_nobody_erased(packed.sha256, model, "What it was made from")
            run_as = {"profile": _profile_of(opened)}
            return admission.make_live(model, packed, handed, began_from, run_as)
