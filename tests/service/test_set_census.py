"""The owner of a set changes it without telling us. Nothing untrue is signed, or lost."""

import gzip
import io
import os
import tarfile
import tracemalloc

import pytest
from django.urls import reverse
from django.utils import timezone

from tests import tiny
from tests.service.calling import Api
from tests.service.sets import (
    ANNS,
    FACES,
    FILES,
    OTHERS,
    as_records,
    as_tar,
    erased,
    files_in,
    index_again,
    indexed,
    listed,
    manifest_of,
    register,
    write,
)
from tests.service.steps import (
    claimed,
    do,
    listing,
    page_one,
    send,
    settled,
    sought,
    standing,
    user,
    work,
)
from unlearning.progress import silent
from vestige.cases.discovery import discover
from vestige.certificates import doubts
from vestige.cli.main import main
from vestige.core.errors import ConflictError
from vestige.gallery import vectors
from vestige.jobs.models import Job
from vestige.notices.models import Kind
from vestige.registry.models import RegisteredModel
from vestige.training_sets import packed, storage
from vestige.training_sets.contents import Contents
from vestige.training_sets.sets import TrainingSet
from vestige.training_sets.storage import SetError
from vestige.workflow.access import allowed_hosts
from vestige.workflow.admitting import admit
from vestige.workflow.casework.endings import closing, nothing_held
from vestige.workflow.casework.handling import outcomes
from vestige.workflow.casework.matching import lookalikes
from vestige.workflow.casework.planning.approval import approve
from vestige.workflow.casework.systems import connector_tasks, tasks
from vestige.workflow.enrolment.embeddings import reindex
from vestige.workflow.erasure import certification
from vestige.workflow.training_sets import registering

NESTED = {f"images/{name}": content for name, content in FILES.items()}
LATENT = b"PK\x03\x04\0"


def ruled(case, verdict):
    """On every look-alike. The photos that were found are ticked."""
    for found in discover(case).undecided:
        do(lookalikes.decide, case, person_id=found.id, verdict=verdict, photos=found.photos)
    return case


def decided(case, answer):
    address, api = f"tasks/{case.tasks.get().id}/", Api("dpo")
    keys = [match["key"] for match in api.get(f"{address}matches/").json()["results"]]
    api.do(f"{address}decide/", **{answer: keys})
    return settled(case)


def resumed(case):
    Job.objects.update(not_before=None)
    return settled(case)


def waiting_for_the_owner(folder, **more):
    register(folder, may_delete=False, **more)
    case = erased()
    assert case.state == "pending"
    return case


def remove(folder, names):
    for name in names:
        (folder / name).unlink()


def letter(case, kind):
    return case.notices.filter(kind=kind).last().letter.body


@pytest.mark.slow
def test_files_whose_rows_were_dropped_are_still_theirs(folder):
    write(folder, {"m.csv": manifest_of(FILES)})
    register(folder, manifest="m.csv")
    write(folder, left := {"m.csv": manifest_of(OTHERS)})
    index_again()

    case = erased()

    assert (case.state, files_in(folder)) == ("certified", OTHERS | left)
    assert "now gone: 3" in page_one(case)


def test_dropping_the_rows_is_not_deleting_the_files(folder):
    write(folder, {"m.csv": manifest_of(FILES)})
    case = waiting_for_the_owner(folder, manifest="m.csv")
    write(folder, {"m.csv": manifest_of(OTHERS)})

    assert (settled(case).state, listed(case)) == ("pending", ANNS)
    assert (
        "Not yet done: Destroy our copies" in outcomes.wording_for(case, Kind.INTERIM)["progress"]
    )
    given = {"outcome": "erased", "identifiers": ["ann"], "note": "I dropped the rows."}
    with pytest.raises(ConflictError, match="still there"):
        tasks.complete(actor=user("dpo"), task_id=case.tasks.get().id, **given)


@pytest.mark.slow
def test_a_row_finds_its_file_in_other_capitals(folder):
    for name in FILES:
        (folder / name).rename(folder / name.replace(".png", ".PNG"))
    write(folder, {"m.csv": manifest_of(FILES)})
    register(folder, manifest="m.csv")

    assert erased().state == "certified"
    assert (len(files_in(folder)), files_in(folder)["m.csv"]) == (10, manifest_of(OTHERS))


