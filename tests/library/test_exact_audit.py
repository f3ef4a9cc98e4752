"""The finding `exact`: honest erasures pass, and no cheat does."""

import hashlib
import shutil
from dataclasses import replace

import pytest

from audits.face import exact as finding
from audits.face.audit import audit_face
from audits.face.exact import ShardEvidence, exact
from audits.findings import Result
from unlearning.face.erasure import erase_face
from unlearning.face.formats import read_model
from unlearning.face.people import Use
from unlearning.face.profile import Profile
from unlearning.face.shards.changes import merge, packed
from unlearning.face.shards.store import Draft, ShardFolder
from unlearning.face.shards.training import train_in_shards
from unlearning.face.training import train_face
from unlearning.progress import silent
from vestige.reviews.document import report_file

pytestmark = pytest.mark.slow
RECIPE = {
    "shards": 3,
    "settings": {"epochs": 2, "layers": "last", "learning_rate": 0.002, "merge_scale": 1},
}
SUBJECT = "orl-03"


@pytest.fixture(scope="module")
def as_onnx(as_onnx):
    """So few pairs of strangers cannot set a threshold."""
    return read_model(as_onnx.content, Profile(threshold=0.6))


@pytest.fixture(scope="module")
def photos(faces):
    """Twelve members, with two training photos and five probes each."""
    return [face for n, face in enumerate(faces[:118]) if n % 10 not in (2, 3, 4)]


@pytest.fixture(scope="module")
def made(as_onnx, photos, tmp_path_factory):
    old, new = tmp_path_factory.mktemp("old"), tmp_path_factory.mktemp("new")
    before = train_in_shards(as_onnx, photos, ShardFolder(old), **RECIPE)
    shards = ShardFolder(shutil.copytree(old, new, dirs_exist_ok=True))
    erasure = erase_face(before, photos, subjects=[SUBJECT], base=as_onnx, shards=shards)
    return before, ShardFolder(old), erasure, new


@pytest.fixture
def folder(made, tmp_path):
    return ShardFolder(shutil.copytree(made[3], tmp_path / "shards"))


@pytest.fixture
def judge(as_onnx, photos, folder):
    def judge(after=None, store=folder, photos=photos, subject=SUBJECT, **more):
        after, shards = after or merge(as_onnx, store), ShardEvidence(store, **more)
        given = {"subject": subject, "unlisted": [], "seed": 0, "progress": silent}
        return exact(after, as_onnx, shards, photos, **given)[0]

    return judge


def swap(store, number, content, **more):
    """As a forger would, with the index put right."""
    changed = {"weights_sha256": hashlib.sha256(content).hexdigest(), **more}
    shard = store.index.shards[number].model_copy(update=changed)
    store.save(store.index.with_shards({number: shard}), [content])


def old_shard(made):
    number = (old := made[1]).index.recipe.shard_of(SUBJECT)
    return number, old.read(old.index.shards[number].weights_sha256)


@pytest.mark.parametrize("own", [0, 1, 5])
def test_an_honest_erasure_passes_with_any_number_of_photos(as_onnx, photos, made, folder, own):
    before, _, erasure, _ = made
    theirs = [photo for photo in photos if photo.person == SUBJECT]
    given = [photo for photo in photos if photo not in theirs[own:]]
    report = audit_face(
        before,
        erasure.model,
        given,
        subject=SUBJECT,
        base=as_onnx,
        shards=folder,
        record=erasure.record,
    )
    found = report.findings["exact"]
    assert (report.policy, report.result) == ("exact", Result.PASS), report.findings
    assert (found.figures["repeated"].value, found.summary.count("byte for byte")) == (2, 2)
    assert any("maker's training" in limit for limit in report.limits)
    assert b"Rebuilding without the person" in report_file(report)


@pytest.mark.thorough
def test_a_key_is_allowed_for_and_must_revoke(as_onnx, photos, made, folder):
    before, common = made[2].model, {"base": as_onnx, "shards": folder}
    erasure = erase_face(before, photos, subjects=["orl-05"], rekey=True, **common)
    known = {"record": erasure.record, "key": erasure.key}
    report = audit_face(before, erasure.model, photos, subject="orl-05", **known, **common)
    assert (report.result, report.findings["revoked"].result) == (Result.PASS, Result.PASS)
    assert "but for its key" in report.findings["exact"].summary


