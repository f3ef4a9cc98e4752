"""When deployments are offered a model's live version, and what they fetch.

An erasure goes live here at once. With a release day, deployments get one version for all the
erasures since the last such day.
"""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Min, QuerySet
from django.http import FileResponse, HttpResponseBase
from django.utils import timezone

from vestige.accounts.models import Duty, User
from vestige.cases.deadlines import worded
from vestige.cases.models import Case
from vestige.certificates import manifests
from vestige.certificates.issuer import signing_key
from vestige.certificates.manifests import Ancestor, Release
from vestige.core.downloads import download
from vestige.core.errors import ConflictError, NotAllowedError
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.notices.letters import notify
from vestige.notices.models import Kind
from vestige.organisation.models import Organisation
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel

# The time that deployments get to confirm, before a request's deadline.
TIME_TO_ROLL_OUT = timedelta(days=7)
_NEW_KEY = (
    "This version has a new key, so no template from before works with it. If you keep templates, "
    "ask us for the key, and migrate them at the moment when you change over."
)


def offer_or_withhold(version: ModelVersion, case: Case) -> None:
    """In the transaction in which an erasure makes it live."""
    model = RegisteredModel.objects.select_for_update().get(id=version.model_id)
    if model.release_day is None:
        offer(model, case)
    elif model.withheld_since is None:
        RegisteredModel.objects.filter(id=model.id).update(withheld_since=timezone.localdate())


def offer(model: RegisteredModel, case: Case | None = None) -> None:
    """In a transaction. The notice under Article 19 says nothing of who was erased."""
    live, case = model.live, case or _waiting(model).order_by("due").first()
    RegisteredModel.objects.filter(id=model.id).update(withheld_since=None)
    behind = Deployment.behind().filter(version__model=model)
    if behind.exists():
        ledger.append(Action.MODEL_OFFERED, sha256=live.sha256)
    for deployment in behind if case else ():
        assert case is not None
        notify(
            case,
            Kind.NEW_MODEL,
            to=deployment.contact,
            deployment=deployment.name,
            model=model.name,
            version=str(live.number),
            sha256=live.sha256_of(deployment.build) or live.sha256,
            postscript=" ".join(_remarks(deployment, live)),
        )


def _remarks(deployment: Deployment, live: ModelVersion) -> Iterator[str]:
    if not live.sha256_of(deployment.build):
        yield f"Your build, {deployment.build}, follows, and will have a hash of its own."
    if keys_to_apply(deployment):
        yield _NEW_KEY


def keys_to_apply(deployment: Deployment) -> QuerySet[ModelVersion]:
    later = deployment.version.model.versions.filter(number__gt=deployment.version.number)
    return later.exclude(key_space=None).order_by("number")


def offered_on(model: RegisteredModel) -> date | None:
    """The next release day, or sooner if a deadline needs it. None if nothing is withheld."""
    if model.withheld_since is None:
        return None
    days = [model.withheld_since]
    if model.release_day:
        period = timedelta(weeks=model.release_weeks)
        passed = max(0, (model.withheld_since - model.release_day) // period + 1)
        days = [model.release_day + passed * period]
    if due := _waiting(model).aggregate(first=Min("due"))["first"]:
        days.append(due - TIME_TO_ROLL_OUT)
    return min(days)


def _waiting(model: RegisteredModel) -> QuerySet[Case]:
    """The open requests that some version of it may have been replaced for."""
    approved = Case.objects.open().approved().filter(joined_to=None)
    erased = approved.filter(
        reports__candidate__model=model, reports__candidate__state__in=ModelVersion.RELEASED
    )
    replaced = approved.exclude(replace_by=None)
    waiting = [c.id for c in replaced if model.id in (r.model_id for r in c.plan.replacements)]
    return Case.objects.filter(id__in=[*waiting, *erased.values_list("id", flat=True)])


def offer_due() -> None:
    for model_id in RegisteredModel.objects.exclude(withheld_since=None).values_list(
        "id", flat=True
    ):
        with transaction.atomic():
            model = RegisteredModel.objects.select_for_update().get(id=model_id)
            if (day := offered_on(model)) and day <= timezone.localdate():
                offer(model)


@transaction.atomic
def set_release_day(
    *, actor: User | None, model: RegisteredModel, release_day: date | None, release_weeks: int
) -> None:
    """Without a day, whatever is withheld is offered at once."""
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    row = RegisteredModel.objects.filter(id=model.id)
    row.update(release_day=release_day, release_weeks=release_weeks)
    day = release_day.isoformat() if release_day else None
    ledger.append(
        Action.MODEL_RELEASE_DAY_SET, actor=actor, model=str(model.id), day=day, weeks=release_weeks
    )
    transaction.on_commit(offer_due)


def deployment_of(user: User) -> Deployment:
    account = User.objects.filter(pk=user.pk).values("name")
    if deployment := Deployment.objects.filter(name__in=account, retired_at=None).first():
        return deployment
    raise NotAllowedError("No deployment in use has this key's name.")


def on_offer(model: RegisteredModel) -> ModelVersion:
    if day := offered_on(model):
        raise ConflictError(f"The next release of {model} is on {worded(day)}.")
    return model.live


def fetch(*, actor: User, deployment: Deployment) -> FileResponse:
    """From here on it counts as having the file, whether or not it ever confirms it."""
    with transaction.atomic():
        model = RegisteredModel.objects.select_for_update().get(id=deployment.version.model_id)
        version = on_offer(model)
        deployment.refresh_from_db()
        build, sha256 = deployment.build, version.sha256_of(deployment.build)
        path = version.build_path(build) if build else version.path
        # No backup holds a build.
        if not (sha256 and path.exists()):
            raise ConflictError(f"The build {build} of {version} has yet to be attached.")
        if version != deployment.version and version.sha256 not in deployment.fetched:
            deployment.fetched.append(version.sha256)
            deployment.save(update_fields=["fetched"])
        ledger.append(Action.WEIGHTS_DOWNLOADED, actor=actor, sha256=sha256)
        file = path.open("rb")
    return FileResponse(file, as_attachment=True, content_type="application/octet-stream")


def manifest_download(version: ModelVersion) -> HttpResponseBase:
    name = f"release-v{version.number}.json"
    return download([manifest_of(version)], name, "application/octet-stream")


def manifest_of(version: ModelVersion) -> bytes:
    return signed(Release(**described(version)))


def described(version: ModelVersion) -> dict[str, Any]:
    """The fields of its `Release`."""
    if version.state not in ModelVersion.RELEASED:
        raise ConflictError(f"{version} has not been released.")
    keyed = version.model.versions.filter(number__lte=version.number).exclude(key_space=None)
    return {
        "organisation": Organisation.current().name,
        "model": version.model.name,
        "model_version": version.number,
        "sha256": version.sha256,
        "origin": version.origin,
        "last_new_key": max(keyed.values_list("number", flat=True), default=None),
        "is_live": version.state == ModelVersion.State.LIVE,
        "builds": {name: version.sha256_of(name) for name in version.builds},
        "ancestors": [
            Ancestor(model_version=each.number, sha256=each.sha256, origin=each.origin)
            for each in version.ancestors()
        ],
        "signed_at": timezone.now().replace(microsecond=0),
    }


def signed(release: Release) -> bytes:
    """When it is asked for, so always with a key that is in use."""
    with signing_key() as (signatory, _):
        return manifests.signed(release, signatory.signer)
