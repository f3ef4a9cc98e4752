"""A training set is indexed where it lies, and erased from. Everybody else's files stay."""

from unittest import mock

import pytest
from django.conf import settings

from tests import tiny
from tests.service.calling import Api
from tests.service.installations import new_machine
from tests.service.sets import (
    ANNS,
    FILES,
    OTHERS,
    as_records,
    as_tar,
    erased,
    files_in,
    index_again,
    indexed,
    listed,
    register,
    settings_for,
    write,
)
from tests.service.steps import (
    approved,
    claimed,
    do,
    enrol,
    filed,
    listing,
    page_one,
    send,
    settled,
    sought,
    standing,
    work,
)
from unlearning.errors import InputError
from unlearning.progress import silent
from vestige.cli.main import main
from vestige.core.errors import ConflictError
from vestige.gallery import vectors
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.jobs.leases import Lease
from vestige.jobs.models import Job
from vestige.recovery.backups import back_up
from vestige.registry.models import RegisteredModel
from vestige.training_sets.manifests import Manifest
from vestige.training_sets.sets import TrainingSet
from vestige.workflow.access import sites
from vestige.workflow.casework.endings import closing, nothing_held
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.casework.systems import tasks
from vestige.workflow.registry.declarations import declare, declare_for
from vestige.workflow.restores import restore
from vestige.workflow.training_sets import faces, registering
from vestige.workflow.training_sets.indexing import index_set


def home_holds(needle):
    files = (path for folder in settings.HOME.folders for path in folder.rglob("*"))
    return any(needle in path.read_bytes() for path in files if path.is_file())


@pytest.mark.slow
def test_somebody_who_was_never_enrolled_is_found_erased_certified_and_barred(folder):
    assert register(folder).outcome.startswith("People: 4. Files: 12, of which 12 were read.")
    vector = next(e.vector for e in indexed("ann") if e.kind == vectors.FACE).tobytes()
    assert not any(map(home_holds, (FILES["ann/0.png"], b"ann/0.png")))
    with pytest.raises(ConflictError):
        do(nothing_held.close_as_not_found, case := claimed("ann"))
    do(closing.withdraw, case)

    case = erased()

    assert (case.state, files_in(folder), indexed("ann")) == ("certified", OTHERS, [])
    assert not (folder / "ann").exists()
    assert not home_holds(vector)
    assert len(case.plan.known_photos) == 3
    assert RegisteredModel.objects.get().live.number == 2
    assert "Faces: Files of yours that were found and are now gone: 3." in page_one(case)
    barred = Api("engineer").do("exclusions/", identifiers=["ann", "bob"])
    assert barred["excluded"] == ["ann"]


@pytest.mark.slow
@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("cp1250", "\n")])
def test_their_rows_leave_the_manifest_and_every_other_byte_stays(folder, encoding, end):
    def table(names):
        rows = [f'{name};{name.split("/")[0]}-é;"a; b"' for name in names]
        return "".join(row + end for row in ["path;person;note", *rows]).encode(encoding)

    write(folder, {"list.csv": table(FILES)})
    register(folder, manifest="list.csv", encoding=encoding * (encoding == "cp1250"))

    assert erased("ann-é").state == "certified"
    assert files_in(folder) == OTHERS | {"list.csv": table(OTHERS)}


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_row_leaves_a_manifest_of_wide_characters(encoding, mark):
    whole, left = (f"{mark}path,person\r\n{row}b,会".encode(encoding) for row in ("a,上\r\n", ""))
    manifest = Manifest(whole, "", "/set", "")

    assert manifest.without(manifest.lines[:1]) == left


def polish_manifest(folder):
    rows = [f"{name},{name.split('/')[0].replace('ann', 'Łukasz')}" for name in FILES]
    write(folder, {"m.csv": "\n".join(["path,person", *rows]).encode("cp1250")})


def test_a_manifest_in_a_code_page_is_refused_until_that_is_named(folder, capsys):
    polish_manifest(folder)
    command = ["set", "register", "Faces", str(folder), "--manifest", "m.csv"]

    assert main(command) == 2
    assert "the person on line 2 is not UTF-8 text" in capsys.readouterr().err
    assert main([*command, "--encoding", "cp1250"]) == 0
    assert indexed("Łukasz")


@pytest.mark.parametrize("way", ["command", "page", "API"])
def test_a_set_that_was_indexed_by_a_guess_is_read_again(folder, client_of, way):
    polish_manifest(folder)
    declare(RegisteredModel.objects.get().live.sha256, listing(is_complete=True))
    register(folder, manifest="m.csv", encoding="cp1252")
    # So release 0.2.0 left it.
    (found := TrainingSet.named("Faces")).note(encoding="", read_as="")
    assert indexed("£ukasz")
    with pytest.raises(ConflictError, match="not yet indexed"):
        do(nothing_held.close_as_not_found, case := claimed("Łukasz"))
    do(closing.withdraw, case)

    registering.index_guessed()
    work()
    registering.index_guessed()
    assert "give its encoding" in registering.last_job(found).error

    if way == "command":
        main(["set", "index", "Faces", "--encoding", "cp1250"])
    elif way == "page":
        send(client_of("engineer"), f"/models/sets/{found.system.pk}/index/", encoding="cp1250")
    else:
        Api("engineer").do(f"training-sets/{found.system.pk}/index/", encoding="cp1250")
    work()
    assert (indexed("£ukasz"), standing("Łukasz").status) == ([], "trained")
    assert indexed("Łukasz")


