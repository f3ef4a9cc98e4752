"""A request names an image generator, and goes through the same jobs, review and certificate."""

import io
import json
import shlex
import shutil
import zipfile
from datetime import timedelta

import pytest
from diffusers import StableDiffusionPipeline
from django.urls import reverse
from django.utils import timezone
from PIL import Image
from pydantic import ValidationError
from pypdf import PdfReader
from safetensors.torch import load_file, save_file

from tests import pipelines
from tests.service.calling import Api
from tests.service.generator_steps import (
    A_STYLE,
    HER,
    HER_DOUBLE,
    few_probes,
    generator,
    hurry,
    named,
    register,
    unenrolled,
)
from tests.service.installations import Installation, new_machine
from tests.service.steps import decide, do, enrol, filed, photos_of, rescanned, send, user, work
from unlearning.capacity import Capacity
from unlearning.concept.contexts import Kind
from unlearning.concept.loading import load_pipeline, save_pipeline
from unlearning.concept.needs import Size
from unlearning.concept.testbed import cast, scenes, shipped
from unlearning.errors import InputError
from unlearning.face.people import Use
from unlearning.progress import silent
from vestige.cases.models import Case
from vestige.cases.plan import ErasureChoice
from vestige.certificates.doubts import GENERATOR_ANEW, doubts
from vestige.certificates.statement import Statement
from vestige.certificates.verifying import VerificationError, verify_certificate
from vestige.cli.main import main
from vestige.core.errors import ConflictError
from vestige.gallery.models import Person
from vestige.gallery.vault import Vault
from vestige.jobs import presence
from vestige.jobs.models import Job
from vestige.kinds import generator_inputs
from vestige.kinds.generator_inputs import Inputs
from vestige.ledger.models import Entry
from vestige.organisation.models import OutsideSystem
from vestige.recovery import backups
from vestige.registry import archives, work_folders
from vestige.registry.models import RegisteredModel
from vestige.workflow.casework.endings import duplicates, nothing_held
from vestige.workflow.casework.handling import attachments
from vestige.workflow.casework.overview import timeline
from vestige.workflow.casework.planning import approval, generators, retries
from vestige.workflow.casework.review import exports
from vestige.workflow.casework.systems import tasks
from vestige.workflow.registry import deployments, versions
from vestige.workflow.registry.generators import register_generator, unpacked
from vestige.workflow.restores import restore

pytestmark = pytest.mark.thorough


