"""Act on a valid form about a model. The pages and the API both come through here."""

from typing import IO, Any

from django.db import transaction
from django.http import FileResponse

from unlearning.face.matching import MatchRule, Metric
from vestige.accounts.models import Duty, User
from vestige.cases.models import Case
from vestige.core.errors import ConflictError, ErasedError
from vestige.intake import uploads
from vestige.intake.forms import UploadForm
from vestige.intake.training_lists import HandedList, Matching
from vestige.jobs.models import Job
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow.registry import declarations, forms, list_jobs
from vestige.workflow.registry.declarations import ListPreview


def hand_over(actor: User, kind: Job.Kind, model: RegisteredModel | None, form: UploadForm) -> Job:
    if handed := getattr(form, "handed", None):
        try:
            Matching(handed).check_trainable()
        except ErasedError:
            form.discard()
            raise
    kind = Job.Kind.GENERATOR if model and model.is_generator else kind
    return uploads.hand_over(actor, kind, model, form.cleaned_data, form.upload_ids)


def preview(
    actor: User, model: RegisteredModel | None, form: forms.TrainingForm, **kept: object
) -> ListPreview | Job:
    """What is `kept` stays with the job, for a page to come back to."""
    actor.require(Duty.MANAGE_MODELS)
    given = form.cleaned_data | {"model": model and str(model.id)}
    if not form.is_long:
        return list_jobs.effect_of(form.handed or HandedList(), given)
    given |= {"uploads": form.upload_ids, **kept}
    return uploads.hand_over(actor, Job.Kind.PREVIEW, None, given, ())


def declare(actor: User, form: forms.TrainingDeclarationForm) -> Job | None:
    if form.is_long:
        return hand_over(actor, Job.Kind.DECLARE, None, form)
    actor.require(Duty.MANAGE_MODELS)
    version = ModelVersion.objects.get(id=form.cleaned_data["version"])
    declarations.declare_for(version, form.handed or HandedList(), actor)
    transaction.on_commit(lambda: uploads.destroy(form.upload_ids))
    return None


@transaction.atomic
def set_threshold(*, actor: User, model: RegisteredModel, threshold: float) -> None:
    actor.require(Duty.MANAGE_MODELS)
    registry.lock(model)
    model.refresh_from_db()
    MatchRule(Metric(model.profile["metric"]), threshold)
    if erasing := Case.objects.erasing_from(model):
        raise ConflictError(
            f"{erasing[0]} is being erased from it, and is tested at the present threshold. "
            "Wait until that has ended."
        )
    was, model.profile["threshold"] = model.profile["threshold"], threshold
    # Its fitness was measured at the old one.
    model.threshold_is_measured, model.fitness = False, None
    model.save(update_fields=RegisteredModel.OF_THE_LIVE_VERSION)
    said = {"model": str(model.id), "was": str(was), "threshold": str(threshold)}
    ledger.append_all([(Action.MODEL_THRESHOLD_CORRECTED, said)], actor=actor, case_id=None)


@transaction.atomic
def set_defaults(*, actor: User | None, model: RegisteredModel, **defaults: Any) -> None:
    """Any of the fields of `ErasureDefaultsForm`."""
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    if defaults.get("default_method") == "exact" and not model.is_in_shards:
        raise ConflictError(f"The method exact needs a model in shards. Convert {model} first.")
    RegisteredModel.objects.recognisers().filter(id=model.id).update(**defaults)
    ledger.append(Action.MODEL_DEFAULTS_SET, actor=actor, model=str(model.id), **defaults)


def check_manifest(actor: User, form: forms.CheckForm) -> Job | None:
    if form.is_long:
        return hand_over(actor, Job.Kind.MANIFEST, None, form)
    uploads.destroy(form.upload_ids)
    Matching(form.handed or HandedList()).check_trainable()
    return None


@transaction.atomic
def declare_no_checkpoints(*, actor: User | None, model: RegisteredModel, is_so: bool) -> None:
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    RegisteredModel.objects.filter(id=model.id).update(has_no_checkpoints=is_so)
    ledger.append(
        Action.MODEL_DEFAULTS_SET, actor=actor, model=str(model.id), has_no_checkpoints=is_so
    )


def hand_over_build(actor: User, version: ModelVersion, form: forms.BuildForm) -> Job:
    if version.model.is_generator:
        raise ConflictError("Only a face recogniser's builds can be checked.")
    registry.check_is_current(version)
    given = form.cleaned_data | {"version": str(version.id)}
    return uploads.hand_over(actor, Job.Kind.BUILD, version.model, given, form.upload_ids)


def give_out(actor: User | None, version: ModelVersion) -> IO[bytes]:
    """A candidate too, so that its builds can be ready for its release."""
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    registry.check_is_current(version)
    registry.check_weights(version)
    ledger.append(Action.WEIGHTS_DOWNLOADED, actor=actor, sha256=version.sha256)
    return version.path.open("rb")


def weights(actor: User, version: ModelVersion) -> FileResponse:
    file = give_out(actor, version)
    return FileResponse(file, as_attachment=True, content_type="application/octet-stream")
