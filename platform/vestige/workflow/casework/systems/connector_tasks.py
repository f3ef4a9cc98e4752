"""List, save the ids, delete, and look again. Only a look that finds nothing confirms."""

import logging
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from vestige.cases.holders import Holders
from vestige.cases.models import Case, Task
from vestige.cases.plan import SetGaps
from vestige.connectors import search
from vestige.connectors.base import Connector, FaceSearchError, RecordsLeftError
from vestige.connectors.kinds import CONNECTORS
from vestige.connectors.matches import Match, Record
from vestige.connectors.notes import Notes
from vestige.core.errors import VestigeError
from vestige.core.retries import Backoff, Claim, LeaseLostError, try_by_peer
from vestige.gallery.models import Photo
from vestige.gallery.vault import Vault
from vestige.ledger.actions import Action
from vestige.organisation.models import FILE_STORES, OutsideSystem, Way
from vestige.outbound.calls import CallError
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.training_sets.sets import TrainingSet
from vestige.training_sets.storage import SetError
from vestige.workflow.casework.systems import tasks
from vestige.workflow.casework.systems.match_rulings import held_by
from vestige.workflow.moves import changing
from vestige.workflow.training_sets.censuses import Taker
from vestige.workflow.training_sets.erasing import Erasure

logger = logging.getLogger(__name__)
_LOOKED_AT = (*CONNECTORS, *FILE_STORES)
_PULSE_SECONDS = 1
_ROUNDS, _OWN_PROBES = 6, 3
_LONGEST_TRY, _BACKOFF = timedelta(minutes=30), Backoff(longest=timedelta(minutes=15))
# Each try sends their photos again, and it is an officer that such a task waits for.
_BACKOFF_WHEN_HELD = Backoff(longest=timedelta(hours=6))


def erase_due() -> None:
    now, systems = timezone.now(), {system.name: system for system in _systems()}
    due = Task.objects.filter(system__in=systems, done_at=None, next_try_at__lte=now)
    due = due.exclude(busy_until__gt=now)
    try_by_peer(due, "system", lambda task: _Try(task, systems[task.system], now).run())


def look_again(case: Case) -> None:
    """Before each final scan. They may have been enrolled there anew since the first look."""
    ways = (*CONNECTORS, Way.CHECKPOINTS) if case.plan.has_identifier else (Way.CHECKPOINTS,)
    for system in _systems().filter(way__in=ways):
        for task in case.tasks.filter(system=system.name):
            _take_last_look(task, system)


def look_in_sets(case: Case, since: datetime) -> None:
    """The same. Any census will do that began `since` then, so that requests can share one."""
    for system in _systems().filter(way=Way.TRAINING_SET):
        if task := case.tasks.filter(system=system.name).first():
            _take_last_look(task, system, since)
            continue
        # Nothing of theirs was found there, but the certificate counts what has come since.
        with suppress(SetError):
            Taker(TrainingSet(system)).refresh(since)


def _systems() -> QuerySet[OutsideSystem]:
    return OutsideSystem.objects.filter(way__in=_LOOKED_AT)


def _take_last_look(task: Task, system: OutsideSystem, since: datetime | None = None) -> None:
    with suppress(LeaseLostError):
        _Try(task, system, since).run(is_last_look=True)


