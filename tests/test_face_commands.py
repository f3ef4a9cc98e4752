"""`vestige erase face` and `vestige audit face`, on files alone."""

import json
import re
from pathlib import Path

import onnx
import pytest
from PIL import Image

from tests.support import faceless_photo
from unlearning.face.formats import load_model
from unlearning.face.orl import orl_photos
from vestige.cli.main import main

pytestmark = pytest.mark.slow

ERASE = "erase face --model model.dat --people people.csv --subject orl-03 --out out/new.dat"
AUDIT = "audit face --before model.dat --people people.csv --subject orl-03"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, pretrained):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VESTIGE_HOME", str(tmp_path / "home"))
    Path("model.dat").write_bytes(pretrained.content)
    rows = ["path,person,use"]
    for number, photo in enumerate(orl_photos()):
        Path(f"{number}.pgm").write_bytes(photo.content)
        rows.append(f"{number}.pgm,{photo.person},{photo.use}")
    Path("people.csv").write_text("\n".join(rows))

    def run(command):
        status = main(command.split())
        assert not Path("home").exists()
        return status, *capsys.readouterr()

    return run


def test_only_other_peoples_bad_photos_can_be_passed_over(run):
    Path("wall.png").write_bytes(faceless_photo())
    header, *rows = Path("people.csv").read_text().splitlines()
    rows = [row for row in rows if row.endswith("train")][:25]
    quickly = f"{ERASE} --method none"
    for person, flag, status, said in (
        ("orl-02", "", 2, "--skip-unusable"),
        ("orl-03", "--skip-unusable", 2, "wall.png: No face"),
        ("orl-02", "--skip-unusable", 0, "Passed over: Line 2, wall.png"),
    ):
        Path("people.csv").write_text("\n".join([header, f"wall.png,{person},train", *rows]))
        ended, _, errors = run(f"{quickly} {flag}")
        assert (ended, said in errors) == (status, True), errors


@pytest.mark.thorough
def test_by_default_it_untrains_and_audits_for_that(run):
    Path("people.csv").write_text("\n".join(Path("people.csv").read_text().splitlines()[:41]))
    status, _, warned = run(f"{ERASE} --set untraining_steps=1")
    record = json.loads(Path("out/new.dat.erasure.json").read_text())
    assert (status, record["method"], "a detector" in warned) == (0, "untrain", False)
    assert json.loads(run(f"{AUDIT} --after out/new.dat --json")[1])["policy"] == "forgotten"


@pytest.mark.thorough
def test_erase_then_audit(run):
    status, printed, warned = run(f"{ERASE} --method relocate")
    assert (status, "Wrote out/new.dat" in printed, "a detector" in warned) == (0, True, True)

    status, printed, _ = run(f"{AUDIT} --after out/new.dat --json")
    report = json.loads(printed)
    results = {name: finding["result"] for name, finding in report["findings"].items()}
    assert (results["unlinked"], results["others_unharmed"]) == ("pass", "pass")
    # This model never saw ORL, so no trace could show before.
    assert results["no_trace"] != "pass"
    assert results.pop("no_imprint") == "fail"
    assert status == (1 if "fail" in results.values() else 3)
    assert report["probe_independence"] == "checked"

    Path("out/new.dat.erasure.json").unlink()
    status, printed, _ = run(f"{AUDIT} --after out/new.dat --policy unrecognisable --html r.html")
    assert status == 0
    assert all(part in printed for part in ("only declared", "V_f", "V_uc", "no decoder"))
    page = Path("r.html").read_text()
    assert page.count("data:image/svg+xml") == 7
    assert not re.search(r'(src|href)="(?!data:|#)', page)


@pytest.mark.thorough
def test_a_new_key_is_written_once_and_never_replaced(run):
    Path("people.csv").write_text("\n".join(Path("people.csv").read_text().splitlines()[:41]))
    assert run(f"{ERASE} --method none --rekey key.npy")[0] == 0
    key = Path("key.npy").read_bytes()
    assert run(f"{ERASE} --method none --rekey key.npy")[0] == 2
    assert Path("key.npy").read_bytes() == key
    audit = f"{AUDIT} --after out/new.dat --policy forgotten --json"
    assert run(audit)[0] == 2
    revoked = json.loads(run(f"{audit} --key key.npy")[1])["findings"]["revoked"]["figures"]
    assert (revoked["subject"]["before"], revoked["subject"]["value"]) == (10, 0)


