"""`vestige import`, on real files and a real installation."""

import json
import unicodedata
import zipfile

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.service.steps import approved, photos_of, work
from tests.service.steps import standing as standing_of
from tests.support import faceless_photo, opened, saved
from vestige.cases.models import Case
from vestige.cli.main import main
from vestige.gallery import descriptions
from vestige.gallery.identifiers import pseudonym_of
from vestige.gallery.models import Person
from vestige.workflow.enrolment.enroller import Enroller

pytestmark = pytest.mark.real

ANN, BOB = photos_of("orl-38"), photos_of("orl-39")
FILES = {"007/a.pgm": ANN[0], "007/more/b.PGM": ANN[1], "Zoë/a.pgm": BOB[0]}
LITTER = {".DS_Store": b"", "007/Thumbs.db": b"", "__MACOSX/007/._a.pgm": b"\0\5"}
CLEAN = [("007", "enrolled", 2), ("Zoë", "enrolled", 1)]


@pytest.fixture
def run(gallery, capsys, monkeypatch):
    monkeypatch.setenv("VESTIGE_HOME", str(gallery.home.root))

    def run(what, path, *flags):
        status = main(["import", what, str(path), "--json", *flags])
        said = json.loads(capsys.readouterr().out)
        assert status == 2 * bool(said["errors"])
        said["rows"] = [tuple(person.values()) for person in said.get("people", ())]
        return said

    return run


