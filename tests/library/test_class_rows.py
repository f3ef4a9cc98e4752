"""A classifier's row is taken as somebody's only on evidence."""

from dataclasses import replace

import pytest
import torch
from torch.nn import functional

from tests import zoo
from unlearning.face.erasure import erase_face
from unlearning.face.formats import read_model
from unlearning.face.methods.base import Task
from unlearning.face.methods.class_rows import match_rows
from unlearning.face.methods.classification import Classification
from unlearning.face.people import Use, by_person
from unlearning.methods import FACE_METHODS
from unlearning.progress import silent

NONE_FOUND, OTHER_FILES = "No classifier row", "other shares or checkpoints may still hold"


@pytest.fixture
def saved(small_trained):
    """One GPU's checkpoint, as arcface_torch saves it. orl-01 is class 0."""

    def saved(classes, **extras):
        backbone = dict(small_trained.tensors())
        rows = backbone.pop("classifier.weight")[classes]
        tree = {
            "epoch": 20,
            "global_step": 40,
            "state_dict_backbone": backbone,
            "state_dict_softmax_fc": {"weight": rows},
            "state_optimizer": {"state": {0: {"momentum_buffer": rows}}},
            "state_lr_scheduler": {"base_lrs": [0.1, 0.1], "last_epoch": 40},
        }
        return read_model(zoo.checkpoint(tree | extras))

    return saved


@pytest.fixture
def erase(small_faces):
    def erase(model, *subjects, use=Use.TRAIN, method="gradient-ascent"):
        photos = [
            replace(photo, use=use) if photo.person in subjects else photo
            for photo in small_faces
            if photo.use is Use.TRAIN
        ]
        settings = {} if method == "none" else {"epochs": 1}
        return erase_face(model, photos, subjects=subjects, method=method, settings=settings)

    return erase


def warns(erasure, words):
    return any(words in warning for warning in erasure.record.warnings)


@pytest.mark.parametrize("use", [Use.TRAIN, Use.UNKNOWN])
@pytest.mark.parametrize("classes", [[3, 4, 5], [0, 2, 3, 4, 5], [3]])
def test_a_subject_with_no_row_in_the_file_costs_nobody_theirs(saved, erase, classes, use):
    erasure = erase(model := saved(classes), "orl-02", use=use)
    assert erasure.record.removed_classifier_rows == []
    assert torch.equal(erasure.model.classifier, model.classifier)
    assert warns(erasure, NONE_FOUND)
    assert warns(erasure, OTHER_FILES)


def test_nor_when_the_rows_are_of_people_who_are_not_listed(saved, small_faces):
    photos = [photo for photo in small_faces if photo.person <= "orl-03"]
    photos = [replace(photo, use=Use.UNKNOWN) for photo in photos]
    for subject in ("orl-01", "orl-02", "orl-03"):
        erasure = erase_face(
            saved([3, 4, 5]),
            photos,
            subjects=[subject],
            method="gradient-ascent",
            settings={"epochs": 1},
        )
        assert erasure.record.removed_classifier_rows == []


@pytest.mark.parametrize(("classes", "rows"), [([3, 4, 5], [1]), ([4], [0]), ([4, 0, 4], [0, 2])])
def test_the_share_that_holds_their_rows_loses_them(saved, erase, classes, rows):
    erasure = erase(saved(classes), "orl-05", method="none")
    assert erasure.record.removed_classifier_rows == rows
    assert not warns(erasure, NONE_FOUND)
    assert warns(erasure, OTHER_FILES)


def test_of_two_subjects_one_may_lie_in_another_share(saved, erase):
    erasure = erase(saved([3, 4, 5]), "orl-02", "orl-05")
    assert erasure.record.removed_classifier_rows == [1]
    assert warns(erasure, NONE_FOUND)


def test_a_row_that_belies_a_declaration_is_kept_and_named(saved, erase):
    erasure = erase(saved([3, 4, 5]), "orl-06", use=Use.ENROLLED, method="none")
    assert erasure.record.removed_classifier_rows == []
    assert warns(erasure, "were kept: 2,")


def test_retraining_warns_of_the_other_shares_too(saved, erase):
    assert warns(erase(saved([3, 4, 5]), "orl-02", method="retrain"), OTHER_FILES)


def test_a_baseline_gives_each_person_one_class_of_their_own(saved, small_faces):
    model, people = saved([3, 3, 4, 5]), by_person(small_faces)
    task = Task(model, ["orl-02", "orl-04"], people, 0, silent)
    run = Classification(task, FACE_METHODS["fine-tuning"].parse({}))
    assert sorted(run.label_of.values()) == list(range(len(run.classes))) == list(range(6))
    assert [run.label_of[f"orl-0{n}"] for n in (4, 5, 6)] == [0, 1, 2]


def test_two_shares_in_one_file_are_not_taken_for_one(saved, small_trained):
    first, second = small_trained.classifier.split(3)
    model = saved([], state_dict_softmax_fc={"weight_0": first, "weight_1": second})
    assert "weight_1 belongs to neither" in model.obstacle


def test_the_names_of_all_classes_bar_erasure_from_a_share(saved):
    assert "may name the person" in saved([3, 4, 5], names=list("abcdef")).obstacle


class Crowd:
    """Twenty people's photos, each at a given cosine to their row, among 5,000 rows."""

    def __init__(self, cosine):
        self._generator = torch.Generator().manual_seed(0)
        self.rows = functional.normalize(torch.randn(5000, 512, generator=self._generator))
        self.faces = {str(row): self.near(self.rows[row], cosine, 4) for row in range(20)}

    def near(self, axis, cosine, count):
        aside = torch.randn(count, len(axis), generator=self._generator)
        aside = functional.normalize(aside - (aside @ axis)[:, None] * axis)
        return cosine * axis + (1 - cosine**2) ** 0.5 * aside

    def rows_of(self, person, share=slice(None)):
        prototypes = {name: faces.mean(dim=0) for name, faces in self.faces.items()}
        found = match_rows(
            self.rows[share], prototypes, self.faces.get, [person], compared=list(self.faces)
        )
        return found[person].own, found[person].doubtful


@pytest.mark.parametrize("cosine", [0.25, 0.7])
def test_rows_are_found_however_tightly_the_loss_drew_its_classes(cosine):
    crowd = Crowd(cosine)
    for row in range(20):
        assert crowd.rows_of(str(row))[0] == [row]
        assert crowd.rows_of(str(row), slice(2500, None))[0] == []


@pytest.mark.parametrize("share", [slice(None), slice(2500, None)])
def test_a_look_alikes_row_is_only_doubtful(share):
    crowd = Crowd(0.7)
    crowd.faces["stranger"] = crowd.near(crowd.rows[3000], 0.4, 4)
    assert crowd.rows_of("stranger", share) == ([], [3000 - (share.start or 0)])


def test_a_sub_centre_for_one_of_their_photos_is_theirs():
    crowd = Crowd(0.7)
    crowd.faces["0"][:1] = crowd.near(crowd.rows[3000], 0.65, 1)
    assert crowd.rows_of("0") == ([0, 3000], [])


def test_a_misfiled_photo_does_not_take_its_owners_row():
    crowd = Crowd(0.7)
    crowd.faces["0"][0] = crowd.faces["1"][0]
    assert crowd.rows_of("0") == ([0], [1])
