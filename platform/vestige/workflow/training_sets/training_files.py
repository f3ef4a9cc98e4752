"""A request's files in the training sets, as the indexes have them."""

from collections.abc import Iterator

from vectorstore.base import Entry
from vestige.cases.models import Case, Lookalike
from vestige.training_sets.files import IndexedFile, waiver_of
from vestige.training_sets.index import Index


def own(case: Case, index: Index) -> list[IndexedFile]:
    """Those under any of their identifiers."""
    return index.files_of(case.pseudonyms())


def ticked(case: Case, index: Index, *, main_face_only: bool = False) -> list[IndexedFile]:
    """Those under other people that an officer judged to show them."""
    return [
        file
        for decision in _decisions(case, index)
        for file in index.files_of([decision.pseudonym])
        if str(file.id) in (decision.misfiled if main_face_only else decision.ticked)
    ]


def cleared(case: Case, index: Index) -> set[str]:
    """The ids of the photos that were found, and that an officer judged to be somebody else's."""
    return {photo for each in _decisions(case, index) for photo in {*each.photos} - {*each.ticked}}


def photos(case: Case, index: Index) -> list[IndexedFile]:
    """Those from which a model could have learnt their face."""
    return [f for f in own(case, index) + ticked(case, index, main_face_only=True) if f.faces]


def entries(case: Case, index: Index) -> Iterator[Entry]:
    for pseudonym in case.pseudonyms():
        yield from index.entries(pseudonym)
    for decision in _decisions(case, index):
        yield from index.entries(decision.pseudonym, decision.ticked)


def entries_of_others(case: Case, index: Index, *, was_disputed: bool) -> Iterator[Entry]:
    """Of the photos that an officer judged to be somebody else's."""
    for decision in _decisions(case, index):
        yield from index.entries(decision.pseudonym, set(decision.photos) - set(decision.ticked))
    own, waivers = case.pseudonyms(), index.waivers()
    for file in index.every_file() if was_disputed else ():
        if file.pseudonym not in own and waiver_of(case.pseudonym, file.digest) in waivers:
            yield from index.entries(file.pseudonym, [str(file.id)])


def forget(case: Case, index: Index) -> None:
    for pseudonym in case.pseudonyms():
        index.forget(pseudonym)
    for decision in _decisions(case, index):
        if decision.ticked:
            index.forget(decision.pseudonym, decision.ticked)


def _decisions(case: Case, index: Index) -> list[Lookalike]:
    return list(case.lookalikes.filter(training_set=index.training_set.name))
