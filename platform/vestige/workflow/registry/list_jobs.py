"""The jobs that declare, check or preview a list that is too long to read within a call."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from vestige.core.errors import ConflictError
from vestige.intake import uploads
from vestige.intake.training_lists import HandedList, Matching
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.registry.models import ModelVersion, RegisteredModel
from vestige.workflow.registry import declarations
from vestige.workflow.registry.declarations import ListPreview, Target
from vestige.workflow.registry.forms import handed_list

_PREVIEW = "preview"


def declare(lease: Lease) -> None:
    handed, version = _read(lease), ModelVersion.objects.get(id=lease.job.settings["version"])
    declarations.check_meets_anybody(handed)
    declarations.store_ahead(version.sha256, handed, lease.report)
    with lease.ending(outcome=f"Declared who {version} was trained on."):
        declarations.declare(version.sha256, handed, lease.job.requested_by)


def check(lease: Lease) -> None:
    Matching(_read(lease)).check_trainable()
    with lease.ending(outcome="The manifest lists nobody who is erased or restricted."):
        pass


def preview(lease: Lease) -> None:
    """It leaves the uploads to whatever is done with them next."""
    given = lease.job.settings
    effect = effect_of(_read(lease), given, declarations.MOST_NAMED)
    uploads.keep_beside(lease.job, _PREVIEW, effect.model_dump_json().encode(), given["uploads"])
    with lease.ending(outcome="The preview is ready."):
        pass


def preview_made_by(job: Job) -> ListPreview:
    if job.state != Job.State.DONE:
        raise ConflictError(job.error or "The preview is not ready yet.")
    if (content := uploads.kept_beside(job, _PREVIEW)) is None:
        raise ConflictError("The preview has been destroyed, since it names people. Ask again.")
    return ListPreview.model_validate_json(content)


def effect_of(
    handed: HandedList, given: Mapping[str, Any], most_rows: int | None = None
) -> ListPreview:
    """Of a declaration, or of the list that comes with an admission or a registration."""
    target: Target | None
    if "version" in given:
        target = Target(ModelVersion.objects.get(id=given["version"]).sha256)
    elif not given["model"]:
        target = Target(uploads.sha256_of(given["file"]))
    elif (model := RegisteredModel.objects.get(id=given["model"])).is_generator:
        target = None
    else:
        began_from = given["base"] and uploads.sha256_of(given["base"])
        target = Target(uploads.sha256_of(given["file"]), began_from, model.live.sha256)
        handed = replace(handed, is_complete=True)
    return declarations.preview(handed, target, most_rows)


def _read(lease: Lease) -> HandedList:
    lease.report("Reading the list", 0)
    return handed_list(lease.job.settings) or HandedList()
