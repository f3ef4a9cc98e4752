"""Shards of a real network: its keys, and what an outside auditor repeats from an export."""

import io
import json
import re
import shlex
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from django.db import transaction
from django.test import override_settings

from tests.service import sets
from tests.service.steps import decide, photos_of, settled, sought, unlike_anybody, user, work
from unlearning.face.people import FacePhoto, Use, crops_of
from unlearning.files import sha256_of
from vestige.certificates.doubts import standing_of
from vestige.cli.main import main
from vestige.gallery import vectors
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.kinds.loading import open_version
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.planning import approval
from vestige.workflow.casework.review import exports
from vestige.workflow.registry import conversions, new_keys
from vestige.workflow.registry.registration import keep_base

pytestmark = [pytest.mark.slow, pytest.mark.real]
BRIEF = {"epochs": 1, "layers": "last", "learning_rate": 0.001}


def model():
    return RegisteredModel.objects.get()


@pytest.fixture
def root(tmp_path, gallery, untrained):
    """A training set of twelve people, none of whom is enrolled."""
    name, weights = list(untrained.tensors().items())[-1]
    base = untrained.rewritten(untrained.with_weights({name: weights * 1.001}))
    with transaction.atomic():
        keep_base(model(), base, untrained)
    people = {f"orl-{n:02}": photos_of(f"orl-{n:02}")[:2] for n in range(1, 13)}
    root = tmp_path / "sets" / "faces"
    sets.write(root, {f"{p}/{n}.pgm": c for p, own in people.items() for n, c in enumerate(own)})
    with override_settings(TRAINING_FOLDERS=[root.parent]):
        sets.register(root)
        yield root


def asked(identifier, **plan):
    case = unlike_anybody(sought(identifier))
    return work(approval.approve(actor=user("dpo"), case_id=case.id, **plan))


def exported(case, folder):
    content = b"".join(exports.archive(case.reports.last()))
    assert b"orl-" not in content
    zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
    commands = re.findall("^vestige (.*)", (folder / "README.txt").read_text(), re.MULTILINE)
    return list(map(shlex.split, commands))


def distance_from_template():
    opened, person = (
        open_version(model().live),
        Person.objects.get(pseudonym=pseudonym_of("orl-21")),
    )
    face = FacePhoto.from_file(
        photos_of("orl-21")[0], person="", use=Use.HOLDOUT, align=opened.aligner()
    )
    with vectors.open_store() as store:
        (entry,) = store.fetch(vectors.templates_collection(model().id), people=[str(person.id)])
    return np.linalg.norm(opened.embed(crops_of([face]))[0] - entry.vector)


def converted(**recipe):
    conversions.start(actor=None, model=model(), **recipe)
    work()
    conversions.adopt(actor=None, model=model(), count=2)
    work()


@pytest.mark.thorough
def test_keys_hold_through_it_all_and_an_outsider_repeats_the_audit(root, tmp_path, capsys):
    converted(counts=[2], settings=BRIEF)
    new_keys.request(actor=user("engineer"), model=model())
    work()
    RegisteredModel.objects.update(renews_key=True)
    case = asked("orl-01")
    ours = case.reports.get().body["findings"]["exact"]
    assert (ours["result"], "but for its key" in ours["summary"]) == ("pass", True)

    (command,) = exported(case, tmp_path / "export")
    capsys.readouterr()
    with chdir(tmp_path / "export"):
        main([*command, "--json"])
    assert json.loads(capsys.readouterr().out)["findings"]["exact"] == ours

    decide(case, "qualify", "Too few people have test photos.")
    assert settled(case).certificate.content.grade == "exact"
    assert distance_from_template() < 0.4
    sets.write(root, {"orl-13/0.pgm": photos_of("orl-13")[0]})
    sets.index_again()
    converted()
    assert (model().live.number, distance_from_template() < 0.4) == (5, True)
    assert not standing_of(case.certificate).outcome.doubts


@pytest.mark.thorough
def test_a_retraining_on_a_set_is_repeated_from_the_export(root, tmp_path):
    case = asked("orl-01", method="retrain", settings=BRIEF)
    report = case.reports.get()
    assert report.erasure["recipe"]["photos"] == 22
    _, erase, _ = exported(case, tmp_path / "export")
    with chdir(tmp_path / "export"):
        assert main(erase) == 0
        assert sha256_of(Path("again.dat")) == report.erasure["recipe"]["trained_sha256"]
    decide(case, "again")
    first, second = (r.content.findings["retrained"] for r in work(case).reports.all())
    assert first == second
    assert "lacks" not in first.summary
