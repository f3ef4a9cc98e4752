"""The owner's checkpoints, and the files that photos were imported from, are stores too."""

import pytest
from django.test import override_settings
from django.utils import timezone

from tests import tiny
from tests.service import sets
from tests.service.calling import Api
from tests.service.steps import STRANGER, approved, listing, page_one, settled, work
from tests.tiny import TinyModel
from unlearning.progress import silent
from vestige.certificates import doubts
from vestige.cli.main import main
from vestige.organisation.models import Organisation, OutsideSystem
from vestige.registry.models import RegisteredModel
from vestige.training_sets.checkpoints import CheckpointFolder
from vestige.workflow.admitting import admit
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.systems import connector_tasks, tasks
from vestige.workflow.enrolment.embeddings import reindex

LITTER = {
    "1/meta.yaml": b"name: runs",
    "1/old/events.out.tfevents.1": b"\0a log",
    "1/old/loss.png": tiny.faceless("a plot"),
}


@pytest.fixture
def runs(enrolled, trained, tmp_path):
    """The registered file, and a checkpoint from the same run."""
    files = {"1/old/model.tiny": trained.content, "1/old/epoch 3.ckpt": b"PK\3\4\0class rows"}
    sets.write(root := tmp_path / "data" / "mlruns", LITTER | files)
    with override_settings(TRAINING_FOLDERS=[root.parent]):
        yield root


def model():
    return RegisteredModel.objects.get()


def register(runs):
    assert main(["checkpoints", "register", "Runs", str(runs), "--model", model().name]) == 0


def by_hand(case, system, **more):
    given = {"outcome": "erased", "identifiers": tasks.identifiers_of(case), **more}
    return Api("dpo").post(f"tasks/{case.tasks.get(system=system).id}/confirm/", given)


@pytest.mark.slow
def test_without_a_folder_a_task_asks_unless_it_is_declared_that_there_is_none(enrolled):
    RegisteredModel.objects.update(has_no_checkpoints=False)
    case, stranger = settled(approved()), settled(approved(STRANGER))
    assert (case.state, stranger.state) == ("pending", "certified")
    assert tasks.CHECKPOINTS not in outcomes.recipients(case)
    by_hand(case, tasks.CHECKPOINTS)
    assert "outside Vestige: Our staff confirmed that none of you" in page_one(settled(case))

    assert main(["model", "no-checkpoints", model().name]) == 0
    assert "declared that we keep no checkpoints" in page_one(settled(approved("orl-02")))


@pytest.mark.slow
def test_an_erasure_lists_the_weights_and_waits_until_they_have_gone(runs, capsys, client_of):
    register(runs)
    case = settled(approved())
    task = case.tasks.get()

    assert (case.state, tasks.listed_records(task)) == (
        "pending",
        ["1/old/epoch 3.ckpt", "1/old/model.tiny"],
    )
    assert by_hand(case, "Runs", note="I looked.").status_code == 409
    page = client_of("engineer").get(f"/requests/tasks/{task.id}/", follow=True).text
    assert ("Delete it<" in page, "Delete or place it" in page) == (True, True)

    (runs / "1/old/model.tiny").rename(runs / "1/best.txt")
    assert main(["checkpoints", "place", "Runs", "1/old/", "--version", "1"]) == 0
    capsys.readouterr()
    assert main(["checkpoints", "list", "Runs", "--to-delete"]) == 0
    names = capsys.readouterr().out.splitlines()
    assert (names, settled(case).state) == (["1/best.txt", "1/old/epoch 3.ckpt"], "pending")

    for name in names:
        (runs / name).unlink()
    (system,) = settled(case).certificate.content.checkpoints
    assert (system.records, set(sets.files_in(runs))) == (2, set(LITTER))
    assert "Runs: We listed it, and it has no weights that may hold you." in page_one(case)


