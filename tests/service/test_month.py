"""Three months of an owner who trains with a script of their own, against a server and a worker.

The engineer uses commands, and the officer, the auditor and the door use REST.
"""

import json
import re
import shlex
from contextlib import ExitStack
from datetime import timedelta

import pytest
import torch
from django.test import override_settings
from django.utils import timezone
from onnxruntime.quantization import QuantType, quantize_dynamic

from tests.service import sets
from tests.service.calling import Caller, serving
from tests.service.installations import wait_until
from tests.service.steps import photos_of
from unlearning.face.formats import load_model
from unlearning.face.people import by_person, crops_of
from vestige.cli.main import main

pytestmark = pytest.mark.slow

STAFF = [f"orl-{number:02}" for number in range(1, 13)]
VISITORS = [f"orl-{number}" for number in range(21, 41)]
ASKS, LEAVES = STAFF[:2]


class Owner:
    def __init__(self, folder, faces, capsys):
        self.folder, self._faces, self._capsys = folder, by_person(faces), capsys
        self.commands = 0

    def run(self, command, status=0):
        self.commands += 1
        ended, said = main(shlex.split(command)), self._capsys.readouterr()
        assert ended == status, said
        return " ".join((said.err if status else said.out).split())

    def train(self, run, start, without=()):
        """Plain PyTorch, on whoever is in the training set today."""
        people = sorted(
            path.name for path in (self.folder / "set").iterdir() if path.name not in without
        )
        crops = crops_of([photo for person in people for photo in self._faces[person][:3]])
        network, labels = (
            load_model(start).split("late"),
            torch.arange(len(people)).repeat_interleave(3),
        )
        torch.manual_seed(0)
        inputs, head = network.activations(crops), torch.nn.Linear(128, len(people), bias=False)
        means = network(inputs).detach().view(len(people), 3, -1).mean(dim=1)
        head.weight.data = torch.nn.functional.normalize(means)
        optimiser = torch.optim.SGD(
            [*network.parameters(), *head.parameters()], 0.0005, 0.9, weight_decay=5e-4
        )
        for _ in range(4):
            for rows in torch.randperm(len(labels)).split(12):
                scores = 8 * head(
                    torch.nn.functional.normalize(
                        network(torch.nn.functional.dropout(inputs[rows], 0.1))
                    )
                )
                optimiser.zero_grad()
                torch.nn.functional.cross_entropy(scores, labels[rows]).backward()
                optimiser.step()
        listed = "\n".join(["person", *people]).encode()
        sets.write(
            out := self.folder / "mlruns" / run,
            {"model.onnx": network.export(), "people.csv": listed},
        )
        torch.save(head.state_dict(), out / "head.pt")
        return f"--model {out}/model.onnx --people {out}/people.csv --declared-in '{run} run'"

    def quantise(self, run):
        source, out = self.folder / "mlruns" / run / "model.onnx", self.folder / f"{run}-int8.onnx"
        quantize_dynamic(
            source, out, op_types_to_quantize=["MatMul", "Gemm"], weight_type=QuantType.QInt8
        )
        return out

    def ship(self, run, version, door):
        self.run(f"model build Gate int8 {self.quantise(run)}")
        self.run(f"checkpoints place Runs {run} --version {version}")
        for name in self.run("checkpoints list Runs --to-delete").split():
            (self.folder / "mlruns" / name).unlink()
        self.run("checkpoints list Runs")
        (file := self.folder / "door.onnx").write_bytes(door.http.post("release/weights/").content)
        (manifest := self.folder / "release.json").write_bytes(
            door.get("release/manifest/").content
        )
        (self.folder / "root.pem").write_bytes(door.get("certificates/root/").content)
        self.run(f"verify {manifest} --trust root.pem --model {file}")
        door.do(
            "release/confirm/", sha256=door.get("release/").json()["sha256"], old_is_deleted=True
        )


def write_photos(folder):
    rows = ["path,person,use"]
    for person in (*STAFF, *VISITORS):
        uses = ["train"] * 3 + ["holdout"] * 3 if person in STAFF else ["reference"] * 4
        for number, (use, photo) in enumerate(zip(uses, photos_of(person), strict=False)):
            name = f"{person}/{number}.png"
            sets.write(
                folder,
                {f"{top}/{name}": photo for top in ("photos", "set")[: 1 + (use == "train")]},
            )
            rows.append(f"{name},{person},{use}")
    (folder / "photos/people.csv").write_text("\n".join(rows))


def reaches(dpo, request, state):
    def is_there():
        now = dpo.get(f"requests/{request}/").json()
        assert now["job"]["state"] != "failed", now["job"]["error"]
        return now["state"] == state

    wait_until(is_there)


