import io
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from PIL import Image


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def free_ports(count):
    with ExitStack() as held:
        taken = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in taken]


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


def only_dejavu(folder):
    """A file for FONTCONFIG_FILE that hides every other font."""
    found = subprocess.check_output(
        [program("fc-match"), "-f", "%{file}", "DejaVu Sans"], text=True
    )
    (path := folder / "fonts.conf").write_text(
        f"<fontconfig><dir>{Path(found).parent}</dir><cachedir>{folder}</cachedir></fontconfig>"
    )
    return str(path)
