"""A decoder serves every audit, and goes when anyone in its pool does."""

import json
import shutil
from dataclasses import replace

import pytest

from audits.face.decoder.training import train_decoder
from tests.service.steps import STRANGER, approved, decide, user, work
from unlearning.face.people import Use
from vestige.core.errors import ConflictError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.vault import Vault
from vestige.jobs.models import Job
from vestige.registry.models import Decoder, RegisteredModel
from vestige.reviews import decoders
from vestige.workflow.casework.planning import retries

pytestmark = [pytest.mark.slow, pytest.mark.real]

QUICK = {"method": "gradient-ascent", "settings": {"epochs": 1, "retained_people": 2}}


@pytest.mark.thorough
def test_a_job_trains_one_and_its_pools_first_erasure_destroys_it(enrolled):
    model = RegisteredModel.objects.get()
    queued = enrolled.run("model", "decoder", model.name, "--set", "steps=2", "--no-wait")
    assert queued.returncode == 0, queued
    with pytest.raises(ConflictError, match="already waiting"):
        decoders.request_training(model, {})
    work()
    decoder = Decoder.objects.get()
    assert (Job.objects.get().state, len(decoder.pool)) == ("done", 20)
    assert b"orl-" not in decoder.path.read_bytes()

    assert work(approved(STRANGER)).state == "certified"
    assert decoder.path.exists()

    case = work(approved(**QUICK))
    assert case.reports.get().content.decoder_sha256 == decoder.sha256
    stray = shutil.copy(decoder.path, enrolled.home.root / "copy.bin")
    decoder.path.with_name(".crashed.partial").write_bytes(b"half a decoder")
    decide(case, "qualify")
    assert (work(case).state, "copy.bin" in case.stores_finding["summary"]) == ("pending", True)
    stray.unlink()
    retries.retry(actor=user("dpo"), case_id=case.id)
    assert work(case).state == "certified"
    scanned = case.certificate.statement["findings"]["stores"]["figures"]["decoders"]
    assert (scanned["before"], scanned["value"]) == (2, 0)
    assert (list(model.decoder_folder.iterdir()), decoders.read_current(model)) == ([], None)
    with pytest.raises(ConflictError, match="has been erased"):
        decoders.add(model, b"trained meanwhile", [case.pseudonym])


@pytest.mark.thorough
def test_a_supplied_one_outlives_others_and_its_faces_go_with_the_person(
    enrolled, tuned, faces, client_of, tmp_path
):
    pool = [replace(f, use=Use.ENROLLED) for f in faces if "orl-03" <= f.person <= "orl-24"]
    (tmp_path / "d").write_bytes(train_decoder(tuned, pool, settings={"steps": 0}).content)
    model = RegisteredModel.objects.get()
    added = enrolled.run("model", "decoder", model.name, "--file", tmp_path / "d")
    assert added.returncode == 0, added
    assert pseudonym_of("orl-03") in Decoder.objects.get().pool

    case = work(approved(**QUICK))
    report = case.reports.get()
    assert report.content.semantic_residual.status == "measured"

    def faces_shown_to(name):
        page = client_of(name).post(report.get_absolute_url())
        assert "no-store" in page["Cache-Control"]
        return page.content.count(b"data:image/png")

    assert (faces_shown_to("auditor"), faces_shown_to("viewer")) == (2, 0)
    download = f"{report.get_absolute_url()}json/"
    assert (
        json.loads(client_of("viewer").get(download).getvalue()) == {"warnings": []} | report.body
    )
    assert client_of(None).get(download).status_code == 302

    decide(case, "qualify")
    assert work(case).state == "certified"
    assert (faces_shown_to("auditor"), Vault(case.person_id).exists()) == (0, False)
    assert decoders.read_current(model) == (tmp_path / "d").read_bytes()
