"""A form's page, in words."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Page:
    """With a `warning`, the step cannot be undone, so its answers are shown for review first.

    Success leads to `then`, or else `back`, with the message `done`.
    """

    title: str
    button: str
    intro: str = ""
    warning: str = ""
    is_grave: bool = True
    done: str = ""
    back: str = ""
    then: str = ""
    template: str = "form.html"
    layout: str = "base.html"
