"""Who has which version. A copy that may hold an erased person keeps their erasure pending."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.utils import timezone

from vestige.accounts.models import ApiKey, Duty, Role, Scope, User
from vestige.cases import exclusions
from vestige.cases.models import Case, Task
from vestige.certificates.models import Certificate
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.sites import checked_site
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.organisation.models import FILE_STORES, OutsideSystem, Way
from vestige.provenance.models import Descent
from vestige.provenance.record import Making
from vestige.registry import services as registry
from vestige.registry.models import Deployment, ModelVersion, RegisteredModel
from vestige.workflow import provenance
from vestige.workflow.access import api_keys, system_accounts
from vestige.workflow.moves import changing


@contextmanager
def _changing(actor: User | None, model: RegisteredModel, own: str = "") -> Iterator[None]:
    """A deployment's key may act for the one that it `own`s."""
    if actor and not (actor.is_system and own and User.objects.filter(pk=actor.pk, name=own)):
        actor.require(Duty.TRACK_COPIES)
    with transaction.atomic():
        registry.lock(model)
        yield


def record(
    *,
    actor: User | None,
    version: ModelVersion,
    name: str,
    kind: str,
    build: str = "",
    contact: str = "",
    holds_templates: bool = False,
    sha256: str = "",
    site: str = "",
) -> Deployment:
    """An old version is accepted, as a fact. Certificates that it makes untrue show a doubt."""
    with _changing(actor, version.model):
        stores = OutsideSystem.objects.filter(name=name, way__in=FILE_STORES)
        if Deployment.objects.filter(name=name).exists() or stores.exists():
            raise ConflictError("A deployment of that name is already on record.")
        deployment = Deployment(
            name=name,
            kind=kind,
            build=build,
            contact=contact,
            holds_templates=holds_templates,
            site=checked_site(site),
        )
        _check_keys_allow(deployment)
        _receive(deployment, version, _file_of(version, build, sha256))
        _note(actor, Action.DEPLOYMENT_RECORDED, deployment)
    return deployment


def certificates_against(version: ModelVersion) -> list[Case]:
    """The requests whose certificates a copy of that version would put in doubt."""
    certified = Certificate.objects.filter(revoked_at=None).values("case")
    cases = exclusions.erased_from(version.model).filter(id__in=certified)
    return exclusions.held_by(version.sha256, cases)


def correct(
    *,
    actor: User,
    deployment: Deployment,
    version: ModelVersion,
    name: str,
    build: str = "",
    sha256: str = "",
    site: str = "",
    **facts: object,
) -> None:
    """`facts` are its kind, its contact and whether it holds templates. Its receipts all stay."""
    with _changing(actor, deployment.version.model):
        deployment.refresh_from_db()
        if deployment.retired_at:
            raise ConflictError("This deployment has been retired.")
        if version.number > deployment.version.number:
            raise InputError("To record a later version, confirm what the deployment now runs.")
        if name != deployment.name:
            _rename(deployment, name)
        had = (deployment.version, deployment.sha256)
        is_same = build and (version, build) == (deployment.version, deployment.build)
        file = _file_of(version, build, sha256 or (deployment.sha256 if is_same else ""))
        new = facts | {"name": name, "build": build, "site": checked_site(site)}
        changed = [field for field, value in new.items() if getattr(deployment, field) != value]
        for field in changed:
            setattr(deployment, field, new[field])
        _check_keys_allow(deployment)
        deployment.save()
        if (version, file) != had or (file != version.sha256 and not deployment.is_build):
            _receive(deployment, version, file)
            _note(actor, Action.DEPLOYMENT_RECORDED, deployment)
            changed.append("version")
        if not changed:
            raise InputError("Nothing has been changed.")
        said = {"deployment": str(deployment.id), "what": ", ".join(changed)}
        ledger.append_all([(Action.DEPLOYMENT_CORRECTED, said)], actor=actor, case_id=None)
        Case.objects.rescan_soon()


def _check_keys_allow(deployment: Deployment) -> None:
    if deployment.site or deployment.holds_templates:
        system_accounts.check_keys_allow(deployment.name, deployment.site)


def _rename(deployment: Deployment, name: str) -> None:
    """Its keys, its open tasks and what it has confirmed of new keys all go by its name."""
    old, accounts = deployment.name, User.objects.filter(role=Role.SYSTEM)
    if any(
        rows.filter(name=name) for rows in (Deployment.objects, OutsideSystem.objects, accounts)
    ):
        raise ConflictError("A deployment or a system of that name is already on record.")
    if OutsideSystem.objects.filter(name=old).exists():
        raise ConflictError("An outside system has the same name, so it cannot be renamed alone.")
    if ApiKey.objects.of_system(old) and Task.objects.filter(system=name).exists():
        raise ConflictError("A system of that name has had tasks, which its keys would then see.")
    accounts.filter(name=old).update(name=name)
    tasks = Task.objects.filter(system=old, case__closed_at=None)
    for case_id in tasks.exclude(case__tasks__system=name).values_list("case", flat=True):
        with changing(case_id, may_be_closed=True):
            tasks.filter(case=case_id).update(system=name)
    for version in deployment.version.model.versions.filter(key_receipts__has_key=old):
        version.key_receipts[name] = version.key_receipts.pop(old)
        version.save(update_fields=["key_receipts"])


