"""Converting a model to shards, and erasing from it exactly.

A tiny model's weights say which faces it learnt, so these tests read that off the files.
"""

import pytest
from django.db import transaction
from django.test import override_settings

from audits.face.audit import audit_face
from tests import tiny
from tests.service import sets
from tests.service.calling import Api
from tests.service.steps import (
    approved,
    decide,
    do,
    enrol,
    filed,
    page_one,
    send,
    settled,
    sought,
    standing,
    user,
    work,
)
from tests.tiny import TinyEraser, TinyModel
from unlearning.face.people import Use
from unlearning.face.shards.index import ShardRecipe
from vestige.cases.discovery import discover
from vestige.certificates.doubts import standing_of
from vestige.cli.main import main
from vestige.core.errors import ConflictError, InputError
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.vault import Shelf
from vestige.jobs.models import Job
from vestige.jobs.queue import claimable
from vestige.kinds.loading import open_version
from vestige.registry import shards
from vestige.registry.models import Conversion, RegisteredModel
from vestige.registry.shards import Sharding
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning import approval, retries
from vestige.workflow.registry import conversions, shard_jobs
from vestige.workflow.registry.registration import keep_base
from vestige.workflow.runner import run_job

# Beside ORL's twenty members, who have the faces 1 to 20.
IN_THE_SET = {f"set-{face}": face for face in range(50, 56)}
EVERYBODY = {*range(1, 21), *IN_THE_SET.values()}


def model():
    return RegisteredModel.objects.get()


def learnt():
    return set(tiny.learnt_by(open_version(model().live).name))


def shard_ids():
    return {n: each.id for n, each in Sharding.of(model().live).shards.items()}


def listing(identifier):
    return list(shards.listing([pseudonym_of(identifier)], set()))


def trained(*counts, **more):
    conversions.start(actor=user("engineer"), model=model(), counts=counts, **more)
    work()
    return conversions.Review.of(Conversion.objects.get())


def released(count=3, **more):
    job = conversions.adopt(actor=user("engineer"), model=model(), count=count, **more)
    work()
    job.refresh_from_db()
    assert job.state == "done", job.error


def approve(case, **plan):
    return approval.approve(actor=user("dpo"), case_id=case.id, **plan)


@pytest.fixture(autouse=True)
def real_audit(monkeypatch):
    """The audit of an exact erasure needs nothing that a tiny model lacks."""

    def audit(*given, policy, **more):
        return (audit_face if policy == "exact" else tiny.passing_audit)(
            *given, policy=policy, **more
        )

    monkeypatch.setattr(TinyEraser, "audit", staticmethod(audit))
    names = [*(f"orl-{n:02}" for n in range(1, 41)), *IN_THE_SET, "newcomer", "tested", "alias"]
    monkeypatch.setattr(ShardRecipe, "shard_of", tiny.in_turn(names))


@pytest.fixture
def root(tmp_path, enrolled, trained_model):
    with transaction.atomic():
        keep_base(model(), TinyModel.called("base"), trained_model)
    root = tmp_path / "sets" / "faces"
    sets.write(
        root,
        {f"{who}/{n}.png": tiny.photo(f, n) for who, f in IN_THE_SET.items() for n in range(2)},
    )
    with override_settings(TRAINING_FOLDERS=[root.parent]):
        assert sets.register(root).state == "done"
        yield root


@pytest.fixture
def trained_model(enrolled):
    return open_version(model().live)


@pytest.fixture
def in_shards(root):
    trained(3)
    released()


def test_nothing_is_live_until_the_figures_have_been_seen(root, client_of):
    before, client = model().live, client_of("engineer")
    send(client, f"/models/{model().id}/shards/train/", shards="2, 5", settings="epochs=1")
    work()
    page = client.get(f"/models/{model().id}/shards/").text
    assert model().live == before
    assert "5 is the largest number that costs no accuracy" in page
    for measure in ("Accuracy", "False matches", "match the existing templates", "Present model"):
        assert measure in page
    assert Job.objects.filter(kind="shard", state="done").count() == 7

    send(client, f"/models/{model().id}/shards/release/", shards="5")
    work()
    assert (model().usual_method, Sharding.of(model().live).recipe.shards) == ("exact", 5)
    assert len(Shelf.SHARDS.owners()) == 5
    assert not before.path.exists()


