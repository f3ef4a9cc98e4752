"""Whose each file of a set is: by where it is filed, by its content, and by what it lies beside."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Set
from functools import cache

from unlearning.files import is_litter
from vestige.gallery.identifiers import is_identifier, pseudonym_of
from vestige.training_sets.content_types import ContentType, has_photo_suffix
from vestige.training_sets.files import (
    NO_FINGERPRINT,
    IndexedFile,
    Pile,
    Tie,
    unfiled_pseudonym,
    waiver_of,
)

# A file that more people share is a placeholder. A text, such as a caption, is if even two do.
_MOST_SHARERS = 5
# A name that is found under more top folders, such as "1" or "left", is not a person's.
_MOST_NAMESAKES = 10
_ENDS_OF_A_STEM = re.compile(r"[._~ -]")
# kohya's folders are named REPEATS_NAME CLASS.
_KOHYA = re.compile(r"\d+_((.+?)(?: \S+)?)")
_NOBODY: frozenset[str] = frozenset()

Holders = Mapping[str, Set[str]]


def holders_of(files: Iterable[IndexedFile]) -> dict[str, set[str]]:
    """By digest, the pseudonyms of those whom that content can be followed for."""
    holders, distinctive = defaultdict[str, set[str]](set), set()
    for file in files:
        if file.is_owned and file.digest and file.type is not ContentType.BLANK:
            holders[file.digest].add(file.pseudonym)
            if file.faces or file.type not in (ContentType.TEXT, None):
                distinctive.add(file.digest)
    return {
        digest: people
        for digest, people in holders.items()
        if len(people) == 1 or (digest in distinctive and len(people) <= _MOST_SHARERS)
    }


def is_photo(file: IndexedFile) -> bool:
    if file.type is ContentType.BLANK:
        return False
    return file.type is ContentType.PHOTO or has_photo_suffix(file.name)


def stem_of(name: str) -> str:
    return (name.rpartition(".")[0] or name).casefold()


def stems_before(name: str) -> Iterator[str]:
    """Those of the photos that a file of this name could go with, the longest first."""
    folder, slash, last = name.casefold().rpartition("/")
    last = last.removeprefix("._")
    for end in reversed(list(_ENDS_OF_A_STEM.finditer(last, 1))):
        yield f"{folder}{slash}{last[: end.start()]}"


def folders_above(name: str) -> Iterator[str]:
    """The nearest first."""
    while name := name.rpartition("/")[0]:
        yield name


def _unfiled(file: IndexedFile) -> IndexedFile:
    return file._replace(pseudonym="", person="", tie=Tie.NONE)


def without_photoless_people(files: Sequence[IndexedFile]) -> list[IndexedFile]:
    """A top folder without photos, such as one of shards, is no person."""
    people = {file.person for file in files if is_photo(file) or "/" not in file.name}
    return [file if file.person in people else _unfiled(file) for file in files]


def renumbered(
    files: Sequence[IndexedFile], held: Iterable[IndexedFile], taken: Collection[str] | None
) -> list[IndexedFile]:
    """A RecordIO file's labels are counted afresh at each packing, so only content says who is who.

    New photos under a number that is `taken` are nobody's. None stands for every number.
    """
    was = {file.digest: file.person for file in held if file.person}
    votes = defaultdict[str, Counter[str]](Counter)
    for file in files:
        if file.digest in was:
            votes[file.person][was[file.digest]] += 1

    @cache
    def person_of(label: str) -> str:
        if label in votes:
            (first, most), *_ = votes[label].most_common(1)
            return label if votes[label][label] == most else first
        return "" if not label or taken is None or pseudonym_of(label) in taken else label

    return [
        file._replace(person=person, pseudonym=pseudonym_of(person))
        if (person := person_of(file.person))
        else _unfiled(file)
        for file in files
    ]


class Ownership:
    """`earlier` has everybody who ever held each content. `waivers` are rulings against that."""

    def __init__(
        self, held: Iterable[IndexedFile], earlier: Holders, waivers: Set[str], has_manifest: bool
    ) -> None:
        self._kept = {(file.name, file.digest): file.pseudonym for file in held if file.is_owned}
        self._earlier, self._waivers, self._has_manifest = earlier, waivers, has_manifest

    def of(self, found: Sequence[IndexedFile]) -> list[IndexedFile]:
        """`found` are filed or not, as the set has them. This gives the entries of its index."""
        found = self._without_waived(found)
        filed = [file for file in found if file.person]
        loose = [file for file in found if not file.person]
        neighbours = _Neighbours(filed if loose else (), loose, self._has_manifest)
        placed = [self._by_neighbours(file, neighbours) for file in loose]
        now = holders_of([*filed, *placed])
        files = filed + [file if file.is_owned else self._by_content(file, now) for file in placed]
        now, names = holders_of(files), _FolderNames(files, self._has_manifest)
        by_name = defaultdict[str, list[IndexedFile]](list)
        for file in files:
            by_name[file.name].append(file)
        entries: list[IndexedFile] = []
        for same in by_name.values():
            hints = names.of(same[0]) | (_NOBODY if same[0].is_owned else neighbours.near(same[0]))
            entries += self._with_claims(same, now.get(same[0].digest, _NOBODY), hints)
        return entries

    def _is_waived(self, pseudonym: str, digest: str) -> bool:
        return bool(self._waivers) and waiver_of(pseudonym, digest) in self._waivers

    def _unwaived(self, people: Set[str], digest: str) -> set[str]:
        return {each for each in people if not self._is_waived(each, digest)}

    def _without_waived(self, found: Sequence[IndexedFile]) -> Sequence[IndexedFile]:
        """What was ruled not to be theirs is not, though their label has passed to it."""
        if not self._waivers:
            return found
        now = holders_of(found)
        return [
            _unfiled(file)
            if now.get(file.digest) == {file.pseudonym}
            and self._is_waived(file.pseudonym, file.digest)
            else file
            for file in found
        ]

    def _by_neighbours(self, file: IndexedFile, neighbours: "_Neighbours") -> IndexedFile:
        """A photo with a face goes by its content alone, and so does an archive."""
        kept = {self._kept.get((file.name, file.digest), "")} - {""}
        if _stands_alone(file):
            return self._traced(file, kept)
        return self._traced(file, neighbours.beside(file) or kept or neighbours.around(file))

    def _by_content(self, file: IndexedFile, now: Holders) -> IndexedFile:
        holders = now.get(file.digest, _NOBODY) or self._earlier.get(file.digest, _NOBODY)
        if (file := self._traced(file, holders)).is_owned:
            return file
        return file._replace(pseudonym=_pile_for_nobodys(file))

    def _traced(self, file: IndexedFile, people: Set[str]) -> IndexedFile:
        if len(people := self._unwaived(people, file.digest)) != 1 or "" in people:
            return file
        return file._replace(pseudonym=people.pop(), tie=Tie.TRACED)

    def _with_claims(
        self, same: list[IndexedFile], holders: Set[str], hints: Set[str]
    ) -> list[IndexedFile]:
        """`same` are the entries of one file, and `holders` have its content somewhere now."""
        file, here = same[0], {each.pseudonym for each in same}
        former = self._earlier.get(file.digest, _NOBODY) - holders - here
        is_shut = file.type is ContentType.ARCHIVE or (
            file.type is ContentType.CLOSED and "/" not in file.name
        )
        if len(here) == 1 and holders <= here and not (former or hints or is_shut):
            return same
        former = self._unwaived(former, file.digest)
        claimants = self._unwaived(holders | hints, file.digest) - here | former
        claimants |= {Pile.UNREAD.pseudonym} - here if is_shut else set()
        claim = file._replace(person="", tie=Tie.CLAIMED, faces=None, fingerprint=NO_FINGERPRINT)
        rivals = here | former if file.is_owned else set()
        return [
            *(each._replace(rivals=_few(rivals - {each.pseudonym})) for each in same),
            *(claim._replace(pseudonym=each, rivals=_few(here)) for each in claimants),
        ]


def _few(people: Set[str]) -> tuple[str, ...]:
    return tuple(sorted(people)[:_MOST_SHARERS])


def _stands_alone(file: IndexedFile) -> bool:
    if file.type in (ContentType.ARCHIVE, ContentType.CLOSED):
        return True
    return file.may_show_a_face and has_photo_suffix(file.name)


def _pile_for_nobodys(file: IndexedFile) -> str:
    if file.type is ContentType.PHOTO:
        return unfiled_pseudonym(file.name)
    piles = {ContentType.TEXT: Pile.TEXT, ContentType.BLANK: Pile.BLANK}
    return piles.get(file.type or ContentType.OTHER, Pile.UNREAD).pseudonym


class _Neighbours:
    """Whose photos lie where. A photo that is filed under nobody counts as that of "" ."""

    def __init__(
        self, filed: Iterable[IndexedFile], loose: Iterable[IndexedFile], has_manifest: bool
    ) -> None:
        self._stems, self._within_top = defaultdict[str, set[str]](set), defaultdict(set)
        own, self._folders = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        strangers = (file for file in loose if file.may_show_a_face and has_photo_suffix(file.name))
        for file in (*filter(is_photo, filed), *strangers):
            self._stems[stem := stem_of(file.name)].add(file.pseudonym)
            own[file.name[: file.name.rfind("/") + 1]].add(file.pseudonym)
            if has_manifest and file.person:
                self._within_top[stem.partition("/")[2]].add(file.pseudonym)
        for folder, people in own.items():
            for above in folders_above(folder):
                self._folders[above] |= people

    def beside(self, file: IndexedFile) -> Set[str]:
        """Those whose photo it is named after: in its folder, or in a twin such as `labels/`."""
        found = (self._stems.get(stem) for stem in stems_before(file.name))
        top, _, rest = file.name.partition("/")
        twins = (
            self._stems.get(stem) or self._within_top.get(stem)
            for stem in stems_before("" if top in self._folders else rest)
        )
        return next(filter(None, found), None) or next(filter(None, twins), _NOBODY)

    def around(self, file: IndexedFile) -> Set[str]:
        """The one person whose photos the nearest folder has, if it has only one's."""
        found = (self._folders.get(folder) for folder in folders_above(file.name))
        people: Set[str] = next(filter(None, found), _NOBODY)
        return people if len(people - {""}) == 1 else _NOBODY

    def near(self, file: IndexedFile) -> Set[str]:
        """Those who may have a claim to it."""
        if file.type is ContentType.BLANK:
            return _NOBODY
        named = (self._stems.get(stem, _NOBODY) - {""} for stem in stems_before(file.name))
        people = next(filter(None, named), None) or self.around(file) - {""}
        return people if len(people) <= _MOST_SHARERS else _NOBODY


