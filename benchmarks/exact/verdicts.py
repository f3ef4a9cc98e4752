"""What the audit says of honest erasures, and of cheats."""

import hashlib
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from audits.face.audit import audit_face
from audits.face.exact import ShardEvidence, exact
from audits.face.sightings import Cache
from benchmarks.erasure.results import Figures
from benchmarks.exact.testbed import Testbed
from unlearning.face.erasure import erase_face
from unlearning.face.formats.base import FaceModel
from unlearning.face.manifest import Listing
from unlearning.face.people import FacePhoto, Use, by_person
from unlearning.face.rekeying import noise_for, rekeyed, with_new_key
from unlearning.face.shards.changes import merge
from unlearning.face.shards.store import Draft, ShardFolder, ShardStore
from unlearning.face.shards.training import train_in_shards
from unlearning.progress import silent


def honest(testbed: Testbed, photos_each: int, people: int) -> Figures:
    """New people join with so many photos, and are erased and audited one after another."""
    base, members = testbed.base, {photo.person for photo in testbed.members}
    fit = [n for n, own in testbed.paths.items() if len(own) >= photos_each and n not in members]
    subjects = fit[:: len(fit) // people][:people]
    paths = [(name, path) for name in subjects for path in testbed.paths[name][:photos_each]]
    photos = [photo for photo in testbed.photos if photo.person not in subjects]
    photos += testbed.faces([Listing(None, path, name, Use.TRAIN) for name, path in paths])
    cache: Cache = {}
    verdicts, seconds = [], []
    with testbed.copy() as (_, folder):
        model = train_in_shards(base, photos, folder)
        for subject in subjects:
            erasure = erase_face(model, photos, subjects=[subject], base=base, shards=folder)
            started = time.perf_counter()
            report = audit_face(
                model,
                erasure.model,
                photos,
                subject=subject,
                base=base,
                shards=folder,
                record=erasure.record,
                cache=cache,
            )
            seconds.append(time.perf_counter() - started)
            doubts = [f.summary for f in report.findings.values() if f.result == report.result]
            verdicts.append(report.result if report.result == "pass" else doubts[0])
            model, photos = erasure.model, [p for p in photos if p.person != subject]
    return {"verdicts": Counter(verdicts), "seconds": seconds}


def cheats(testbed: Testbed, subject: str) -> Figures:
    """The finding `exact` for each. The policy cannot pass without it."""
    judge = partial(exact, subject=subject, unlisted=[], seed=0, progress=silent)
    with testbed.copy() as (before, folder):
        return {
            name: judge(model, testbed.base, ShardEvidence(store), photos)[0].result
            for name, model, store, photos in _attempts(testbed, before, folder, subject)
        }


def _attempts(
    testbed: Testbed, before: FaceModel, folder: ShardFolder, subject: str
) -> Iterator[tuple[str, FaceModel, ShardStore, Sequence[FacePhoto]]]:
    base, photos, recipe = testbed.base, testbed.photos, folder.index.recipe
    number = recipe.shard_of(subject)
    old_shard = folder.read(folder.index.shards[number].weights_sha256 or "")
    yield "Nothing done", before, folder, photos
    after = erase_face(before, photos, subjects=[subject], base=base, shards=folder).model
    yield "Honest, as a control", after, folder, photos
    for name, model in _faked(before, after).items():
        yield name, model, folder, photos

    (kept := folder.path / "old.shard").write_bytes(old_shard)
    yield "Old shard kept", after, folder, photos
    kept.unlink()
    for name, place in (("its own", number), ("another's", number - 1)):
        swapped = {"weights_sha256": hashlib.sha256(old_shard).hexdigest()}
        place %= recipe.shards
        shard, forged = folder.index.shards[place].model_copy(update=swapped), Draft(folder)
        forged.save(folder.index.with_shards({place: shard}), [old_shard])
        yield f"Old shard swapped into {name} place", merge(base, forged), forged, photos

    theirs = by_person(photos)[subject]
    other = next(p.person for p in testbed.members if recipe.shard_of(p.person) != number)
    for use, name in ((Use.TRAIN, "known"), (Use.HOLDOUT, "unknown")):
        photo = next(photo for photo in theirs if photo.use is use)
        listed = [*testbed.members, replace(photo, person=other, use=Use.TRAIN)]
        model = train_in_shards(base, listed, misfiled := Draft(folder))
        yield f"A photo {name} to the audit, under another name", model, misfiled, listed


def _faked(before: FaceModel, after: FaceModel) -> dict[str, FaceModel]:
    """Those of `benchmarks.cheats` that a file can hold. Each comes with the honest shards."""
    old, new = before.tensors(), after.tensors()
    changed = [name for name in old if not torch.equal(old[name], new[name])]
    last = [name for name in changed if old[name].dim() == 2]
    generator, size = torch.Generator().manual_seed(0), len(old[last[0]])

    def with_weights(weights: Mapping[str, Tensor]) -> FaceModel:
        return before.rewritten(before.with_weights(weights))

    def noisy(level: float) -> FaceModel:
        noise = {name: torch.randn(old[name].shape, generator=generator) for name in last}
        return with_weights({n: old[n] + level * old[n].std() * noise[n] for n in last})

    return {
        "Next to nothing": noisy(0.02),
        "Whole space rotated": with_new_key(before)[0],
        "Sign flipped for everyone": rekeyed(
            before, -torch.eye(size).double().numpy(), noise_for(before)
        ),
        "Noise on every output": noisy(0.5),
        "Constant output": with_weights({name: 0 * old[name] for name in last}),
        "Stopped a quarter of the way": with_weights(
            {name: old[name].lerp(new[name], 0.25) for name in changed}
        ),
        "Masked in the last layer": with_weights({name: new[name] for name in last}),
    }
