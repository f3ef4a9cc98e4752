"""An installation, driven through its real services by people who tell the truth as they know it.

Each action that Vestige accepts is also told to `Truth`.
"""

import shutil
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from datetime import timedelta
from functools import cache, partial
from itertools import count
from pathlib import Path
from unittest import mock

from django.db import transaction
from django.db.migrations.executor import MigrationExecutor
from django.db.models import F
from django.template.loader import render_to_string
from django.test import override_settings
from django.utils import timezone

from tests import tiny
from tests.histories.truth import Truth
from tests.service import sets
from tests.service.installations import Installation
from tests.tiny import TinyModel
from unlearning.errors import InputError
from unlearning.face.people import Use
from unlearning.face.shards.index import ShardRecipe
from unlearning.progress import silent
from vestige.accounts.models import User
from vestige.cases.case_file import Details
from vestige.cases.discovery import discover
from vestige.cases.models import Case, Task
from vestige.certificates import signing
from vestige.certificates.outcome import Outcome
from vestige.core import file_storage
from vestige.core.errors import ConflictError, NearMissError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.intake import photo_sources
from vestige.intake.attendance_file import Dates
from vestige.intake.outcome import Remarks
from vestige.intake.photo_import import import_people
from vestige.intake.photo_reader import PhotoReader
from vestige.intake.training_lists import read_list
from vestige.jobs import queue
from vestige.jobs.models import Job
from vestige.kinds.loading import open_version
from vestige.organisation import services as organisation
from vestige.recovery import backups
from vestige.registry.models import Conversion, Deployment, ModelVersion, RegisteredModel
from vestige.registry.shards import Sharding
from vestige.reviews.models import AuditReport
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.training_sets.sets import TrainingSet
from vestige.workflow import batches, moves, restores
from vestige.workflow.admitting import admit
from vestige.workflow.casework import retention
from vestige.workflow.casework.arrival.filing import file_case
from vestige.workflow.casework.endings import nothing_held
from vestige.workflow.casework.endings.after_issue import revoke
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.matching import identity, lookalikes, search
from vestige.workflow.casework.planning import approval, method_changes, retries
from vestige.workflow.casework.review.decisions import review
from vestige.workflow.casework.systems import connector_tasks, tasks
from vestige.workflow.enrolment import leavers
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.enrolment.enroller import Enroller, Upload
from vestige.workflow.enrolment.importer import Enrolling
from vestige.workflow.erasure import certification, statements
from vestige.workflow.registry import builds, conversions, deployments, releases, versions
from vestige.workflow.registry.declarations import declare_for
from vestige.workflow.registry.registration import keep_base, register_model
from vestige.workflow.runner import run_job
from vestige.workflow.training_sets import checkpoint_folders, registering

# Whose face each record shows. The last two are namesakes, and different people.
FACES = {"ann-01": 1, "ann.other": 1, "bob-02": 2, "bob.other": 2, "cy-3": 3, "cy-003": 4}
MISSPELT = {"ANN_1": "ann-01", "Bob 02.jpg": "bob-02"}
# They fill up the shards, and never ask for anything.
CROWD = {f"crowd-{face}": face for face in range(20, 26)}
_BY_HAND = (tasks.TRAINING_PHOTOS, tasks.CHECKPOINTS, tasks.IMPORTS)
REFUSALS = (InputError, ConflictError)


class NotNowError(Exception):
    """The action names something that this history has not made."""


