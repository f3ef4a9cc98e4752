"""Attach to a version the quantised builds that its deployments run."""

from django.db import transaction

from audits.face import builds
from audits.findings import Result
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import crops_of
from vestige.accounts.models import User
from vestige.core import file_storage
from vestige.core.errors import ConflictError, InputError
from vestige.kinds import sketches
from vestige.kinds.loading import open_version
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.provenance.record import Making
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.workflow import provenance
from vestige.workflow.registry.deployments import check_is_of
from vestige.workflow.registry.registration import enrolled_sample

_PHOTOS_TRIED, _MOST_BUILDS = 64, 20
_UNCHANGED = (ModelVersion.Origin.REGISTRATION, ModelVersion.Origin.KEY)


def attach(version: ModelVersion, name: str, build: FaceModel, actor: User | None = None) -> str:
    """It takes the place of any of that name. Returns what came of its check, in words."""
    registry.check_is_current(version)
    check_is_of(version, build.sha256)
    opened = open_version(version)
    faces = enrolled_sample(opened, _PHOTOS_TRIED // 4)[:_PHOTOS_TRIED]
    crops = crops_of(faces) if faces else builds.made_up_pictures(opened, 0)
    if not (agreement := builds.agreement(build, opened, crops)) >= builds.LEAST_AGREEMENT:
        raise InputError(
            f"The build does not compute what {version} does. Their outputs agree to "
            f"{agreement:.2f}, and {builds.LEAST_AGREEMENT} is needed. Build it from that version."
        )
    if Result.FAIL in (verdicts := sketches.verdicts_on(build, opened)):
        raise InputError(
            f"The build computes what the model did before {version}. Build it from that version."
        )
    is_told_apart = set(verdicts) == {Result.PASS} if verdicts else version.origin in _UNCHANGED
    with transaction.atomic():
        registry.lock(version.model)
        version.refresh_from_db()
        registry.check_is_current(version)
        if len(version.builds.keys() | {name}) > _MOST_BUILDS:
            raise ConflictError(f"A version has {_MOST_BUILDS} builds at most.")
        entry = ledger.append(
            Action.BUILD_ATTACHED, actor=actor, sha256=build.sha256, of=version.sha256
        )
        provenance.add_descent(entry, build.sha256, Making.BUILD, version.sha256)
        version.builds[name] = {"sha256": build.sha256, "is_told_apart": is_told_apart}
        version.save(update_fields=["builds"])
        version.build_path(name).unlink(missing_ok=True)  # An earlier one must not share its key.
        file_storage.write(version.build_path(name), build.content)
    doubt = " No test could tell it from a build of the version before, so that rests on your word."
    return f"{version} has the build {name}.{doubt * (not is_told_apart)}"
