import io
import shutil
import subprocess

import pytest
from PIL import Image


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def conforms_to_pdf_a(pdf, folder):
    (path := folder / "checked.pdf").write_bytes(pdf)
    command = [program("verapdf"), "--flavour", "3b", "--format", "text", "--verbose", path]
    print(said := subprocess.run(command, capture_output=True, text=True).stdout)
    return said.startswith("PASS")


def insightface():
    return pytest.importorskip("insightface", reason="OpenCV needs libGL", exc_type=ImportError)


def saved(image, format="PNG", **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def opened(content):
    return Image.open(io.BytesIO(content))


def faceless_photo():
    return saved(Image.linear_gradient("L"))
