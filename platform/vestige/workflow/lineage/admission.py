"""Take in a freshly trained version, if its manifest and its base exclude everyone erased."""

from collections.abc import Mapping
from dataclasses import replace

from django.db import transaction

from audits.face.fitness import check_fitness
from unlearning.face.formats.base import FaceModel
from vestige.accounts.models import User
from vestige.cases import exclusions
from vestige.core.errors import ConflictError, InputError
from vestige.intake.training_lists import HandedList, Matching, checked_citation
from vestige.kinds.loading import open_version
from vestige.ledger import services as ledger
from vestige.ledger.models import Entry
from vestige.provenance.record import Making
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.lineage import releases, versions
from vestige.workflow.lineage.declarations import declare
from vestige.workflow.lineage.registration import enrolled_sample, keep_base, vouch_for_base


def admit(
    model: RegisteredModel,
    *,
    opened: FaceModel,
    handed: HandedList,
    base: FaceModel | None = None,
    actor: User | None = None,
) -> ModelVersion:
    """`base` is where its training began: one of the model's versions, or an outside model.

    Doing it again only adds to what is declared. The photos must be indexed anew afterwards.
    """
    handed = replace(handed, is_complete=True, source=checked_citation(handed.source))
    if (live := model.live).sha256 == opened.sha256 and live.origin == ModelVersion.Origin.TRAINING:
        with transaction.atomic():
            entry = ledger.append("model.admitted_again", actor=actor, sha256=live.sha256)
            _record_training(entry, opened, handed, base)
        return live
    if opened.suffix != model.suffix or opened.crop_shape != open_version(live).crop_shape:
        raise InputError(
            f"It is another kind of file than {model}, or takes other crops. "
            "Register it as a new model."
        )
    fitness = check_fitness(opened, enrolled_sample(opened))
    is_same_rule = opened.profile.threshold == model.profile["threshold"]
    run_as = {
        "profile": model.profile | {"threshold": opened.profile.threshold},
        "threshold_is_measured": model.threshold_is_measured and is_same_rule,
        "fitness": fitness and fitness.model_dump(mode="json"),
        "obstacle": opened.obstacle,
    }
    began_from = base.sha256 if base else ""
    with transaction.atomic():
        entry = begin(model, opened.sha256, handed, began_from, actor)
        _record_training(entry, opened, handed, base)
        exclusions.check_holds_nobody_erased(opened.sha256, model, "What it was made from")
        if base and not model.versions.filter(sha256=began_from):
            keep_base(model, base, opened, actor)
        return make_live(model, opened.content, handed, began_from, run_as)


def begin(
    model: RegisteredModel, weights: str, handed: HandedList, began_from: str, actor: User | None
) -> Entry:
    """In a transaction, for any kind of model. Enter its training next, and then `make_live`."""
    registry.lock(model)
    if known := ModelVersion.objects.filter(sha256=weights).first():
        raise ConflictError(f"This file is {known}, and not a freshly trained model.")
    Matching(handed).check_trainable()
    versions.check_undisturbed(model)
    return ledger.append("model.admitted", actor=actor, sha256=weights, base=began_from or None)


def make_live(
    model: RegisteredModel,
    content: bytes | registry.Written,
    handed: HandedList,
    began_from: str,
    run_as: Mapping[str, object],
) -> ModelVersion:
    parent = model.versions.filter(sha256=began_from).last()
    origin = ModelVersion.Origin.TRAINING
    version = registry.add_version(model, content, origin, parent, handed.source)
    versions.switch_to(version, run_as)
    releases.offer(model)
    return version


def _record_training(
    entry: Entry, opened: FaceModel, handed: HandedList, base: FaceModel | None
) -> None:
    if base:
        vouch_for_base(entry, base.sha256)
    provenance.add_descent(entry, opened.sha256, Making.TRAINING, base.sha256 if base else "")
    declare(opened.sha256, handed, entry.actor)
