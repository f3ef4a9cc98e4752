"""Erase people from a recogniser, and audit that."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from uuid import UUID

from audits.face.audit import audit_face
from audits.face.sightings import Cache
from audits.findings import Finding
from unlearning.face.erasure import Erasure, erase_face
from unlearning.face.formats import read_model
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, Use, crops_of
from unlearning.face.record import ErasureRecord, UsedPhoto
from unlearning.progress import Progress
from vestige.cases import discovery
from vestige.cases.models import Case
from vestige.cases.plan import PlannedErasure
from vestige.core.errors import InputError
from vestige.gallery import caches, model_keys, vectors
from vestige.gallery.caches import PhotoCache
from vestige.gallery.faces import cached_faces, index_missing
from vestige.gallery.models import Person
from vestige.jobs.leases import Lease
from vestige.kinds import recogniser_inputs, sketches
from vestige.kinds.base import Attempt, Audit, Eraser
from vestige.kinds.loading import open_base
from vestige.kinds.recogniser import threshold_warning
from vestige.kinds.recogniser_inputs import Used
from vestige.kinds.recogniser_shards import LiveShards
from vestige.kinds.set_members import members_of_sets, sources_to_retrain_on
from vestige.kinds.training_data import Source, faces_in
from vestige.provenance.models import Sketch
from vestige.registry import memberships
from vestige.registry import services as registry
from vestige.registry.models import ModelVersion
from vestige.registry.shards import Sharding
from vestige.reviews import decoders, reconstructions
from vestige.reviews.models import AuditReport

if TYPE_CHECKING:
    from audits.face.decoder.base import Decoder

_ENOUGH_MEMBERS = 120


class RecogniserEraser(Eraser):
    read, erase, audit = (
        staticmethod(read_model),
        staticmethod(erase_face),
        staticmethod(audit_face),
    )

    def __init__(self, lease: Lease, cases: Sequence[Case]) -> None:
        super().__init__(lease, cases)
        lease.report("Opening the vault", 0)
        model = lease.model
        self.subjects = [str(case.person_id) for case in cases]
        self.trained = recogniser_inputs.trained_on(self.live)
        self.before = self.read(registry.read_weights(self.live), model.run_as)
        self.base = (
            self.read(registry.read_base(model), model.run_as) if model.base_sha256 else None
        )
        photos = list(recogniser_inputs.photos_for(self.live, *cases))
        uses: dict[UUID, Use] = {}
        for case in cases:
            uses |= recogniser_inputs.uses_of_subject(case, model)
        self._faces_of = {
            photo: replace(face, use=uses.get(photo.id, face.use))
            for photo, face in cached_faces(photos, model.id, self.before).items()
        }
        self.faces = {photo.id: face for photo, face in self._faces_of.items()}
        # What a retraining took from the training sets, and the shards of an exact erasure.
        self._from_sets: dict[Source, FacePhoto] = {}
        self._shards: LiveShards | None = None

    def erase_and_audit(self, plan: PlannedErasure, seed: int, checkpoint: Path) -> Attempt:
        if plan.method == "exact":
            return self._rebuild()
        # Whoever it does not hold is left out: using them now would make that untrue.
        allowed = {*self.subjects, *memberships.held_by(self.live)}
        usable = {
            photo: replace(face, use=recogniser_inputs.for_the_method(face.use))
            for photo, face in self.faces.items()
            if not face.use.audit_only and face.person in allowed
        }
        self.lease.report("Indexing", 0)
        faces, collection = list(usable.values()), vectors.version_collection(self.live.id)
        with vectors.open_store() as store:
            index_missing(store, collection, self.before, faces, subjects=self.subjects)
            if plan.method == "retrain":
                more = self._read_sets(sources_to_retrain_on(store, self.live))
            else:
                wanted = _ENOUGH_MEMBERS - len({face.person for face in faces})
                more = members_of_sets(store, self.live, self.before, wanted)
            erasure = self.erase(
                self.before,
                faces + more,
                subjects=self.subjects,
                method=plan.method,
                settings=plan.settings,
                base=self.base,
                vectors=None if more else (store, collection),
                rekey=self.lease.model.renews_key,
                seed=seed,
                checkpoint=checkpoint,
                progress=self.lease.report,
            )
        seen = {photo.sha256 for photo in erasure.record.photos if not photo.erased}
        return Attempt(
            erasure.model.content,
            _impersonal(erasure.record) | {"had_known_photos": True},
            self._audits(erasure, set(usable)),
            used={face.person for face in faces if face.digest in seen} - set(self.subjects),
            key=erasure.key,
            sketches=self._sketches(erasure),
        )

    def _sketches(self, erasure: Erasure) -> list[Sketch]:
        return sketches.of(self.before, [self.base, None]) + sketches.of(
            erasure.model, [self.before]
        )

    def _rebuild(self) -> Attempt:
        self._shards = shards = LiveShards(self.live, self.base)
        self.lease.report("Reading their shards", 0)
        own = [face for face in self.faces.values() if face.person in self.subjects]
        erasure = self.erase(
            self.before,
            shards.prepare(self.cases, own),
            subjects=[label for case in self.cases for label in recogniser_inputs.labels_of(case)],
            base=self.base,
            shards=shards.draft,
            rekey=self.lease.model.renews_key,
            progress=self.lease.report,
        )
        assert erasure.record.rebuild is not None
        return Attempt(
            erasure.model.content,
            _impersonal(erasure.record),
            self._audits(erasure, set()),
            key=erasure.key,
            sketches=self._sketches(erasure),
            keep=partial(shards.give_to, merged=erasure.record.rebuild.merged_sha256),
        )

    def _read_sets(self, sources: Sequence[Source]) -> list[FacePhoto]:
        """Somebody who is enrolled too must be one class, and not two."""
        ids = {key: str(id) for key, id in Person.objects.values_list("pseudonym", "id")}
        read = faces_in(sources, self.before.aligner(), self.lease.report)
        self._from_sets = {
            s: replace(f, person=ids.get(f.person, f.person)) for s, f in read.items()
        }
        return list(self._from_sets.values())

    def audit_again(self, last: AuditReport) -> Audit:
        used, unlisted = Used.read(last), []
        faces = list(filter(None, map(self.faces.get, used.by_erasure)))
        if sharding := Sharding.of(last.candidate):
            self._shards = LiveShards(self.live, self.base, after=sharding)
            unlisted = self._shards.listed_as(self.cases[0])
        elif used.sources:
            faces += self._read_sets(used.read_again(self.lease.model))
        photos = [
            UsedPhoto(sha256=f.digest, fingerprint=f.fingerprint, erased=f.person in self.subjects)
            for f in faces
        ]
        after = self.read(registry.read_weights(last.candidate), self.lease.model.run_as)
        key = model_keys.of_candidate(self.live.model_id, after.sha256)
        record = ErasureRecord(**last.erasure, photos=photos, unlisted=unlisted)
        return self._audits(Erasure(after, record, key), used.by_erasure)[self.cases[0]]

    def _audits(self, erasure: Erasure, used: set[UUID]) -> dict[Case, Audit]:
        """They start from what earlier audits saw with these models, and keep what they add."""
        model_id, faces = self.live.model_id, self._faces_of
        opened = filter(None, (self.before, erasure.model, self.base))
        stored = {m.sha256: PhotoCache(model_id, m.sha256, m.profile, m.crop_shape) for m in opened}
        cache: Cache = {
            sha256: {
                faces[photo]: {int(place): row for place, row in arrays.items()}
                for photo, arrays in each.read(faces).items()
            }
            for sha256, each in stored.items()
        }
        audits = {case: self._audit(case, erasure, used, cache) for case in self.cases}
        self.lease.report("Keeping what the next audit can use", 1)
        for sha256, each in stored.items():
            seen = {photo: cache[sha256].get(face) for photo, face in faces.items()}
            each.keep({p: {str(at): rows[at] for at in rows} for p, rows in seen.items() if rows})
        for person_id in {photo.person_id for photo in faces}:
            caches.prune(person_id, model_id, keeping=stored)
        return audits

    def _audit(self, case: Case, erasure: Erasure, used: set[UUID], cache: Cache) -> Audit:
        companions = set(self.subjects) - {subject := str(case.person_id)}
        faces = [face for face in self.faces.values() if face.person not in companions]
        sent = case.evidence.photos()
        supplied = self._recognised(case, sent)
        with vectors.open_store() as store:
            templates = recogniser_inputs.templates_in_use(store, case, self.live.model_id)
        report = self.audit(
            self.before,
            erasure.model,
            [*faces, *supplied.values()],
            subject=subject,
            policy=case.plan.of(self.live.model_id).policy,
            base=self.base,
            decoder=self._decoder(),
            record=erasure.record,
            key=erasure.key,
            shards=self._shards.evidence(case) if self._shards else None,
            listed=list(self._from_sets.values()),
            trained=self.trained,
            templates=templates,
            cache=cache,
            progress=self.lease.report,
        )
        alike = self._shards.tagged(report.lookalikes) if self._shards else set()
        notes = [*report.notes, *threshold_warning(self.lease.model, report.findings)]
        report = report.model_copy(update={"lookalikes": [], "notes": notes})
        if sent:
            note = (
                f"Photos sent with the request: {len(sent)}. The model from before recognised the "
                f"person in {len(supplied)}, and only those could serve as test photos."
            )
            report = report.model_copy(update={"notes": [*report.notes, note]})

        def keep(saved: AuditReport) -> None:
            sources = defaultdict[str, list[str]](list)
            for source in self._shards.read if self._shards else self._from_sets:
                sources[source.pseudonym].append(source.key)
            Used(by_erasure=used, supplied=set(supplied), sources=sources).keep(saved)
            discovery.flag(case, alike)
            reconstructions.keep(saved, report.semantic_residual.faces)

        return Audit(report, keep)

    @classmethod
    def trace_in(
        cls,
        offered: FaceModel,
        live: tuple[ModelVersion, FaceModel],
        case: Case,
        members: Collection[str],
        progress: Progress,
    ) -> Finding:
        """Of the person, in a model that somebody else trained on `members`."""
        (version, before), subject = live, str(case.person_id)
        uses = recogniser_inputs.uses_of_subject(case, model := version.model)
        held = recogniser_inputs.photos_for(version, case)
        photos = [p for p in held if p.use != Use.REFERENCE or str(p.person_id) not in members]
        faces = cached_faces(photos, model.id, before)
        trained = recogniser_inputs.trained_on(version)
        # Somebody whom only one of the two learnt from is neither a member nor a stranger.
        trained = {person: was for person, was in trained.items() if was == (person in members)}
        return cls.audit(
            before,
            offered,
            [replace(face, use=uses.get(photo.id, face.use)) for photo, face in faces.items()],
            subject=subject,
            policy="influence",
            base=open_base(model) if model.base_sha256 else None,
            trained=trained | {subject: True},
            progress=progress,
        ).findings["no_trace"]

    def _decoder(self) -> "Decoder | None":
        if (content := decoders.read_current(self.lease.model)) is None:
            return None
        # diffusers takes seconds to import.
        from audits.face.decoder.own import OwnDecoder

        return OwnDecoder(content)

    def _recognised(self, case: Case, sent: dict[str, bytes]) -> dict[str, FacePhoto]:
        """A photo of somebody else would never match, and so pass for proof of erasure."""
        model = self.before
        known = [self.faces[photo] for photo in case.plan.known_photos if photo in self.faces]
        if not (sent and known and model.rule):
            return {}
        align, taken = model.aligner(), {}
        template = model.metric.template(model.embed(crops_of(known)))
        for name, content in sent.items():
            with suppress(InputError):
                face = FacePhoto.from_file(
                    content, person=str(case.person_id), use=Use.HOLDOUT, align=align
                )
                if model.rule.matches(model.embed(crops_of([face])), template[None]).all():
                    taken[name] = face
        return taken


def _impersonal(record: ErasureRecord) -> dict[str, Any]:
    """The photos' fingerprints and faces are personal data."""
    return record.model_dump(mode="json", exclude={"photos", "unlisted"})
