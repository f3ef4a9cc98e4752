"""Bring a database from the past up to the journal, so that nobody erased since comes back."""

import json
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any
from uuid import UUID

from django.apps import apps
from django.db import DEFAULT_DB_ALIAS, transaction
from django.db.models import Model
from django.utils import timezone

from vestige.accounts.models import ApiKey, Role, User
from vestige.cases.models import Case, Lookalike, NameWord
from vestige.core.errors import ConflictError
from vestige.gallery import sites
from vestige.gallery.models import Person
from vestige.jobs.models import Job
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.notices.models import Notice
from vestige.organisation.models import OutsideSystem
from vestige.provenance.models import TABLES, Departure
from vestige.recovery import checkpoints, journal, journal_files, rows, unstated_starts
from vestige.recovery.carry_over import carry_over
from vestige.registry.models import Conversion, Decoder, Deployment, ModelVersion, RegisteredModel
from vestige.workflow.access import system_accounts
from vestige.workflow.access.sites import forget_members, move_rows

_BATCH = 500
_STOPPED = "A restore stopped this step."


@transaction.atomic
def replay_rows() -> int:
    """Returns how many requests the database did not know as they stand."""
    head = Entry.objects.last()
    known = head.sequence if head else 0
    _put_users(is_later=journal.last_entry()[0] > known)
    _extend_ledger(head)
    _check_same_course(known)
    _put_provenance()
    ModelVersion.objects.filter(state=ModelVersion.State.CANDIDATE).update(
        state=ModelVersion.State.REJECTED
    )
    # Like a candidate, it can be made again, and it may hold somebody who has been erased since.
    Conversion.objects.all().delete()
    models = [file for file in journal_files.read("models/*") if file["sequence"] >= known]
    # One deployment may since have taken the name that another gave up.
    for deployment in (row for file in models for row in file["deployments"]):
        Deployment.objects.filter(id=deployment["id"]).update(name=deployment["id"])
    for file in models:
        _put_model(file)
    for file in journal_files.read("systems"):
        if file["sequence"] > known:
            _put_systems(file, known)
    for entry in Entry.objects.filter(action=Action.API_KEY_REVOKED, sequence__gt=known):
        ApiKey.objects.filter(pk=json.loads(entry.details)["key"]).update(revoked_at=entry.at)
    for entry in Entry.objects.filter(action=Action.USER_CHANGED, sequence__gt=known):
        said = json.loads(entry.details)
        User.objects.filter(pk=said["user"]).update(role=said["role"], is_active=said["is_active"])
    Job.objects.filter(state__in=Job.ACTIVE).update(state=Job.State.FAILED, error=_STOPPED)
    later = [file for file in journal_files.read("cases/*") if file["sequence"] > known]
    later.sort(key=lambda file: file["sequence"])
    requests = {request["id"]: request for file in later for request in file["requests"]}
    # Closed ones first, since a person may have only one that is open.
    for request in sorted(requests.values(), key=lambda request: not request["closed_at"]):
        rows.put(Case, request)
    for file in later:
        _put_case(file)
    _carry_over(later)
    unstated_starts.enter(apps, DEFAULT_DB_ALIAS)
    NameWord.objects.filter(case__is_purged=True).delete()
    _put_people(known)
    if later:
        # Any of them may have learnt from somebody who is gone, and each can be trained again.
        Decoder.objects.filter(destroyed_at=None).update(destroyed_at=timezone.now())
    rows.renumber(rows.our_models(apps))
    return len(later)


def _put_users(*, is_later: bool) -> None:
    """A system's account may since have been renamed with its deployment, or limited to a site."""
    for user in (user for file in journal_files.read("users") for user in file["users"]):
        if not (same := User.objects.filter(id=user["id"])).exists():
            rows.put(User, user)
        elif is_later and user["role"] == Role.SYSTEM:
            same.update(name=user["name"])
            same.filter(site=sites.ANYWHERE).update(site=user.get("site", sites.ANYWHERE))


def _put_systems(file: Mapping[str, Any], known: int) -> None:
    """Release 0.2.0 removed and moved systems, and recorded nothing of their keys."""
    removals = Entry.objects.filter(action=Action.SYSTEM_REMOVED, sequence__gt=known)
    removed = OutsideSystem.objects.filter(
        pk__in=[json.loads(e.details)["system"] for e in removals]
    )
    ended = [key.pk for system in removed for key in ApiKey.objects.of_system(system.name)]
    for table in journal.SYSTEMS.values():
        table._base_manager.all().delete()
    _put_all({"sites": [], **file}, **journal.SYSTEMS)
    for name, site in OutsideSystem.objects.values_list("name", "site"):
        system_accounts.named(name).filter(site=sites.ANYWHERE).update(site=site)
        keys = ApiKey.objects.of_system(name)
        ended += [key.pk for key in keys if sites.present_names([key.user.site]) != [site]]
    ApiKey.objects.filter(pk__in=ended).update(revoked_at=timezone.now())


def _extend_ledger(head: Entry | None) -> None:
    for file in journal_files.read("ledger/*"):
        for entry in file["entries"]:
            if entry["sequence"] == (head.sequence + 1 if head else 1):
                if head and entry["previous"] != head.sha256:
                    break
                head = Entry(**entry)
                head.save(force_insert=True)