@pytest.mark.slow
def test_a_row_whose_file_was_never_seen_is_not_counted_as_gone(folder):
    write(folder, {"m.csv": manifest_of([*FILES, "ann/elsewhere.png"])})
    register(folder, manifest="m.csv")

    case = erased()

    assert "now gone: 3" in page_one(case)
    for text in (page_one(case), letter(case, "completed")):
        assert "that we did not see go, since they were missing" in text


@pytest.mark.slow
@pytest.mark.parametrize("may_delete", [True, False])
def test_a_volume_that_goes_while_the_manifest_stays_is_no_deletion(folder, may_delete):
    write(root := folder.parent / "nested", NESTED | {"m.csv": manifest_of(NESTED)})
    register(root, manifest="m.csv", may_delete=may_delete)
    case = sought("ann")
    (root / "images").rename(away := folder.parent / "away")
    write(root, {"images/.not-mounted": b""})

    assert settled(do(approve, case)).is_open
    assert "volumes are mounted" in case.tasks.get().cause
    assert "volumes are mounted" in index_again().error
    assert (root / "m.csv").read_bytes() == manifest_of(NESTED)

    remove(root, ["images/.not-mounted"])
    away.replace(root / "images")
    assert resumed(case).state == ("certified" if may_delete else "pending")


def crowd(count):
    return {f"other-{n}/0.png": tiny.photo(40, n) for n in range(count)}


@pytest.mark.parametrize("sign", ["an emptied folder", "a lost mount"])
def test_a_small_volume_of_a_large_set_is_missed_too(folder, sign, monkeypatch):
    small = {
        name: c
        for name, c in NESTED.items()
        if "ann" in name or ("folder" in sign and "bob" in name)
    }
    write(root := folder.parent / "large", files := small | crowd(70))
    write(root, {"m.csv": manifest_of(files)})
    listing_of = storage.Folder.files

    def with_a_mount(self):
        found = listing_of(self)
        self.mounts += ["images"] * (root / "images/ann").exists()
        return found

    if "mount" in sign:
        monkeypatch.setattr(storage.Folder, "files", with_a_mount)
    register(root, manifest="m.csv")
    (root / "images").rename(folder.parent / "away")
    (root / "images").mkdir()

    assert "volumes are mounted" in index_again().error
    assert index_again(accept_missing=True).outcome


def test_a_volume_that_goes_during_the_first_indexing_leaves_nobody_off_the_record(
    folder, monkeypatch
):
    summary = Contents.summary

    def unmounting(contents, file):
        for who in ("cy", "dee") if (folder / "cy").exists() else ():
            (folder / who).rename(folder.parent / who)
        return summary(contents, file)

    monkeypatch.setattr(Contents, "summary", unmounting)

    assert "volumes are mounted" in register(folder).error
    assert "volumes are mounted" in index_again().error
    assert (TrainingSet.named("Faces").is_ready, standing("dee").status) == (False, "trained")


@pytest.mark.slow
def test_one_leaver_who_is_deleted_by_hand_holds_nobody_up(folder):
    register(folder)
    remove(folder, [name for name in FILES if name.startswith("bob/")])

    assert erased().state == "certified"


def sidecars(who):
    names = ("0.txt", "1_0256x0256_sdxl.npz", "2.MOV", "._0.png", "Thumbs.db")
    files = {
        f"{who}/{name}": LATENT * ("npz" in name) + f"\0{who}{name}".encode() for name in names
    }
    return files | {
        f"{who}/0.txt": b"a photo of a person",
        f"{who}/1.png~": tiny.photo(FACES[who], "older"),
        f"{who}/ear.png": tiny.faceless(who),
        f"labels/{who}/2.txt": f"0.5 0.{len(who)}".encode(),
        f"__MACOSX/{who}/._1.png": b"\0\5\x16\7",
    }


