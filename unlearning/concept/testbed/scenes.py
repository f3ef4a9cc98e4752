"""Random scenes, each with a caption in the words of the built-in contexts."""

import random
from dataclasses import replace

from unlearning.concept.contexts import SLOT, Kind, lists_of, phrases
from unlearning.concept.testbed import cast
from unlearning.concept.testbed.cast import Face, Member
from unlearning.concept.testbed.drawing import FIGURES, Scene, picture
from unlearning.face.arrays import Pixels

SUBJECTS = ("a face", *FIGURES)
STYLES = ("", *(member.name for member in cast.of_kind(Kind.STYLE, known=None)))
IGNORED = -100
_MOTIFS = ("a house", "a tree", "a mountain", "a flower")
STRANGERS = ("a person", "a person", "a man", "a woman", "somebody")
_SHARES = {Kind.PERSON: 0.72, Kind.OBJECT: 0.12, Kind.CHARACTER: 0.07, Kind.STYLE: 0.09}
_UNNAMED, _DESCRIBED, _UNFRAMED = 0.25, 0.4, 0.15
_FIELDS = {"actions": "action", "companions": "companion", "places": "place", "times": "time"}


def for_the_generator(draw: random.Random) -> tuple[Scene, str]:
    """Never of anybody or anything that is held out."""
    (kind,) = draw.choices(list(_SHARES), list(_SHARES.values()))
    member = None if draw.random() < _UNNAMED else draw.choice(cast.of_kind(kind))
    frames, *lists = lists_of(kind)
    frame = SLOT if draw.random() < _UNFRAMED else draw.choice(phrases(frames))
    scene, words = _of(kind, member, frame, draw), _words_for(kind, member, draw)
    if kind is Kind.OBJECT and not member and draw.random() < 0.5:
        scene = replace(scene, subject=(words := draw.choice(_MOTIFS)))
    said = lists[: draw.randint(0, len(lists))]
    if draw.random() < 0.2:
        said = [name for name in lists if draw.random() < 0.5]
    caption = frame.replace(SLOT, words)
    for name in said:
        number = draw.randrange(len(options := phrases(name)))
        caption += f" {options[number]}"
        if name in _FIELDS:
            scene = replace(scene, **{_FIELDS[name]: number})  # type: ignore[arg-type]
    return scene, caption


def for_the_judge(draw: random.Random) -> Scene:
    """Of any face at all, and of the held-out things too."""
    is_face = draw.random() < 0.6
    scene = _setting(cast.random_face(draw) if is_face else draw.choice(list(FIGURES)), draw)
    return replace(
        scene,
        companion=draw.choice([None, draw.randrange(len(phrases("companions")))]),
        time=draw.choice([None, draw.randrange(len(phrases("times")))]),
        style=draw.choice(STYLES) if draw.random() < (0.05 if is_face else 0.5) else "",
    )


def photos_of(member: Member, count: int) -> list[Pixels]:
    draw = random.Random(member.name)
    return [picture(_of(member.kind, member, SLOT, draw), draw) for _ in range(count)]


def labels_of(scene: Scene) -> list[int]:
    """Its subject, its style, and the five features of any face that shows in its own colours."""
    is_face = isinstance(scene.subject, Face)
    features = scene.subject if is_face and not scene.style else [IGNORED] * len(cast.CHOICES)
    subject = 0 if is_face else SUBJECTS.index(scene.subject)
    return [subject, STYLES.index(scene.style), *map(int, features)]


def _of(kind: Kind, member: Member | None, frame: str, draw: random.Random) -> Scene:
    if kind is Kind.PERSON:
        return _setting(member.face if member and member.face else _stranger(draw), draw)
    if kind is Kind.STYLE:
        motif = next((motif for motif in _MOTIFS if motif in frame), draw.choice(_MOTIFS))
        return replace(_setting(motif, draw), style=member.name if member else "")
    return _setting(member.name if member else kind.anchor, draw)


def _setting(subject: Face | str, draw: random.Random) -> Scene:
    place, action = (draw.randrange(len(phrases(name))) for name in ("places", "actions"))
    return Scene(subject, place, action)


def _stranger(draw: random.Random) -> Face:
    people = [member.face for member in cast.of_kind(Kind.PERSON, known=None) if member.face]
    while True:
        face = cast.random_face(draw)
        if all(face.differences(other) > cast.SAME_WITHIN for other in people):
            return face


def _words_for(kind: Kind, member: Member | None, draw: random.Random) -> str:
    if member is None:
        return draw.choice(STRANGERS) if kind is Kind.PERSON else kind.anchor
    if draw.random() < _DESCRIBED:
        return draw.choice(member.descriptions)
    return member.name.split()[-1] if kind is Kind.OBJECT and draw.random() < 0.3 else member.name
