"""Take in a freshly trained version, if its manifest and its base exclude everyone erased."""

from django.db import transaction

from audits.face.fitness import check_fitness
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from vestige.errors import ConflictError
from vestige.ledger import services as ledger
from vestige.registry import exclusions, lineage
from vestige.registry import services as registry
from vestige.registry.declaring import checked_citation, declare_trained
from vestige.registry.loading import open_version
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.registry.registering import enrolled_sample, keep_base


def admit(
    model: RegisteredModel,
    *,
    opened: FaceModel,
    trained: dict[str, int],
    declared_in: str,
    base: FaceModel | None = None,
) -> ModelVersion:
    """`base` is where its training began: one of the model's versions, or an outside model.

    Doing it again changes nothing. The photos must be indexed anew afterwards.
    """
    live, declared_in = model.live, checked_citation(declared_in)
    if live.sha256 == opened.sha256 and live.origin == ModelVersion.Origin.TRAINING:
        return live
    if opened.suffix != model.suffix or opened.crop_shape != open_version(live).crop_shape:
        raise InputError(
            f"It is another kind of file than {model}, or takes other crops. "
            "Register it as a new model."
        )
    fitness = check_fitness(opened, enrolled_sample(opened))
    with transaction.atomic():
        registry.lock(model)
        if known := ModelVersion.objects.filter(sha256=opened.sha256).first():
            raise ConflictError(f"This file is {known}, and not a freshly trained model.")
        exclusions.check_manifest(trained)
        parent = model.versions.filter(sha256=base.sha256).last() if base else None
        if parent:
            lineage.check_holds_nobody_erased(parent)
        lineage.check_undisturbed(model)
        version = registry.add_version(
            model, opened.content, parent=parent, origin=ModelVersion.Origin.TRAINING
        )
        ModelVersion.objects.filter(id=version.id).update(declared_in=declared_in)
        # What its base may have learnt, it may have learnt too.
        declare_trained(version, trained, is_complete=parent is None, source=declared_in)
        lineage.switch_to(version)
        RegisteredModel.objects.filter(id=model.id).update(
            profile=model.profile | {"threshold": opened.profile.threshold},
            fitness=fitness and fitness.model_dump(mode="json"),
            obstacle=opened.obstacle,
        )
        lineage.flag_restored_links(model, by=version.sha256)
        ledger.append("model.admitted", sha256=version.sha256, base=base.sha256 if base else None)
        if base and not parent:
            keep_base(model, base, opened)
    return version
