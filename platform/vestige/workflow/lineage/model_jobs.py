"""Work on a model that somebody asked for in the browser, or by the API."""

from unlearning.face.formats import read_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.profile import Profile, parse_profile
from unlearning.onnx_file import MAX_BYTES
from vestige.intake import uploads
from vestige.intake.training_lists import HandedList
from vestige.jobs.leases import Lease
from vestige.kinds.loading import open_version
from vestige.registry.models import RegisteredModel
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.lineage import versions
from vestige.workflow.lineage.admission import admit
from vestige.workflow.lineage.forms import handed_list
from vestige.workflow.lineage.registration import Search, keep_base, register_model


def register(lease: Lease) -> None:
    given = lease.job.settings
    lease.report("Checking the model", 0)
    profile = parse_profile(given["profile"])
    opened = _model(given["file"], profile)
    # A worker may have died after this step.
    same = RegisteredModel.objects.filter(name=given["name"], versions__sha256=opened.sha256)
    if not (model := same.first() if lease.job.tries > 1 else None):
        model = register_model(
            name=given["name"],
            opened=opened,
            search=Search(given["search"]),
            base=_model(given["base"], profile) if given["base"] else None,
            handed=handed_list(given),
            actor=lease.job.requested_by,
        ).model
    _finish(lease, model, f"{model} is registered.")


def admit_version(lease: Lease) -> None:
    given, model = lease.job.settings, lease.model
    lease.report("Checking the model", 0)
    changed = {} if given["threshold"] is None else {"threshold": given["threshold"]}
    profile = parse_profile(model.profile | changed)
    version = admit(
        model,
        opened=_model(given["file"], profile),
        handed=handed_list(given) or HandedList(),
        actor=lease.job.requested_by,
        base=_model(given["base"], profile) if given["base"] else None,
    )
    _finish(lease, model, f"Version {version.number} is admitted, and live.")


def give_base(lease: Lease) -> None:
    model = lease.model
    base, live = _model(lease.job.settings["base"], model.run_as), open_version(model.live)
    with lease.ending(outcome=f"{model} has its base model."):
        keep_base(model, base, live, lease.job.requested_by)


def index_anew(lease: Lease) -> None:
    _finish(lease, lease.model, f"Version {lease.model.live.number} is live.")


def _finish(lease: Lease, model: RegisteredModel, outcome: str) -> None:
    faults = reindex([RegisteredModel.objects.get(id=model.id)], lease.report)[1]
    versions.destroy_unheld()
    unread = f" It could not read {len(faults)} photos." if faults else ""
    with lease.ending(outcome=outcome + unread):
        pass


def _model(upload: str, profile: Profile) -> FaceModel:
    return read_model(uploads.read(upload, limit=MAX_BYTES), profile)
