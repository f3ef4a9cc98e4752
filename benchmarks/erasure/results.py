"""Figures on disk, a line for each finished trial, so that a run goes on where it stopped."""

import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, ParamSpec

Figures = dict[str, Any]
P = ParamSpec("P")


class Results:
    def __init__(self, path: Path) -> None:
        self._path, self.name = path, path.stem
        self._held: dict[str, Figures] = {}
        for line in path.read_text().splitlines() if path.exists() else ():
            # A run that was killed may have left half a line.
            with suppress(ValueError):
                name, figures = json.loads(line)
                self._held[name] = figures

    def of(
        self, name: str, trial: Callable[P, Figures], *given: P.args, **options: P.kwargs
    ) -> Figures:
        """Runs the trial unless it is on record."""
        if name not in self._held:
            self._held[name] = trial(*given, **options)
            with self._path.open("a") as file:
                file.write("\n" + json.dumps([name, self._held[name]], default=float) + "\n")
        return self._held[name]

    def named(self, group: str) -> dict[str, Figures]:
        """The trials whose names are `group`, a slash, and a name of their own."""
        split = ((name.partition("/"), figures) for name, figures in self._held.items())
        return {own: figures for (first, _, own), figures in split if first == group}

    def under(self, group: str) -> list[Figures]:
        return list(self.named(group).values())
