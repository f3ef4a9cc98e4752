"""FUSE, and what every erasure checks."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.spatial.distance import pdist

from audits.face.audit import audit_face
from unlearning.errors import DivergedError, InputError
from unlearning.face.erasure import erase_face
from unlearning.face.indexing import person_entries
from unlearning.face.people import Use, by_person, crops_of
from unlearning.methods import FACE_METHODS
from vectorstore.faiss_store import FaissStore

pytestmark = pytest.mark.thorough

BRIEF = {"steps": 3}
fuse = partial(erase_face, method="fuse")


@pytest.fixture(scope="module")
def brief(pretrained, few):
    return fuse(pretrained, few, subjects=["orl-01"], settings=BRIEF)


def test_fine_tuning_draws_the_members_own_photos_together(pretrained, tuned, faces):
    members = by_person(face for face in faces if face.use is Use.TRAIN).values()
    spreads = [[pdist(m.embed(crops_of(p))).mean() for m in (pretrained, tuned)] for p in members]
    assert sum(after < before for before, after in spreads) >= 17


def test_probes_and_reference_people_have_no_effect(pretrained, few, brief):
    known = [face for face in few if face.use is Use.TRAIN]
    again = fuse(pretrained, known[::-1], subjects=["orl-01"], settings=BRIEF)
    assert again.model.sha256 == brief.model.sha256 != pretrained.sha256
    assert {photo.sha256 for photo in brief.record.photos} == {face.digest for face in known}
    assert {name.split(".")[0] for name in brief.record.changed_layers} == {"block13", "head"}


@pytest.mark.parametrize(
    "setting",
    [
        {"regions": "features"},
        {"layers": "late"},
        {"context_dropout": 0},
        {"augment": False},
        {"blend_share": 0},
        {"span_weight": 0},
        {"min_repulsion_degrees": 0, "repulsion_factor": 1},
        {"neighbours": 1},
        *({f"{term}_weight": 0} for term in ("repulsion", "preservation", "global", "surrogate")),
    ],
    ids=str,
)
def test_each_part_of_the_method_reaches_the_weights(pretrained, few, brief, setting):
    other = fuse(pretrained, few, subjects=["orl-01"], settings=BRIEF | setting)
    assert other.model.sha256 not in (brief.model.sha256, pretrained.sha256)


def test_region_vectors_come_from_the_store(pretrained, few, brief):
    known = by_person(face for face in few if face.use is Use.TRAIN)
    entries = [entry for theirs in known.values() for entry in person_entries(pretrained, theirs)]
    store = FaissStore()

    def erased():
        return fuse(pretrained, few, subjects=["orl-01"], settings=BRIEF, vectors=(store, "c"))

    store.put("c", entries)
    assert erased().model.sha256 == brief.model.sha256
    store.put("c", [replace(e, vector=-e.vector) for e in entries if e.kind == "region-upper"])
    assert erased().model.sha256 != brief.model.sha256


def test_two_people_go_at_once_even_with_one_photo_of_one(pretrained, few):
    lone = next(face for face in few if face.person == "orl-02")
    photos = [face for face in few if face.person != "orl-02"] + [lone]
    erasure = fuse(pretrained, photos, subjects=["orl-01", "orl-02"], settings={"steps": 250})
    assert "fewer than 3" in erasure.record.warnings[0]
    for person, theirs in by_person(face for face in photos if face.use is Use.TRAIN).items():
        template = pretrained.embed(crops_of(theirs)).mean(axis=0)
        near = np.linalg.norm(erasure.model.embed(crops_of(theirs)) - template, axis=1) <= 0.6
        assert set(near) == {person not in ("orl-01", "orl-02")}


def test_the_papers_preset_uses_its_three_losses_for_twenty_epochs(pretrained, few):
    paper = FACE_METHODS["fuse"].parse({"preset": "paper"})
    assert (paper.repulsion_weight, paper.preservation_weight, paper.global_weight) == (1, 1, 0.1)
    assert (paper.anchor_weight, paper.radius_weight, paper.blend_share) == (0, 0, 0)
    assert (paper.layers, paper.optimiser, paper.rate, paper.epochs) == ("all", "sgd", 1e-4, 20)

    assert FACE_METHODS["fuse"].parse({"preset": "paper", "steps": 5}).epochs is None

    stages = []
    settings = {"preset": "paper", "layers": "last", "batch_size": 8}
    fuse(
        pretrained,
        few,
        subjects=["orl-01"],
        settings=settings,
        progress=lambda stage, _: stages.append(stage),
    )
    # Fifteen retained photos make two batches.
    assert stages.count("Erasing") == 20 * 2


def test_fuse_unlinks_a_person_from_an_onnx_file_by_cosine(as_onnx, faces):
    erasure = fuse(as_onnx, faces, subjects=["orl-01"])
    report = audit_face(
        as_onnx,
        erasure.model,
        faces,
        subject="orl-01",
        policy="unrecognisable",
        record=erasure.record,
    )
    assert (report.result, report.metric) == ("pass", "cosine")


def test_divergence_is_an_error(pretrained, few):
    with pytest.raises(DivergedError, match="learning rate"):
        fuse(pretrained, few, subjects=["orl-01"], settings={"learning_rate": 1e30})


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"subjects": ["nobody"]}, "Unknown subject"),
        ({"subjects": ["orl-21"]}, "only holdout or reference"),
        ({"subjects": ["orl-01", "orl-02", "orl-03"]}, "at least 2 other people"),
        ({"subjects": ["orl-01"], "method": "magic"}, "Unknown method"),
        ({"subjects": ["orl-01"], "settings": {"step": 1}}, "step: Extra"),
    ],
)
def test_bad_arguments_are_refused(pretrained, few, arguments, cause):
    with pytest.raises(InputError, match=cause):
        erase_face(pretrained, few, **arguments)


@pytest.mark.parametrize("rekey", [False, True])
def test_an_erasure_that_would_do_nothing_is_an_error(pretrained, few, rekey):
    enrolled = [replace(p, use=Use.ENROLLED) if p.person == "orl-01" else p for p in few]
    with pytest.raises(InputError, match="all marked enrolled, so untrain"):
        erase_face(pretrained, enrolled, subjects=["orl-02", "orl-01"], rekey=rekey)
    with pytest.raises(InputError, match="fuse changed nothing"):
        fuse(pretrained, few, subjects=["orl-01"], settings={"steps": 0}, rekey=rekey)