class _Try:
    """One go at one task, under a lease that each remote call renews."""

    def __init__(self, task: Task, system: OutsideSystem, since: datetime | None) -> None:
        self._task, self._system, self._notes = task, system, Notes(task.id)
        self._give_up_at, self._was_done = timezone.now() + _LONGEST_TRY, False
        self._searched_by, self._no_face_search = [Task.Looked.IDENTIFIER], ""
        self._backoff, self._since, self._gaps = _BACKOFF, since, SetGaps()
        self._pulsed_at = time.monotonic()

    def run(self, *, is_last_look: bool = False) -> None:
        self._claim, cause = self._take(is_last_look), ""
        try:
            if self._system.way == Way.TRAINING_SET:
                self._erase_files()
            elif self._system.way == Way.CHECKPOINTS:
                self._look_for_weights()
            else:
                self._erase(CONNECTORS[self._system.way](self._system, self._pulse))
        except LeaseLostError:
            raise
        except VestigeError as error:
            cause = str(error)
        except Exception as error:
            # Not its text, which may repeat what the system said of the person.
            logger.error("Task %s met a %s.", self._task.id, type(error).__name__)
            cause = f"Its answer could not be read ({type(error).__name__})."
        # A last look is part of a scan, so it calls for no other.
        if self._finish(cause) and not is_last_look:
            Case.objects.rescan_soon(self._task.case_id)

    def _take(self, is_last_look: bool) -> Claim[Task]:
        """Under the request's lock, so that no legal hold slips in between."""
        task = self._task
        with transaction.atomic():
            case = Case.objects.locked(task.case_id)
            task.refresh_from_db()
            is_wanted = not task.done_at or (is_last_look and task.confirmed_by in _LOOKED_AT)
            if task.is_busy or not is_wanted or not tasks.may_delete(case):
                raise LeaseLostError
            # Unconfirmed while we look, so that a crash cannot pass for a clean look.
            self._was_done = bool(task.done_at)
            tasks.reopen(task, task.cause)
            task.busy_until, task.next_try_at = timezone.now() + _lease(), timezone.now()
            task.save()
        return Claim(task, "busy_until", task.busy_until)

    def _pulse(self) -> None:
        if timezone.now() > self._give_up_at:
            raise CallError("It is too slow: one try took over half an hour.")
        self._claim.hold(_lease())

    def _pulse_now_and_then(self) -> None:
        if time.monotonic() > self._pulsed_at + _PULSE_SECONDS:
            self._pulse()
            self._pulsed_at = time.monotonic()

    def _erase_files(self) -> None:
        task = self._task
        erasure = Erasure(task, TrainingSet(self._system), self._pulse_now_and_then)
        try:
            self._gaps = erasure.run(tasks.identifiers_of(task.case), self._since)
        finally:
            self._claim.ours.update(records=erasure.seen.files)

    def _look_for_weights(self) -> None:
        """Their owner deletes them. The task counts those that it saw, and then saw go."""
        folder, holders = CheckpointFolder(self._system), Holders(self._task.case)
        folder.take_census(self._pulse_now_and_then)
        holding, there = (
            folder.holding(holders.record, holders.may_hold),
            {*folder.weights.values()},
        )
        seen = self._notes.records() | {Record("weights", each) for each in holding.values()}
        self._notes.keep_records(seen)
        self._claim.ours.update(records=sum(each.id not in there for each in seen))
        if holding:
            raise CallError(
                f"Files there that may hold them: {len(holding):,}. Delete each, or say which run "
                "it came from."
            )
        self._gaps = SetGaps(said_to_hold_nobody=len(there & folder.details.runs.keys()))

    def _erase(self, connector: Connector) -> None:
        task, notes = self._task, self._notes
        identifiers = tasks.identifiers_of(task.case)
        if len(notes.records()) < task.records:
            raise CallError("The ids that were saved of them are lost. Check it by hand.")
        # Now, since the vault's photos may be gone by the time of a later look.
        knows_faces = connector.can_search and connector.knows_faces
        if knows_faces and not notes.probes():
            notes.add_probes(_own_photos(task.case))
        try:
            self._delete(connector, identifiers)
        except RecordsLeftError:
            # A ruling may free them, as when their user there has other faces too.
            self._hold_on_matches(connector, identifiers, by_face=None)
            raise
        if connector.can_search:
            by_face = self._search_by_face(connector, identifiers) if knows_faces else None
            self._hold_on_matches(connector, identifiers, by_face)
            self._searched_by.insert(1, Task.Looked.SIMILAR_IDENTIFIERS)
        if self._no_face_search:
            self._check_can_do_without_face(connector, identifiers)

    def _delete(self, connector: Connector, identifiers: list[str]) -> None:
        task, notes = self._task, self._notes
        known, earlier = notes.records(), set[Record]()
        for _ in range(_ROUNDS):
            if not (found := connector.find(identifiers, known)) or found == earlier:
                break
            if new := found - known:
                notes.keep_records(known := known | new)
                task.is_probed = False
                self._claim.ours.update(records=len(known), is_probed=False)
                notes.add_probes(connector.photos(new))
            connector.delete(found)
            earlier = found
        else:
            found = connector.find(identifiers, known)
        if found:
            left = f"{len(found)} of {len(known | found)}"
            raise RecordsLeftError(f"After the deletion it still lists records of theirs: {left}.")

    def _search_by_face(self, connector: Connector, identifiers: list[str]) -> list[Match] | None:
        notes = self._notes
        try:
            matches = search.by_face(connector, notes.probes(), identifiers, notes.records())
        except FaceSearchError as error:
            self._no_face_search = f"It was not searched by face. {error}"
            return None
        self._searched_by.append(Task.Looked.FACE)
        return matches

    def _hold_on_matches(
        self, connector: Connector, identifiers: list[str], by_face: list[Match] | None
    ) -> None:
        """Without a new search by face, what the last one found still stands."""
        notes = self._notes
        if by_face is None:
            by_face = [match for match in notes.undecided() if match.is_by_face]
        aliases = [label for r in notes.rulings() if r.is_theirs for label in r.match.labels]
        found = [*by_face, *search.by_label(connector, [*identifiers, *aliases])]
        known = notes.records()
        self._pulse()
        notes.keep_matches([replace(match, records=match.records - known) for match in found])
        if waiting := notes.undecided():
            self._backoff = _BACKOFF_WHEN_HELD
            raise CallError(held_by(len(waiting)))

    def _check_can_do_without_face(self, connector: Connector, identifiers: list[str]) -> None:
        if connector.has_cache and (self._notes.probes() or not self._task.is_probed):
            raise CallError(f"{self._no_face_search} So its cache cannot be tested.")
        if not all(map(connector.can_hold, identifiers)):
            raise CallError(
                f"{self._no_face_search} Their identifier cannot be an id there, so they would "
                "be there under another. Check it by hand."
            )

    def _finish(self, cause: str) -> bool:
        """Says whether the task is now done."""
        with changing(self._task.case_id, may_be_closed=True) as case:
            if (task := self._claim.ours.select_for_update().first()) is None:
                return False
            task.busy_until = None
            if cause:
                if cause != task.cause:
                    case.log(Action.TASK_WAITING, task=str(task.id), note=f"{task}. {cause}")
                task.cause, task.tries = cause, task.tries + 1
                # Or else it was called for again, or put on hold, while this try ran.
                if task.next_try_at == self._task.next_try_at:
                    task.next_try_at = timezone.now() + self._backoff.after(task.tries)
                task.save()
                return False
            outcome = Task.Outcome.ERASED if task.records else Task.Outcome.NOTHING
            is_news = not self._was_done or task.records > self._task.records
            task.is_probed, task.gaps = True, self._gaps.model_dump(exclude_defaults=True)
            task.settle(outcome, self._system.way, self._searched_by)
            if is_news:
                note = f"{task}. {self._no_face_search}" if self._no_face_search else task.system
                case.log(Action(f"task.{outcome}"), task=str(task.id), note=note)
        return True


def _lease() -> timedelta:
    return timedelta(seconds=2 * settings.CALL_SECONDS + settings.LEASE_SECONDS)


def _own_photos(case: Case) -> list[bytes]:
    photos: Collection[Photo] = Photo.objects.filter(person_id=case.record_id)[:_OWN_PROBES]
    return list(filter(None, (Vault(p.person_id).find(p.vault_name) for p in photos)))
