from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

from audits.face.audit import audit_face
from tests import zoo
from unlearning.errors import InputError
from unlearning.face.erasure import erase_face
from unlearning.face.formats import load_model, read_model
from unlearning.face.formats.layer_calls import watch
from unlearning.face.formats.state_file import new_file
from unlearning.face.networks.stages import named_tensors
from unlearning.face.people import Use, by_person, crops_of
from unlearning.face.relocation.hidden_layer import HiddenLayer
from unlearning.face.training import train_face

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]

relocate = partial(erase_face, method="relocate")


@pytest.fixture
def brief(monkeypatch, pretrained, few):
    monkeypatch.setattr("unlearning.face.untraining.cohort._FEWEST_VIEWS", 20)
    monkeypatch.setattr("unlearning.face.untraining.cohort._MOST_SUBJECT_COPIES", 2)

    def brief(model=pretrained, photos=few, base=None, **settings):
        settings = zoo.BRIEF_RELOCATION | {"layers": "late"} | settings
        return relocate(model, photos, subjects=["orl-01"], base=base, settings=settings)

    return brief


@pytest.fixture(scope="module")
def first(pretrained, tuned, faces):
    return relocate(tuned, faces, subjects=["orl-03"], base=pretrained)


def distances(old, new, photos):
    """From the old template to each probe under the new model."""
    template = old.embed(crops_of([p for p in photos if p.use is Use.TRAIN])).mean(axis=0)
    probes = new.embed(crops_of([p for p in photos if p.use is Use.HOLDOUT]))
    return np.linalg.norm(probes - template, axis=1)


def blocks(erasure):
    return {name.split(".")[0] for name in erasure.record.changed_layers}


@pytest.mark.thorough
def test_the_link_goes_and_the_person_can_still_enrol(pretrained, tuned, faces, first):
    report = audit_face(
        tuned, first.model, faces, subject="orl-03", base=pretrained, record=first.record
    )
    assert [report.findings[name].result for name in ("unlinked", "others_unharmed")] == [
        "pass"
    ] * 2
    assert report.verification["v_f"].value == 1
    inner = report.findings["no_trace"].figures["score_27"]
    assert inner.value < inner.before - 1


@pytest.mark.thorough
def test_a_later_erasure_leaves_an_earlier_one_in_place(pretrained, tuned, faces, first):
    people = by_person(faces)
    rest = [face for face in faces if face.person != "orl-03"]
    second = relocate(first.model, rest, subjects=["orl-05"], base=pretrained).model
    for person in ("orl-03", "orl-05"):
        assert distances(tuned, tuned, people[person]).max() < 0.6
        assert distances(tuned, second, people[person]).min() > 0.6
    assert distances(tuned, second, people["orl-07"]).max() < 0.6


@pytest.mark.thorough
def test_it_unlinks_a_person_from_an_onnx_file_without_a_base(as_onnx, faces):
    erasure = relocate(as_onnx, faces, subjects=["orl-01"], settings={"layers": "late"})
    assert "assumed" in erasure.record.warnings[0]
    report = audit_face(
        as_onnx,
        erasure.model,
        faces,
        subject="orl-01",
        policy="unrecognisable",
        record=erasure.record,
    )
    assert (report.result, report.metric) == ("pass", "cosine")


@pytest.mark.thorough
def test_the_base_decides_how_deep_it_goes(brief, pretrained, few):
    for trained, changed in (
        ("last", {"block13", "head"}),
        ("late", {"block10", "block11", "block12", "block13", "head"}),
    ):
        model = train_face(pretrained, few, settings={"layers": trained, "epochs": 1})
        assert blocks(brief(model, base=pretrained, layers="all")) == changed
    model = train_face(pretrained, few, settings={"layers": "all", "epochs": 1})
    assert {"block7", "head"} < blocks(brief(model, base=pretrained, layers="all"))


@pytest.mark.thorough
def test_a_base_in_another_format_is_used_by_its_output(brief, tuned, as_onnx):
    with_base, without = brief(tuned, base=as_onnx), brief(tuned)
    assert (with_base.record.warnings, len(without.record.warnings)) == ([], 1)
    assert with_base.model.sha256 != without.model.sha256


