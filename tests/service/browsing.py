"""Somebody at a real browser. Set PICTURES to a folder to get one of each page that is checked."""

import os
from contextlib import contextmanager, nullcontext
from pathlib import Path

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import sync_playwright

from tests.support import program

DESK, PHONE = {"width": 1200, "height": 800}, {"width": 360, "height": 740}
_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
_MOST_TABS = 80


@contextmanager
def chromium():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


class Visitor:
    """With `by_keyboard`, everything is reached by Tab, and nothing is clicked."""

    def __init__(self, browser, address, *, screen=DESK, by_keyboard=False):
        self.page = browser.new_context(base_url=address, viewport=screen).new_page()
        self._screen, self._by_keyboard, self._faults = screen, by_keyboard, []
        self.page.set_default_timeout(float(os.environ.get("PATIENCE_MS", 600_000)))
        self.page.on("pageerror", lambda error: self._faults.append(error.message))
        self.page.on("console", self._note_policy_breach)

    def _note_policy_breach(self, message):
        if "Content Security Policy" in message.text:
            self._faults.append(message.text)

    def go(self, address):
        return self.page.goto(address)

    def sign_in(self, username, password):
        self.go("/")
        self.fill({"Username": username, "Password": password})
        self.press("Sign in")

    def fill(self, answers):
        for label, answer in answers.items():
            field = self.page.get_by_label(label).first
            if isinstance(answer, Path | list):
                self._reach(field)
                field.set_input_files(answer)
            elif not self._by_keyboard:
                field.check() if answer is True else field.fill(answer)
            elif answer is True:
                self._reach(field)
                self.page.keyboard.press("Space")
            else:
                self._reach(field)
                self.page.keyboard.type(answer)

    def press(self, name, *, stays=False):
        """A form with files `stays` on its page when it is refused."""
        roles = [self.page.get_by_role(role, name=name, exact=True) for role in ("button", "link")]
        control = roles[0].or_(roles[1]).first
        self._reach(control)
        with nullcontext() if stays else self.page.expect_navigation():
            self.page.keyboard.press("Enter") if self._by_keyboard else control.click()

    def download(self, name):
        self._reach(control := self.page.get_by_role("link", name=name))
        with self.page.expect_download() as download:
            self.page.keyboard.press("Enter") if self._by_keyboard else control.click()
        return download.value.path()

    def sees(self, text):
        self.page.get_by_text(text).first.wait_for()

    def _reach(self, control):
        control.wait_for()
        self.page.wait_for_load_state()
        for _ in range(_MOST_TABS if self._by_keyboard else 0):
            if control.evaluate("control => control === document.activeElement"):
                return
            is_in_its_group = control.evaluate(
                "radio => radio.type === 'radio' && radio.name === document.activeElement.name"
            )
            self.page.keyboard.press("ArrowDown" if is_in_its_group else "Tab")
        assert not self._by_keyboard, f"The keyboard cannot reach {control}"

    def check_policy(self, name):
        """For a page that is another project's."""
        if folder := os.environ.get("PICTURES"):
            self.page.screenshot(path=f"{folder}/desk/{name}.png", caret="initial")
        assert self._faults == [], name

    def check(self, name):
        """At both widths: no serious fault by axe, no sideways scroll, no breach of the policy."""
        self.page.wait_for_load_state()
        for kind, screen in (("desk", DESK), ("phone", PHONE)):
            self.page.set_viewport_size(screen)
            if folder := os.environ.get("PICTURES"):
                self.page.screenshot(
                    path=f"{folder}/{kind}/{name}.png", full_page=True, caret="initial"
                )
            assert self.page.evaluate("document.documentElement.scrollWidth") <= screen["width"], (
                name
            )
            found = Axe().run(self.page, options={"resultTypes": ["violations"], "preload": False})
            serious = [
                (violation["id"], violation["nodes"][0]["html"])
                for violation in found.response["violations"]
                if violation["impact"] in ("serious", "critical")
            ]
            assert (serious, self._faults) == ([], []), (name, kind)
        self.page.set_viewport_size(self._screen)
