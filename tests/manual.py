"""The manual's pages, and the commands in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def commands_of(page):
    """Each `vestige` command, as the variables that are set before it and its arguments."""
    for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
        for line in block.replace("\\\n", " ").splitlines():
            if found := re.match(r"((?:\w+=\S+ )*)(?:\.venv/bin/)?vestige (.*)", line):
                variables = dict(each.split("=") for each in found[1].split())
                yield variables, shlex.split(found[2], comments=True)
