"""The manual agrees with the product. `service/test_manual_runs.py` carries its commands out."""

import re

import pytest

from tests.manual import PAGES, ROOT, commands_of
from vestige.cli.main import _parser


def anchors_of(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    titles = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        assert not anchor or anchor in anchors_of(target)


def test_each_command_is_understood():
    commands = [words for page in PAGES for _, words in commands_of(page)]
    assert len(commands) > 60
    for words in commands:
        _parser().parse_args(words)


def test_the_code_points_to_pages_that_exist():
    folders = ("platform", "audits", "unlearning", "vectorstore", "benchmarks")
    sources = (path.read_text() for folder in folders for path in (ROOT / folder).rglob("*.py"))
    named = {name for source in sources for name in re.findall(r"docs/([\w-]+\.md)", source)}
    assert set() < named <= {page.name for page in PAGES}
