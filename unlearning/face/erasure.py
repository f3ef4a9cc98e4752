"""Erase people from a face model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import torch

from unlearning.devices import exact_convolutions
from unlearning.errors import InputError
from unlearning.face.formats.base import FaceModel
from unlearning.face.keys import ModelKey
from unlearning.face.methods import METHODS
from unlearning.face.methods.base import Outcome, Task
from unlearning.face.methods.class_rows import class_rows
from unlearning.face.people import FacePhoto, by_person, check_subjects, choose_probes
from unlearning.face.record import ErasureRecord, UsedPhoto
from unlearning.face.rekeying import with_new_key
from unlearning.face.settings import Settings
from unlearning.face.shards.erasing import Rebuilt, rebuilt_without
from unlearning.face.shards.runs import Trainer
from unlearning.face.shards.store import Draft, ShardStore
from unlearning.methods import FACE_METHODS, Grade, Method
from unlearning.progress import Progress, silent
from vectorstore.base import VectorStore

MIN_OTHER_PEOPLE = 2
_ADVISED_PHOTOS = 3
# No file says whether its classifier is whole.
_OTHER_FILES = (
    "This erasure covers only this file's classifier. Training on several GPUs saves a share of "
    "it for each, and other shares or checkpoints may still hold a subject's row."
)


@dataclass(frozen=True)
class Erasure:
    """`model` is loaded back from the exported bytes, `model.content`.

    If it was given a new `key`, everybody else's template must become `template @ key`.
    """

    model: FaceModel
    record: ErasureRecord
    key: ModelKey | None = field(default=None, repr=False)


def erase_face(
    model: FaceModel,
    photos: Sequence[FacePhoto],
    *,
    subjects: Sequence[str],
    method: str | None = None,
    settings: Mapping[str, object] | None = None,
    base: FaceModel | None = None,
    shards: ShardStore | None = None,
    trainer: Trainer | None = None,
    vectors: tuple[VectorStore, str] | None = None,
    rekey: bool = False,
    seed: int = 0,
    checkpoint: Path | None = None,
    progress: Progress = silent,
) -> Erasure:
    """Return a copy of `model` without `subjects`. Probes and reference people are set aside.

    `base` is a model that never saw the subjects, and `checkpoint` a file from which a retraining
    can resume. `vectors` names a store and its collection of these people's vectors under this
    model; without it they are computed here and kept in memory. `rekey` revokes all old templates.

    With `shards`, the method is `exact`, and they are updated in place. `trainer` is the owner's.
    """
    way = method_for(method, has_shards=shards is not None)
    parsed = way.parse(settings or {})
    model.check_trainable()
    if base is not None and base.sha256 == model.sha256:
        raise InputError("The base is the model itself. It must be one that never saw the subject.")
    subjects = list(dict.fromkeys(subjects))
    if shards is not None:
        if base is None or not subjects:
            raise InputError("The method exact needs a subject, and the base of the shards.")
        if rekey:
            with_new_key(model)
        rebuilt = rebuilt_without(
            model,
            base,
            draft := Draft(shards),
            photos,
            subjects=subjects,
            trainer=trainer,
            progress=progress,
        )
        erasure = _of_rebuilt(model, rebuilt, rekey, draft.index.recipe.seed)
        draft.commit()
        return erasure
    check_subjects(subjects, ((photo.person, photo.use) for photo in photos))
    people = by_person(photo for photo in choose_probes(photos) if not photo.use.audit_only)
    if len(people) - len(subjects) < MIN_OTHER_PEOPLE:
        raise InputError(
            f"An erasure needs photos of at least {MIN_OTHER_PEOPLE} other people, to keep the "
            "model working for everyone else. Holdout and reference photos do not count."
        )
    adjusts = way.grade is Grade.ADJUSTED and way.serves_requests
    were_learnt = all(any(photo.use.may_be_trained for photo in people[s]) for s in subjects)
    if adjusts and not (were_learnt or way.blocks):
        raise InputError(
            f"A subject's photos are all marked enrolled, so {way.name} would have nothing to "
            "take out. If the model learnt from them, mark their photos as train."
        )
    if rekey:
        with_new_key(model)  # A model that can take none is refused before the long work.
    task = Task(model, subjects, people, seed, progress, base, checkpoint, vectors)
    with exact_convolutions():
        outcome = METHODS[way.name](task, parsed)
    # Before a new key or a removed row could pass for the method's work.
    if adjusts and not _changed_layers(model, outcome.model):
        raise InputError(f"With these settings, {way.name} changed nothing in the model.")
    erased, rows, row_warnings = _without_classifier_rows(task, outcome)
    erased, key = with_new_key(erased) if rekey else (erased, None)
    record = ErasureRecord(
        before_sha256=model.sha256,
        after_sha256=erased.sha256,
        method=way.name,
        settings=parsed.model_dump(mode="json"),
        seed=seed,
        changed_layers=_changed_layers(model, erased),
        removed_classifier_rows=rows,
        recipe=outcome.recipe,
        has_new_key=rekey,
        warnings=[*_warnings(task, way.blocks), *outcome.warnings, *row_warnings],
        photos=[
            UsedPhoto(sha256=photo.digest, fingerprint=photo.fingerprint, erased=person in subjects)
            for person in (*subjects, *outcome.retained)
            for photo in people[person]
        ],
    )
    return Erasure(erased, record, key)


def method_for(name: str | None, *, has_shards: bool) -> Method[Settings]:
    method = FACE_METHODS[name or ("exact" if has_shards else FACE_METHODS.default.name)]
    if method.name == "exact" and not has_shards:
        raise InputError(
            "The method exact needs the folder of shards that the model was trained in."
        )
    if method.name != "exact" and has_shards:
        raise InputError(
            f"The method {method.name} would leave the person in the shards. Use exact, or name no "
            "shard folder and delete it."
        )
    return method


def _of_rebuilt(before: FaceModel, rebuilt: Rebuilt, rekey: bool, seed: int) -> Erasure:
    after, key = with_new_key(rebuilt.model) if rekey else (rebuilt.model, None)
    record = ErasureRecord(
        before_sha256=before.sha256,
        after_sha256=after.sha256,
        method="exact",
        settings={},
        seed=seed,
        changed_layers=_changed_layers(before, after),
        rebuild=rebuilt.rebuild,
        has_new_key=rekey,
        warnings=rebuilt.warnings,
        photos=rebuilt.photos,
        unlisted=rebuilt.unlisted,
    )
    return Erasure(after, record, key)


def _without_classifier_rows(
    task: Task, outcome: Outcome
) -> tuple[FaceModel, list[int], list[str]]:
    """A row is a template of its person, so it goes whichever method was used."""
    classifier = task.model.classifier
    if classifier is None:
        return outcome.model, [], []
    if outcome.recipe:
        return outcome.model, [], [_OTHER_FILES]
    found = class_rows(task, classifier, task.subjects).values()
    removed = sorted({row for theirs in found for row in theirs.own})
    warnings = []
    if removed:
        warnings.append(
            "The removed classifier rows were identified by their likeness to the subject's "
            "photos, not by the training labels."
        )
    if not all(theirs.own for theirs in found):
        warnings.append(
            "No classifier row was found for a subject, so none was removed for them. They may "
            "have none in this file, or one that was not recognised. Check the training labels."
        )
    if doubtful := sorted({row for theirs in found for row in theirs.doubtful} - set(removed)):
        warnings.append(
            "These classifier rows resemble a subject, but were not shown to be theirs and were "
            f"kept: {', '.join(map(str, doubtful))}, counted from 0 in the original file. Check "
            "them against the training labels."
        )
    return outcome.model.without_classes(removed), removed, [*warnings, _OTHER_FILES]


def _changed_layers(before: FaceModel, after: FaceModel) -> list[str]:
    """Read off the two files, not taken on the method's word."""
    old = before.tensors()
    return [
        name
        for name, tensor in after.tensors().items()
        if name not in old or not torch.equal(tensor, old[name].to(tensor.dtype))
    ]


def _warnings(task: Task, blocks: bool) -> list[str]:
    warnings = [
        f"The checkpoint's {entry!r} was left out: an optimiser's state is computed from photos."
        for entry in task.model.left_out
    ]
    # Training saw only the known photos, so only a block must reach any others.
    fewest = min(len(task.people[subject]) for subject in task.subjects)
    if fewest < _ADVISED_PHOTOS and blocks:
        warnings.append(
            f"A subject has fewer than {_ADVISED_PHOTOS} known photos, so the erasure may not "
            "reach their other photos."
        )
    return warnings