@pytest.mark.slow
def test_the_checkpoints_of_a_run_without_them_stay(runs):
    register(runs)
    case, api = work(approved()), Api("engineer")
    fresh = admit(model(), opened=TinyModel.called("next"), handed=listing("orl-02"))
    reindex([model()], silent)
    for path in runs.glob("1/old/[em]*[ty]"):
        path.unlink()
    sets.write(runs, {"1/new/model.tiny": fresh.path.read_bytes(), "1/new/last.pt": b"\0rows"})
    assert tasks.listed_records(settled(case).tasks.get()) == ["1/new/last.pt"]

    path = f"checkpoints/{api.all('checkpoints/')[0]['id']}/"
    assert api.post(f"{path}place/", {"path": "1/ne", "version": str(fresh.id)}).status_code == 422
    api.do(f"{path}place/", path="1/new", version=str(fresh.id))

    assert "rests partly on our staff's word" in page_one(settled(case))
    other = settled(approved("orl-02"))
    assert tasks.listed_records(other.tasks.get()) == ["1/new/last.pt", "1/new/model.tiny"]


@pytest.mark.slow
def test_nobodys_word_clears_a_file_that_the_record_knows(runs):
    register(runs)
    assert main(["checkpoints", "place", "Runs", "1", "--saw-nobody"]) == 0
    assert tasks.listed_records(settled(approved()).tasks.get()) == ["1/old/model.tiny"]


@pytest.mark.slow
@pytest.mark.parametrize("is_left_empty", [True, False])
def test_a_folder_that_is_not_mounted_shows_nothing(runs, is_left_empty):
    register(runs)
    runs.rename(runs.with_name("away"))
    if is_left_empty:
        runs.mkdir()

    case = settled(approved())

    assert (case.state, "mounted" in case.tasks.get().cause) == ("pending", True)


@pytest.mark.slow
def test_old_weights_that_come_to_light_cast_a_doubt_until_they_go(runs):
    case = settled(approved())
    register(runs)
    assert doubts.doubts(case.certificate) == [doubts.HELD_NOW]
    assert main(["checkpoints", "remove", "Runs"]) == 1

    (runs / "1/old/model.tiny").unlink()
    assert main(["checkpoints", "remove", "Runs"]) == 0
    assert (doubts.doubts(case.certificate), CheckpointFolder.all()) == ([], [])


def test_a_folder_is_no_system_that_recognises_anybody(runs):
    register(runs)
    admin = Api("admin")
    assert (admin.all("systems/"), tasks.standing_systems()) == ([], [])
    assert main(["key", "issue", "Runs"]) == 1
    assert OutsideSystem.objects.get().way == "checkpoints"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["asked", "declared", "a set"])
def test_the_folder_that_photos_were_imported_from_is_asked_about(saw_nobody, tmp_path, way):
    Organisation.objects.update(keeps_no_imports=False)
    photos = {
        f"{who}/{n}.png": tiny.photo(f, n) for who, f in (("a", 50), ("b", 51)) for n in (1, 2)
    }
    sets.write(root := tmp_path / "data" / "photos", photos)
    assert main(["import", "photos", str(root)]) == 0

    with override_settings(TRAINING_FOLDERS=[root.parent]):
        if way == "declared":
            assert main(["import", "no-sources"]) == 0
        elif way == "a set":
            assert main(["set", "register", "Photos", str(root), "--may-delete"]) == 0
        case, sent_by_api = settled(approved("a")), settled(approved("orl-21"))

    assert (case.state, sent_by_api.state) == (
        "pending" if way == "asked" else "certified",
        "certified",
    )
    if way == "asked":
        by_hand(case, tasks.IMPORTS)
    said = {
        "asked": "imported from: Our staff",
        "declared": "do not keep the files",
        "a set": "gone: 2",
    }
    assert said[way] in page_one(settled(case))


@pytest.mark.slow
def test_files_that_go_while_a_try_runs_are_looked_for_again_at_once(runs, monkeypatch):
    register(runs)
    case, holding = settled(approved()), CheckpointFolder.holding

    def then_the_owner_deletes(*given):
        monkeypatch.setattr(CheckpointFolder, "holding", holding)
        found = holding(*given)
        for name in found:
            (runs / name).unlink()
        assert main(["checkpoints", "list", "Runs"]) == 0
        return found

    case.tasks.update(tries=9, next_try_at=timezone.now())
    monkeypatch.setattr(CheckpointFolder, "holding", then_the_owner_deletes)
    connector_tasks.erase_due()
    assert case.tasks.get().done_at is None

    connector_tasks.erase_due()

    assert case.tasks.get().outcome == "erased"