@pytest.mark.slow
@pytest.mark.parametrize("manifest", ["", "m.csv"])
def test_what_lies_beside_their_photos_goes_with_them_and_needs_no_step(folder, manifest):
    ordinary = {"README.md": b"Faces, 2026", ".DS_Store": b"\0\0\0\1Bud1", "done": b""}
    write(folder, sidecars("ann") | sidecars("bob") | ordinary)
    write(folder, {"m.csv": manifest_of(FILES)} if manifest else {})
    register(folder, manifest=manifest)

    case = erased()

    assert (case.state, case.certificate.content.headline.count("exceptions")) == ("certified", 0)
    left = {"m.csv": manifest_of(OTHERS)} if manifest else {}
    assert files_in(folder) == OTHERS | sidecars("bob") | ordinary | left


@pytest.mark.slow
def test_hard_links_in_a_hidden_cache_go_too(folder):
    (cache := folder / ".dvc/cache").mkdir(parents=True)
    for number, name in enumerate(FILES):
        os.link(folder / name, cache / f"{number:02}")
    register(folder)

    assert erased().state == "certified"
    assert sorted(files_in(folder).values()) == sorted(2 * list(OTHERS.values()))


def test_a_cache_that_stays_does_not_hide_a_volume_that_went(folder):
    write(folder, {f".cache/{n}": content for n, content in enumerate(FILES.values())})
    register(folder)
    for who in ("ann", "bob", "cy", "dee"):
        (folder / who).rename(folder.parent / who)

    assert "volumes are mounted" in index_again().error


@pytest.mark.slow
@pytest.mark.parametrize("removed", ["the copy", "the file in the set"])
def test_a_hard_link_outside_the_set_is_waited_for_or_owned_up_to(folder, removed):
    os.link(folder / "ann/0.png", copy := folder.parent / "copy")
    register(folder)
    assert listed(case := erased(), "waiting") == {"links": ["ann/0.png"]}

    (copy if removed == "the copy" else folder / "ann/0.png").unlink()

    assert (settled(case).state, files_in(folder)) == ("certified", OTHERS)
    assert ("linked to a copy elsewhere: 1" in page_one(case)) == (removed != "the copy")


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["train.tar", "train.rec", "data/shard-0", "bob/all.tgz", ".git/x"]
)
def test_an_archive_in_the_set_holds_the_certificate_back_until_it_goes(folder, name):
    write(folder, {name: as_records(FILES) if "rec" in name else as_tar(FILES)})
    assert register(folder).outcome.startswith("People: 4.")

    case = erased()
    assert (case.state, listed(case, "waiting")) == (
        "pending",
        {"unread": [name.removesuffix("/x")]},
    )

    remove(folder, [name])
    if ".git" in name:
        (folder / ".git").rmdir()
    assert settled(case).state == "certified"


@pytest.mark.slow
@pytest.mark.parametrize("way", ["command", "page", "API"])
def test_an_unread_file_that_stays_is_named_wherever_the_outcome_is(folder, client_of, way):
    write(folder, {"train.tar": as_tar(FILES)})
    register(folder)
    case, address = erased(), f"sets/{TrainingSet.named('Faces').system.pk}/unread/"
    (group,) = Api("engineer").get(f"training-{address}").json()["results"]

    if way == "command":
        assert main(["set", "unread", "Faces", "--unknown", "train.tar"]) == 0
    elif way == "page":
        assert (
            "train.tar"
            in client_of("engineer").get(reverse("task", args=[case.tasks.get().id])).text
        )
        send(client_of("engineer"), f"/models/{address}", **{group["key"]: "unknown"})
    else:
        Api("engineer").post(f"training-{address}rule/", {"unknown": [group["key"]]})

    assert "with exceptions" in settled(case).certificate.content.headline
    public = client_of("auditor").get(f"/verify/{case.id}/").text
    for text in (page_one(case), letter(case, "completed"), public):
        assert "that stay, and that may hold" in text
        assert "1 (.tar)" in text