class _FolderNames:
    """A folder that is not taken for a person may still be named after one."""

    def __init__(self, files: Iterable[IndexedFile], has_manifest: bool) -> None:
        self._has_manifest, self._names = has_manifest, cache(_pseudonyms_named)
        folders = {file.name.rpartition("/")[0] for file in files if file.person}
        inner = {(top, name) for top, *names in (f.split("/") for f in folders) for name in names}
        self._tops = Counter(name for _, name in inner)
        self._of_folder = cache(self._named_by)

    def of(self, file: IndexedFile) -> Set[str]:
        is_settled = file.tie is Tie.TRACED or (file.person and self._has_manifest)
        if is_settled or file.type is ContentType.BLANK:
            return _NOBODY
        return self._of_folder(file.name.rpartition("/")[0], bool(file.person))

    def _named_by(self, folder: str, is_filed: bool) -> Set[str]:
        top, *inner = folder.split("/")
        names = [name for name in inner if self._tops[name] <= _MOST_NAMESAKES]
        own = {pseudonym_of(top)} if is_filed and top else set()
        return {each for name in (top, *names) for each in self._names(name)} - own


def _pseudonyms_named(folder: str) -> set[str]:
    names = (folder, *(match.groups() if (match := _KOHYA.fullmatch(folder)) else ()))
    return {pseudonym_of(name) for name in names if is_identifier(name) and not is_litter(name)}
