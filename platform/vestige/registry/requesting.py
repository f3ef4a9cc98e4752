"""Act on a valid form about a model. The pages and the API both come through here."""

from django.db import transaction
from django.http import FileResponse

from unlearning.errors import InputError
from vestige.accounts.duties import Duty
from vestige.accounts.models import User
from vestige.errors import ConflictError
from vestige.intake import uploads
from vestige.intake.fields import UploadForm
from vestige.jobs.models import Job
from vestige.ledger import services as ledger
from vestige.registry import exclusions, forms
from vestige.registry import services as registry
from vestige.registry.declaring import declare_trained
from vestige.registry.models import ModelVersion, RegisteredModel


def hand_over(actor: User, kind: Job.Kind, model: RegisteredModel | None, form: UploadForm) -> Job:
    exclusions.check_manifest(getattr(form, "trained", None) or {})
    return uploads.hand_over(actor, kind, model, form.cleaned_data, form.upload_ids)


def declare(actor: User, model: RegisteredModel, form: forms.DeclarationForm) -> None:
    actor.require(Duty.MANAGE_MODELS)
    given, trained = form.cleaned_data, form.trained or {}
    if trained and not exclusions.any_enrolled(trained):
        raise InputError("Nobody on that list is enrolled. Check its identifiers.")
    is_complete = given["is_complete"] or given["saw_nobody"]
    declare_trained(
        model.live, trained, is_complete=is_complete, source=given["declared_in"], actor=actor
    )
    transaction.on_commit(lambda: uploads.destroy(form.upload_ids))


def check_manifest(form: forms.CheckForm) -> None:
    uploads.destroy(form.upload_ids)
    exclusions.check_manifest(form.trained or {})


def weights(actor: User, version: ModelVersion) -> FileResponse:
    actor.require(Duty.MANAGE_MODELS)
    if version.state != ModelVersion.State.LIVE:
        raise ConflictError("Only the live version is given out.")
    registry.check_weights(version)
    ledger.append("weights.downloaded", actor=actor, sha256=version.sha256)
    return FileResponse(
        version.path.open("rb"), as_attachment=True, content_type="application/octet-stream"
    )