class Office:
    def __init__(self, folder, empty):
        self.truth, self.backups = Truth(), {}
        self._folder, self._empty, self._numbers = folder, empty, count(1)
        self._filed, self._released = set(), set()
        self._sets = folder.resolve() / "sets"
        self._machines, self._stand_ins, self._faces_of_photos = ExitStack(), ExitStack(), {}

    def __enter__(self):
        for owner, name, stand_in in self._what_is_stood_in_for():
            self._stand_ins.enter_context(mock.patch.object(owner, name, stand_in))
        self._stand_ins.enter_context(override_settings(TRAINING_FOLDERS=[self._sets]))
        self.installation = self._machine(keys=None)
        self.dpo, self.engineer, self.auditor = (
            User.objects.create(username=role, role=role) for role in ("dpo", "engineer", "auditor")
        )
        return self

    def __exit__(self, *error):
        with self._stand_ins, self._machines:
            pass

    def _what_is_stood_in_for(self):
        """The broker, typesetting, signing, and idle migrations. The erasure is only watched."""
        return [
            (tiny.TinyEraser, "erase", staticmethod(self._erase_face)),
            (ShardRecipe, "shard_of", tiny.in_turn([*FACES, *MISSPELT, *CROWD])),
            (queue, "send", lambda job: False),
            (certification, "render_pdf", _as_text),
            (statements, "check_fonts", lambda texts: None),
            (certification, "check", lambda *_: None),
            (signing.Signatory, "sign", lambda signatory, text: text),
            (signing.Signatory, "container_shape", lambda signatory: ""),
            (backups, "MigrationExecutor", lambda connection: _migrated()),
            (restores, "call_command", lambda *_, **__: None),
        ]

    def _machine(self, keys):
        made = Installation(self._folder / f"machine-{next(self._numbers)}", self._empty, keys)
        return self._machines.enter_context(self._machines.enter_context(made).active())

    def _erase_face(self, model, photos, *, subjects, **more):
        erasure = tiny.erased(model, photos, subjects=subjects, **more)
        name, row = erasure.model.name, Job.objects.get(kind="erase", state="running").model
        self.truth.thresholds[row.name, name] = model.rule.threshold
        if "shards" in more:
            meant = {MISSPELT.get(label, label) for label in map(spelt, subjects)}
            self.truth.rebuild(name, model.name, {t for s in meant for t in self.truth.trails(s)})
            return erasure
        # Somebody from a training set goes by their pseudonym.
        records = {str(person.id): person.pseudonym for person in Person.objects.all()}
        whose = {p.person: spelt(records.get(p.person, p.person)) for p in photos}
        self.truth.file(
            name,
            parent=self.truth.files[model.name],
            is_edit=True,
            bases=[self.truth.files[more["base"].name]] if more["base"] else [],
            used={whose[person] for person in whose.keys() - subjects},
            erasing={trail for person in subjects for trail in self.truth.trails(whose[person])},
        )
        return erasure

    # Models

    def register(self, model, file, trained=None, is_complete=False, base=None):
        opened, given = TinyModel.called(file), base and TinyModel.called(base)
        act = partial(register_model, name=model, opened=opened, sample=[], base=given)
        if trained is None:
            act()
        else:
            _with_list(lambda handed: act(handed=handed), trained, is_complete)
        told = self.truth.file(file)
        told.bases += [self.truth.base(base)] if base else []
        self.truth.declare(
            file, _meant(trained or ()), is_complete=is_complete and trained is not None
        )
        self._went_live(model, file, opened.rule.threshold)
        self._reindex()

    def admit(self, model, file, trained=(), base=None, threshold=0.8):
        opened, given = TinyModel.called(file, threshold), base and TinyModel.called(base)
        act = partial(admit, self._model(model), opened=opened, base=given)
        _with_list(lambda handed: act(handed=handed), trained, True)
        self.truth.file(file, parent=base and self.truth.base(base))
        self.truth.declare(file, _meant(trained), is_complete=True)
        self._went_live(model, file, threshold)
        self._reindex()
        versions.destroy_unheld()

    def declare(self, model, file, trained=(), is_complete=False):
        _with_list(partial(declare_for, self._version(model, file)), trained, is_complete)
        self.truth.declare(file, _meant(trained), is_complete=is_complete)

    def give_base(self, model, file):
        row = self._model(model)
        with transaction.atomic():
            keep_base(row, TinyModel.called(file), open_version(row.live))
        self.truth.base(file)

    def convert(self, model, shards=()):
        """It trains, and nothing goes live. Without `shards`, it brings them up to date."""
        if not (row := self._model(model)).base_sha256:
            self.give_base(model, f"outside{next(self._numbers)}")
        if not TrainingSet.named(f"crowd of {model}"):
            self.register_set(f"crowd of {model}", model, list(CROWD))
        conversions.start(actor=self.engineer, model=self._model(row.name), counts=shards)

    def release_shards(self, model):
        row = self._model(model)
        trial, *_ = Sharding.trials_of(_one(Conversion.objects.filter(model=row)))
        was_in_shards, before = row.is_in_shards, row.live
        job = conversions.adopt(actor=self.engineer, model=row, count=trial.recipe.shards)
        run_job(job.id)
        if row.live == before:
            Job.objects.filter(id=job.id, state="queued").update(state="failed")
            raise NotNowError
        name = open_version(row.live).name
        people = {spelt(person) for shard in trial.shards.values() for person in shard.people}
        self.truth.file(name, bases=[self.truth.files[self.name_of(row.base_sha256)]])
        self.truth.declare(name, people, is_complete=True)
        self.truth.live[model], self.truth.thresholds[model, name] = name, row.profile["threshold"]
        if not was_in_shards:
            self.truth.trained_at[model] = self.truth.now()

    def shard(self, model, shards=()):
        """As far as it goes with nothing in between."""
        self.convert(model, shards)
        self.work()
        self.release_shards(model)

    def hold(self, model):
        until = timezone.localdate() + timedelta(days=30)
        versions.hold(actor=self.dpo, version=self._model(model).live, until=until)

    def end_hold(self, model, file):
        versions.end_hold(actor=self.dpo, version=self._version(model, file))

    def roll_back(self, model, file):
        job = versions.roll_back(actor=self.engineer, version=(old := self._version(model, file)))
        told = self.truth.thresholds
        told[model, file] = self.truth.ran_at.get((model, old.number), told[model, file])
        self.truth.live[model] = file
        run_job(job.id)

    def deploy(self, name, model, file, is_build=False):
        runs, kind = (f"{file}-built", "build") if is_build else (file, "device")
        deployments.record(
            actor=self.engineer,
            version=self._version(model, file),
            name=name,
            kind=kind,
            sha256=tiny.sha256_of(runs),
        )
        self._received(name, runs, file)

    def confirm(self, name, file):
        deployment = _one(Deployment.objects.filter(name=name))
        runs = f"{file}-built" if deployment.is_build else file
        deployments.confirm(
            actor=self.engineer,
            deployment=deployment,
            sha256=tiny.sha256_of(runs),
            built_from=tiny.sha256_of(file),
            old_is_deleted=True,
        )
        self._received(name, runs, file)
        self.truth.fetched.pop(name, None)

    def attach_build(self, model):
        file = self.name_of((live := self._model(model).live).sha256)
        builds.attach(live, "int8", TinyModel.called(f"{file}-built"), self.engineer)
        self.truth.file(f"{file}-built", parent=self.truth.files[file], is_edit=True)

    def confirm_old_build(self, name, file):
        """The door says that it was built from the live version, and Vestige knows the file."""
        deployment = _one(Deployment.objects.filter(name=name, kind="build"))
        if f"{file}-built" not in self.truth.files:
            raise NotNowError
        given = {"sha256": tiny.sha256_of(f"{file}-built"), "old_is_deleted": True}
        source = deployment.version.model.live.sha256
        deployments.confirm(actor=self.engineer, deployment=deployment, built_from=source, **given)
        self._received(name, f"{file}-built", file)
        self.truth.fetched.pop(name, None)

    def keep_checkpoint(self, model, file):
        version, runs = self._version(model, file), self._sets / f"runs of {model}"
        sets.write(
            runs,
            {"meta.yaml": b"name: runs", f"{version.number}.pt": TinyModel.called(file).content},
        )
        if folder := CheckpointFolder.named(runs.name):
            checkpoint_folders.look_through(folder, self.engineer)
        else:
            given = {"name": runs.name, "location": str(runs), "model": version.model}
            run_job(checkpoint_folders.register(actor=self.engineer, **given).id)

    def clear_checkpoints(self):
        for folder in CheckpointFolder.all():
            for file in checkpoint_folders.files_in(folder):
                if file.must_go:
                    (self._sets / folder.name / file.name).unlink()
            checkpoint_folders.look_through(folder, self.engineer)

    def checkpoints(self):
        return {tiny.name_in(path.read_bytes()) for path in self._sets.glob("runs of */*.pt")}

    def fetch(self, name):
        deployment = _one(Deployment.objects.filter(name=name, retired_at=None))
        releases.fetch(actor=self.engineer, deployment=deployment).close()
        self.truth.fetched.setdefault(name, set()).add(
            self.truth.live[deployment.version.model.name]
        )

    def set_release_day(self, model, days):
        day = timezone.localdate() + timedelta(days) if days else None
        releases.set_release_day(
            actor=self.engineer, model=self._model(model), release_day=day, release_weeks=1
        )

    def retire(self, name):
        deployment = _one(Deployment.objects.filter(name=name))
        deployments.retire(actor=self.engineer, deployment=deployment, is_deleted=True)
        self.truth.deployed.pop(name, None)
        self.truth.fetched.pop(name, None)

    def _received(self, deployment, runs, source):
        self.truth.file(runs, parent=self.truth.files[source], is_edit=True)
        self.truth.deployed[deployment] = runs
        self.truth.received.append((self.truth.now(), runs))

    def _went_live(self, model, file, threshold):
        self.truth.live[model], self.truth.thresholds[model, file] = file, threshold
        self.truth.trained_at[model] = self.truth.now()

    def _reindex(self):
        reindex(list(RegisteredModel.objects.all()), silent)
        for job in queue.claimable().filter(kind=Job.Kind.INDEX):
            run_job(job.id)

    # Training sets

    def register_set(self, name, model, people, is_trained=True):
        for identifier in people:
            (folder := self._sets / name / identifier).mkdir(parents=True)
            for number, content in enumerate(self._photos(identifier)):
                (folder / f"{number}.png").write_bytes(content)
        # A set from which everybody has gone looks like a volume that is not mounted.
        (self._sets / name / "README").touch()
        row, place = self._model(model), str(self._sets / name)
        given = {"model": row, "trained": [row] * is_trained, "may_delete": True}
        run_job(registering.register(actor=self.engineer, name=name, location=place, **given).id)
        self.truth.declare(self.truth.live[model], people * is_trained)

    def in_sets(self):
        names = (each.name for each in TrainingSet.all())
        held = {path.parent.name for name in names for path in (self._sets / name).glob("*/*")}
        return held - CROWD.keys()

    # People

    def enrol_without_photos(self, identifier, model, consents=False):
        is_new = identifier not in self.enrolled()
        with Enroller(self._model(model).live) as enroller:
            given = {"consent": "A form" * consents, "is_someone_else": True}
            enroller.take_without_photos(identifier=identifier, **given)
        if consents and is_new:
            self.truth.come_back(identifier)
        self.truth.enrolled_at[identifier] = self.truth.now()

    def remove_leaver(self, identifier):
        leavers.remove(actor=self.engineer, identifier=identifier)

    def enrol(self, identifier, model, use="unknown", consents=False, with_photo_of=None):
        uploads = [Upload(p, Use(use)) for p in self._photos(identifier, with_photo_of)]
        is_new = identifier not in self.enrolled()
        with Enroller(self._model(model).live) as enroller:
            take = partial(
                enroller.take,
                identifier=identifier,
                photos=enroller.read(uploads),
                declared_in="The enrolment system",
                consent="A form" * consents,
                is_someone_else=True,
            )
            take()
        self._said(identifier, model, use)
        if consents and is_new:
            self.truth.come_back(identifier)
        self.truth.enrolled_at[identifier] = self.truth.now()

    def import_photos(self, model, uses):
        """Whoever it passes over, the manifest has said that they were trained on."""
        folder, rows = self._folder / f"import-{next(self._numbers)}", ["path,person,use"]
        folder.mkdir()
        for identifier, use in uses.items():
            for number, content in enumerate(self._photos(identifier)):
                (folder / f"{identifier}-{number}.png").write_bytes(content)
                rows.append(f"{identifier}-{number}.png,{identifier},{use.replace('unknown', '')}")
        (folder / "people.csv").write_text("\n".join(rows))
        with (
            Enroller(self._model(model).live) as enroller,
            photo_sources.opened(folder / "people.csv", remarks := Remarks(), None) as source,
        ):
            reader = PhotoReader(source, enroller.align, remarks, False)
            take = Enrolling(enroller, "A manifest", dry_run=False, near_misses_differ=True)
            for imported in import_people(reader, take, silent):
                if imported.status in ("enrolled", "updated"):
                    self.truth.enrolled_at[imported.person] = self.truth.now()
                if imported.status in ("enrolled", "updated") or uses[imported.person] == "train":
                    self._said(imported.person, model, uses[imported.person])

    def _photos(self, identifier, with_photo_of=None):
        faces = [(FACES | CROWD)[identifier]] * 2 + (
            [FACES[with_photo_of]] if with_photo_of else []
        )
        photos = [tiny.photo(face, next(self._numbers)) for face in faces]
        self._filed |= {(face, identifier) for face in faces}
        self._faces_of_photos |= dict(zip(photos, faces, strict=True))
        return photos

    def is_known_everywhere(self, identifier):
        """Whether Vestige has been told of every label that their face was ever filed under."""
        labels = {label for face, label in self._filed if face == FACES[identifier]}
        return labels <= {trail.identifier for trail in self.truth.trails(identifier)}

    def _said(self, identifier, model, use):
        live = self.truth.live[model]
        if use == "train":
            self.truth.declare(live, [identifier])
        elif use == "enrolled":
            uses = self.enrolled()[identifier].photos.values_list("use", flat=True)
            if not {"train", "unknown"} & set(uses):
                self.truth.declare(live, cleared=[identifier])

    def enrolled(self):
        people = Person.objects.filter(state__in=Person.SEARCHABLE)
        return {spelt(person.pseudonym): person for person in people}

    # Requests

    def file(self, typed, sends_selfie=False):
        """The officer tries the identifier as it was typed."""
        case = file_case(actor=self.dpo, details=Details(identifier=typed))
        identity.verify(actor=self.dpo, case_id=case.id, proof="document", identifier=typed)
        if sends_selfie:
            selfie = self._photos(MISSPELT.get(typed, typed))[:1]
            attachments.add_photos(actor=self.dpo, case_id=case.id, photos=selfie)

    def answer(self, typed, replaces=False):
        """Close it as not found if Vestige allows that, and else approve it."""
        case = _one(self._requests(typed, state="received"))
        if not case.person_id or case.evidence.photo_count():
            search.begin(actor=self.dpo, case_id=case.id)
            run_job(case.jobs.last().id)
            case.refresh_from_db()
        if not case.person_id:
            self._rule_on_lookalikes(case)
        if not case.person_id:
            with suppress(NearMissError):
                nothing_held.close_as_not_found(actor=self.dpo, case_id=case.id)
                return
            meant = MISSPELT.get(typed, typed)
            case = identity.verify(
                actor=self.dpo, case_id=case.id, proof="document", identifier=meant
            )
        self._rule_on_lookalikes(case)
        with self._entering_rulings(case):
            day = timezone.localdate() + timedelta(days=90)
            method = "replace" * replaces
            approval.approve(actor=self.dpo, case_id=case.id, method=method, replace_by=day)

    def approve(self, identifier, replaces=False):
        self.file(identifier)
        self.answer(identifier, replaces)

    def erase(self, identifier):
        """As far as it goes with nothing in between."""
        self.approve(identifier)
        self.work()
        with suppress(NotNowError):
            for _ in self.truth.live:
                self.review()
                self.work()

    def fall_due(self, identifier, replaces=False):
        organisation.change(actor=None, days_after_leaving=0)
        left = Dates(identifier=identifier, left_on=timezone.localdate())
        leavers.report(actor=self.engineer, reports=[left])
        people = [self.enrolled()[identifier].id]
        (outcome,) = retention.erase(actor=self.dpo, people=people, only_open=True)
        organisation.change(actor=None, days_after_leaving=None)
        if outcome.cause:
            raise NotNowError
        self.answer(identifier, replaces)

    def change_way(self, identifier, method):
        case = _one(self._requests(identifier, closed_at=None))
        day = timezone.localdate() + timedelta(days=90)
        method_changes.change(actor=self.dpo, case_id=case.id, method=method, replace_by=day)

    def retry(self, identifier):
        case = _one(self._requests(identifier, closed_at=None).exclude(state="received"))
        self._rule_on_lookalikes(case)
        with self._entering_rulings(case):
            retries.retry(actor=self.dpo, case_id=case.id)

    def review(self, decision="accept"):
        waiting = AuditReport.objects.filter(review=None, candidate__state="candidate")
        for report in list(waiting) or [_one(waiting)]:
            review(actor=self.auditor, report_id=report.id, decision=decision, reason="As seen.")

    def revoke(self, identifier):
        case = _one(self._requests(identifier, state="certified"))
        revoke(actor=self.dpo, case_id=case.id, ground="error", reason="A mistake.")

    def work(self, jobs=99):
        """Be the scheduler and the worker, for at most so many jobs."""
        batches.settle()
        for _ in range(jobs):
            self._do_tasks()
            moves.rescan_pending()
            if not (job := queue.claimable().order_by("created_at").first()):
                return
            run_job(job.id)
            self._note_release(job)
            self.after_job()

    def _do_tasks(self):
        connector_tasks.erase_due()
        for task in Task.objects.filter(system__in=_BY_HAND, done_at=None):
            with suppress(ConflictError):
                done = {"outcome": "erased", "identifiers": tasks.identifiers_of(task.case)}
                tasks.complete(actor=self.dpo, task_id=task.id, **done)

    def after_job(self):
        """For the judge, who must see the moment of each signing."""

    def _note_release(self, job):
        if job.kind != "finalise":
            return
        for report in job.case.reports.filter(candidate__state="live"):
            # A later scan releases nothing, though somebody else's attempt may have the same bytes.
            if report.id in self._released:
                continue
            self._released.add(report.id)
            name = self.name_of(report.candidate.sha256)
            if not self.truth.files[name].is_released:
                self.truth.released_at[name] = self.truth.now()
            self.truth.release(name)
            self.truth.live[report.candidate.model.name] = name

    def _requests(self, typed, **state):
        return Case.objects.filter(claimed=pseudonym_of(typed), joined_to=None, **state)

    def _rule_on_lookalikes(self, case):
        if not lookalikes.can_decide(case):
            return
        typed = spelt(case.claimed)
        face = FACES[MISSPELT.get(typed, typed)]
        while undecided := discover(case).undecided:
            found = undecided[0]
            theirs = [
                photo.id
                for photo in (found.person.photos.all() if found.person else ())
                if self._faces_of_photos[Vault(found.person.id).read(photo.vault_name)] == face
            ]
            verdict = "some_photos" if theirs else "someone_else"
            if FACES[spelt(found.pseudonym)] == face:
                verdict = "same_person"
            lookalikes.decide(
                actor=self.dpo, case_id=case.id, person_id=found.id, verdict=verdict, photos=theirs
            )
            case.refresh_from_db()

    @contextmanager
    def _entering_rulings(self, case):
        case.refresh_from_db()
        is_ruling = case.state in ("received", "lookalike")
        verdicts = dict(case.lookalikes.values_list("person_id", "verdict"))
        others = Person.objects.filter(id__in=verdicts)
        rulings = [(spelt(other.pseudonym), verdicts[other.id]) for other in others]
        yield
        for other, verdict in rulings * is_ruling:
            if verdict == "same_person":
                self.truth.merge(spelt(case.pseudonym), other)
            elif verdict == "some_photos":
                self.truth.misfile(spelt(case.pseudonym), under=other)

    # The machine

    def back_up(self, name):
        backups.back_up(path := self._folder / f"{name}.zip", silent)
        self.backups[name] = path

    def restore(self, name):
        """The machine is lost, but for its key folder. The operator does as the restore says."""
        if name not in self.backups:
            raise NotNowError
        lost = self.installation.home
        self.installation = self._machine(keys=lost.keys)
        for folder in (lost.vectors, lost.models, lost.vault, lost.certificates):
            shutil.rmtree(folder, ignore_errors=True)
        restores.restore(self.backups[name], silent)
        # Those from after it may be of a course of events that is now left behind.
        self.backups = {name: self.backups[name]}
        for model in RegisteredModel.objects.all():
            wanted = {model.live.path: model.live.sha256, model.base_path: model.base_sha256}
            for path, sha256 in wanted.items():
                if sha256 and not path.exists():
                    file_storage.write(path, TinyModel.called(self.name_of(sha256)).content)
        self._reindex()

    def name_of(self, sha256):
        return next(name for name in self.truth.files if tiny.sha256_of(name) == sha256)

    def _model(self, name):
        return _one(RegisteredModel.objects.filter(name=name))

    def _version(self, model, file):
        released = self._model(model).versions.filter(state__in=ModelVersion.RELEASED)
        same = released.filter(sha256=tiny.sha256_of(file))
        return _one(same.order_by(F("held_until").desc(nulls_last=True), "number"))