def test_three_months(blank, as_onnx, faces, tmp_path, capsys, monkeypatch):
    write_photos(folder := tmp_path / "owner")
    monkeypatch.chdir(folder)
    (base := folder / "base.onnx").write_bytes(as_onnx.content)
    owner, today = Owner(folder, faces, capsys), timezone.localdate()
    owner.train("december", base)
    (laptop := tmp_path / "experiment.onnx").write_bytes(
        (folder / "mlruns/december/model.onnx").read_bytes()
    )

    with override_settings(TRAINING_FOLDERS=[folder]), ExitStack() as running:
        said = owner.run(
            f"model register Gate --model {laptop} --base {base} --search 1:1 "
            "--people photos/people.csv --declared-in 'december run' --complete"
        )
        assert "between 20 strangers" in said
        owner.run("import photos photos/people.csv")
        owner.run("import no-sources")
        owner.run("set register Faces set --trained Gate --may-delete")
        owner.run("checkpoints register Runs mlruns --model Gate")
        owner.run(f"model build Gate int8 {owner.quantise('december')}")
        key = owner.run("deployment add Door --model Gate --build int8")
        owner.run("retention --days-after-leaving 90")
        assert owner.commands + len(("serve", "worker")) <= 10
        log, shared = (
            running.enter_context((tmp_path / "log").open("w")),
            {"VESTIGE_TRAINING_FOLDERS": str(folder)},
        )
        address = running.enter_context(serving(blank, log=log, **shared))
        running.enter_context(blank.running("worker", log=log, **shared))
        dpo, auditor, door = callers = [
            Caller(*given) for given in (("dpo", address), ("auditor", address), ("", address, key))
        ]
        for caller in callers:
            running.callback(caller.http.close)

        # January: an erasure is rejected, and the month's training answers the request instead.
        asked = dpo.do("requests/", subject=ASKS, proof="document")["id"]
        for found in dpo.all(f"requests/{asked}/look-alikes/"):
            dpo.do(
                f"requests/{asked}/look-alikes/{found['person_id']}/decide/", verdict="someone_else"
            )
        dpo.do(f"requests/{asked}/approve/")
        reaches(dpo, asked, "in_review")
        auditor.do(
            f"reports/{auditor.all('reports/')[0]['id']}/review/",
            decision="reject",
            reason="Too few photos.",
        )
        january = owner.train("january", base, without=[ASKS])
        owner.run(f"model admit Gate {january} --base {base}")
        reaches(dpo, asked, "pending")
        refusal = owner.run(f"model build Gate fp16 {folder}/december-int8.onnx", status=2)
        assert "of another version" in refusal
        owner.run("checkpoints place Runs december --version 1")
        wait_until(lambda: not (folder / "set" / ASKS).exists())
        owner.run("set index Faces --trained Gate")
        owner.ship("january", 3, door)
        reaches(dpo, asked, "certified")

        # February: somebody falls due, and a run that began from December's weights is refused.
        left = {"identifier": LEAVES, "left_on": str(today - timedelta(91))}
        dpo.do("retention/dates/", people=[left])
        people, day = (
            [each["person_id"] for each in dpo.all("retention/due/")],
            str(today + timedelta(20)),
        )
        (taken,) = dpo.do("retention/erase/", people=people, replace_by=day)["results"]
        leaver = taken["request_id"]
        reaches(dpo, leaver, "pending")
        wait_until(lambda: not (folder / "set" / LEAVES).exists())
        shortcut = owner.train("shortcut", laptop)
        for start in (f"--base {base}", "--from-scratch"):
            assert "its training began from Gate, version" in owner.run(
                f"model admit Gate {shortcut} {start}", status=1
            )
        for path in (folder / "mlruns/shortcut").iterdir():
            path.unlink()
        owner.run(f"model admit Gate {owner.train('february', base)} --base {base}")
        owner.run("set index Faces --trained Gate")
        owner.ship("february", 4, door)
        reaches(dpo, leaver, "certified")
        (pdf := folder / "leaver.pdf").write_bytes(dpo.get(f"certificates/{leaver}/pdf/").content)

        # March: training goes on from February's version, and the regulator calls.
        start = folder / "mlruns/february/model.onnx"
        owner.run(f"model admit Gate {owner.train('march', start)} --base {start}")
        owner.ship("march", 5, door)
        said = owner.run(f"verify {pdf} --trust root.pem --model door.onnx --manifest release.json")
        assert "the build int8 of Gate, version 5" in said
        assert "Version 5 was trained further" in said
        (model,) = auditor.get(f"requests/{asked}/lineage/").json()["models"]
        certificates = [dpo.get(f"certificates/{each}/").json() for each in (asked, leaver)]
        dossier = json.loads(owner.run("model dossier Gate"))["release"]["dossier"]

    assert [each["declaration"]["membership"] for each in model["versions"]] == [
        "trained",
        *["not_trained"] * 3,
    ]
    assert [(each["runs"], each["may_hold"]) for each in model["deployments"]] == [(5, False)]
    assert [(each["grade"], each["doubts"]) for each in certificates] == [("declared", [])] * 2
    traces = [each["trace"] for each in certificates[0]["statement"]["declarations"]]
    assert traces[-1] in ("pass", "inconclusive")
    assert dossier["erasures"] == {"declared": 2}
    assert sorted(path.name for path in (folder / "set").iterdir()) == STAFF[2:]
    assert not re.search("orl-|Traceback", (tmp_path / "log").read_text())