def test_a_manifest_that_needed_no_guess_is_indexed_again_unasked(folder):
    write(folder, {"m.csv": b"path,person\nann/0.png,ann"})
    register(folder, manifest="m.csv")
    TrainingSet.named("Faces").note(read_as="")

    registering.index_guessed()
    work()

    assert TrainingSet.named("Faces").is_ready


@pytest.mark.slow
@pytest.mark.parametrize("manifest", ["", "m.csv"])
def test_files_with_odd_spaces_and_unseen_marks_are_indexed_and_deleted(folder, manifest):
    names = ["山田\u3000花子/9.41\u202fAM.png", "山田\u3000花子/\u200ea\u00a0b.png"]
    write(folder, {name: tiny.photo(9, n) for n, name in enumerate(names)})
    rows = [f"{name},{name.split('/')[0]}" for name in (*FILES, *names)]
    table = {"m.csv": "\n".join(["path,person", *rows]).encode()} if manifest else {}
    write(folder, table)

    assert register(folder, manifest=manifest).outcome.startswith(
        "People: 5. Files: 14, of which 14"
    )
    assert erased("山田 花子").state == "certified"
    assert files_in(folder).keys() == {*FILES, *table}


def test_a_set_cannot_take_the_name_of_a_sites_key(folder):
    sites.add(actor=None, name="North")
    Api("Faces", ["people:read"], site="North")

    assert Api("engineer").post("training-sets/", settings_for(folder)).status_code == 409


def test_a_tar_files_names_take_an_encoding(folder):
    files = {name.replace("ann", "\udca3ukasz"): photo for name, photo in FILES.items()}
    write(folder, {"set.tar.gz": as_tar(files)})

    assert "give its encoding" in register(folder / "set.tar.gz", may_delete=False).error
    assert main(["set", "index", "Faces", "--encoding", "cp1250"]) == 0
    assert indexed("Łukasz")


@pytest.mark.slow
def test_files_that_came_or_changed_since_the_indexing_go_too(folder):
    register(folder)
    write(folder, {"ann/1.png": tiny.photo(1, "new"), "ann/9.png": tiny.photo(1, 9)})

    case = erased()

    assert (case.state, files_in(folder), len(case.plan.known_photos)) == ("certified", OTHERS, 4)


@pytest.mark.parametrize("way", ["a file", "their folder", "a row"])
def test_nothing_outside_the_set_is_touched(folder, way):
    write(outside := folder.parent / "outside", theirs := {"0.png": FILES["ann/0.png"]})
    if way == "a row":
        rows = [f"{name},{name.split('/')[0]}" for name in FILES]
        write(folder, {"m.csv": "\n".join(["path,person", *rows, "../outside/0.png,ann"]).encode()})
    register(folder, manifest="m.csv" * (way == "a row"))
    case = do(approve, sought("ann"))
    if way == "a file":
        (folder / "ann/0.png").unlink()
        (folder / "ann/0.png").symlink_to(outside / "0.png")
    elif way == "their folder":
        (folder / "ann").rename(folder.parent / "moved")
        (folder / "ann").symlink_to(outside)

    assert settled(case).is_open
    assert files_in(outside) == theirs


@pytest.mark.slow
def test_without_leave_to_delete_the_owner_gets_the_list_and_is_checked(folder, capsys):
    register(folder, may_delete=False)

    case = erased()
    assert (case.state, files_in(folder), listed(case)) == ("pending", FILES, ANNS)
    main(["set", "to-delete", "Faces"])
    assert capsys.readouterr().out.split() == ANNS

    for name in ANNS:
        assert settled(case).state == "pending"
        (folder / name).unlink()
    assert settled(case).state == "certified"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pack", "ann", "hers"),
    [("a.tgz", as_tar, "ann", ANNS), ("a.rec", as_records, "0", ["0/0.jpg", "0/1.jpg", "0/2.jpg"])],
)
def test_a_packed_set_must_be_packed_again_without_them(folder, name, pack, ann, hers):
    (path := folder.parent / name).write_bytes(pack(FILES))
    register(path, may_delete=False)

    case = erased(ann)
    assert (case.state, listed(case), len(case.plan.known_photos)) == ("pending", hers, 3)

    path.write_bytes(pack(OTHERS)[:-40])
    assert "damaged" in index_again().error
    assert settled(case).state == "pending"
    path.write_bytes(pack(OTHERS))
    index_again()
    assert settled(case).state == "certified"


