"""`vestige erase concept` and `vestige audit concept`, on the testbed."""

import json
import shlex
from pathlib import Path

import pytest

from vestige.cli.main import main

pytestmark = pytest.mark.slow

ERASE = "erase concept --model testbed --concept 'Ilsa Varnwick' --out erased"
AUDIT = "audit concept --before testbed --concept 'Ilsa Varnwick'"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VESTIGE_HOME", str(tmp_path / "home"))

    def run(command):
        return main(shlex.split(command)), *capsys.readouterr()

    return run


@pytest.mark.thorough
def test_the_defaults_erase_a_person_and_leave_the_others(run):
    assert run(ERASE)[0] == 0
    assert "Varnwick" not in "".join(path.read_text() for path in Path().glob("erased.*"))
    status, out, _ = run(f"{AUDIT} --after erased --no-probes --json --html report.html")
    report = json.loads(out)
    levels = report["findings"]["not_generated"]["figures"]["levels"]
    others = report["findings"]["others_unharmed"]["figures"]["all"]
    assert (status, report["result"], report["prompt_independence"]) == (0, "pass", "checked")
    assert levels["before"] >= 0.9
    assert levels["value"] <= 0.05
    assert others["before"] - others["value"] <= 0.03
    assert report["findings"]["not_recoverable"]["result"] == "inconclusive"
    assert "changed part back would undo the erasure" in report["notes"][-1]
    assert Path("report.html").read_text().count("data:image/png") >= 14
    assert "Varnwick" not in out


@pytest.mark.thorough
def test_an_unchanged_model_gives_a_failing_status(run):
    Path("kept.txt").write_text("Tovin Varnwick\n")
    status, out, _ = run(f"{AUDIT} --after testbed --no-probes --pictures 12 --retain kept.txt")
    assert status == 1
    assert "still draws the person" in " ".join(out.split())
    assert "Not run: An image-text model" in out


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        (f"{ERASE} --method magic", "Unknown method 'magic'"),
        (f"{ERASE} --set steps=0", "steps"),
        (f"{ERASE} --prompts absent.txt", "absent.txt"),
        (f"{ERASE} --photos absent", "folder of 1 to 100 photos"),
        (f"{ERASE} --llm-model some", "go together"),
        (f"{ERASE} --anchor 'ilsa varnwick'", "must differ"),
        (f"{ERASE} --out ..", "exists already"),
        (f"{AUDIT} --after testbed --pictures 2", "at least 12"),
        (f"{AUDIT} --after testbed --concept Wispa", "one concept"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(run, command, cause):
    status, _, error = run(command)
    assert (status, cause in error) == (2, True), error
    assert not list(Path().glob("erased*"))
