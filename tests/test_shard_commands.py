"""Training, erasing and auditing in shards, by command."""

import json
from pathlib import Path

import pytest
from PIL import Image

from tests.support import saved
from vestige.cli.main import main

pytestmark = pytest.mark.slow

QUICK = "--set epochs=1 --set layers=last --set learning_rate=0.002"
TRAIN = f"train face --from base.onnx --aligned --shards 3 {QUICK} --set merge_scale=2"
FILES = "--base base.onnx --shard-folder shards --subject orl-03 --aligned"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, as_onnx, faces):
    monkeypatch.chdir(tmp_path)
    Path("base.onnx").write_bytes(as_onnx.content)
    rows = ["path,person,use"]
    for number, face in enumerate(faces[:118]):
        if number % 10 not in (2, 3, 4):
            Path(f"{number}.png").write_bytes(saved(Image.fromarray(face.crop)))
            rows.append(f"{number}.png,{face.person},{face.use}")
    Path("people.csv").write_text("\n".join(rows))
    Path("rest.csv").write_text("\n".join(row for row in rows if "orl-03" not in row))
    return lambda command: (main(command.split()), *capsys.readouterr())


def test_erasing_gives_what_training_without_them_gives_and_passes(run):
    assert run(f"{TRAIN} --people people.csv --shard-folder shards --out old.onnx")[0] == 0
    assert run(f"{TRAIN} --people rest.csv --shard-folder again --out wanted.onnx")[0] == 0
    wanted, erase = Path("wanted.onnx").read_bytes(), f"erase face --model old.onnx {FILES}"

    status, _, warned = run(f"{erase} --out bare.onnx")
    assert (status, "left out" in warned) == (0, True)
    assert Path("bare.onnx").read_bytes() != wanted
    assert run(f"{erase} --people people.csv --method exact --out new.onnx")[0] == 0
    assert Path("new.onnx").read_bytes() == wanted
    update = "train face --from base.onnx --aligned --people people.csv --shard-folder shards"
    assert "passed over: 1" in run(f"{update} --out later.onnx")[2]
    assert Path("later.onnx").read_bytes() == wanted

    audit = f"audit face --before old.onnx {FILES} --people people.csv --policy exact"
    status, printed, _ = run(f"{audit} --after new.onnx --json")
    assert (status, json.loads(printed)["findings"]["exact"]["result"]) == (0, "pass")
    status, printed, _ = run(f"{audit} --after bare.onnx")
    assert (status, "not what its shards merge" in " ".join(printed.split())) == (1, True)


@pytest.mark.thorough
def test_an_owner_trains_the_lists_and_hands_the_files_in(run):
    def train_the_lists():
        waiting = [p for p in Path("lists").glob("*.csv") if not p.with_suffix(".onnx").exists()]
        for path in waiting:
            own = f"train face --from base.onnx --aligned {QUICK} --people {path}"
            assert run(f"{own} --out {path.with_suffix('.onnx')}")[0] == 0
        return [path.read_text() for path in waiting]

    train = f"{TRAIN} --people people.csv --shard-folder shards --lists lists"
    status, _, said = run(f"{train} --out old.onnx")
    assert (status, "3 of 3 shards" in said, Path("old.onnx").exists()) == (2, True, False)
    assert sum("orl-03" in text for text in train_the_lists()) == 1
    assert run(f"{train} --out old.onnx")[0] == 0

    erase = f"erase face --model old.onnx {FILES} --people people.csv --lists lists"
    assert "left out" in run(f"{erase} --out without.onnx")[2]
    assert ["orl-03" in text for text in train_the_lists()] == [False]
    assert run(f"{train} --out new.onnx")[0] == 0
    assert len({Path(f"{n}.onnx").read_bytes() for n in ("old", "without", "new")}) == 3


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{TRAIN} --people people.csv --out m.onnx", "needs --shard-folder"),
        (f"{TRAIN} --people people.csv --shard-folder s --out s/m.onnx", "must lie outside"),
        (f"{TRAIN} --people people.csv --shard-folder . --out ../m.onnx", "but other files"),
        (f"{TRAIN} --people people.csv --shard-folder people.csv --out m.onnx", "is a file"),
        (
            "train face --architecture mobilefacenet --people people.csv --shards 2 "
            "--shard-folder s --out m.safetensors",
            "already tells faces apart",
        ),
        (f"erase face --model base.onnx {FILES} --out m.onnx", "holds no shards"),
        ("erase face --model base.onnx --subject a --out m.onnx", "needs --people"),
    ],
)
def test_mistakes_are_named(run, command, message):
    status, _, said = run(command)
    assert (status, message in said) == (2, True), said