@pytest.mark.slow
def test_a_ruling_holds_for_every_request_until_the_file_changes(folder):
    write(folder, {"model.bin": b"\0weights"})
    register(folder)
    main(["set", "unread", "Faces", "--nobody", "model.bin"])
    assert [erased(who).state for who in ("ann", "bob")] == ["certified"] * 2

    write(folder, {"model.bin": b"\0something else"})

    assert listed(erased("cy"), "waiting") == {"unread": ["model.bin"]}


@pytest.mark.slow
def test_a_pack_within_the_set_that_is_registered_too_needs_no_ruling(folder):
    write(folder, {"train.tgz": as_tar(OTHERS)})
    register(folder)
    register(folder / "train.tgz", name="Packed", may_delete=False)

    assert erased().state == "certified"


@pytest.mark.slow
def test_a_list_that_names_their_files_is_waited_for(folder):
    lists = {"splits/train.txt": "\n".join(FILES).encode(), "val.txt": b"bob/0.png\njoanna/0.png"}
    write(folder, lists)
    register(folder)
    assert listed(case := erased(), "waiting") == {"texts": ["splits/train.txt"]}

    write(folder, {"splits/train.txt": "\n".join(OTHERS).encode()})

    assert settled(case).state == "certified"


@pytest.mark.slow
def test_what_a_kill_left_of_a_new_manifest_is_cleared(folder):
    write(folder, {"m.csv": manifest_of(FILES), f".{'a' * 32}.partial": manifest_of(FILES)[:-9]})
    register(folder, manifest="m.csv")

    assert erased().state == "certified"
    assert files_in(folder) == OTHERS | {"m.csv": manifest_of(OTHERS)}


@pytest.mark.slow
@pytest.mark.parametrize("before", ["fsync", "replace"])
def test_a_row_that_is_appended_during_a_deletion_stays(folder, monkeypatch, before):
    write(folder, {"m.csv": manifest_of(FILES), "eve/0.png": tiny.photo(9, 0)})
    register(folder, manifest="m.csv")
    act, rows = getattr(os, before), [b"eve/0.png,eve\n"]

    def appending(*given, **more):
        if rows and any(folder.glob(".*.partial")):
            with (folder / "m.csv").open("ab") as manifest:
                manifest.write(rows.pop())
        return act(*given, **more)

    monkeypatch.setattr(os, before, appending)

    assert erased().state == "certified"
    assert (folder / "m.csv").read_bytes() == manifest_of([*OTHERS, "eve/0.png"])


@pytest.mark.slow
def test_a_manifest_that_a_program_holds_open_is_not_replaced_under_it(folder):
    write(folder, {"m.csv": manifest_of(FILES), "eve/0.png": tiny.photo(9, 0)})
    register(folder, manifest="m.csv")

    with (folder / "m.csv").open("ab") as manifest:
        assert "Another program is writing" in (case := erased()).tasks.get().cause
        manifest.write(b"eve/0.png,eve\n")

    assert settled(case).state == "certified"
    assert (folder / "m.csv").read_bytes() == manifest_of([*OTHERS, "eve/0.png"])
    assert "did not see go" not in page_one(case)


def test_a_photo_that_came_after_the_search_is_not_said_to_have_been_searched(folder):
    register(folder)
    case = sought(photos=[selfie := tiny.photo(9, "selfie")])
    write(folder, {"x-17/0.png": selfie, "x-17/1.png": tiny.photo(9, 1)})

    with pytest.raises(ConflictError, match="has changed, and is being indexed"):
        do(nothing_held.close_as_not_found, case)
    work()
    with pytest.raises(ConflictError, match="like others"):
        do(nothing_held.close_as_not_found, case)


def test_photos_under_a_second_label_are_found_before_the_release(folder):
    register(folder)
    case = do(approve, sought("ann"))
    write(folder, {"x-17/0.png": tiny.photo(1, "new")})

    assert settled(case).state == "lookalike"


@pytest.mark.slow
def test_photos_that_come_after_the_last_search_by_face_are_owned_up_to(folder):
    case = waiting_for_the_owner(folder)
    write(folder, {"x-17/0.png": tiny.photo(1, "new")})
    remove(folder, ANNS)

    assert "added after our search, and not compared with you: 1." in page_one(settled(case))