def test_the_advice_passes_over_a_number_that_costs_accuracy(root):
    review = trained(2, 5)
    accuracy = review.trials[1].figures["accuracy"]
    review.trials[1].figures["accuracy"] = accuracy.model_copy(update={"value": 0.98})
    assert review.advised == 2
    mistaken = review.trials[0].figures["false_matches"]
    review.trials[0].figures["false_matches"] = mistaken.model_copy(update={"value": 0.01})
    assert (review.advised, "costs accuracy" in review.advice) == (None, True)


@pytest.mark.slow
def test_an_erasure_trains_one_shard_and_leaves_no_other_way_back(in_shards, enrolled):
    assert learnt() == EVERYBODY
    old = shard_ids()
    case = settled(approved("orl-01"))

    statement, new = case.certificate.content, shard_ids()
    assert (statement.policy, statement.grade, statement.headline) == ("exact", "exact", "Erased")
    assert "byte for byte" in statement.findings["exact"].summary
    assert statement.findings["stores"].figures["shards"].before == 1
    assert "which was rebuilt" in page_one(case)
    assert learnt() == EVERYBODY - {1}
    (gone,) = set(old.values()) - set(new.values())
    assert Shelf.SHARDS.owners() == set(new.values())
    assert not list(enrolled.home.root.rglob(f"*{gone}*"))
    # Trained afresh, on everybody who is left, it is the same file.
    erased = Sharding.of(model().live).merged
    assert trained(3, settings={"learning_rate": 0.5}).trials[0].shards.keys() == new.keys()
    assert Sharding.trials_of(Conversion.objects.get())[0].merged == erased == model().live.sha256


def test_shards_lie_encrypted(in_shards, enrolled):
    someone = pseudonym_of("orl-01").encode()
    for path in (path for path in (enrolled.home.vault / "shards").rglob("*") if path.is_file()):
        assert not any(plain in path.read_bytes() for plain in (someone, b"faces", b"person"))
    keys = {(Shelf.SHARDS.key_folder / str(id) / "key").read_bytes() for id in shard_ids().values()}
    assert len(keys) == 3


@pytest.mark.slow
def test_whoever_was_only_adjusted_out_is_erased_in_full(root):
    case = settled(approved("orl-01"))
    assert standing_of(case.certificate).outcome.grade == "adjusted"
    trained(3)
    released()
    assert learnt() == EVERYBODY - {1}
    assert standing_of(case.certificate).outcome.grade == "exact"
    assert not standing("orl-01").may_hold


@pytest.mark.slow
def test_somebody_who_is_only_in_the_set_is_erased(in_shards, root):
    case = settled(approve(sought("set-50")))
    assert (case.state, case.certificate.content.policy) == ("certified", "exact")
    assert learnt() == EVERYBODY - {50}


@pytest.mark.slow
def test_it_needs_no_photo_of_the_person(in_shards, root):
    for path in (root / "set-50").iterdir():
        path.unlink()
    sets.index_again()
    case = settled(approve(sought("set-50")))
    assert (case.state, case.certificate.content.headline) == ("certified", "Erased")
    assert learnt() == EVERYBODY - {50}


@pytest.mark.slow
def test_a_second_label_and_a_misfiled_photo_leave_every_shard(root):
    sets.write(root, {f"alias/{n}.png": tiny.photo(1, f"alias {n}") for n in range(2)})
    sets.write(root, {"set-51/odd.png": tiny.photo(1, "misfiled")})
    sets.index_again()
    trained(5)
    released(5)
    case = filed("orl-01")
    while undecided := discover(case).undecided:
        found = undecided[0]
        verdict = "same_person" if found.pseudonym == pseudonym_of("alias") else "some_photos"
        ticked = list(found.photos)
        do(lookalikes.decide, case, person_id=found.id, verdict=verdict, photos=ticked)
    before = learnt()
    assert settled(approve(case)).certificate.content.headline == "Erased"
    assert (1 in before, learnt()) == (True, EVERYBODY - {1})