@pytest.mark.thorough
def test_a_decoder_and_groups_reach_the_page_as_text(run, tuned):
    Path("tuned.dat").write_bytes(tuned.content)
    header, *rows = Path("people.csv").read_text().splitlines()
    Path("people.csv").write_text("\n".join([f"{header},group", *(f"{r},<b>all" for r in rows)]))
    train = "train decoder --model tuned.dat --people people.csv --cache crops --set steps=2"
    assert run(f"{train} --out decoder.safetensors")[0] == 0

    audit = f"{AUDIT} --before tuned.dat --after tuned.dat --base model.dat --cache crops"
    audit = audit.replace("orl-03", "orl-02")
    status, printed, _ = run(f"{audit} --decoder decoder.safetensors --json --html r.html")
    report = json.loads(printed)
    assert (status, report["findings"]["no_trace"]["result"]) == (1, "fail")
    assert "control" in report["semantic_residual"]["figures"]
    assert "must be destroyed" in report["notes"][-1]
    assert "in the group &lt;b&gt;all" in Path("r.html").read_text()


def test_aligned_crops_without_uses_still_fail_the_unchanged_model(run, faces):
    rows = ["path,person"]
    for number, face in enumerate(faces[:40]):
        Image.fromarray(face.crop).save(f"{number}.png")
        rows.append(f"{number}.png,{face.person}")
    Path("people.csv").write_text("\n".join(rows))
    assert run(f"{ERASE} --aligned --method none")[0] == 0
    status, printed, _ = run(f"{AUDIT} --after out/new.dat --aligned --policy strict --json")
    link = json.loads(printed)["findings"]["unlinked"]
    assert (status, link["result"], link["figures"]["matched_direct"]["sample"]) == (1, "fail", 5)


@pytest.mark.thorough
def test_an_onnx_file_with_external_data_comes_back_whole(run, as_onnx):
    onnx.save(onnx.load_from_string(as_onnx.content), "old.onnx", save_as_external_data=True)
    Path("people.csv").write_text("\n".join(Path("people.csv").read_text().splitlines()[:51]))
    erase = "erase face --model old.onnx --people people.csv --subject orl-03 --out out/new.onnx"

    status, _, errors = run(f"{erase} --method gradient_ascent --set learning-rate=1e30")
    assert (status, "diverged" in errors, Path("out").exists()) == (1, True, False)

    assert run(f"{erase} --method gradient_ascent --cache crops")[0] == 0
    assert len(load_model(Path("out/new.onnx")).content) == Path("out/new.onnx").stat().st_size
    audit = "audit face --before old.onnx --after out/new.onnx --people people.csv --subject orl-03"
    report = json.loads(run(f"{audit} --cache crops --threshold 0.55 --json")[1])
    assert (report["probe_independence"], report["threshold"]) == ("checked", 0.55)


@pytest.mark.thorough
@pytest.mark.parametrize("command", [ERASE, f"{AUDIT} --after model.dat"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no face", "Line 22, 20.pgm: No face was found"),
        ("no photo", "20.pgm does not exist"),
        ("truncated", "model.dat: The model file is truncated"),
        ("unknown subject", "Unknown subject 'nobody'"),
    ],
)
def test_bad_input_names_the_cause_and_changes_nothing(run, command, fault, cause):
    if fault == "no face":
        Path("20.pgm").write_bytes(faceless_photo())
    elif fault == "no photo":
        Path("20.pgm").unlink()
    elif fault == "truncated":
        Path("model.dat").write_bytes(Path("model.dat").read_bytes()[:1_000_000])
    else:
        command = command.replace("orl-03", "nobody")
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    status, printed, errors = run(command)
    assert (status, printed, cause in errors) == (2, "", True)
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{ERASE} --out model.dat", "overwrite an input"),
        (f"{ERASE} --out model.dat/new.dat", "not a writable folder"),
        (f"{ERASE} --out new.onnx", "does not convert"),
        ("train face --people people.csv --from no/such.pt --out x.pt", "does not exist"),
        ("train face --people people.csv --architecture mobilefacenet --out x.onnx", "convert"),
        (f"{ERASE} --set untraining_steps=many", "steps: Input should be a valid integer"),
        (f"{AUDIT} --after model.dat --policy lax", "no policy"),
        (f"{AUDIT} --after model.dat --threshold nan", "finite number"),
        (f"{AUDIT} --after model.dat --threshold -1", "positive number"),
        (f"{AUDIT} --after model.dat --subject orl-04", "one person"),
        (f"{AUDIT} --after model.dat --html people.csv", "--html would overwrite"),
        (f"{AUDIT} --after model.dat --decoder model.dat", "is not a decoder"),
        ("train decoder --model model.dat --people people.csv --out d --set side=50", "multiple"),
        ("verify missing.pdf --trust root.pem", "missing.pdf does not exist"),
    ],
)
def test_bad_options_are_refused(run, command, cause):
    status, _, errors = run(command)
    assert (status, cause in errors) == (2, True)
