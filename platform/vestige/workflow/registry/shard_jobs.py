"""The workers' part of a conversion: train each shard, measure the merged models, release one."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from django.db.models import Q
from django.utils import timezone

from audits.face.comparison import compare
from audits.face.sightings import Cache
from unlearning.face.formats.base import FaceModel
from unlearning.face.people import FacePhoto, Use
from unlearning.face.rekeying import key_between, noise_for, rekeyed, under_key_of
from unlearning.face.shards.changes import merge
from unlearning.face.shards.index import Shard, ShardIndex, ShardList, ShardRecipe
from unlearning.face.shards.runs import train_left_out
from unlearning.face.shards.store import Draft
from unlearning.face.shards.training import fix_scale, list_for, merged_and_noted
from vestige.cases import exclusions
from vestige.cases.models import Case
from vestige.core.errors import ConflictError
from vestige.gallery import vectors
from vestige.gallery.faces import cached_faces
from vestige.gallery.models import Person, Photo
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.jobs.queue import enqueue
from vestige.kinds import sketches
from vestige.kinds.loading import open_base, open_version
from vestige.kinds.training_data import (
    Bars,
    Source,
    TrainingData,
    digest_of_sources,
    faces_in,
    sets_of,
)
from vestige.ledger import services as ledger
from vestige.ledger.actions import Action
from vestige.ledger.models import Entry
from vestige.provenance.record import Making
from vestige.registry import services as registry
from vestige.registry import shards
from vestige.registry.models import Conversion, ModelVersion, RegisteredModel
from vestige.registry.shards import Sharding, StoredShard, VaultShards
from vestige.workflow import provenance
from vestige.workflow.registry import conversions, model_jobs, releases, versions

_SOURCE = "The lists of its shards, which Vestige trained"
_PHOTOS_FOR_A_KEY = 600


def convert(lease: Lease) -> None:
    """Queue a job for each shard that is lacking. The last of those comes back here, to measure."""
    conversion, model = _conversion(lease), lease.model
    if _waits(lease, model):
        return
    lease.report("Listing the shards", 0)
    trials = Sharding.trials_of(conversion)
    if lease.job.settings["is_first"]:
        trials = _with_unchanged_shards(model, trials)
    if not any(trial.missing for trial in trials):
        trials = _measured(lease, trials)
    with lease.ending():
        if conversions.locked(model).trials != conversion.trials:
            conversions.go_on(conversion, is_first=lease.job.settings["is_first"])
            return
        shards.set_trials(conversion, trials)
        active = conversions.jobs_of(conversion).filter(kind=Job.Kind.SHARD, state__in=Job.ACTIVE)
        queued = [job.settings for job in active]
        for trial in trials:
            for number in trial.missing:
                given = {"conversion": str(conversion.id), "of": trial.recipe.shards}
                if (given := given | {"number": number}) not in queued:
                    enqueue(Job.Kind.SHARD, settings=given)


def train_shard(lease: Lease) -> None:
    """No checkpoint is kept, since it would be personal data that no erasure knows of."""
    conversion, given, began = _conversion(lease), lease.job.settings, timezone.now()
    if _waits(lease, model := conversion.model):
        return
    recipe, number = _trial(Sharding.trials_of(conversion), given["of"]).recipe, given["number"]
    base = _base(model, recipe)
    faces = faces_in(_sources(model, recipe, [number])[number], base.aligner(), lease.report)
    index = ShardIndex(recipe=recipe, shards=[Shard.listing(ShardList())] * recipe.shards)
    (draft := Draft()).relist({number: list_for(base, list(faces.values()), recipe.tag)}, index)
    train_left_out(base, draft, faces.values(), None, lease.report)
    people = {source.pseudonym for source in faces}
    with lease.fenced():
        trials = Sharding.trials_of(conversion := conversions.locked(model))
        if Bars().reach(people, began):
            lease.put_off("Starting again, since somebody in it must not be trained on")
            return
        with lease.ending():
            _trial(trials, given["of"]).shards[number] = shards.keep(
                model,
                draft,
                number,
                people=people,
                sources=digest_of_sources(faces),
                listed_at=began,
            )
            shards.set_trials(conversion, trials)
            if not conversions.jobs_of(conversion).filter(state__in=Job.ACTIVE).exists():
                conversions.go_on(conversion)


def adopt(lease: Lease) -> None:
    model, given = lease.model, lease.job.settings
    # A worker may have died after the release.
    since = model.versions.filter(created_at__gt=lease.job.created_at)
    if not since.filter(origin=ModelVersion.Origin.SHARDS).exists():
        if _waits(lease, model):
            return
        trial = _trial(Sharding.trials_of(_conversion(lease)), given["shards"])
        lease.report("Merging the shards", 0)
        with lease.fenced():
            conversions.drop_barred(model)
        _check_is_current(model, trial)
        live, base = model.live, _base(model, trial.recipe)
        opened = _as_released(merge(base, VaultShards(trial)), base, live)
        taken = sketches.of(opened, [base, open_version(live), None])
        with lease.fenced():
            provenance.add_sketches(_release(lease, trial, opened, live), taken)
    outcome = f"Version {model.live.number} is live, in {given['shards']} shards."
    model_jobs.finish(lease, model, outcome, reindexing=given["remake"])


def _release(lease: Lease, trial: Sharding, opened: FaceModel, live: ModelVersion) -> Entry:
    model, people = lease.model, {p for shard in trial.shards.values() for p in shard.people}
    conversions.drop_barred(model)
    _check_is_current(model, trial)
    versions.check_undisturbed(model)
    if model.live != live:
        raise ConflictError(f"{model} has just changed. Release its shards again.")
    entry = ledger.append(
        Action.MODEL_CONVERTED, actor=lease.job.requested_by, sha256=opened.sha256
    )
    making = Making.UPDATE if live.sharding else Making.CONVERSION
    provenance.add_descent(entry, opened.sha256, making)
    provenance.add_descent(entry, opened.sha256, Making.BASE, model.base_sha256)
    rows = dict.fromkeys(people, True)
    provenance.add_list(entry, opened.sha256, rows, source=_SOURCE, is_complete=True)
    exclusions.check_holds_nobody_erased(opened.sha256, model, "The model in shards")
    version = registry.add_version(model, opened.content, ModelVersion.Origin.SHARDS, live)
    shards.give(version, trial)
    if lease.job.settings["remake"]:
        versions.switch_to(version, {})
    else:
        registry.release(version)
    RegisteredModel.objects.filter(id=model.id).update(default_method="exact")
    Conversion.objects.filter(model=model).delete()
    releases.offer(model)
    Case.objects.rescan_soon()
    return entry


def _check_is_current(model: RegisteredModel, trial: Sharding) -> None:
    now = Sharding.trials_of(Conversion.objects.get(model=model))
    if not trial.merged or trial not in now:
        raise ConflictError(
            "Somebody in its shards has since asked to be erased or restricted. Their shards are "
            "being trained again, and then it can be released."
        )


def _with_unchanged_shards(model: RegisteredModel, trials: Sequence[Sharding]) -> list[Sharding]:
    """Those of an earlier conversion or of the live version, whose photos are still the same."""
    live, kept = Sharding.of(model.live), []
    for trial in trials:
        made: list[tuple[int, StoredShard]] = list(trial.shards.items())
        if live and conversions.learning(live.recipe) == conversions.learning(trial.recipe):
            made += live.shards.items()
        wanted = _sources(model, trial.recipe, {number for number, _ in made})
        same = {n: shard for n, shard in made if shard.sources == digest_of_sources(wanted[n])}
        kept.append(Sharding(recipe=trial.recipe, shards=same))
    return kept


def _measured(lease: Lease, trials: Sequence[Sharding]) -> list[Sharding]:
    model, measured, cache = lease.model, [], Cache()
    present = open_version(live := model.live)
    tested = Q(person__photos__use__in=(Use.HOLDOUT, Use.REFERENCE))
    faces = _stored_faces(model, present, Photo.objects.filter(tested).distinct())
    with vectors.open_store() as store:
        entries = store.fetch(vectors.templates_collection(model.id))
    templates = {entry.person: entry.vector for entry in entries}
    for trial in trials:
        if not any(each.shard.weights_sha256 for each in trial.shards.values()):
            raise ConflictError(
                f"None of the {trial.recipe.shards} shards has two people's photos."
            )
        base, draft = _base(model, trial.recipe), Draft(VaultShards(trial))
        fix_scale(base, draft, faces, lease.report)
        merged = merged_and_noted(base, draft)
        opened = _as_released(merged, base, live)
        figures = compare(present, opened, faces, templates, cache, lease.report)
        cache.pop(opened.sha256, None)
        known = {"recipe": draft.index.recipe, "merged": merged.sha256, "figures": figures}
        measured.append(trial.model_copy(update=known))
    return measured


def _as_released(merged: FaceModel, base: FaceModel, live: ModelVersion) -> FaceModel:
    """Under any key that the live version has had, so that revoked templates stay revoked."""
    model, present, old = live.model, open_version(live), Sharding.of(live)
    if old and old.recipe.base_sha256 == base.sha256:
        if old.merged == live.sha256:
            return merged
        if (key := key_between(merge(base, VaultShards(old)), present)) is not None:
            return rekeyed(merged, key, noise_for(merged))
    if not model.versions.exclude(key_space=None).exists():
        return merged
    with vectors.open_store() as store:
        data = TrainingData(store, model)
        sources = data.sources(data.people[:_PHOTOS_FOR_A_KEY])[:_PHOTOS_FOR_A_KEY]
    return under_key_of(present, merged, list(faces_in(sources, base.aligner()).values()))


def _stored_faces(
    model: RegisteredModel, opened: FaceModel, photos: Iterable[Photo]
) -> list[FacePhoto]:
    enrolled = set(Person.objects.filter(state=Person.State.ENROLLED).values_list("id", flat=True))
    photos = [photo for photo in photos if photo.person_id in enrolled]
    return list(cached_faces(photos, model.id, opened).values())


def _sources(
    model: RegisteredModel, recipe: ShardRecipe, numbers: Iterable[int]
) -> dict[int, list[Source]]:
    people = defaultdict[int, list[str]](list)
    with vectors.open_store() as store:
        for person in (data := TrainingData(store, model)).people:
            people[recipe.shard_of(person)].append(person)
        return {number: data.sources(people[number]) for number in numbers}


def _waits(lease: Lease, model: RegisteredModel) -> bool:
    if waits := model.is_reindexing or not all(each.is_ready for each in sets_of(model)):
        lease.put_off("Waiting for the model's templates, or its training set, to be indexed")
    return waits


def _conversion(lease: Lease) -> Conversion:
    if not (found := Conversion.objects.filter(id=lease.job.settings["conversion"]).first()):
        raise ConflictError("That training in shards has been discarded.")
    return found


def _trial(trials: Iterable[Sharding], count: int) -> Sharding:
    return next(trial for trial in trials if trial.recipe.shards == count)


def _base(model: RegisteredModel, recipe: ShardRecipe) -> FaceModel:
    if model.base_sha256 != recipe.base_sha256:
        raise ConflictError(f"{model} has another base now. Train it in shards again.")
    return open_base(model)
