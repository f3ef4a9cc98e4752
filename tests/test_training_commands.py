"""Training, LFW's protocol and the paper's, on ORL laid out as LFW is."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from audits.face.pairs import fold_accuracies
from benchmarks import paper_protocol
from tests.support import faceless_photo, opened
from unlearning.face.formats import load_model
from unlearning.face.orl import orl_photos
from vestige.cli.main import main

pytestmark = pytest.mark.slow

BRIEF = "--set epochs=1 --set batch_size=16"
EVALUATE = "evaluate face --model dlib.dat --photos faces --pairs pairs.txt"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, pretrained):
    monkeypatch.chdir(tmp_path)
    for number, photo in enumerate(orl_photos()[:60]):
        if number % 10 < 6:
            (folder := Path("faces", photo.person)).mkdir(parents=True, exist_ok=True)
            opened(photo.content).save(folder / f"{photo.person}_{number % 10 + 1:04}.jpg")
    Path("faces/orl-01/.DS_Store").write_text("stray")
    Path("dlib.dat").write_bytes(pretrained.content)
    lines = ["3\t2"]
    for a, b in (("orl-01", "orl-02"), ("orl-03", "orl-04"), ("orl-05", "orl-06")):
        lines += [f"{a}\t1\t2", f"{b}\t3\t4", f"{a}\t1\t{b}\t1", f"{a}\t5\t{b}\t6"]
    Path("pairs.txt").write_text("\n".join(lines))
    return lambda command: (main(command.split()), *capsys.readouterr())


@pytest.mark.thorough
def test_training_from_a_folder_names_or_skips_a_faceless_photo(run):
    command = f"train face --photos faces --architecture mobilefacenet --out new.pt {BRIEF}"
    Path("faces/orl-02/wall.png").write_bytes(faceless_photo())
    status, _, errors = run(command)
    assert (status, "wall.png: No face" in errors, Path("new.pt").exists()) == (2, True, False)

    status, _, errors = run(f"{command} --skip-unusable --set loss=cosface --set keep_classifier=1")
    assert (status, "Passed over: faces/orl-02/wall.png" in errors) == (0, True)
    assert torch.load("new.pt")["classifier.weight"].shape == (6, 512)


@pytest.mark.thorough
def test_training_starts_from_microsofts_resnet(run):
    hub = pytest.importorskip("huggingface_hub")
    try:
        start = safetensors.torch.load_file(
            hub.hf_hub_download("microsoft/resnet-50", "model.safetensors")
        )
    except OSError:
        pytest.skip("the model hub cannot be reached")
    assert (
        run(f"train face --photos faces --from microsoft/resnet-50 --out r.safetensors {BRIEF}")[0]
        == 0
    )
    trained = load_model(Path("r.safetensors"))
    assert (trained.dimension, trained.classifier) == (512, None)
    old, new = (
        start["resnet.encoder.stages.2.layers.4.layer.1.convolution.weight"],
        trained.tensors()["layer3.4.conv2.weight"],
    )
    assert 0 < (new - old).norm() < 0.2 * old.norm()


def test_a_run_that_diverges_writes_nothing(run):
    status, _, errors = run(
        "train face --photos faces --from dlib.dat --out new.dat "
        "--set layers=last --set learning_rate=1e30"
    )
    assert (status, "diverged" in errors, list(Path().glob("new.dat*"))) == (1, True, [])


def test_pairs_are_scored_and_the_cache_gives_the_same(run, monkeypatch):
    status, printed, _ = run(f"{EVALUATE} --json --cache crops")
    assert (status, json.loads(printed)) == (
        0,
        {"accuracy": 1, "standard_error": 0, "pairs": 12, "folds": 3},
    )

    monkeypatch.setattr(
        "unlearning.face.alignment.DlibAligner.faces", lambda *_: pytest.fail("aligned again")
    )
    assert run(f"{EVALUATE} --json --cache crops")[1] == printed
    Path("people.csv").write_text("path,person,use\nx.jpg,orl-01,train\ny.jpg,orl-03,reference")
    assert "on 9 pairs" in run(f"{EVALUATE} --people people.csv --cache crops")[1]


def test_a_missed_face_drops_no_pair(run):
    Path("faces/orl-01/orl-01_0002.jpg").write_bytes(faceless_photo())
    measured = json.loads(run(f"{EVALUATE} --json")[1])
    assert (measured["pairs"], measured["accuracy"] < 1) == (12, True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("3\t2", "3\t9", "promises"),
        ("3\t2", "name", "does not begin"),
        ("\t3\t4", "\tx\t4", "line 3"),
        ("\t3\t4", "\t3\t9", "does not exist"),
    ],
)
def test_a_bad_list_of_pairs_is_refused(run, old, new, cause):
    Path("pairs.txt").write_text(Path("pairs.txt").read_text().replace(old, new, 1))
    status, _, errors = run(EVALUATE)
    assert (status, cause in errors) == (2, True)


def test_each_fold_is_judged_at_the_others_best_threshold():
    random = np.random.default_rng(0)
    same, folds = random.random(200) < 0.5, np.arange(200) % 4
    likeness = random.normal(size=200) + same
    for fold, accuracy in enumerate(fold_accuracies(likeness, same, folds)):
        rest = folds != fold
        ordered = np.sort(likeness[rest])
        best = max(
            (ordered[1:] + ordered[:-1]) / 2,
            key=lambda t: np.mean((likeness[rest] > t) == same[rest]),
        )
        assert accuracy == np.mean((likeness[~rest] > best) == same[~rest])


@pytest.mark.thorough
def test_the_papers_protocol_runs_on_a_folder(run, capsys):
    arguments = "faces work --dataset d-lord --epochs 1 --subjects 1 --method gradient-ascent"
    paper_protocol.main(arguments.split())
    header, _, original, erased = (
        line.split(" | ") for line in capsys.readouterr().out.splitlines()[-4:]
    )
    assert (header[1:4], original[0], erased[0]) == (
        ["V_r", "V_f", "V_uc"],
        "| original",
        "| gradient-ascent",
    )
    # Of six people, the paper's share leaves two unseen.
    assert len(load_model(Path("work/resnet50.safetensors")).classifier) == 4
