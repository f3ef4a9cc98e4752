"""What holds for every method, on a state dict that really was trained on these people."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from audits.face.audit import audit_face
from tests import zoo
from unlearning.devices import Device
from unlearning.errors import DivergedError, InputError
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model, split
from unlearning.face.methods import METHODS
from unlearning.face.people import Use, crops_of
from unlearning.face.training import train_face
from unlearning.methods import FACE_METHODS

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
TRAINED = [method for method in METHODS if method != "none"]
EDITS = [method for method in TRAINED if method != "retrain"]
BRIEF = {"relocate": zoo.BRIEF_RELOCATION, "untrain": {"untraining_steps": 2}}


@pytest.fixture(autouse=True)
def few_views(monkeypatch):
    monkeypatch.setattr("unlearning.face.methods.cone_erasure._SUBJECT_VIEWS", 16)
    monkeypatch.setattr("unlearning.face.methods.cone_erasure._RETAINED_VIEWS", 6)
    monkeypatch.setattr("unlearning.face.untraining.cohort._FEWEST_VIEWS", 40)
    monkeypatch.setattr("unlearning.face.untraining.cohort._MOST_SUBJECT_COPIES", 2)
    monkeypatch.setattr("unlearning.face.surrogates._STEPS", 3)


@pytest.fixture
def erase(small_trained, small_faces):
    def erase(
        method,
        subjects=("orl-02",),
        *,
        model=small_trained,
        photos=small_faces,
        settings=(),
        **options,
    ):
        settings = BRIEF.get(method, {"epochs": 2}) | dict(settings)
        return erase_face(
            model, photos, subjects=subjects, method=method, settings=settings, **options
        )

    return erase


def test_every_method_has_settings():
    assert METHODS.keys() == set(FACE_METHODS.names) - {"exact"}


@pytest.mark.thorough
@pytest.mark.parametrize("method", EDITS)
def test_two_go_at_once_with_their_classifier_rows(erase, small_trained, small_faces, method):
    lone = next(photo for photo in small_faces if photo.person == "orl-05")
    photos = [photo for photo in small_faces if photo.person != "orl-05"] + [lone]
    erasure = erase(method, ["orl-05", "orl-02"], photos=photos, settings={"layers": "late"})
    assert erasure.record.removed_classifier_rows == [1, 4]
    assert torch.equal(erasure.model.classifier, small_trained.classifier[[0, 2, 3, 5]])
    assert ("fewer than 3" in erasure.record.warnings[0]) == FACE_METHODS[method].blocks
    changed = {name.split(".")[0] for name in erasure.record.changed_layers}
    norms = set() if method in BRIEF else {"bn2", "features"}
    assert changed == {"layer4", "fc", "classifier", *norms}


@pytest.mark.thorough
@pytest.mark.parametrize("method", EDITS)
def test_the_whole_of_an_onnx_network_can_train(erase, method, tmp_path):
    model = load_model(zoo.export(zoo.network("iresnet"), tmp_path / "m.onnx"))
    first = next(name for name, tensor in model.tensors().items() if tensor.shape == (8, 3, 3, 3))
    whole = {"spared_share": 0} if method in BRIEF else {"layers": "all"}
    assert first in erase(method, model=model, settings=whole).record.changed_layers
    assert first not in erase(method, model=model).record.changed_layers


@pytest.mark.thorough
@pytest.mark.parametrize("method", TRAINED)
def test_the_seed_decides_the_result(erase, method):
    small = {} if method == "untrain" else {"batch_size": 2}
    first, again, other = (
        erase(method, seed=seed, settings=small).model.sha256 for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("method", TRAINED)
def test_a_run_can_be_cancelled_from_its_progress(erase, small_trained, small_faces, method):
    seen, before = [], small_trained.embed(crops_of(small_faces[:2]))

    def cancel(stage, done):
        seen.append(done)
        if stage in ("Untraining", "Erasing", "Training"):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        erase(method, progress=cancel)
    assert 0 < seen[-1] < 1
    assert np.array_equal(small_trained.embed(crops_of(small_faces[:2])), before)


@pytest.mark.parametrize("method", TRAINED)
def test_divergence_is_an_error(erase, method):
    with pytest.raises(DivergedError, match="learning rate"):
        erase(method, settings={"learning_rate": 1e30, "layers": "late"})


@pytest.mark.thorough
@pytest.mark.parametrize("method", ["fuse", "boundary-shrink", "retrain"])
def test_mixed_precision_trains_but_writes_float32(erase, monkeypatch, method):
    plain = erase(method).model
    monkeypatch.setattr(split, "best_device", lambda: Device("cpu", torch.bfloat16))
    mixed = erase(method).model
    assert mixed.sha256 != plain.sha256
    assert {tensor.dtype for tensor in mixed.tensors().values()} == {torch.float32, torch.int64}


def test_someone_who_was_only_enrolled_loses_nobodys_row(erase, small_faces):
    photos = [replace(p, use=Use.ENROLLED) if p.person == "orl-02" else p for p in small_faces]
    record = erase("disperse", photos=photos).record
    assert (record.removed_classifier_rows, "No classifier row" in record.warnings[0]) == ([], True)


def test_a_person_with_two_rows_loses_both(erase, small_trained):
    doubled = small_trained.with_classifier(small_trained.classifier[[0, 1, 2, 3, 4, 5, 1]])
    assert erase("fine-tuning", model=doubled).record.removed_classifier_rows == [1, 6]


@pytest.mark.thorough
def test_retraining_gives_the_model_that_never_saw_them(erase, small_faces, pretrained, few):
    settings = {"epochs": 2, "batch_size": 8, "loss": "cosface"}

    def without(photos):
        return [photo for photo in photos if photo.person != "orl-02"]

    from_scratch = train_face(
        zoo.untrained(7),
        without(small_faces),
        settings=settings | {"keep_classifier": True},
        fresh=True,
        seed=7,
    )
    retrained = erase("retrain", settings=settings, seed=7).model
    assert (retrained.sha256, len(retrained.classifier)) == (from_scratch.sha256, 5)

    settings |= {"layers": "last"}
    tuned, never_saw = (train_face(pretrained, p, settings=settings) for p in (few, without(few)))
    retrained = erase("retrain", model=tuned, photos=few, base=pretrained, settings=settings).model
    assert retrained.sha256 == never_saw.sha256 != tuned.sha256


def test_retraining_needs_a_start_that_never_saw_them(erase, pretrained, as_onnx, few):
    for base, cause in ((None, "Name the base"), (pretrained, "itself"), (as_onnx, "same format")):
        with pytest.raises(InputError, match=cause):
            erase("retrain", model=pretrained, photos=few, base=base)


@pytest.mark.thorough
def test_after_disperse_even_a_new_enrolment_fails(monkeypatch, pretrained, faces):
    monkeypatch.undo()
    photos = faces[:100]
    erasure = erase_face(pretrained, photos, subjects=["orl-01"], method="disperse")
    rates = audit_face(pretrained, erasure.model, photos, subject="orl-01").verification
    assert rates["v_f"].value <= 0.2 < rates["v_f"].before == rates["v_r"].value == 1