def as_png(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def pages_of(case):
    pages = PdfReader(io.BytesIO(case.certificate.read())).pages
    return [" ".join(page.extract_text().split()) for page in pages]


def verified(installation, case, model):
    trust = installation.home.trust_root.read_bytes()
    return verify_certificate(case.certificate.read(), trust=trust, model=model).statement


@pytest.fixture
def quick(monkeypatch):
    hurry(monkeypatch)


@pytest.fixture(scope="module")
def _drawn(tmp_path_factory, states):
    with Installation(tmp_path_factory.mktemp("drawn"), states("gallery", False)) as installation:
        with installation.active(), pytest.MonkeyPatch.context() as patch:
            few_probes(patch)
            register()
            case = unenrolled(name="I. V.", email="iv@example.org")
            # The demo's test runs the default method, which takes three times as long.
            named(case, prompts=HER.descriptions, method="diversified-esd")
            do(attachments.add_photos, case, photos=list(map(as_png, scenes.photos_of(HER, 6))))
            work(do(approval.approve, case))
        yield installation


@pytest.fixture
def drawn(tmp_path, _drawn):
    """Somebody who was never enrolled, whose erasure from the testbed waits for its review."""
    with Installation(tmp_path, _drawn) as installation, installation.active():
        installation.case = Case.objects.get()
        assert installation.case.state == "in_review", installation.case.jobs.last().error
        yield installation


def certified(case):
    decide(case, "accept")
    assert work(case).state == "certified", (case.jobs.last().error, case.stores_finding)
    return case


def test_the_certificate_speaks_for_each_component_of_what_diffusers_loads(drawn, tmp_path_factory):
    old, out = generator().live, tmp_path_factory.mktemp("out")
    archives.unpack(old.path, out / "old")
    case = certified(drawn.case)
    zipfile.ZipFile(generator().live.path).extractall(out / "new")
    assert StableDiffusionPipeline.from_pretrained(out / "new").unet is not None

    statement = verified(drawn, case, out / "new")
    (erased,) = statement.erased_generators
    assert (statement.opinion, statement.search) == ("unqualified", None)
    drawn_share = erased.findings["not_generated"].figures["all"]
    assert drawn_share.before >= 0.9
    assert drawn_share.value <= 0.05
    assert [p for p, h in erased.components.items() if erased.components_before[p] != h] == ["unet"]
    assert verified(drawn, case, generator().live.path) == statement
    with pytest.raises(VerificationError, match="from before the erasure"):
        verified(drawn, case, out / "old")
    (out / "new" / "vae" / "config.json").write_text("{}")
    with pytest.raises(VerificationError, match="none of those"):
        verified(drawn, case, out / "new")

    first, *rest = pages_of(case)
    for words in ("Drawing from a photo", "would undo the erasure", "no face model was changed"):
        assert words in first
    assert "unet" not in first
    assert "You gave no identifier, so nothing stops you" in first
    assert "Live templates deleted" not in [event.what for event in timeline.events(case)]
    assert all(sha256 in "".join(rest).replace(" ", "") for sha256 in erased.components.values())


def test_nothing_of_them_is_left_and_the_old_weights_cannot_come_back(drawn, tmp_path_factory):
    old = generator().live
    with work_folders.opened(old) as folder:
        pass
    (folder / "unet").mkdir(parents=True)
    (old.checkpoints / "a job").parent.mkdir(parents=True, exist_ok=True)
    (old.checkpoints / "a job").write_text("A killed worker left this.")
    case = certified(drawn.case)
    assert not any(path.exists() for path in (old.path, old.checkpoints, folder))
    assert case.stores_finding["figures"]["weights"]["before"] >= 1
    assert Person.objects.count() == 8
    kept = [case.frozen_plan, case.certificate.statement, *case.reports.values("erasure", "body")]
    kept = json.dumps([*kept, list(Entry.objects.values_list("details"))])
    assert not any(
        words in kept for words in (*HER.name.split(), *HER.descriptions, '"prompts": [')
    )
    files = [path for path in drawn.home.root.rglob("*") if path.is_file()]
    assert not any(HER.name.encode() in path.read_bytes() for path in files)
    retouched = shutil.copytree(shipped.PIPELINE, tmp_path_factory.mktemp("copy") / "retouched")
    with (retouched / "scheduler" / "scheduler_config.json").open("a") as configuration:
        configuration.write("\n")
    for source in (shipped.PIPELINE, retouched):
        with pytest.raises(ConflictError, match="on record already"):
            register_generator(name="Another", opened=load_pipeline(source))
    halved = load_pipeline(shipped.PIPELINE)
    halved.denoiser.half().float()
    save_pipeline(halved, retouched.with_name("halved"))
    with pytest.raises(ConflictError, match="the tensors of Studio, version 1"):
        register_generator(name="Another", opened=load_pipeline(retouched.with_name("halved")))
    with pytest.raises(ConflictError, match="may hold the person"):
        versions.roll_back(actor=user("engineer"), version=old)


def test_a_copy_of_the_old_generator_holds_the_certificate_back(drawn):
    case, old, engineer = drawn.case, generator().live, user("engineer")
    fleet = deployments.record(actor=engineer, version=old, name="Website", kind="fleet")
    versions.hold(actor=engineer, version=old, until=timezone.localdate() + timedelta(days=9))
    decide(case, "accept")
    with work_folders.opened(old):
        assert work(case).state == "pending"
    for remnant in ("Website", "Studio, version 1", "work folder"):
        assert remnant in case.stores_finding["summary"]
    versions.end_hold(actor=engineer, version=old)
    live = generator().live.sha256
    deployments.confirm(actor=engineer, deployment=fleet, sha256=live, old_is_deleted=True)
    assert rescanned(case).state == "certified"


def test_a_backup_from_before_restores_only_the_erased_generator(drawn, tmp_path_factory):
    backups.back_up(backup := tmp_path_factory.mktemp("backup") / "before.zip", silent)
    certified(drawn.case)
    live = generator().live
    with new_machine(drawn, tmp_path_factory.mktemp("restored")) as restored:
        assert restore(backup, silent).warnings == []
        assert list(restored.home.models.glob("*/*.zip")) == [generator().live.path]
        assert generator().live.sha256 == live.sha256
        assert Case.objects.get().state == "certified"


def test_only_an_auditor_sees_the_pictures_and_the_export_repeats_the_audit(
    drawn, client_of, tmp_path_factory, monkeypatch, capsys
):
    report = drawn.case.reports.get()
    address = report.get_absolute_url()
    assert "data:image/png" not in client_of("auditor").get(address).text
    assert "data:image/png" in client_of("auditor").post(address).text
    assert client_of("dpo").post(address).status_code == 403
    assert Api("auditor").do(f"reports/{report.id}/faces/")["grids"]["Everyday things"]["before"]
    assert HER.name not in client_of("viewer").get(drawn.case.get_absolute_url()).text
    with pytest.raises(InputError, match="must not name them"):
        decide(drawn.case, "qualify", f"{HER.name} is gone.")

    export = exports.grant(actor=user("dpo"), report=report, auditor=user("auditor"), days=1)
    content = b"".join(exports.download(actor=user("auditor"), export_id=export.id))
    zipfile.ZipFile(io.BytesIO(content)).extractall(folder := tmp_path_factory.mktemp("export"))
    monkeypatch.chdir(folder)
    lines = (folder / "README.txt").read_text().splitlines()
    command = shlex.split(next(line for line in lines if line.startswith("vestige ")))
    assert main([*command[1:], "--json", "--no-probes"]) == 0
    repeated = json.loads(capsys.readouterr().out)
    for name in ("not_generated", "others_unharmed"):
        assert repeated["findings"][name] == report.body["findings"][name]


def test_no_statement_passes_over_a_generators_failure(drawn):
    statement = certified(drawn.case).certificate.statement
    (erased,) = statement["erased_generators"]
    for change in ({"policy": "concept_strict"}, {"findings": {}}):
        with pytest.raises(ValidationError, match="did not pass"):
            Statement.model_validate(statement | {"erased_generators": [erased | change]})
    with pytest.raises(ValidationError, match="neither a record nor a generator"):
        Statement.model_validate(statement | {"erased_generators": []})


def test_after_the_approval_evidence_can_be_added_and_none_removed(drawn):
    case, prompts = drawn.case, list(HER.descriptions)
    for change in ({"prompts": prompts[1:]}, {"prompts": prompts, "concept": HER_DOUBLE.name}):
        with pytest.raises(InputError, match="approval"):
            named(case, **change)
    with pytest.raises(ConflictError):
        do(generators.drop, case, generator=generator(), note="It failed.")
    named(case, prompts=[*prompts, "somebody smiling"], policy="concept_strict")
    assert Inputs.of(case, generator().id).concept_request.prompts[-1] == "somebody smiling"
    assert case.plan.erasures[0].policy == "concept"


def test_one_request_erases_from_a_generator_and_a_recogniser_and_releases_both_together(
    enrolled, quick
):
    register()
    case = named(filed("orl-01"), A_STYLE.name, kind="style", method="uce")
    work(
        do(
            approval.approve,
            case,
            policy="unrecognisable",
            method="disperse",
            settings={"steps": 2},
        )
    )
    decide(case, "reject", "Try another method.")
    work(do(retries.retry, case, by="engineer", method="rece"))
    decide(case, "again", "Draw more.")
    first, second = (
        r.content.findings["not_generated"] for r in list(work(case).reports.all())[1:]
    )
    assert second.figures["levels"].sample == 2 * first.figures["levels"].sample
    decide(case, "qualify", "Too few pictures.")
    assert work(case).reports.last().candidate.model == case.model
    assert generator().live.number == 1
    decide(case, "qualify", "A short run.")

    statement = work(case).certificate.content
    (erased,) = statement.erased_generators
    assert (erased.method, erased.attempts, erased.audits, erased.kind) == ("rece", 2, 3, "style")
    assert (statement.erased_model.attempts, statement.erased_model.audits) == (1, 1)
    assert statement.exceptions == ["A short run.", "Too few pictures."]
    assert (generator().live.number, case.model.live.number) == (3, 2)


def test_photos_of_somebody_whom_it_never_drew_prove_nothing(gallery, quick):
    register()
    case = named(unenrolled(identifier="iv"), method="uce")
    stranger = cast.of_kind(Kind.PERSON, known=False)[0]
    do(attachments.add_photos, case, photos=list(map(as_png, scenes.photos_of(stranger, 4))))
    finding = work(do(approval.approve, case)).reports.get().content.findings["not_generated"]
    assert (finding.result, "proves nothing" in finding.summary) == ("inconclusive", True)
    with pytest.raises(InputError, match="accepted outright"):
        decide(case, "accept")


def test_a_generator_that_is_not_named_is_left_alone_and_the_certificate_says_so(gallery):
    register()
    case = work(do(approval.approve, filed("orl-21")))
    assert case.certificate.content.untested_generators == ["Studio"]
    assert "did not name: Studio" in pages_of(case)[0]
    assert generator().live.path.exists()


def test_the_judge_gets_their_own_photos_and_a_reference_person_as_its_control(gallery):
    enrol("orl-30", photos_of("orl-30")[:4], Use.REFERENCE)
    register()
    case = named(filed("orl-21"))
    do(attachments.add_photos, case, photos=photos_of("orl-21")[5:7])
    inputs = Inputs.of(case, generator().id)
    assert (len(inputs.photos), len(inputs.control)) == (5, 4)


def test_a_naming_is_never_lost_by_closing_the_request(gallery):
    register()
    first, second = filed("orl-21"), named(unenrolled(identifier="orl-21"))
    with pytest.raises(ConflictError, match="names an image generator"):
        do(duplicates.merge, second, original=first)
    with pytest.raises(ConflictError, match="not been matched"):
        do(approval.approve, second)
    with pytest.raises(ConflictError, match="needs no record"):
        do(nothing_held.close_as_not_found, named(unenrolled(name="Nobody")))
    work(do(approval.approve, first))
    with pytest.raises(ConflictError, match="Name it again"):
        do(approval.approve, second)
    assert not do(approval.approve, named(second)).plan.has_record


def test_no_outside_system_is_asked_about_somebody_without_an_identifier(gallery):
    register()
    OutsideSystem.objects.create(name="Doors")
    with_one = do(approval.approve, named(unenrolled(identifier="iv")))
    assert [task.system for task in with_one.tasks.all()] == ["Doors"]
    without = do(tasks.add, do(approval.approve, named(unenrolled(name="I. V."))), system="Archive")
    assert [(task.system, task.next_try_at) for task in without.tasks.all()] == [("Archive", None)]


def zipped(folder, rename=lambda name: name, **extra):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            if name := rename(path.relative_to(folder).as_posix()):
                archive.writestr(name, path.read_bytes())
        for name, content in extra.items():
            archive.writestr(name, content)
    return file.getvalue()


def uploaded(client, content, name="Studio"):
    send(client, "/models/register-generator/", name=name, file=io.BytesIO(content))
    work()
    return Job.objects.last()


def test_an_archive_registers_the_same_however_it_was_made(blank, client_of):
    litter = {"__MACOSX/My model/._model_index.json": "x", "../outside.json": "x"}
    windows = zipped(shipped.PIPELINE, lambda name: f"My model/{name}".replace("/", "\\"), **litter)
    assert uploaded(client_of("engineer"), windows).outcome == "Studio is registered."
    with pytest.raises(ConflictError, match="on record already, as Studio"):
        register_generator(name="Another", opened=load_pipeline(shipped.PIPELINE))
    assert not list(blank.home.root.glob("work/*"))


def test_a_checkpoint_can_stay_a_single_file_through_its_versions(blank, tmp_path):
    (pipeline := pipelines.untrained("noise")).save_pretrained(tmp_path / "config")
    save_file(tensors := pipelines.as_checkpoint(pipeline), file := tmp_path / "a.safetensors")
    command = f"model register-generator Studio --model {file} --config {tmp_path}/config".split()
    assert main([*command, "--single-file"]) == 0
    archives.unpack(generator().live.path, tmp_path / "first")
    save_pipeline(load_pipeline(tmp_path / "first"), tmp_path / "next")
    (weights,) = (tmp_path / "next").rglob("*.safetensors")
    assert load_file(weights).keys() == tensors.keys()
    again = load_pipeline(file, config=tmp_path / "config")
    with pytest.raises(ConflictError, match="on record already"):
        register_generator(name="As a folder", opened=again)
    # As release 0.1.0 recorded it, whose upgrade steps ask for just this.
    RegisteredModel.objects.update(profile={"made_from": again.origin.hashes})
    assert register_generator(name="As a folder", opened=again).model.name == "As a folder"


@pytest.mark.parametrize(
    ("rename", "cause"),
    [
        (lambda name: name.replace("model_index", "index"), "one diffusers folder"),
        (lambda name: name.replace(".safetensors", ".bin"), "The archive/unet holds no safet"),
        (None, "no ZIP archive"),
    ],
)
def test_a_bad_archive_is_refused_with_its_cause(blank, client_of, rename, cause):
    content = zipped(shipped.PIPELINE, rename) if rename else zipped(shipped.PIPELINE)[:-99]
    assert cause in uploaded(client_of("engineer"), content).error
    assert not RegisteredModel.objects.exists()


def test_the_page_and_the_api_name_it_alike(gallery, client_of):
    model, dpo = register(), Api("dpo")
    by_page, by_api = unenrolled(name="A"), unenrolled(name="B")
    asked = {"generator": str(model.id), "concept": HER.name, "kind": "person"}
    usual = {"policy": "concept", "method": "diversified-robust"}
    address = f"{by_page.get_absolute_url()}generator/"
    page = send(client_of("dpo"), address, **asked, **usual, prompts=" one \r\n\r\ntwo\r\none")
    assert "Review the plan" in page.text
    assert "one\ntwo" in client_of("dpo").get(address).text
    dpo.do(f"requests/{by_api.id}/generator/", **asked, prompts=["one", "two"])
    plans = [dpo.get(f"requests/{case.id}/plan/").json() for case in (by_page, by_api)]
    assert plans[0] == plans[1]
    assert plans[0]["plan"]["erasures"] == [
        {"model_id": str(model.id), "name": "Studio", "kind": "generator", "settings": {}} | usual
    ]
    refused = send(client_of("dpo"), address, **asked, policy="concept", method="receler")
    assert "Select a valid choice" in refused.text
    assert (
        "erasure has begun" in send(client_of("dpo"), f"{by_page.get_absolute_url()}approve/").text
    )
    assert [m["search"] for m in dpo.get("models/").json()["results"] if m["is_generator"]] == [
        None
    ]
    assert client_of("engineer").get(f"{model.get_absolute_url()}admit/").status_code == 200


def test_a_transformer_is_registered_and_offers_only_the_methods_that_work_on_it(gallery, tmp_path):
    pipelines.untrained("flux dev").save_pretrained(tmp_path / "flux")
    (tmp_path / "flux/tokenizer_2/spiece.model").write_bytes(b"read by older servers")
    archives.pack(tmp_path / "flux", tmp_path / "flux.zip")
    with unpacked(tmp_path / "flux.zip") as opened:
        version = register_generator(name="Studio", opened=opened)
    assert "tokenizer_2/spiece.model" in zipfile.ZipFile(version.path).namelist()
    with pytest.raises(InputError, match="ace does not work on FLUX"):
        named(case := unenrolled(name="A"), method="ace")
    assert named(case).generator_ids == [str(version.model_id)]
    with pytest.raises(InputError, match="ace does not work on FLUX"):
        do(
            approval.approve,
            case,
            erasures=[ErasureChoice(model_id=version.model_id, method="ace")],
        )


def two_styles():
    register()
    styles = cast.of_kind(Kind.STYLE)[:2]
    cases = (unenrolled(name=f"Painter {number}") for number in range(2))
    return [
        do(approval.approve, named(case, style.name, kind="style", method="uce"))
        for case, style in zip(cases, styles, strict=True)
    ]


def test_two_requests_share_a_generators_erasure_and_a_fresh_version_follows(
    gallery, quick, tmp_path, capsys
):
    first, second = cases = two_styles()
    old = generator().live.path.read_bytes()
    work()
    assert first.reports.get().candidate == second.reports.get().candidate
    share = Vault(first.person_id).read(f"erasure-{first.reports.get().candidate_id}")
    assert b"prompts" not in share
    assert b"prompts" in generator_inputs.read_record(second.reports.get())
    decide(first, "qualify", "Too few pictures.")
    assert (work(first).state, generator().live.number) == ("accepted", 1)
    decide(second, "qualify", "Too few pictures.")
    work()
    for case in map(work, cases):
        (erased,) = case.certificate.content.erased_generators
        assert (erased.after_sha256, doubts(case.certificate)) == (generator().live.sha256, [])
        assert "The same run erased 2 people" in " ".join(erased.notes)

    (tmp_path / "old.zip").write_bytes(old)
    (tmp_path / "outside.zip").write_bytes(b"Somebody else's checkpoint")
    archives.unpack(generator().live.path, tmp_path / "fresh")
    fresh = load_pipeline(tmp_path / "fresh")
    next(fresh.denoiser.parameters()).data += 0.01
    save_pipeline(fresh, tmp_path / "tuned")
    command = f"model admit Studio --model {tmp_path}/tuned --saw-nobody --declared-in Run --base"
    for base in ("old.zip", "outside.zip"):
        assert main([*command.split(), str(tmp_path / base)]) == 1
        assert "may hold the person" in capsys.readouterr().err

    archives.pack(tmp_path / "tuned", tmp_path / "tuned.zip")
    archives.pack(shipped.PIPELINE, tmp_path / "first.zip")
    api, erased_version = Api("engineer"), generator().live
    given = {"file": api.upload((tmp_path / "first.zip").read_bytes()), "from_scratch": True}
    job = api.do(f"models/{generator().id}/versions/", **given, saw_nobody=True, declared_in="Run")
    Job.objects.filter(id=job["id"]).update(tries=1)  # As if a worker had been killed.
    work()
    assert "on record already" in api.get(f"jobs/{job['id']}/").json()["error"]

    files = {"file": tmp_path / "tuned.zip", "base": erased_version.path}
    given = {name: api.upload(path.read_bytes()) for name, path in files.items()}
    job = api.do(f"models/{generator().id}/versions/", **given, saw_nobody=True, declared_in="Run")
    work()
    assert api.get(f"jobs/{job['id']}/").json()["outcome"] == "Version 3 is admitted, and live."
    assert (generator().live.parent, erased_version.path.exists()) == (erased_version, False)
    assert not generator().is_reindexing
    assert doubts(first.certificate) == [GENERATOR_ANEW]


def test_the_officer_is_told_what_it_needs_and_what_cannot_fit_is_refused(blank, client_of):
    flux = Size("FLUX", 1024, 12 * 10**9, 17 * 10**9, 34 * 10**9)
    model, case = register(), unenrolled(name="I. V.")
    RegisteredModel.objects.update(profile=model.profile | {"size": flux._asdict()})
    named(case)

    def page():
        return client_of("dpo").get(reverse("case-approve", args=[case.id])).text

    assert "No worker is running" in page()
    presence.announce(["gpu"], Capacity("H100", 85 * 10**9, 7e14, True))
    assert "It takes roughly" in page()
    cost = Api("dpo").get(f"requests/{case.id}/plan/").json()["cost"][str(model.id)]
    assert 34 < cost["gigabytes"] < cost["device_gigabytes"] == 85
    presence.announce(["gpu"], Capacity("L4", 24 * 10**9, 1e14, True))
    assert "Does not fit" in page()
    with pytest.raises(ConflictError, match=r"Studio does not fit.*L4"):
        do(approval.approve, case)
