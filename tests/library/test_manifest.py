from dataclasses import replace

import pytest

from unlearning.errors import InputError
from unlearning.face.manifest import groups_of, read_manifest
from unlearning.face.people import Use, choose_probes

CLEAN = "path,person,use\nphotos/a.png,007,train\nphotos/b.png,Zoë,holdout\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "photos").mkdir()
    for name in ("a.png", "b.png"):
        (tmp_path / "photos" / name).touch()

    def read(content):
        path = tmp_path / "people.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return [
            (row.path.relative_to(tmp_path).as_posix(), row.person, row.use)
            for row in read_manifest(path)
        ]

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Our people,,\n\n" + CLEAN.replace("\n", "\n,,\n"),
        CLEAN.replace("path,person,use", " File Name , Person_ID ,USE"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("train", " Train\u00a0").replace("holdout", "hold-out"),
        CLEAN.replace("ë", "e\u0308"),
        CLEAN + CLEAN,
        CLEAN.replace("007", "007\0"),
    ],
)
def test_however_it_was_saved_the_rows_are_the_same(read, content):
    assert read(content) == [("photos/a.png", "007", "train"), ("photos/b.png", "Zoë", "holdout")]


def test_without_the_column_membership_is_unknown(read):
    assert read("person,path\n1,photos/a.png\n") == [("photos/a.png", "1", Use.UNKNOWN)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header row"),
        ("path,person\n", "no photos"),
        (CLEAN + "c.png,,train\n", "line 4 has no person"),
        (CLEAN + "c.png,1,test\n", "line 4 has the use 'test'"),
        (CLEAN + "c.png,Doe, Jo,train\n", "line 4 has more cells"),
        (CLEAN + "c.png,007,reference\n", "lines 2 and 4 disagree"),
        (CLEAN + "photos/a.png,8,train\n", "lines 2 and 4 give one photo to two people"),
        (CLEAN + "c.png,\x1b[32m1,train\n", "line 4: The person .* holds a control character"),
        (b"PK\x03\x04", "damaged or truncated"),
    ],
)
def test_faults_name_the_line_and_the_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_probes_are_chosen_alike_whatever_the_order(faces):
    undeclared = [replace(face, use=Use.UNKNOWN) for face in faces[:9]]

    def held_out(photos):
        return {photo.digest for photo in choose_probes(photos) if photo.use is Use.HOLDOUT}

    assert len(held_out(undeclared)) == 4
    assert held_out(undeclared) == held_out(undeclared[::-1] + undeclared[:2])
    assert held_out(undeclared[:1]) == set()


def test_odd_spaces_in_an_id_do_not_split_a_person(tmp_path):
    (tmp_path / "p.csv").write_text("path,person\na.jpg,Ann\u00a0Lee\nb.jpg,Ann  Lee", "utf-8")
    assert {listing.person for listing in read_manifest(tmp_path / "p.csv")} == {"Ann Lee"}


def test_any_one_row_gives_a_persons_group(tmp_path):
    rows = "path,person,Group\na.jpg,1,\na.jpg,1,Over 60\nb.jpg,1,\nc.jpg,2,over  60\nd.jpg,3,\n"
    (tmp_path / "p.csv").write_text(rows)
    assert groups_of(read_manifest(tmp_path / "p.csv")) == {"1": "Over 60", "2": "Over 60"}
    (tmp_path / "p.csv").write_text(rows + "e.jpg,2,young")
    with pytest.raises(InputError, match="Lines 5 and 7 put a person in two groups"):
        groups_of(read_manifest(tmp_path / "p.csv"))