@pytest.mark.slow
def test_a_folder_that_was_renamed_before_the_request_is_shown_to_the_officer(folder):
    register(folder)
    (folder / "ann").rename(folder / "archive-7")

    case = sought("ann")

    assert [found.identifier for found in discover(case).undecided] == ["archive-7"]
    assert settled(do(approve, ruled(case, "same_person"))).state == "certified"
    assert files_in(folder) == OTHERS


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["theirs", "others"])
def test_a_file_that_moves_to_somebody_else_needs_a_ruling(folder, answer):
    case = waiting_for_the_owner(folder)
    (folder / "ann/0.png").rename(folder / "bob/7.png")
    remove(folder, ANNS[1:])
    assert listed(settled(case), "waiting") == {"disputed": ["bob/7.png"]}

    if decided(case, answer).is_open:
        assert (answer, listed(case)) == ("theirs", ["bob/7.png"])
        remove(folder, ["bob/7.png"])

    assert f"now gone: {3 if answer == 'theirs' else 2}" in page_one(settled(case))
    assert doubts.doubts(case.certificate) == []


@pytest.mark.slow
def test_files_that_come_back_while_something_else_is_waited_for_are_known_again(folder):
    register(folder)
    case = do(tasks.add, do(approve, sought("ann")), system="Archive")
    assert (settled(case).state, files_in(folder)) == ("pending", OTHERS)
    write(folder, {".trash/1": FILES["ann/0.png"]})

    done = {"outcome": "erased", "identifiers": ["ann"]}
    tasks.complete(actor=user("dpo"), task_id=case.tasks.get(system="Archive").id, **done)

    assert (settled(case).state, files_in(folder)) == ("certified", OTHERS)


@pytest.mark.slow
def test_a_signature_that_comes_long_after_the_scan_looks_again(folder, monkeypatch):
    register(folder)
    with monkeypatch.context() as patch:
        patch.setattr(certification, "close", lambda lease: lease.put_off("Waiting for a token"))
        case = erased()
    write(folder, FILES)

    assert (resumed(case).state, files_in(folder)) == ("certified", OTHERS)
    assert "now gone: 3" in page_one(case)


@pytest.mark.slow
@pytest.mark.parametrize("verdict", ["someone_else", "some_photos"])
def test_a_file_that_is_listed_under_two_people_follows_the_ruling(folder, verdict):
    write(folder, {"m.csv": manifest_of(FILES) + b"ann/0.png,bob\n"})
    register(folder, manifest="m.csv")

    case = settled(do(approve, ruled(sought("ann"), verdict)))

    shared = verdict == "someone_else"
    left = {"m.csv": manifest_of(OTHERS) + b"ann/0.png,bob\n" * shared}
    assert case.state == "certified"
    assert files_in(folder) == OTHERS | left | ({"ann/0.png": FILES["ann/0.png"]} if shared else {})


@pytest.mark.slow
def test_a_copy_of_their_latent_in_another_folder_needs_a_ruling(folder):
    write(folder, dict.fromkeys(["ann/0.npz", "bob/7.npz"], LATENT + b"of ann"))
    register(folder)

    assert listed(case := erased(), "waiting") == {"disputed": ["bob/7.npz"]}
    assert (decided(case, "theirs").state, files_in(folder)) == ("certified", OTHERS)


@pytest.mark.slow
def test_a_misfiled_photo_takes_its_latent_along(folder):
    write(folder, {"bob/7.png": tiny.photo(1, 7), "bob/7.npz": LATENT + b"7"})
    write(folder, kept := {"bob/0.npz": LATENT + b"0"})
    register(folder)

    assert settled(do(approve, ruled(sought("ann"), "some_photos"))).state == "certified"
    assert files_in(folder) == OTHERS | kept


@pytest.mark.slow
def test_the_next_person_does_not_inherit_an_erased_number(folder):
    (path := folder.parent / "train.rec").write_bytes(as_records(FILES))
    register(path, may_delete=False)
    case = erased("0")
    path.write_bytes(as_records(OTHERS))

    assert (settled(case).state, doubts.doubts(case.certificate)) == ("certified", [])
    assert "Erased people" not in index_again().outcome
    assert sum(entry.kind == vectors.FACE for entry in indexed("1")) == 3
    assert listed(erased("1")) == ["0/0.jpg", "0/1.jpg", "0/2.jpg"]


