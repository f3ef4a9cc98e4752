"""A door fetches, verifies and confirms its own build, and a regulator can follow it there."""

import json

import pytest
from django.conf import settings

from tests import tiny
from tests.service.calling import Api, content_of
from tests.service.steps import (
    MEMBER,
    OTHER_MEMBER,
    STRANGER,
    approved,
    decide,
    listing,
    settled,
    user,
    work,
)
from tests.tiny import TinyModel
from unlearning.errors import InputError
from unlearning.progress import silent
from vestige.cli.main import main
from vestige.registry.models import Deployment, RegisteredModel
from vestige.workflow.admitting import admit
from vestige.workflow.casework.overview import figures
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.registry import builds, deployments, dossiers, releases


def live():
    return RegisteredModel.objects.get().live


def attach(version, name):
    builds.attach(version, "int8", TinyModel.called(name))
    return tiny.sha256_of(name)


@pytest.fixture
def door(enrolled, capsys, client_of):
    attach(live(), "first build")
    assert main(["deployment", "add", "Door", "--model", live().model.name, "--build", "int8"]) == 0
    api = Api("viewer")
    api.client.defaults["HTTP_AUTHORIZATION"] = f"Bearer {capsys.readouterr().out.strip()}"
    return api


@pytest.fixture
def verify(tmp_path, capsys):
    def verify(document, model, *manifests):
        files = [tmp_path / f"file-{number}" for number in range(2 + len(manifests))]
        for path, content in zip(files, (document, model, *manifests), strict=True):
            path.write_bytes(content)
        flags = [f"--trust={settings.HOME.trust_root}", f"--model={files[1]}"]
        status = main(["verify", str(files[0]), *flags, *(f"--manifest={f}" for f in files[2:])])
        return status, " ".join(capsys.readouterr().out.split())

    return verify


@pytest.mark.slow
def test_a_door_gets_its_own_build_and_the_old_one_goes(door, verify, client_of):
    first, case = live(), settled(approved())
    assert (case.state, first.build_path("int8").exists()) == ("pending", False)
    assert "Waiting for a build" in client_of("dpo").get(case.get_absolute_url()).text
    assert (door.get("release/").json()["version"], door.post("release/weights/").status_code) == (
        None,
        409,
    )
    with pytest.raises(InputError, match="of another version"):
        attach(live(), "first build")

    sha256 = attach(live(), "second build")

    assert door.get("release/").json()["sha256"] == sha256
    file, manifest = (
        content_of(door.post("release/weights/")),
        content_of(door.get("release/manifest/")),
    )
    assert verify(manifest, file)[0] == 0
    for wrong in (tiny.sha256_of("first build"), live().sha256):
        assert (
            door.post("release/confirm/", {"sha256": wrong, "old_is_deleted": True}).status_code
            == 422
        )
    door.do("release/confirm/", sha256=sha256, old_is_deleted=True)
    assert [copy.sha256 for copy in settled(case).certificate.content.deployments] == [sha256]


def test_a_candidate_is_fetched_and_its_builds_go_with_it(case, tmp_path):
    out, candidate = tmp_path / "candidate", case.reports.get().candidate
    assert main(["model", "download", case.model.name, "--version=candidate", f"--out={out}"]) == 0
    assert out.read_bytes() == candidate.path.read_bytes()
    api = Api("engineer")
    api.do(f"versions/{candidate.id}/builds/", name="int8", file=api.upload(b"No model"))
    attach(candidate, "a build")
    decide(case, "reject")
    assert not candidate.build_path("int8").exists()


def test_no_door_confirms_anothers_old_build(enrolled):
    given = {"actor": user("engineer"), "version": live(), "kind": "build"}
    for name in "AB":
        deployments.record(name=name, sha256=tiny.sha256_of(name), **given)
    settled(approved())
    given = {"deployment": Deployment.objects.get(name="B"), "built_from": live().sha256}
    given |= {"actor": user("engineer"), "old_is_deleted": True}
    with pytest.raises(InputError, match="of another version"):
        deployments.confirm(sha256=tiny.sha256_of("A"), **given)
    for name in ("a slip", "the right one"):
        deployments.confirm(sha256=tiny.sha256_of(name), **given)


@pytest.mark.slow
def test_a_certificate_is_checked_against_a_later_release(enrolled, verify, trained):
    pdf, before = settled(approved()).certificate.read(), live().parent
    settled(approved(OTHER_MEMBER))
    attach(live(), "a build")
    later, manifest = live().path.read_bytes(), releases.manifest_of(live())
    assert verify(pdf, later)[0] == 1

    for file in (later, TinyModel.called("a build").content):
        status, said = verify(pdf, file, releases.manifest_of(before), manifest)
        assert status == 0
        assert "comes from version 2, which the certificate speaks for" in said
        assert "Version 3 was made by another erasure. The certificate's tests were not run" in said

    forged = json.loads(manifest)
    forged["release"]["sha256"] = tiny.sha256_of("other")
    assert (
        "was changed"
        in verify(pdf, TinyModel.called("other").content, json.dumps(forged).encode())[1]
    )
    assert verify(pdf, trained.content, releases.manifest_of(before))[0] == 1
    fresh = admit(live().model, opened=TinyModel.called("next"), handed=listing())
    status, said = verify(pdf, fresh.path.read_bytes(), releases.manifest_of(fresh))
    assert (status, "was not made from a version" in said) == (1, True)


@pytest.mark.slow
def test_the_regulator_gets_a_trail_a_dossier_and_figures(door, verify, client_of):
    adjusted = settled(approved())
    (model,) = Api("auditor").get(f"requests/{adjusted.id}/lineage/").json()["models"]
    assert [
        (v["declaration"]["membership"], v["is_kept"], v["received_by"]) for v in model["versions"]
    ] == [
        ("trained", False, ["Door"]),
        ("erased", True, []),
    ]
    assert [(copy["runs"], copy["may_hold"]) for copy in model["deployments"]] == [(1, True)]
    door.do("release/confirm/", sha256=attach(second := live(), "build 2"), old_is_deleted=True)
    assert "Only adjusted" in client_of("viewer").get(f"/requests/{adjusted.id}/lineage/").text
    settled(adjusted)
    replaced = work(approved(OTHER_MEMBER))
    admit(live().model, opened=TinyModel.called("next"), handed=listing("orl-03", "orl-04"))
    reindex([live().model], silent)
    door.do("release/confirm/", sha256=attach(live(), "build 3"), old_is_deleted=True)
    settled(replaced), settled(approved(STRANGER))

    old, new = (dossiers.of(version).dossier for version in (second, live()))
    assert (old.erasures, new.erasures) == ({"adjusted": 1, "may_hold": 1}, {"declared": 2})
    assert (old.findings["no_trace"], new.findings) == ({"pass": 1}, {})
    assert {attack.status for attack in new.attacks} == {"not_tested"}
    assert [(each.source, each.people_trained_on) for each in new.lists] == [("A test", 2)]
    assert ([start.how for start in new.began_from], new.recipients[0].name) == (
        ["scratch"],
        "Door",
    )
    signed = content_of(Api("auditor").get(f"versions/{second.id}/dossier/"))
    assert not any(
        each.encode() in signed for each in (MEMBER, adjusted.pseudonym, adjusted.reference)
    )
    assert "carries the version's dossier" in verify(signed, TinyModel.called("build 2").content)[1]
    grades = figures.of_year(adjusted.received.year)["What the certificates say of the models"]
    assert {label[:6]: count for label, count in grades.items()} == {
        "Adjust": 1,
        "Declar": 1,
        "Stores": 1,
    }
