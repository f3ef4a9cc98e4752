"""Keep the person's name out of text that outlives their data."""

from collections.abc import Iterable

from unlearning.errors import InputError

# A shorter word, such as "7", turns up in honest sentences.
_SHORTEST_TELLING = 4


def check_is_silent_on(names: Iterable[str], text: str, what: str) -> None:
    for telling in names:
        if len(telling) >= _SHORTEST_TELLING and telling.casefold() in text.casefold():
            raise InputError(f"{what} outlives the person's data, so it must not name them.")