def _check_same_course(known: int) -> None:
    """A later restore may have passed this copy over, and still have brought back its entries."""
    restores = Entry.objects.filter(action=Action.BACKUP_RESTORED, sequence__gt=known)
    if journal.is_ahead() or any(
        json.loads(e.details).get("up_to", known) < known for e in restores
    ):
        raise ConflictError(
            "This copy is from a course of events that an earlier restore left behind. "
            "Use a backup from after that restore, or the one that it used."
        )
    checkpoints.check()


def _put_provenance() -> None:
    for file in chain(journal_files.read("carried-over"), journal_files.read("ledger/*")):
        for table in TABLES:
            kept = (table(**row) for row in file.get("provenance", {}).get(table.__name__, ()))
            table._base_manager.bulk_create(kept, _BATCH, ignore_conflicts=True)


def _put_people(known: int) -> None:
    """Leavers go again, and whoever joined or left a site since does so again."""
    departed = Person.objects.filter(id__in=Departure.objects.values("person_id"))
    if departed.delete()[0]:
        Decoder.objects.filter(destroyed_at=None).update(destroyed_at=timezone.now())
    for entry in Entry.objects.filter(action=Action.RECORD_UNMATCHED, sequence__gt=known):
        # Its restriction was lifted first, and its request no longer leads to it.
        record = json.loads(entry.details)["record"]
        if record and not Case.objects.filter(person_id=record, is_restricted=True).exists():
            freed = Person.objects.filter(id=record, state=Person.State.RESTRICTED, opened_for=None)
            freed.update(state=Person.State.ENROLLED)
    changes = (
        Action.PERSON_SITE_ADDED,
        Action.PERSON_SITE_LEFT,
        Action.PERSON_SITES_LIMITED,
        Action.SITE_RENAMED,
        Action.SITE_REMOVED,
    )
    for entry in Entry.objects.filter(action__in=changes, sequence__gt=known):
        said = json.loads(entry.details)
        if entry.action == Action.SITE_RENAMED:
            move_rows(said["site"], said["to"])
        elif entry.action == Action.SITE_REMOVED:
            forget_members(said["site"])
        elif person := Person.objects.filter(id=said["person"]).first():
            if entry.action == Action.PERSON_SITE_ADDED:
                sites.join(person, said["site"], is_new=False)
            elif entry.action == Action.PERSON_SITES_LIMITED:
                sites.limit(person)
            elif person.sites.exclude(site=said["site"]).exists():
                person.sites.filter(site=said["site"]).delete()


def _carry_over(case_files: Sequence[Mapping[str, Any]]) -> None:
    """Whatever release 0.1.0 journalled has come back as its rows, with no entries."""
    if any(file["format"] == 1 for file in chain(case_files, journal_files.read("models/*"))):
        old = [file for file in case_files if file["format"] == 1]
        memberships = [row for file in old for row in file["memberships"]]
        carry_over(apps, DEFAULT_DB_ALIAS, memberships, {UUID(file["case"]) for file in old})
    transaction.on_commit(journal.record_carried_over)


def _put_model(file: Mapping[str, Any]) -> None:
    # The restored vectors are as old as the database.
    old = RegisteredModel.objects.filter(id=file["model"]["id"]).first()
    rows.put(RegisteredModel, file["model"] | ({"indexed_space": old.indexed_space} if old else {}))
    ModelVersion.objects.filter(model=file["model"]["id"], state=ModelVersion.State.LIVE).update(
        state=ModelVersion.State.SUPERSEDED
    )
    for version in sorted(file["versions"], key=lambda version: version["number"]):
        is_candidate = version["state"] == ModelVersion.State.CANDIDATE
        rows.put(
            ModelVersion, version | ({"state": ModelVersion.State.REJECTED} if is_candidate else {})
        )
    _put_rest(file, journal.OF_A_MODEL, "versions")


def _put_all(file: Mapping[str, Any], **models: type[Model]) -> None:
    for name, model in models.items():
        for row in file[name]:
            rows.put(model, row)


def _put_rest(file: Mapping[str, Any], tables: journal.Tables, *done: str) -> None:
    _put_all(file, **{name: table for name, (table, _) in tables.items() if name not in done})


def _put_case(file: Mapping[str, Any]) -> None:
    case = Case.objects.get(id=file["case"])
    Person.objects.filter(id__in=case.joined.values("person_id")).update(state=Person.State.SEALED)
    if case.person_id and not file["person"]:
        Person.objects.filter(id=case.record_id).delete()
    for person in file["person"]:
        # They were erased and came back, and that erasure's turn may be yet to come.
        Person.objects.filter(pseudonym=person["pseudonym"]).exclude(id=person["id"]).delete()
        rows.put(Person, person)
    case.lookalikes.all().delete()
    for lookalike in file["lookalikes"]:
        rows.put(Lookalike, lookalike | {"id": None})
    for job in file["jobs"]:
        stopped = (
            {"state": Job.State.FAILED, "error": _STOPPED} if job["state"] in Job.ACTIVE else {}
        )
        rows.put(Job, job | stopped)
    case.tasks.exclude(id__in=[task["id"] for task in file["tasks"]]).delete()
    _put_all(file, notices=Notice)
    _put_rest(file, journal.OF_A_CASE, "lookalikes", "jobs")