@pytest.mark.slow
@pytest.mark.parametrize("is_theirs", [False, True])
def test_a_lookalike_that_only_the_audit_finds_goes_to_the_officer(root, monkeypatch, is_theirs):
    sets.write(root, {"set-51/odd.png": tiny.photo(1, "alike")})
    sets.index_again()
    trained(3)
    released()
    monkeypatch.setattr("vestige.cases.face_search.FaceSearch.like", lambda *_: [])
    case = work(approved("orl-01"))
    assert case.reports.get().content.findings["exact"].result == "inconclusive"
    decide(case, "reject")
    case.refresh_from_db()
    (found,) = discover(case).undecided
    assert (case.state, found.identifier) == ("lookalike", "set-51")
    odd = [file.id for file in found.files if "odd" in file.name]
    verdict = "some_photos" if is_theirs else "someone_else"
    do(lookalikes.decide, case, person_id=found.id, verdict=verdict, photos=odd)
    statement = settled(do(retries.retry, case)).certificate.content
    assert (statement.headline, 1 in learnt()) == ("Erased", not is_theirs)
    assert ("somebody ruled" in statement.findings["exact"].summary) != is_theirs


@pytest.mark.slow
def test_a_neighbour_who_also_asked_is_not_trained_on_again(in_shards):
    first, second = approved("orl-01"), approved("orl-04")
    with override_settings(BATCH_SIZE=1):
        settled(first)
        assert len(learnt()) == len(EVERYBODY) - 2
        settled(second)
    erased = second.certificate.content.erased_model
    assert (erased.before_sha256, second.certificate.content.grade) == (
        erased.after_sha256,
        "exact",
    )
    assert not standing_of(first.certificate).outcome.doubts


@pytest.mark.slow
def test_two_ways_to_the_same_file_clear_both_people(in_shards):
    first, second = approved("orl-01"), approved("orl-02")
    shared = work(first).reports.get().candidate
    assert work(second).reports.get().candidate == shared
    decide(first, "reject")
    settled(second)
    settled(do(retries.retry, first))
    assert model().live.sha256 == shared.sha256
    assert (first.state, second.state) == ("certified", "certified")
    assert not any(standing_of(case.certificate).outcome.doubts for case in (first, second))


@pytest.mark.slow
def test_an_audit_can_be_run_again(in_shards):
    case = work(approved("orl-01"))
    decide(case, "again")
    assert [report.content.result for report in work(case).reports.all()] == ["pass", "pass"]


@pytest.mark.slow
def test_new_people_train_only_their_shard(in_shards, root):
    case = settled(approved("orl-01"))
    old = shard_ids()
    sets.write(root, {f"newcomer/{n}.png": tiny.photo(60, n) for n in range(2)})
    # They have come back into the set, and must not come back into the model.
    sets.write(root, {"orl-01/again.png": tiny.photo(1, "again")})
    sets.index_again()
    trained()
    released()
    assert learnt() == EVERYBODY - {1} | {60}
    assert len(set(shard_ids().values()) - set(old.values())) == 1
    assert standing("newcomer").may_hold
    assert "trained anew" not in " ".join(standing_of(case.certificate).outcome.doubts)


def test_held_back_photos_and_reference_people_are_never_trained_on(root):
    enrol("tested", [tiny.photo(61, "enrolled")])
    enrol("tested", [held := tiny.photo(61, "held")], use=Use.HOLDOUT)
    sets.write(root, {"tested/copy.png": held, "orl-40/stranger.png": tiny.photo(40, "in a set")})
    sets.index_again()
    trained(1)
    released(1)
    assert learnt() == EVERYBODY


@pytest.mark.slow
def test_an_erasure_reaches_a_conversion_that_waits(root):
    trained(3)
    assert listing("orl-01")
    case = settled(approved("orl-01"))
    assert (case.state, listing("orl-01")) == ("certified", [])
    assert Job.objects.filter(kind="shard").count() == 4
    released()
    assert learnt() == EVERYBODY - {1}


def test_a_shard_whose_person_asked_meanwhile_is_not_kept(root, monkeypatch):
    conversions.start(actor=None, model=model(), counts=[1])
    run_job(claimable().get().id)
    train = shard_jobs.train_left_out
    monkeypatch.setattr(shard_jobs, "train_left_out", lambda *a: (approved("orl-01"), train(*a)))
    run_job(claimable().get(kind="shard").id)
    assert not Shelf.SHARDS.owners()
    assert "Starting again" in Job.objects.get(kind="shard").stage


def test_shards_with_somebody_who_has_asked_since_are_not_released(root):
    trained(3)
    before = model().live
    job = conversions.adopt(actor=None, model=model(), count=3)
    approved("orl-01")
    run_job(job.id)
    job.refresh_from_db()
    assert ("has since asked" in job.error, model().live) == (True, before)


