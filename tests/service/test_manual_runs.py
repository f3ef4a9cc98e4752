"""The manual's commands, as they are printed, on real models in one installation."""

from pathlib import Path

import numpy as np
import pytest
from django.test import override_settings
from onnxruntime.quantization import QuantType, quantize_dynamic

from tests.manual import ROOT, commands_of
from tests.service import sets
from tests.service.steps import photos_of
from vestige.cli.main import main

pytestmark = pytest.mark.thorough

MEMBERS = {f"{41 + number:04}": f"orl-{number:02}" for number in range(1, 17)}
STRANGERS = {f"visitor-{number}": f"orl-{number}" for number in range(21, 41)}
# What these need is not at hand here. The tests in brackets run them with other arguments.
NOT_RUN = (
    *("serve", "worker", "doctor", "restore"),  # Processes of their own (operating, backups).
    *("connect", "site place"),  # Outside systems (connectors, tables, sites).
    *("verify", "countersign"),  # Certificates (signing, month).
    *("model register-generator", "erase concept --model sd15"),  # (generators, concept_commands)
    "deployment add Studio",
    *("model convert", "model release-shards"),  # More people than ORL has (real_shards).
    "evaluate face",  # LFW (training_commands).
)
# At full length these take many minutes. The demo erases and audits a concept at full length.
SHORTER = {
    ("erase", "concept"): ["--method", "uce"],
    ("audit", "concept"): ["--no-probes", "--pictures", "12"],
    ("train", "decoder"): ["--set", "steps=0"],
}


def write_photos(data):
    rows = ["path,person,use"]
    for person, face in (MEMBERS | STRANGERS).items():
        uses = ["train"] * 3 + ["holdout"] * 3 if person in MEMBERS else ["reference"] * 4
        for number, (use, photo) in enumerate(zip(uses, photos_of(face), strict=False)):
            name = f"{person}/{number}.png"
            sets.write(Path("photos"), {name: photo})
            sets.write(data / "faces", {name: photo} if use == "train" else {})
            rows.append(f"photos/{name},{person},{use}")
    Path("people.csv").write_text("\n".join(rows))
    pool = (row for row in rows[1:] if "visitor" in row)
    Path("pool.csv").write_text("\n".join([rows[0], *pool]).replace("reference", "train"))


def train(out, run, data, seed):
    settings = f"--set layers=late --set epochs=2 --seed {seed}"
    assert (
        main(f"train face --people people.csv --from base.onnx --out {out} {settings}".split()) == 0
    )
    sets.write(data / "mlruns" / "1" / run, {"model.onnx": Path(out).read_bytes()})


def run_page(name, data, capsys):
    for _, words in commands_of(ROOT / "docs" / f"{name}.md"):
        if " ".join(words).startswith(NOT_RUN):
            continue
        words += SHORTER.get(tuple(words[:2]), [])
        ended = main([word.replace("/data", str(data)) for word in words])
        # An audit may fail or be inconclusive on so few photos.
        assert ended in ((0, 1, 3) if words[0] == "audit" else (0,)), (words, capsys.readouterr())
        for report in Path().glob("report.html"):
            report.unlink()


def test_each_page_s_commands_work_in_their_order(blank, as_onnx, tmp_path, monkeypatch, capsys):
    (data := tmp_path / "data").mkdir()
    monkeypatch.chdir(data)
    write_photos(data)
    Path("base.onnx").write_bytes(as_onnx.content)
    train("gate.onnx", "december", data, seed=1)
    train("january.onnx", "january", data, seed=2)
    quantize_dynamic(
        "january.onnx",
        "january-int8.onnx",
        op_types_to_quantize=["MatMul", "Gemm"],
        weight_type=QuantType.QInt8,
    )
    sets.write(data / "faces", {"model.bin": bytes(range(256)), "old.zip": b"PK\3\4 of nobody"})
    for name, text in {
        "january.csv": "\n".join(["person", *MEMBERS]),
        "leavers.csv": "person,left_on\n0043,2026-03-05",
        "old.json": f'{{"0043": {np.eye(128)[0].tolist()}}}',
        "records.csv": "person\n0099",
        "requests.csv": "subject,received\n0042,2026-03-05",
    }.items():
        Path(name).write_text(text)

    with override_settings(TRAINING_FOLDERS=[data]):
        pages = ("recognisers", "training", "requests", "generators", "audit")
        for page in (*pages, "integrating", "certificates", "operating"):
            run_page(page, data, capsys)

    made = ("new.onnx", "new.json", "tuned.onnx", "erased", "ledger.jsonl", "monday.zip")
    assert [name for name in made if not Path(name).exists()] == []
