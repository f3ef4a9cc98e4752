"""Files as cameras, file servers and other programs leave them."""

import io
import struct
import zipfile
from datetime import UTC

import numpy as np
import openpyxl
import pytest
from PIL import Image, ImageOps

from unlearning.errors import InputError
from unlearning.face.images import decode_photo
from vestige.intake import photo_sources
from vestige.intake.outcome import Remarks
from vestige.intake.request_file import read_requests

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