def test_a_crash_at_the_release_leaves_the_old_model(root, monkeypatch):
    trained(3)
    before = model().live
    with monkeypatch.context() as patch:
        patch.setattr(shard_jobs.releases, "offer", lambda model: 1 / 0)
        run_job(conversions.adopt(actor=None, model=model(), count=3).id)
    assert (model().live, model().usual_method) == (before, "untrain")
    work()
    assert (learnt(), model().usual_method) == (EVERYBODY, "exact")


@pytest.mark.slow
def test_a_crash_in_an_erasure_leaves_no_shard_behind(in_shards, monkeypatch):
    old, case = set(shard_ids().values()), approved("orl-02")
    with monkeypatch.context() as patch:
        patch.setattr("vestige.workflow.erasure.attempts._enter_descent", lambda *_: 1 / 0)
        assert work(case).has_failed
    assert set(shard_ids().values()) == old < Shelf.SHARDS.owners()
    assert settled(do(retries.retry, case)).state == "certified"
    assert Shelf.SHARDS.owners() == set(shard_ids().values())


@pytest.mark.slow
def test_a_shard_that_survives_stops_the_certificate(in_shards, monkeypatch):
    monkeypatch.setattr(shards, "destroy_unused", lambda *_: None)
    case = settled(approved("orl-01"))
    assert (case.state, "Shards of a model" in case.stores_finding["summary"]) == ("pending", True)


@pytest.mark.slow
def test_another_method_ends_the_shards(in_shards, client_of):
    case = filed("orl-01")
    page = client_of("dpo").get(f"/requests/{case.id}/approve/").text
    assert page.index("Rebuild it without them") < page.index("loses its shards")
    assert settled(approve(case, method="untrain")).certificate.content.grade == "adjusted"
    assert (Shelf.SHARDS.owners(), model().usual_method) == (set(), "untrain")
    with pytest.raises(InputError, match="needs a model in shards"):
        approved("orl-02", method="exact")


def test_the_method_and_the_policy_go_together(in_shards):
    for person, plan in (
        ("orl-01", {"policy": "forgotten"}),
        ("orl-02", {"policy": "exact", "method": "untrain"}),
    ):
        with pytest.raises(InputError, match="only with each other"):
            approved(person, **plan)


def test_a_conversion_needs_a_base_and_the_photos(enrolled, trained_model):
    with pytest.raises(ConflictError, match="from scratch"):
        trained(2)
    with transaction.atomic():
        keep_base(model(), TinyModel.called("base"), trained_model)
    with pytest.raises(InputError, match="needs two people"):
        trained(11)
    with pytest.raises(InputError, match="Bad settings"):
        trained(2, settings={"epoch": 1})
    RegisteredModel.objects.update(has_no_training_set=False)
    with pytest.raises(ConflictError, match="Register the training set"):
        trained(2)


@pytest.mark.slow
def test_by_api_and_by_command(root, capsys):
    api, address = Api("engineer"), f"models/{model().id}/shards/"
    api.do(address, shards=[2])
    work()
    review = api.get(address).json()
    assert (review["advised"], review["trials"][0]["figures"]["accuracy"]["value"]) == (2, 1)
    api.do(f"{address}discard/")
    assert (Shelf.SHARDS.owners(), api.get(address).status_code) == (set(), 404)

    assert main(["model", "convert", model().name]) == 0
    assert "4 is the largest" in capsys.readouterr().out
    assert main(["model", "release-shards", model().name, "--remake-templates"]) == 0
    shown = api.get(f"models/{model().id}/").json()
    assert (shown["is_in_shards"], shown["default_method"]) == (True, "exact")
    assert (model().space, model().is_reindexing) == (1, False)


def test_retraining_takes_in_the_registered_set(root, monkeypatch):
    given = []

    def erase(model, photos, **more):
        given.extend(photos)
        return tiny.erased(model, photos, **more)

    monkeypatch.setattr(TinyEraser, "erase", staticmethod(erase))
    sets.write(root, {"orl-02/more.png": tiny.photo(2, "more"), "late/0.png": tiny.photo(60, 0)})
    sets.index_again()
    work(approved("orl-01", method="retrain"))
    # The model never learnt from the latecomer, and an erasure teaches it nobody new.
    assert {int(photo.crop[0, 0, 0]) for photo in given} == EVERYBODY
    assert len({photo.person for photo in given}) == len(EVERYBODY)
    assert sum(photo.crop[0, 0, 0] == 2 for photo in given) == 6