def test_a_volume_that_is_not_mounted_is_no_proof_that_they_are_gone(folder):
    register(folder)
    folder.rename(away := folder.parent / "away")
    folder.mkdir()

    assert erased().is_open
    assert files_in(away) == FILES


def test_indexing_goes_on_where_it_stopped_and_nobody_is_approved_meanwhile(folder, monkeypatch):
    read, reads = faces.FacePhoto.from_file, []

    def failing(*given, **more):
        reads.append(given)
        if len(reads) == 8:
            raise OSError(5, "Input/output error")
        return read(*given, **more)

    monkeypatch.setattr(faces.FacePhoto, "from_file", failing)
    monkeypatch.setattr(faces, "_BATCH", 2)
    assert "Input/output error" in register(folder).error
    with pytest.raises(ConflictError, match="not yet indexed"):
        approved("orl-21")

    assert "Files: 12, of which 6 were read" in index_again().outcome
    (folder / "bob/0.png").unlink()
    assert "Files: 11, of which 0 were read" in index_again().outcome
    assert len(indexed("bob")) == 4


@pytest.mark.slow
def test_photos_that_come_back_get_no_vectors_and_are_pointed_out(folder):
    register(folder)
    erased()
    write(folder, FILES)

    assert "Erased people who are in it: 1." in index_again().outcome
    assert vectors.FACE not in {entry.kind for entry in indexed("ann")}


@pytest.mark.slow
def test_somebody_who_is_enrolled_too_goes_from_both(folder):
    enrol("ann", [tiny.photo(1, "badge"), FILES["ann/0.png"]])
    register(folder)

    case = settled(approved("ann"))

    assert (case.state, files_in(folder)) == ("certified", OTHERS)
    assert not Person.objects.filter(pseudonym=pseudonym_of("ann")).exists()


def test_a_complete_list_may_name_only_people_who_are_in_a_set(folder):
    register(folder)
    live = RegisteredModel.objects.get().live
    with pytest.raises(InputError, match="Nobody on that list"):
        declare_for(live, listing("n000001", is_complete=True))

    declare_for(live, listing("ann", "bob", "cy", "dee", is_complete=True))

    assert [standing(each).may_hold for each in ("ann", "never-seen")] == [True, False]


@pytest.mark.slow
def test_with_no_set_registered_a_task_asks_for_the_training_photos(gallery):
    RegisteredModel.objects.update(has_no_training_set=False)
    declare(RegisteredModel.objects.get().live.sha256, listing("orl-21"))
    assert settled(approved("orl-22")).state == "certified"

    case = settled(approved("orl-21"))
    task = case.tasks.get()
    assert (case.state, task.system) == ("pending", tasks.TRAINING_PHOTOS)

    Api("dpo").do(f"tasks/{task.id}/confirm/", outcome="erased", identifiers=["orl-21"])
    assert "none of you is left. Vestige did not check that." in page_one(settled(case))


@pytest.mark.parametrize(
    ("place", "more", "cause"),
    [
        ("..", {}, "VESTIGE_TRAINING_FOLDERS"),
        ("missing", {}, "No such file"),
        ("faces", {"manifest": "../m.csv"}, "lies outside the set"),
        ("a.tar", {}, "cannot delete from a packed set"),
    ],
)
def test_a_set_that_cannot_be_used_is_refused_with_the_cause(folder, place, more, cause):
    answer = Api("engineer").post("training-sets/", settings_for(folder.parent / place, **more))

    assert (answer.status_code, TrainingSet.all()) == (422, [])
    assert cause in answer.text


def test_the_commands_register_index_list_and_remove_one(folder, capsys):
    for command in (f"register Faces {folder} --trained dlib", "index Faces", "list"):
        assert main(["set", *command.split()]) == 0
    assert capsys.readouterr().out.endswith(f"Faces  {folder}  4 people, 12 files\n")
    vector = next(e.vector for e in indexed("ann") if e.kind == vectors.FACE).tobytes()

    assert main(["set", "remove", "Faces"]) == 0
    assert (files_in(folder), home_holds(vector)) == (FILES, False)


@pytest.mark.slow
def test_a_restore_remembers_a_set_that_is_younger_than_the_backup(folder, gallery, tmp_path):
    back_up(tmp_path / "backup.zip", silent)
    register(folder)

    with new_machine(gallery, tmp_path / "new"):
        restore(tmp_path / "backup.zip", silent)
        work()
        assert (erased().state, files_in(folder)) == ("certified", OTHERS)
        assert filed("orl-21").person_id


def test_the_command_waits_for_an_indexing_that_a_worker_has_begun(folder, monkeypatch):
    register(folder)
    lease = Lease.claim(registering.index(actor=None, training_set=TrainingSet.all()[0]).id)
    monkeypatch.setattr("vestige.cli.jobs.time", mock.Mock(sleep=lambda _: index_set(lease)))

    assert main(["set", "index", "Faces", "--trained", "dlib"]) == 0

    assert list(Job.objects.filter(kind="index").values_list("state", flat=True)) == ["done"] * 3