@pytest.mark.slow
def test_nor_does_a_folder_that_is_given_their_name(folder):
    case = waiting_for_the_owner(folder)
    remove(folder, ANNS)
    (folder / "bob").replace(folder / "ann")

    assert (listed(settled(case)), decided(case, "others").state) == ([], "certified")
    assert "Erased people" not in index_again().outcome
    assert sum(entry.kind == vectors.FACE for entry in indexed("bob")) == 3


@pytest.mark.slow
def test_nor_do_photos_that_were_never_seen_and_take_the_place_of_theirs(folder):
    case = waiting_for_the_owner(folder)
    remove(folder, ANNS)
    write(folder, {"ann/0.png": tiny.photo(9, 0)})

    assert listed(settled(case), "waiting") == {"disputed": ["ann/0.png"]}
    assert decided(case, "others").state == "certified"
    assert "Erased people" not in index_again().outcome


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["kohya", "groups"])
def test_a_member_is_found_though_their_folder_is_not_taken_for_them(folder, layout):
    def placed(name):
        who, _, photo = name.partition("/")
        return f"10_{who} person/{photo}" if layout == "kohya" else f"group-{who[0]}/{name}"

    write(root := folder.parent / layout, {placed(name): photo for name, photo in FILES.items()})
    write(root, more := {"group-a/eve/0.png": tiny.photo(9, 0)})
    register(root)
    with pytest.raises(ConflictError, match="holds them"):
        do(nothing_held.close_as_not_found, case := claimed("ann"))
    do(closing.withdraw, case)

    case = ruled(sought("ann"), "same_person" if layout == "kohya" else "some_photos")

    assert settled(do(approve, case)).state == "certified"
    assert files_in(root) == {placed(name): photo for name, photo in OTHERS.items()} | more


def test_a_set_does_not_speak_for_a_later_run_until_it_is_said_to(folder):
    register(folder)
    RegisteredModel.objects.update(has_no_training_set=False)
    model = RegisteredModel.objects.get()
    admit(model, opened=tiny.TinyModel.called("next"), handed=listing("ann", is_complete=True))
    reindex(list(RegisteredModel.objects.all()), silent)
    work()
    case = sought("ann")
    assert tasks.trained_outside_sets(case) == [model.name]

    index_again(trained=[str(model.id)])

    assert (tasks.trained_outside_sets(case), standing("bob").status) == ([], "trained")


@pytest.mark.slow
def test_a_doubt_ends_only_when_the_files_are_seen_to_have_gone(folder):
    register(folder)
    certificate, found = erased().certificate, TrainingSet.named("Faces")
    write(folder, FILES)
    index_again()
    (folder / "ann").rename(folder / "misc")
    registering.index(actor=None, training_set=found, encoding="utf-8")
    assert doubts.doubts(certificate) == [doubts.IN_A_TRAINING_SET]
    work()
    with pytest.raises(ConflictError, match="as a doubt"):
        registering.remove(actor=None, training_set=found)

    remove(folder, [name.replace("ann", "misc") for name in ANNS])
    index_again()

    assert doubts.doubts(certificate) == []


@pytest.mark.slow
def test_names_that_are_not_text_fail_nothing(folder, capsys):
    write(folder, odd := {"ann/\udca3.png": tiny.photo(1, 7), "ann/x\nbob/0.png": tiny.photo(1, 8)})
    case = waiting_for_the_owner(folder)
    main(["set", "to-delete", "Faces"])
    assert "bob/0.png" not in capsys.readouterr().out

    remove(folder, [*ANNS, *odd])
    assert settled(case).state == "certified"


