"""Ask the connected systems whether they hold somebody. Nothing is deleted."""

from dataclasses import dataclass, field

from vestige.connectors import search
from vestige.connectors.kinds import CONNECTORS
from vestige.core.errors import ConflictError, NearMissError
from vestige.organisation.models import OutsideSystem
from vestige.outbound.calls import CallError
from vestige.workflow.casework.systems import tasks


@dataclass
class Answers:
    """By each system's name. `silent` has why one gave no answer."""

    holding: list[str] = field(default_factory=list)
    clear: list[str] = field(default_factory=list)
    silent: dict[str, str] = field(default_factory=dict)
    similar: dict[str, list[str]] = field(default_factory=dict)

    @property
    def lines(self) -> list[str]:
        return [
            *(f"{name} holds them." for name in self.holding),
            *(f"{name} has nothing under their identifier." for name in self.clear),
            *(
                f"{name} cannot say whether it holds them. {why}"
                for name, why in self.silent.items()
            ),
            *(f"{name} has {', '.join(like)}." for name, like in self.similar.items()),
        ]

    @property
    def only_site(self) -> str:
        """The one whose system holds them, if every other is ruled out."""
        ruled_out, sites = set(self.clear) - self.similar.keys(), tasks.sites_of_systems()
        left = {site for name, site in sites.items() if name not in ruled_out} - {""}
        return left.pop() if len(left) == 1 and left <= set(map(sites.get, self.holding)) else ""


def askable(site: str) -> list[OutsideSystem]:
    systems = OutsideSystem.objects.filter(way__in=CONNECTORS).order_by("name")
    return [system for system in systems if not site or system.site in ("", site)]


def ask_all(identifier: str, site: str) -> Answers:
    answers = Answers()
    for system in askable(site):
        connector = CONNECTORS[system.way](system)
        try:
            found = connector.find([identifier], set())
            matches = [] if found else search.by_label(connector, [identifier])
        except CallError as error:
            answers.silent[system.name] = str(error)
            continue
        (answers.holding if found else answers.clear).append(system.name)
        if matches:
            answers.similar[system.name] = sorted({x for match in matches for x in match.labels})
    return answers


def check_none_lists(identifier: str, site: str, *, similar_are_others: bool) -> None:
    """Before anybody is told that we hold nothing of them."""
    answers = ask_all(identifier, site)
    for name in answers.holding:
        raise ConflictError(f"{name} holds them. Look for them, so that they can be erased there.")
    for name, cause in answers.silent.items():
        raise ConflictError(f"{name} cannot say whether it holds them. {cause}")
    if answers.similar and not similar_are_others:
        similar = (f"{', '.join(labels)} in {name}" for name, labels in answers.similar.items())
        raise NearMissError(
            f"Their identifier is spelt almost like {'; '.join(similar)}. If that is them, confirm "
            "their identity under that identifier. If not, say so."
        )
