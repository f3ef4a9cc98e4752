import io
import shutil

import pytest
from PIL import Image


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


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