@pytest.mark.slow
def test_requests_that_wait_share_one_listing(folder, monkeypatch):
    register(folder, may_delete=False)
    cases = [erased(who) for who in ("ann", "bob", "cy")]
    listings, listing_of = [], storage.Folder.files
    monkeypatch.setattr(storage.Folder, "files", lambda x: listings.append(x) or listing_of(x))

    for case in cases:
        case.tasks.update(next_try_at=timezone.now())
    connector_tasks.erase_due()

    assert len(listings) == 1


def members_of(content):
    return packed.Tar(io.BytesIO(content), "").files(lambda: None)


@pytest.mark.parametrize("mode", ["w", "w:gz"])
def test_joined_archives_are_read_to_the_end(mode):
    ann = {name: FILES[name] for name in ANNS}

    found = members_of(as_tar(OTHERS, mode) + as_tar(ann, mode) + as_tar(ann, mode))

    assert (len(found), {file.name for file in found} > FILES.keys()) == (15, True)


@pytest.mark.parametrize("damage", ["a bad header", "cut between members", "cut within a header"])
def test_a_damaged_archive_is_refused(damage):
    content = bytearray(as_tar(FILES, "w"))
    with tarfile.open(fileobj=io.BytesIO(content)) as archive:
        fifth = archive.getmembers()[4].offset
    content[fifth + 150] ^= 1
    ends = {"a bad header": None, "cut between members": fifth, "cut within a header": fifth + 99}

    with pytest.raises(SetError, match="damaged"):
        members_of(content[: ends[damage]])


@pytest.mark.parametrize(
    "kind", [tarfile.REGTYPE, tarfile.XHDTYPE, tarfile.GNUTYPE_LONGNAME, "rec"]
)
def test_a_false_size_is_refused_in_little_memory(tmp_path, kind):
    if kind == "rec":
        content, pack = as_records(FILES)[:4] + b"\xff\xff\xff\x1f" + bytes(99), packed.RecordIO
    else:
        header = tarfile.TarInfo("ann/0.png")
        header.size, header.type = 7 << 30, kind
        content, pack = gzip.compress(header.tobuf(tarfile.USTAR_FORMAT) + bytes(9999)), packed.Tar
    (path := tmp_path / "pack").write_bytes(content)
    tracemalloc.start()
    try:
        with path.open("rb") as file, pytest.raises(SetError, match="damaged"):
            pack(file, "").files(lambda: None)
        assert tracemalloc.get_traced_memory()[1] < 40 << 20
    finally:
        tracemalloc.stop()


def test_a_shuffled_archive_is_unpacked_once_to_list_it_and_once_for_its_faces(folder, monkeypatch):
    files = {f"p{n % 40}/{n}.png": tiny.photo(n % 40, n) for n in range(200)}
    (path := folder.parent / "a.tgz").write_bytes(as_tar(files))
    rewinds, rewind = [], gzip._GzipReader._rewind
    monkeypatch.setattr(gzip._GzipReader, "_rewind", lambda x: rewinds.append(x) or rewind(x))

    assert register(path, may_delete=False).outcome.startswith("People: 40. Files: 200")
    assert len(rewinds) == 1


@pytest.mark.thorough
@pytest.mark.parametrize("may_delete", [True, False])
def test_a_buckets_old_versions_are_files_of_theirs_too(gallery, new_bucket, may_delete):
    root = new_bucket()
    bucket = root.bucket
    bucket.call("put_bucket_versioning", VersioningConfiguration={"Status": "Enabled"})
    for name, content in (("ann/0.png", tiny.photo(1, "first")), *FILES.items()):
        (root / name).write([content])
    allowed_hosts.allow(actor=None, address=bucket.endpoint)
    access = {"access_key": bucket.key_id, "secret": bucket.secret, "may_delete": may_delete}
    assert register(f"{bucket.endpoint}/{bucket.name}/{root.key}", **access).outcome

    if (case := erased()).is_open:
        for name in ANNS:
            (root / name).unlink(missing_ok=True)
        assert (may_delete, len(listed(settled(case)))) == (False, 4)
        for found in list((root / "ann").versions()):
            bucket.call("delete_object", Key=found["Key"], VersionId=found["VersionId"])

    assert settled(case).state == "certified"
    assert len(list((root / "").versions())) == len(OTHERS)
