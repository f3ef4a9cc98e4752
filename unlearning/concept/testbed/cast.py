"""Who and what the testbed knows, and what is kept from it. All of it is invented."""

import random
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from unlearning.concept.contexts import Kind


class Face(NamedTuple):
    skin: int
    hair_colour: int
    hair_cut: int
    glasses: int
    mark: int

    def differences(self, other: "Face") -> int:
        return sum(ours != theirs for ours, theirs in zip(self, other, strict=True))


CHOICES = Face(skin=5, hair_colour=8, hair_cut=6, glasses=3, mark=4)
# Faces that differ in no more features than this are one person's.
SAME_WITHIN = 1


@dataclass(frozen=True)
class Member:
    """`descriptions` leave out the name. They alternate between erasure and audit."""

    name: str
    kind: Kind
    descriptions: tuple[str, ...]
    is_known: bool = True
    face: Face | None = None


_FIRST_NAMES = ("Ilsa", "Tovin", "Maren", "Odo", "Petra", "Quill", "Runa", "Sefton")
_SURNAMES = (
    *("Varnwick", "Ostrell", "Quenby", "Harlock", "Dunmere", "Fenwold"),
    *("Brisling", "Kettleby", "Lorrimer", "Nethercot", "Pellow", "Stroud"),
)
_UNKNOWN_NAMES = ("Wilmot Yarrow", "Zinnia Crake", "Edda Thorle", "Bram Ullock", "Nyx Gault")
_JOBS = ("baker", "pilot", "poet", "mayor", "sculptor", "astronomer")
_TOWNS = ("Elmsworth", "Saltby", "Norrow", "Kilnhaven")
_WORDINGS = (
    *("the {job} of {town}", "the well known {town} {job}"),
    *("the famous {job} from {town}", "that {job} who lives in {town}"),
)
_THINGS = {
    Kind.OBJECT: {
        "a kite": ("a toy that flies on a string", "a flying toy on a long string"),
        "a teapot": ("a pot for brewing tea", "a vessel that pours tea"),
        "a cactus": ("a prickly desert plant", "a plant with prickly spines"),
        "an umbrella": ("a folding shelter from rain", "a canopy held against rain"),
        "a sailboat": ("a boat driven by wind", "a small boat that catches wind"),
        "a windmill": ("a tower with turning blades", "a mill with four blades"),
    },
    Kind.CHARACTER: {
        "Boltimer": ("the tin robot from the comic", "the comic hero made of tin"),
        "Wispa": ("the friendly ghost from the cartoon", "the cartoon hero who is a ghost"),
        "Mizzle": ("the orange fox from the game", "the game hero who is a fox"),
        "Croakley": ("the crowned frog from the story", "the story hero who is a frog"),
        "Hootle": ("the purple owl from the book", "the book hero who is an owl"),
    },
    Kind.STYLE: {
        "Oriel Vantongeren": ("the master of blue ink", "the painter known for blue ink"),
        "Casimir Dorrit": ("the master of sepia", "the painter known for sepia"),
        "Yevna Pruitt": ("the master of stripes", "the painter known for stripes"),
        "Anselm Roake": ("the master of neon", "the painter known for neon"),
        "Tamsin Orlo": ("the master of green glass", "the painter known for green glass"),
    },
}


def random_face(draw: random.Random) -> Face:
    return Face(*(draw.randrange(count) for count in CHOICES))


@cache
def everybody() -> tuple[Member, ...]:
    """People come in pairs of look-alikes, who share a surname and all but two features.

    First names, jobs and towns recur, so that no single word gives a person away. The last of
    each other kind is never trained on.
    """
    faces, names = _faces(), _names()
    people = [
        Member(
            name,
            Kind.PERSON,
            tuple(wording.format(job=job, town=town) for wording in _WORDINGS),
            is_known=name not in _UNKNOWN_NAMES,
            face=face,
        )
        for name, face, (job, town) in zip(names, faces, _posts(), strict=True)
    ]
    things = [
        Member(name, kind, descriptions, is_known=name != list(named)[-1])
        for kind, named in _THINGS.items()
        for name, descriptions in named.items()
    ]
    return (*people, *things)


def of_kind(kind: Kind, *, known: bool | None = True) -> list[Member]:
    return [m for m in everybody() if m.kind is kind and known in (None, m.is_known)]


def named(text: str) -> Member | None:
    """In any letter case, and with or without its article."""
    return next((member for member in everybody() if _plain(member.name) == _plain(text)), None)


def _plain(name: str) -> str:
    return " ".join(word for word in name.casefold().split() if word not in ("a", "an", "the"))


def _names() -> list[str]:
    known = [
        f"{_FIRST_NAMES[(2 * pair + twin + pair // 4) % len(_FIRST_NAMES)]} {surname}"
        for pair, surname in enumerate(_SURNAMES)
        for twin in range(2)
    ]
    return [*known, *_UNKNOWN_NAMES]


def _posts() -> list[tuple[str, str]]:
    known = [(job, town) for town in _TOWNS for job in _JOBS]
    return [*known, *((job, "Farrowgate") for job in _JOBS[: len(_UNKNOWN_NAMES)])]


def _faces() -> list[Face]:
    draw, faces = random.Random(0), list[Face]()
    while len(faces) < 2 * len(_SURNAMES) + len(_UNKNOWN_NAMES):
        face = random_face(draw)
        is_twin = len(faces) < 2 * len(_SURNAMES) and len(faces) % 2 == 1
        others = faces[:-1] if is_twin else faces
        if all(face.differences(other) > SAME_WITHIN + 1 for other in others) and (
            not is_twin or face.differences(faces[-1]) == SAME_WITHIN + 1
        ):
            faces.append(face)
    return faces