def confirm(
    *, actor: User, deployment: Deployment, sha256: str, old_is_deleted: bool, built_from: str = ""
) -> None:
    """`sha256` is what the deployment reports of its file. A build that is not attached
    also names its source's.
    """
    model = deployment.version.model
    with _changing(actor, model, deployment.name):
        deployment.refresh_from_db()
        if deployment.retired_at:
            raise ConflictError("This deployment has been retired.")
        if not old_is_deleted:
            raise InputError("Confirm that every earlier copy there has been deleted.")
        source = _hash(built_from if deployment.is_build and not deployment.build else sha256)
        released = model.versions.filter(state__in=ModelVersion.RELEASED).order_by("state")
        version = next((v for v in released if v.sha256_of(deployment.build) == source), None)
        if version is None:
            as_built = f", as its build {deployment.build}" * bool(deployment.build)
            raise InputError(f"No released version of {model} has that hash{as_built}.")
        if (version, _hash(sha256)) == (deployment.version, deployment.sha256):
            raise InputError(f"That is the hash of version {version.number}, which it had already.")
        if version.state != ModelVersion.State.LIVE:
            exclusions.check_holds_nobody_erased(version.sha256, model, str(version))
        later = model.versions.filter(sha256__in=deployment.fetched, number__gt=version.number)
        deployment.fetched = list(later.values_list("sha256", flat=True))
        _receive(deployment, version, _hash(sha256))
        _note(actor, Action.DEPLOYMENT_CONFIRMED, deployment)
        Case.objects.rescan_soon()


def retire(*, actor: User, deployment: Deployment, is_deleted: bool) -> None:
    """Its templates are gone, so its tasks are done, unless an outside system shares its name."""
    with _changing(actor, deployment.version.model):
        if not is_deleted:
            raise InputError("Confirm that the model and any templates there have been deleted.")
        Deployment.objects.filter(id=deployment.id, retired_at=None).update(
            retired_at=timezone.now()
        )
        _revoke_keys(deployment)
        tasks = Task.objects.filter(system=deployment.name, done_at=None)
        tasks = tasks.exclude(system__in=OutsideSystem.objects.values("name"))
        for task in tasks.filter(case__in=Case.objects.approved().open()):
            with changing(task.case_id, may_be_closed=True) as case:
                task.settle(Task.Outcome.ERASED, Way.STAFF)
                case.log(Action.TASK_ERASED, actor, note=f"{task} was retired.", task=str(task.id))
        ledger.append(Action.DEPLOYMENT_RETIRED, actor=actor, deployment=str(deployment.id))
        Case.objects.rescan_soon()


def issue_key(*, actor: User | None, deployment: Deployment) -> tuple[ApiKey, str]:
    """It can only fetch the deployment's release and confirm it. It replaces the last one."""
    if actor:
        actor.require(Duty.MANAGE_MODELS)
    with _changing(actor, deployment.version.model):
        if Deployment.objects.filter(id=deployment.id).exclude(retired_at=None).exists():
            raise ConflictError("This deployment has been retired.")
        _revoke_keys(deployment)
        ledger.append(Action.DEPLOYMENT_KEY_ISSUED, actor=actor, deployment=str(deployment.id))
        owner = system_accounts.account_of(deployment.name)
        return api_keys.issue(actor=None, owner=owner, name=deployment.name, scopes=[Scope.RELEASE])


def _revoke_keys(deployment: Deployment) -> None:
    for key in ApiKey.objects.usable().filter(user__role=Role.SYSTEM, user__name=deployment.name):
        if key.is_for_releases:
            api_keys.revoke(actor=None, key=key)


def _receive(deployment: Deployment, version: ModelVersion, sha256: str) -> None:
    if not deployment.is_build and sha256 != version.sha256:
        raise InputError("Only a quantised build has another hash than its version.")
    check_is_of(version, sha256)
    deployment.version, deployment.sha256 = version, sha256
    deployment.save()
    deployment.receipts.create(version=version, sha256=sha256)


def check_is_of(version: ModelVersion, sha256: str) -> None:
    """Whichever deployment it was that had it as a build of something else."""
    others = ModelVersion.objects.filter(sha256=sha256).exists()
    built = Descent.objects.filter(weights=sha256, making=Making.BUILD).exclude(
        parent=version.sha256
    )
    if sha256 != version.sha256 and (others or built.exists()):
        raise InputError("That file is of another version. Build it again from this one.")


def _file_of(version: ModelVersion, build: str, sha256: str) -> str:
    if not (file := sha256 or version.sha256_of(build)):
        raise InputError(f"{version} has no build {build}. Attach it first, or give its hash.")
    return _hash(file)


def _note(actor: User | None, action: Action, deployment: Deployment) -> None:
    source = deployment.version.sha256
    entry = ledger.append(action, actor=actor, deployment=str(deployment.id), sha256=source)
    if deployment.sha256 != source:
        provenance.add_descent(entry, deployment.sha256, Making.BUILD, source)


def _hash(written: str) -> str:
    """Also as sha256sum prints it, with the file's name after it."""
    if not (found := re.match(r"(?:sha256:)?([0-9a-f]{64})\b", written.strip().lower())):
        raise InputError("A SHA-256 hash is 64 characters, each a digit or a letter from a to f.")
    return found[1]
