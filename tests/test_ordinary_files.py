"""Files as cameras, file servers and other programs leave them."""

import io
import struct
import zipfile
from datetime import UTC
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from PIL import Image, ImageOps

from unlearning.errors import InputError
from unlearning.face.images import decode_photo, thumbnail_of
from vestige.intake import photo_sources
from vestige.intake.outcome import Remarks
from vestige.intake.request_file import read_requests

UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
PICTURE = Image.fromarray(np.random.default_rng(0).integers(256, size=(6, 4, 3), dtype=np.uint8))


def saved(kind, exif):
    PICTURE.save(file := io.BytesIO(), kind, exif=exif)
    return file.getvalue()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_each_orientation_is_turned_as_pillow_turns_it(kind, orientation):
    (exif := Image.Exif())[0x112] = orientation
    content = saved(kind, exif)

    assert np.array_equal(
        decode_photo(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    )


def test_an_odd_field_in_the_exif_is_no_damage():
    # The orientation, then a resolution that is text where a fraction belongs.
    fields = struct.pack("<HHIHH", 0x112, 3, 1, 6, 0) + struct.pack("<HHI4s", 0x11A, 2, 3, b"72")
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + fields + bytes(4)

    assert decode_photo(saved("JPEG", exif)).shape == (4, 6, 3)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize(
    "block", [bytes(24), b"\xff" * 24, b"II*", b"II*\0\xff\xff\xff\x7f", b"II+\0\x08\0\0\0"]
)
def test_an_exif_block_that_cannot_be_read_is_no_damage(kind, block):
    content = saved(kind, b"Exif\0\0" + block)

    assert np.array_equal(decode_photo(content), decode_photo(saved(kind, b"")))
    assert thumbnail_of(content, 6).size == (4, 6)


@pytest.fixture(params=["folder", "archive"])
def listed(request, tmp_path):
    def listed(files):
        with zipfile.ZipFile(path := tmp_path / "photos.zip", "w") as archive:
            for name, content in files.items():
                archive.writestr(name, content)
            if request.param == "folder":
                archive.extractall(path := tmp_path / "photos")
        with photo_sources.opened(path, remarks := Remarks()) as source:
            return [each.person for each in source.listings], [w.file for w in remarks.warnings]

    return listed


def test_a_file_servers_bins_and_snapshots_are_not_people(listed):
    own = ("#recycle", "#snapshot", "@Recycle", "@Recently-Snapshot", "~snapshot", "lost+found")

    assert listed({"0042/a.jpg": "", **{f"{x}/0007/a.jpg": "" for x in own}}) == (["0042"], [])


def test_a_photo_that_the_manifest_leaves_out_is_named(listed):
    files = {"people.csv": "path,person\na.jpg,0042", "a.jpg": "", "b.jpg": ""}

    assert listed(files) == (["0042"], ["b.jpg"])


def test_only_a_registers_live_erasures_are_filed(tmp_path):
    rows = ["open,Erasure", "open,Access", "Denied,erasure", ",Access and deletion", "new,"]
    lines = [f"{row},{number},2026-03-01" for number, row in enumerate(rows)]
    header = "Status,Request Type,Subject Identity,Time Received"
    (path := tmp_path / "register.csv").write_text("\n".join([header, *lines]))

    requests = read_requests(path, remarks := Remarks(), zone=UTC)

    assert [request.subject for request in requests] == ["0", "3", "4"]
    assert [(warning.line, warning.message) for warning in remarks.warnings] == [
        (3, "Passed over: its type is 'Access', and not an erasure."),
        (4, "Passed over: its status is 'Denied'."),
    ]


def strict_workbook():
    openpyxl.Workbook().save(usual := io.BytesIO())
    with zipfile.ZipFile(usual) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as strict:
        for name in source.namelist():
            old = b"schemas.openxmlformats.org/officeDocument/2006"
            strict.writestr(
                name, source.read(name).replace(old, b"purl.oclc.org/ooxml/officeDocument")
            )
    return file.getvalue()


@pytest.mark.parametrize(
    "content", [strict_workbook(), b"<html><table></table>"], ids=["strict", "html"]
)
def test_another_kind_of_workbook_is_refused_with_the_remedy(content, tmp_path):
    (path := tmp_path / "requests.xls").write_bytes(content)

    with pytest.raises(InputError, match="Save it as XLSX or CSV"):
        read_requests(path, Remarks(), zone=UTC)


def requests_in(path, content, **given):
    path.write_bytes(content)
    rows = read_requests(path, remarks := Remarks(), zone=UTC, **given)
    return [row.subject for row in rows], " ".join(map(str, remarks.errors + remarks.warnings))


@pytest.mark.parametrize(
    ("name", "saved_as", "named"),
    [
        *((n, e, None) for e in UNICODE for n in ("Zoë", "Иван", "Michał Wałęsa", "理事会")),
        ("Ann", "cp1252", None),
        ("Åse O\u2019Neil", "cp1252", "cp1252"),
        ("Łukasz", "cp1250", "Windows-1250"),
        ("Łukasz", "utf-8-sig", "cp1250"),
    ],
)
@pytest.mark.parametrize("end", ["", "\r\n\x1a"])
def test_text_is_unicode_or_in_the_encoding_that_is_named(tmp_path, name, saved_as, named, end):
    content = f"received;subject\r\n2026-03-05;{name}{end}".encode(saved_as)
    assert requests_in(tmp_path / "r", content, encoding=named) == ([name], "")


@pytest.mark.parametrize(
    ("text", "saved_as", "named", "cause"),
    [
        ("subject,received\nŁukasz,", "cp1250", None, "subject on line 2 is not UTF-8 text"),
        ("subject,received\nZoë,", "cp1252", None, "or give its encoding"),
        # In cp1250, ÓŁ has the bytes of a letter in UTF-8.
        ("Żądania\nsubject,received\nPÓŁ,", "cp1250", None, "subject on line 3"),
        ("subject,date de réception\n7,", "cp1252", None, "r is not UTF-8 text"),
        ("subject,received\nŁukasz,", "utf-8", "cp1250", "seems to be UTF-8"),
        ("Иван\nsubject,received\n中,", "utf-16-le", None, "may be UTF-16"),
        ("subject,received\n7,", "utf-8", "base64", "is no encoding"),
    ],
)
def test_nothing_that_is_used_is_guessed(tmp_path, text, saved_as, named, cause):
    with pytest.raises(InputError, match=cause):
        requests_in(tmp_path / "r", f"{text}2026-03-05".encode(saved_as), encoding=named)


def test_a_code_page_does_no_harm_in_a_title_or_a_column_that_is_not_read(tmp_path):
    content = "Anträge\nsubject,received,Büro\n7,2026-03-05,Köln".encode("cp1252")
    assert requests_in(tmp_path / "r", content) == (["7"], "")


def person_in_archive(saved_as, named):
    name = "Michał".encode(saved_as)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(f"{'X' * len(name)}/a.jpg", b"")
    file = io.BytesIO(file.getvalue().replace(b"X" * len(name), name))
    with photo_sources.in_archive(file, Path("z"), Remarks(), named) as source:
        return source.listings[0].person


def test_an_archives_names_are_never_guessed():
    assert person_in_archive("utf-8", None) == person_in_archive("cp852", "cp852") == "Michał"
    for saved_as, named in (("cp852", None), ("utf-8", "cp852")):
        with pytest.raises(InputError, match=r"The names in z are not .* give their encoding"):
            person_in_archive(saved_as, named)


def edited_workbook(part, old, new):
    book = openpyxl.Workbook()
    for row in (["subject", "received"], [7, "2026-03-05"]):
        book.active.append(row)
    book.active["A2"].number_format = "000"
    book.save(whole := io.BytesIO())
    with zipfile.ZipFile(whole) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        assert old in source.read(part)
        for name in source.namelist():
            content = source.read(name)
            archive.writestr(name, content.replace(old, new) if name == part else content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("old", "new"),
    [(b"<fill><patternFill/></fill>", b"<fill/>"), (b'<family val="2"/>', b'<family val="38"/>')],
)
def test_a_style_that_openpyxl_refuses_is_no_damage(tmp_path, old, new):
    assert requests_in(tmp_path / "r", edited_workbook("xl/styles.xml", old, new)) == (["007"], "")


def test_a_row_below_many_formatted_empty_ones_is_read_with_its_number(tmp_path):
    empty = "".join(f'<row r="{n}"><c r="A{n}" s="1"/></row>' for n in range(3, 90_000))
    last = '<row r="90000"><c r="A90000"><v>8</v></c></row></sheetData>'
    content = edited_workbook("xl/worksheets/sheet1.xml", b"</sheetData>", (empty + last).encode())
    assert requests_in(tmp_path / "r", content) == (
        ["007"],
        "Line 90000: The date of receipt is missing.",
    )


def test_a_table_as_wide_as_a_spreadsheet_is_read_and_an_endless_row_refused(tmp_path):
    lines = ["subject,received", "7,2026-03-05"]
    wide = "".join(f"{line}{',' * 16_382}\n" for line in lines).encode()
    assert requests_in(tmp_path / "r", wide) == (["7"], "")
    for endless in (b"," * 3_000_000, (b'"\n"' + b"," * 1000) * 3000):
        with pytest.raises(InputError, match="line 3 has more than 2,000,000 characters"):
            requests_in(tmp_path / "r", wide + endless)