def test_missing_evidence_is_inconclusive(as_onnx, photos, made, judge):
    before, _, erasure, _ = made
    report = audit_face(before, erasure.model, photos, subject=SUBJECT, record=erasure.record)
    assert (report.policy, report.result) == ("exact", Result.INCONCLUSIVE)
    only_theirs = [photo for photo in photos if photo.person == SUBJECT]
    assert "lacks photos" in judge(photos=only_theirs).summary
    nothing = judge(photos=[photo for photo in photos if photo.person != SUBJECT])
    assert (nothing.result, "No photo" in nothing.summary) == (Result.INCONCLUSIVE, True)


def test_an_adjusted_or_unchanged_model_fails(photos, made, judge):
    before, old, erasure, _ = made
    nudged = train_face(erasure.model, photos[:12], settings={"epochs": 1, "layers": "last"})
    for model in (before, nudged):
        assert judge(model).summary == "The model is not what its shards merge into."
    unchanged = judge(before, old)
    assert (unchanged.result, "still lists the person" in unchanged.summary) == (Result.FAIL, True)


@pytest.mark.parametrize("name", ["old.bin", ".hidden", "backup/0.shard"])
def test_an_old_shard_that_is_kept_fails(made, folder, judge, name):
    (path := folder.path / name).parent.mkdir(exist_ok=True)
    path.write_bytes(old_shard(made)[1])
    assert judge().result is Result.FAIL


def test_a_swapped_file_fails(made, folder, judge):
    other = folder.index.shards[old_shard(made)[0] - 1].weights_sha256
    (folder.path / f"{other}.shard").write_bytes(old_shard(made)[1])
    found = judge(made[2].model)
    assert (found.result, "not the one that was written" in found.summary) == (Result.FAIL, True)


@pytest.mark.thorough
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_swapped_shard_fails_under_a_forged_index(made, folder, judge, place):
    number, content = old_shard(made)
    swap(folder, (number + place) % 3, content)
    assert judge(others=0).result is Result.FAIL
    folder.save(folder.index.model_copy(update={"destroyed": []}))
    assert judge(others=2 if place else 0).result is Result.FAIL


def test_another_machine_gets_a_tolerance_that_a_person_exceeds(as_onnx, made, folder, judge):
    number, with_them = old_shard(made)
    honest, recipe = folder.read(folder.index.shards[number].weights_sha256), folder.index.recipe
    change, old = finding.unpacked(as_onnx, honest, recipe), as_onnx.tensors()
    weights = {name: old[name] + 1.005 * each for name, each in change.items()}
    rounded = packed(as_onnx, as_onnx.rewritten(as_onnx.with_weights(weights)), recipe)
    swap(folder, number, rounded)
    assert judge(others=0).result is Result.INCONCLUSIVE
    swap(folder, number, rounded, run_on="another machine")
    assert "came out within" in judge(others=0).summary
    folder.save(folder.index.model_copy(update={"destroyed": []}))
    swap(folder, number, with_them)
    assert judge(others=0).result is Result.INCONCLUSIVE


@pytest.mark.thorough
@pytest.mark.parametrize(("use", "result"), [("train", "fail"), ("holdout", "inconclusive")])
def test_their_photo_under_another_name_never_passes(as_onnx, photos, judge, use, result):
    """The audit knows the first as theirs, and can tell the second only by its face."""
    theirs = next(p for p in photos if p.person == SUBJECT and p.use == use)
    listed = [p for p in photos if p.person != SUBJECT]
    listed.append(replace(theirs, person="orl-07", use=Use.TRAIN))
    train_in_shards(as_onnx, listed, store := Draft(), **RECIPE)
    known = [p for p in photos if p.person == SUBJECT and p.use is Use.TRAIN]
    assert judge(store=store, photos=listed + known, others=0).result == result
    ruled = judge(store=store, photos=listed + known, others=0, different=["orl-07"])
    assert ruled.result == ("fail" if use == "train" else "pass")


def test_shards_that_an_owner_trained_are_said_to_be_their_word(as_onnx, photos, judge):
    def script(base, own, seed):
        return train_face(base, own, settings={"epochs": 1, "layers": "last"}, seed=seed)

    others = [photo for photo in photos if photo.person != SUBJECT]
    train_in_shards(as_onnx, others, store := Draft(), trainer=script, **RECIPE)
    assert "none was trained again" in judge(store=store).summary
    assert any("owner's word" in limit for limit in finding.limits(store))
    assert "2 of them came out byte for byte" in judge(store=store, trainer=script).summary
