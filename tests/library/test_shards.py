"""Training in shards, and erasing from them."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from tests import zoo
from unlearning.errors import InputError
from unlearning.face.erasure import erase_face
from unlearning.face.keys import migrated
from unlearning.face.people import FacePhoto, Use, crops_of
from unlearning.face.shards import runs
from unlearning.face.shards.changes import merge, unpacked
from unlearning.face.shards.store import Draft, ShardFolder
from unlearning.face.shards.training import WaitingError, train_in_shards
from unlearning.face.training import train_face

BRIEF = {"epochs": 1, "layers": "last", "merge_scale": 2}


def people(count=14, size=(112, 112), each=2):
    crops = zoo.noise(count * each, size)
    return [
        FacePhoto(f"p{n // each}", Use.TRAIN, crop, np.random.default_rng(n).bytes(32).hex())
        for n, crop in enumerate(crops)
    ]


def without(photos, *names):
    return [photo for photo in photos if photo.person not in names]


def train(base, photos, store=None, **options):
    options = {"shards": 3, "settings": BRIEF} | options
    return train_in_shards(base, photos, store or Draft(), **options)


@pytest.fixture(scope="module")
def base():
    return zoo.untrained()


@pytest.fixture(scope="module")
def photos():
    return people()


@pytest.fixture(scope="module")
def first(base, photos, tmp_path_factory):
    path = tmp_path_factory.mktemp("shards")
    return train(base, photos, ShardFolder(path)), path


@pytest.fixture
def model(first):
    return first[0]


@pytest.fixture
def folder(first, tmp_path):
    return ShardFolder(shutil.copytree(first[1], tmp_path / "shards"))


@pytest.fixture
def erase(base, folder, photos):
    def erase(model, *subjects, photos=photos, **options):
        return erase_face(model, photos, subjects=subjects, base=base, shards=folder, **options)

    return erase


@pytest.fixture
def trainings(monkeypatch):
    counted = []

    def counting(base, photos, **options):
        counted.append(len(photos))
        return train_face(base, photos, **options)

    monkeypatch.setattr(runs, "train_face", counting)
    return counted


def test_the_model_is_the_base_plus_the_scaled_mean_change(base, model, folder):
    index = folder.index
    changes = [unpacked(base, folder.read(s.weights_sha256), index.recipe) for s in index.shards]
    for name in changes[0]:
        wanted = base.tensors()[name] + 2 * torch.stack([c[name] for c in changes]).mean(dim=0)
        torch.testing.assert_close(model.tensors()[name], wanted)
    assert len(model.content) == len(base.content)


def test_any_order_gives_the_file_that_training_without_them_gives(base, photos, model, erase):
    wanted = train(base, without(photos, "p1", "p2", "p7")[::-1])
    one_by_one = erase(erase(model, "p7").model, "p2", "p1").model
    assert one_by_one.content == wanted.content != model.content


@pytest.mark.slow
@pytest.mark.parametrize("name", ["pretrained", "as_onnx"])
def test_every_format(request, name):
    base, store = request.getfixturevalue(name), Draft()
    photos = people(7, (base.crop_shape.height, base.crop_shape.width), each=1)
    model = train(base, photos, store, shards=2)
    after = erase_face(model, photos, subjects=["p3"], base=base, shards=store).model
    assert after.content == train(base, without(photos, "p3"), shards=2).content != model.content
    assert (after.format, len(after.content)) == (base.format, len(base.content))


def test_the_number_of_cores_changes_no_byte(base, photos, model):
    cores = torch.get_num_threads()
    torch.set_num_threads(cores + 2)
    try:
        assert train(base, photos).content == model.content
        assert torch.get_num_threads() == cores + 2
    finally:
        torch.set_num_threads(cores)


def test_one_shard_is_plain_training_and_so_is_retrain(base, photos):
    settings, store, rest = {"epochs": 1, "layers": "last"}, Draft(), without(photos, "p0")
    model = train(base, photos, store, shards=1, settings=settings)
    assert model.content == train_face(base, photos, settings=settings).content
    common = {"subjects": ["p0"], "base": base}
    exact = erase_face(model, rest, shards=store, **common).model
    again = erase_face(model, photos, method="retrain", settings=settings, **common).model
    assert exact.content == again.content == train_face(base, rest, settings=settings).content


def test_only_their_shard_is_trained_and_the_old_one_is_destroyed(
    model, folder, erase, photos, trainings
):
    old = folder.index.shards[number := folder.index.recipe.shard_of("p4")]
    record = erase(model, "p4", photos=without(photos, "p4")).record
    assert trainings == [old.photos - 2]
    assert record.rebuild.trained_again == [number]
    assert sum(photo.erased for photo in record.photos) == 2
    held = b"".join(path.read_bytes() for path in folder.path.iterdir())
    assert not any(p.digest.encode() in held for p in photos if p.person == "p4")
    assert not set(old.files) & {path.stem for path in folder.path.iterdir()}


def test_without_photos_the_shard_is_left_out_until_a_later_run(base, photos, model, folder, erase):
    erasure = erase(model, "p4", photos=[])
    assert erasure.record.rebuild.left_out == [folder.index.recipe.shard_of("p4")]
    assert "left out" in erasure.record.warnings[0]
    wanted = train(base, without(photos, "p4"))
    assert erasure.model.content not in (model.content, wanted.content)
    # The list still names the erased person, who is passed over.
    assert train(base, photos, folder).content == wanted.content


def test_a_later_erasure_puts_a_shard_back_too(base, photos, model, erase):
    after = erase(erase(model, "p4", photos=[]).model, "p5").model
    assert after.content == train(base, without(photos, "p4", "p5")).content


def test_new_people_and_photos_train_only_their_shards(base, photos, folder, trainings):
    more = people(15)
    updated = train_in_shards(base, more, folder)
    assert len(trainings) == 1
    assert updated.content == train(base, more).content


def test_an_interrupted_training_resumes(base, photos, model, tmp_path, trainings, monkeypatch):
    save = ShardFolder.save

    def dying(self, index, files=()):
        save(self, index, files)
        if len(index.left_out) == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(ShardFolder, "save", dying)
        train(base, photos, ShardFolder(tmp_path))
    trainings.clear()
    assert train(base, photos, ShardFolder(tmp_path)).content == model.content
    assert len(trainings) == 1


def test_a_damaged_shard_is_refused_and_training_mends_it(base, photos, model, folder, erase):
    other = folder.index.shards[folder.index.recipe.shard_of("p4") - 1]
    (folder.path / f"{other.weights_sha256}.shard").write_bytes(b"other bytes")
    index = folder.index
    with pytest.raises(InputError, match="is not the one that was written"):
        erase(model, "p4")
    assert ShardFolder(folder.path).index == index
    assert train(base, photos, folder).content == model.content


def test_two_runs_cannot_undo_each_other(base, photos, model, folder, erase):
    late = ShardFolder(folder.path)
    erase(model, "p4")
    with pytest.raises(InputError, match="Another run has changed"):
        erase_face(model, photos, subjects=["p5"], base=base, shards=late)
    assert ShardFolder(folder.path).index == folder.index


def test_keys_are_carried_through_later_erasures(base, photos, model, folder, erase):
    keyed = erase(model, "p4", rekey=True)
    after, crops = erase(keyed.model, "p5").model, crops_of(photos)
    wanted = migrated(merge(base, folder).embed(crops), keyed.key)
    np.testing.assert_allclose(after.embed(crops), wanted, atol=1e-3 * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subjects": ["nobody"]}, "Unknown subject 'nobody'"),
        ({"base": zoo.untrained(1)}, "base is not the one"),
        ({"model": zoo.untrained(1)}, "not one that the shard folder"),
        ({"base": None}, "needs a subject, and the base"),
        ({"method": "untrain"}, "would leave the person in the shards"),
        ({"method": "exact", "shards": None}, "needs the folder"),
        ({"settings": {"layers": "all"}}, "recipe fixes every setting"),
    ],
)
def test_a_bad_erasure_changes_nothing(base, photos, model, folder, change, message):
    index, given = folder.index, {"model": model, "subjects": ["p4"], "base": base}
    with pytest.raises(InputError, match=message):
        erase_face(photos=photos, **given | {"shards": folder} | change)
    assert ShardFolder(folder.path).index == index


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shards": 4}, "has 3 shards"),
        ({"seed": 1}, "has the seed 0"),
        ({"settings": {"merge_scale": 3}}, "has other settings"),
        ({"shards": 0}, "from 1 to 1024"),
    ],
)
def test_a_folder_keeps_its_recipe(base, photos, folder, change, message):
    with pytest.raises(InputError, match=message):
        train(base, photos, folder, **change)


def test_too_many_shards_for_the_people_are_refused(base, photos):
    with pytest.raises(InputError, match="fewer shards"):
        train(base, photos[:4], shards=1000)


@pytest.mark.slow
def test_the_scale_is_chosen_once_on_reference_people(base, photos):
    strangers = [replace(p, use=Use.REFERENCE) for p in people(40)[len(photos) :]]
    settings, store, bare = {"epochs": 1, "layers": "last"}, Draft(), Draft()
    train(base, photos + strangers, store, settings=settings)
    assert (recipe := store.index.recipe).is_scale_chosen
    train(base, photos[2:], store, settings=settings)
    assert store.index.recipe == recipe
    train(base, photos, bare, settings=settings)
    assert not bare.index.recipe.is_scale_chosen


def test_an_owner_trains_the_shards(base, photos):
    def script(start, own, seed):
        return train_face(start, own, settings={"epochs": 2, "layers": "last"}, seed=seed)

    store, common = Draft(), {"base": base, "subjects": ["p4"]}
    with pytest.raises(WaitingError, match="3 of 3"):
        train(base, photos, store, trainer=lambda *_: None)
    model = train(base, photos, store, trainer=script)
    # Vestige's own training must not stand in for the owner's.
    assert erase_face(model, photos, shards=Draft(Draft(store)), **common).record.rebuild.left_out
    after = erase_face(model, photos, shards=store, trainer=script, **common).model
    assert after.content == train(base, without(photos, "p4"), trainer=script).content


def test_an_owner_cannot_hand_the_old_shard_in_again(base, photos):
    made, store = {}, Draft()

    def script(start, own, seed):
        made[frozenset(p.digest for p in own)] = train_face(start, own, settings={"epochs": 1})
        return made[frozenset(p.digest for p in own)]

    def lazy(start, own, seed):
        return next(model for digests, model in made.items() if own[0].digest in digests)

    model = train(base, photos, store, trainer=script)
    with pytest.raises(InputError, match="held somebody who was erased"):
        erase_face(model, photos, subjects=["p4"], base=base, shards=store, trainer=lazy)