@pytest.fixture
def folder(tmp_path):
    def folder(files):
        for name, content in files.items():
            (path := tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return tmp_path / "photos"

    return folder


@pytest.fixture
def archive(tmp_path):
    def archive(files):
        with zipfile.ZipFile(tmp_path / "photos.zip", "w", zipfile.ZIP_DEFLATED) as made:
            for name, content in files.items():
                made.writestr(name, content)
        return tmp_path / "photos.zip"

    return archive


def person(identifier):
    return Person.objects.get(pseudonym=pseudonym_of(identifier))


def test_a_dry_run_foretells_an_import_which_can_be_repeated_and_extended(run, folder):
    path = folder(FILES | LITTER)
    assert run("photos", path, "--dry-run")["rows"] == CLEAN
    assert Person.objects.count() == 8
    first = run("photos", path)
    assert (first["rows"], first["warnings"]) == (CLEAN, [])
    folder({"Zoë/copy.png": saved(opened(BOB[0])), "007/c.pgm": ANN[2]})
    assert run("photos", path)["rows"] == [("007", "updated", 1), ("Zoë", "unchanged", 0)]
    assert (person("007").photos.count(), standing_of("007").status) == (
        3,
        "unknown",
    )


@pytest.mark.parametrize(
    "rename",
    [
        lambda name: f"Export/{unicodedata.normalize('NFD', name)}",
        lambda name: name.replace("/", "\\"),
    ],
)
def test_an_archive_gives_what_the_folder_does(run, archive, rename):
    assert (
        run("photos", archive({rename(n): c for n, c in (FILES | LITTER).items()}))["rows"] == CLEAN
    )


def test_a_manifest_in_an_archive_declares_who_was_trained_on(run, archive):
    rows = "path;person;use\n007\\a.pgm;1;train\n007/more/b.PGM;1;holdout\nZoë/a.pgm;2;enrolled\n"
    files = {f"x/{name}": content for name, content in FILES.items()}
    assert not run(
        "photos", archive(files | {"x/people.csv": rows.encode("cp1252")}), "--encoding", "cp1252"
    )["errors"]
    one, two = (standing_of(name) for name in "12")
    assert (one.status, two.status, "SHA-256" in one.source) == ("trained", "not_trained", True)


def test_a_later_manifest_can_say_that_somebody_was_trained_on_but_not_unsay_it(run, folder):
    run("photos", folder(FILES))
    for use, standing in (
        ("enrolled", "not_trained"),
        ("train", "trained"),
        ("enrolled", "trained"),
    ):
        rows = f"path,person,use\n007/a.pgm,007,{use}\n007/more/b.PGM,007,holdout\n"
        assert run("photos", folder({"people.csv": rows.encode()}))["rows"] == [
            ("007", "updated", 0)
        ]
        assert standing_of("007").status == standing
        assert {photo.use for photo in person("007").photos.all()} == {use, "holdout"}


def test_a_bad_photo_holds_back_its_person_alone_until_it_is_mended_or_skipped(run, folder):
    path = folder(FILES | {"007/wall.png": faceless_photo(), "007/cut.pgm": ANN[3][:900]})
    said = run("photos", path)
    assert said["rows"] == [("007", "refused", 0), CLEAN[1]]
    assert [(e["file"], e["message"][:12]) for e in said["errors"]] == [
        ("007/cut.pgm", "The photo is"),
        ("007/wall.png", "No face was "),
    ]
    said = run("photos", path, "--skip-unusable")
    assert (said["rows"][0], len(said["warnings"])) == (CLEAN[0], 2)


def test_an_import_that_is_cut_short_goes_on(run, folder, monkeypatch):
    real = Enroller.take

    def take(enroller, *, identifier, **rest):
        if identifier == "Zoë":
            raise KeyboardInterrupt
        return real(enroller, identifier=identifier, **rest)

    with monkeypatch.context() as patch:
        patch.setattr(Enroller, "take", take)
        assert main(["import", "photos", str(folder(FILES))]) == 130
    assert run("photos", folder(FILES))["rows"] == [("007", "unchanged", 0), CLEAN[1]]


def test_a_repeated_import_passes_over_whoever_was_erased(run, folder):
    folder({"orl-21/a.pgm": photos_of("orl-21")[0]})
    work(approved("orl-21"))
    assert ("orl-21", "erased", 0) in run("photos", folder({}))["rows"]
    assert run("photos", folder({}), "--returning", "orl-21")["errors"]
    said = run("photos", folder({}), "--returning", "orl-21", "--consent", "Form 12")
    assert ("orl-21", "enrolled", 1) in said["rows"]


@pytest.mark.slow
def test_phone_photos_crops_and_groups_all_give_the_same_face(run, folder):
    portrait, exif = opened(ANN[0]).convert("RGB"), Image.Exif()
    exif[0x0112] = 8
    large = ImageOps.pad(portrait, (3000, 4000)).resize((6000, 8000)).rotate(-90, expand=True)
    group = Image.new("RGB", (480, 160), "grey")
    group.paste(opened(BOB[0]), (10, 20))
    group.paste(portrait, (194, 24))
    files = {
        "plain/a.pgm": ANN[0],
        "large/a.JPG": saved(large, "JPEG", exif=exif),
        "heic/a.HEIC": saved(portrait.rotate(-90, expand=True), "HEIF", exif=exif.tobytes()),
        "cmyk/a.jpeg": saved(portrait.convert("CMYK"), "JPEG"),
        "tight/a.png": saved(portrait.crop((10, 30, 84, 106))),
        "group/a.webp": saved(group, "WEBP"),
    }
    said = run("photos", folder(files))
    assert [(w["file"], "2 faces" in w["message"]) for w in said["warnings"]] == [
        ("group/a.webp", True)
    ]
    plain, *others = (
        next(
            iter(
                descriptions.templates(
                    descriptions.of_person(person(name.split("/")[0]).id)
                ).values()
            )
        )
        for name in files
    )
    assert np.linalg.norm(others - plain, axis=1).max() < 0.4


def test_archives_that_are_damaged_too_large_or_reach_outside_are_refused(
    run, archive, monkeypatch
):
    def refusal(path):
        return run("photos", path)["errors"][0]["message"]

    assert "outside" in refusal(archive({"../a/b.pgm": ANN[0]}))
    assert "no photos" in refusal(archive(LITTER))
    assert "no such file" in refusal(archive({"people.csv": "path,person\n../outside.pgm,1"}))
    (path := archive(FILES)).write_bytes(path.read_bytes()[:-40])
    assert "truncated" in refusal(path)
    assert "larger than 100 MB" in refusal(archive({"a/b.png": bytes(101 << 20)}))
    monkeypatch.setattr("vestige.intake.photo_sources.MAX_UNPACKED_BYTES", 1 << 20)
    assert "unpacks to more" in refusal(archive({"a/b.png": bytes(2 << 20)}))
    assert Person.objects.count() == 8


def test_requests_are_filed_once_from_their_earliest_date_and_a_bad_row_files_none(run, tmp_path):
    rows = (
        "subject,received,regime,name\norl-21,2026-03-09,,\norl-21,2026-03-05,,Zoë\n"
        "orl-22,2026-01-14,CCPA,\n99,2026-03-05,,\n"
    )
    (path := tmp_path / "r.csv").write_text(rows + "orl-23,soon,,\n", "utf-8")
    assert [error["line"] for error in run("requests", path)["errors"]] == [6]
    path.write_text(rows, "utf-8")
    foretold = run("requests", path, "--dry-run")
    assert not Case.objects.exists()
    said = run("requests", path)
    assert [r["status"] for r in said["requests"]] == ["already_filed", "filed", "filed", "filed"]
    assert (said["requests"], said["warnings"]) == (foretold["requests"], foretold["warnings"])
    assert "leading zeros" in str(said["warnings"])
    assert "filed" not in [r["status"] for r in run("requests", path)["requests"]]
    ccpa, gdpr = Case.objects.exclude(person_id=None).order_by("due")
    assert (str(ccpa.due), str(gdpr.due), gdpr.file.details().name) == (
        "2026-02-28",
        "2026-04-06",
        "Zoë",
    )