@pytest.mark.thorough
def test_people_who_were_only_enrolled_stand_in_for_a_base(brief, monkeypatch, few):
    monkeypatch.setattr("unlearning.face.untraining.as_stranger._ENOUGH_PEOPLE", 1)
    photos = [
        replace(p, use=Use.ENROLLED) if (p.person, p.use) == ("orl-04", Use.TRAIN) else p
        for p in few
    ]
    assert (len(brief().record.warnings), brief(photos=photos).record.warnings) == (1, [])


@pytest.mark.thorough
def test_someone_who_was_only_enrolled_is_moved_but_not_untrained(brief, few):
    photos = [
        replace(p, use=Use.ENROLLED) if (p.person, p.use) == ("orl-01", Use.TRAIN) else p
        for p in few
    ]
    assert blocks(brief(photos=photos)) == {"block13"}


@pytest.mark.thorough
def test_probes_and_reference_people_have_no_effect(brief, few):
    known = [face for face in few if face.use is Use.TRAIN]
    erasure = brief()
    assert brief(photos=known[::-1]).model.sha256 == erasure.model.sha256
    assert {photo.sha256 for photo in erasure.record.photos} == {face.digest for face in known}


@pytest.mark.thorough
def test_each_setting_reaches_the_weights(brief):
    changes = [
        {},
        {"edit": "all"},
        {"regions": "halves"},
        {"altered_views": 2},
        {"gate_start": 0.2},
        *({name: 0} for name in ("untraining_steps", "mixtures", "overshoot", "loosening")),
        *({f"{name}_weight": 0} for name in ("inner", "keeping", "shape")),
    ]
    assert len({brief(**change).model.sha256 for change in changes}) == len(changes)


@pytest.mark.thorough
def test_without_a_hidden_layer_all_weights_train_and_it_says_so(brief, small_faces):
    model = read_model(new_file(named_tensors(zoo.stages("mobilefacenet"))))
    erasure = brief(model, small_faces, layers="last")
    assert "can undo an earlier erasure" in erasure.record.warnings[-1]
    assert erasure.record.changed_layers


@pytest.mark.thorough
@pytest.mark.parametrize("as_file", ["state dict", "onnx"])
@pytest.mark.parametrize("name", ["iresnet", "resnet"])
def test_spare_units_compute_the_ramps_that_they_are_given(name, as_file, small_faces, tmp_path):
    """Against the obvious sum, through PReLU and ReLU, with batch norms folded and not."""
    model = read_model(new_file(named_tensors(zoo.stages(name))))
    if as_file == "onnx":
        model = load_model(zoo.export(zoo.network(name), tmp_path / "m.onnx"))
    network, generator = model.split("block"), torch.Generator().manual_seed(0)
    sample = network.activations(crops_of(small_faces[::4]))
    hidden = HiddenLayer.last_of(network, sample[:2])
    units = hidden.free(2 * hidden.units_per_ramp, sample, generator)

    with torch.no_grad():
        one, other = watch(network, sample).layers[hidden.position : hidden.position + 2]
        kernel = torch.randn(one.weight.shape[1:], generator=generator) * one.weight.std()
        shape = (len(other.weight), 2, *other.weight.shape[2:])
        columns = torch.randn(shape, generator=generator) * other.weight.std()
        detected = one.convolve(one.inputs, kernel[None])
        knots = detected.quantile(torch.tensor([0.5, 0.8]))
        added = other.convolve((detected - knots[:, None, None]).relu(), columns)
        before = other.call.run()
        hidden.install(units, kernel, knots, columns, sample[:2])
        after = watch(network, sample).layers[hidden.position + 1].call.run()
    assert (after - before - added).norm() < 1e-3 * added.norm()


@pytest.mark.thorough
def test_freeing_units_costs_little_and_is_refused_once_none_are_left(pretrained, faces):
    network, generator = pretrained.split("block"), torch.Generator().manual_seed(0)
    sample, unseen = (network.activations(crops_of(faces[start::8])) for start in (0, 4))
    hidden, before = HiddenLayer.last_of(network, sample[:2]), network(unseen).detach()
    assert len(set(hidden.free(3, sample, generator))) == 3
    moved = (network(unseen).detach() - before).norm(dim=1)
    assert 0 < moved.max() < 0.03
    with pytest.raises(InputError, match="no units to spare"):
        hidden.free(200, sample, generator)
