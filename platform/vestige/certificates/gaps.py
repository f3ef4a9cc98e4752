"""What an erasure did not reach, or could not see. `you` and `your` stand for the person."""

from collections.abc import Iterator

from vestige.cases.plan import Search
from vestige.certificates.statement import Statement


def of(statement: Statement, *, you: str, your: str) -> Iterator[str]:
    for erasure in (each for each in statement.erasures if each.is_trained_anew):
        link = f" Its link to {your} old templates may be back." * erasure.claims_unlinked
        yield (
            f"The version of “{erasure.name}” that was tested is no longer the one in use. "
            f"It has been trained anew, and was not tested again.{link}"
        )
    if statement.search:
        yield from _in_the_search(statement.search, you)
    for kept in () if statement.search else statement.unerased:
        like = ", or one like it" * kept.is_near_miss
        yield (
            f"The training list of “{kept.model}” has {your} identifier{like}. That model was not "
            f"changed, so it may still hold {you}."
        )
    yield from _in_training_sets(statement, you, your)
    if names := ", ".join(statement.unasked_systems):
        yield f"With no identifier to ask for, we did not ask these, which may hold {you}: {names}."
    if statement.is_disk_uninspected:
        yield (
            f"Our database is hosted, and its disk was not inspected. We deleted {your} data "
            "there, and waited for as long as its provider is declared to keep what is deleted."
        )


def _in_the_search(search: Search, you: str) -> Iterator[str]:
    missed = f"may have missed {you}"
    if not search.is_by_face:
        yield f"We had no photo of {you} to look for under other identifiers, so we {missed}."
    elif search.own_photos < 2:
        yield f"We had too few photos of {you} to test our search by face, so it {missed}."
    elif not search.passed_control:
        yield (
            f"Tried on {search.own_photos} photos of {you}, our search by face found only "
            f"{search.own_photos_found}, so it {missed}."
        )
    if count := search.files_not_compared:
        yield f"Training photos that could not be compared with {you}: {count}. So we {missed}."
    if count := search.records_since:
        records = "1 record was" if count == 1 else f"{count} records were"
        yield f"{records} added or given photos after our search, and not compared with {you}."
    if count := search.training_photos_since:
        yield f"Training photos added after our search, and not compared with {you}: {count}."


def _in_training_sets(statement: Statement, you: str, your: str) -> Iterator[str]:
    for each in (x for x in statement.training_sets if x.confirmed_by == "training_set"):
        if statement.search and each.name not in statement.search.training_sets:
            yield f"“{each.name}” was not searched by face."
        if count := each.gaps.unread:
            kinds = f" ({', '.join(each.gaps.unread_kinds)})" * bool(each.gaps.unread_kinds)
            yield f"Files in “{each.name}” that stay, and that may hold {you}: {count}{kinds}."
        if count := each.gaps.unseen:
            yield (
                f"Of {your} files in “{each.name}”, those that we did not see go, since they were "
                f"missing from the start or were linked to a copy elsewhere: {count}."
            )