def spelt(pseudonym):
    """The vault could tell, but a restore may have lost that."""
    return next(each for each in (*FACES, *MISSPELT, *CROWD) if pseudonym_of(each) == pseudonym)


def _one(rows):
    if (row := rows.first()) is None:
        raise NotNowError
    return row


def _meant(rows):
    return [MISSPELT.get(row, row) for row in rows]


def _with_list(act, rows, is_complete):
    """Asked about near misses, the declarer says what is so, or else corrects the list."""
    try:
        return act(_handed(rows, is_complete))
    except NearMissError:
        if set(rows).isdisjoint(("cy-3", "cy-003")):
            return act(_handed(rows, is_complete, near_misses="same"))
        return act(_handed(_meant(rows), is_complete, near_misses="different"))


def _handed(rows, is_complete, **ruling):
    table = "\n".join(["person,use", "nobody-here,holdout", *(f"{row},train" for row in rows)])
    handed = read_list(table.encode(), Path("people.csv"))
    return replace(handed, is_complete=is_complete, source="A list", **ruling)


def _as_text(statement):
    outcome = Outcome(statement, statement.grade, is_to_the_person=True)
    context = {"statement": statement, "findings": statement.rows, "outcome": outcome}
    return render_to_string("certificate.html", context).encode()


@cache
def _migrated():
    """Every machine starts with today's tables, so there is never anything to migrate."""
    from django.db import connection

    executor = MigrationExecutor(connection)
    state = executor.migrate(executor.loader.graph.leaf_nodes())
    return mock.Mock(loader=executor.loader, migrate=lambda targets: state)
