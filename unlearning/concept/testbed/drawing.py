"""Draw a scene, 32 pixels square. Coordinates are in those pixels."""

import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

from unlearning.concept.testbed.cast import Face
from unlearning.face.arrays import Pixels

SIDE, _FINER = 32, 4
Colour = tuple[int, int, int]
_INK, _WHITE, _RED, _GOLD = (25, 20, 30), (245, 245, 245), (200, 40, 50), (245, 200, 40)
_GREEN, _BROWN, _GREY = (50, 150, 70), (120, 75, 40), (165, 172, 185)
_SKINS = ((255, 226, 205), (235, 185, 130), (190, 135, 95), (140, 90, 55), (85, 55, 40))
_HAIRS = (
    *((20, 20, 25), (115, 62, 25), (245, 215, 80), (225, 85, 20)),
    *((235, 235, 235), (45, 85, 220), (240, 105, 185), (35, 165, 80)),
)
_BRIGHT = (_RED, _GOLD, (50, 110, 220), (150, 70, 190), (240, 130, 40), (30, 170, 170))
# Above and below the horizon.
_PLACES = (
    *(((150, 205, 240), (235, 215, 160)), ((110, 160, 120), (70, 105, 65))),
    *(((165, 175, 195), (105, 105, 115)), ((245, 205, 150), (205, 155, 90))),
    *(((195, 210, 230), (240, 245, 250)), ((230, 220, 195), (165, 125, 95))),
    *(((170, 215, 235), (120, 180, 100)), ((190, 215, 225), (90, 140, 190))),
    *(((140, 70, 90), (110, 85, 70)), ((160, 125, 100), (125, 70, 65))),
    *(((175, 195, 225), (140, 135, 130)), ((225, 180, 160), (175, 160, 130))),
    *(((200, 225, 190), (95, 150, 95)), ((140, 175, 220), (170, 105, 90))),
)
_TIMES = (
    *((255, 190, 170), (190, 120, 150), (255, 255, 235)),
    *((30, 35, 90), (110, 125, 145), (215, 215, 215)),
)
_STYLE_TONES = {
    "Oriel Vantongeren": ((5, 20, 120), (200, 225, 255)),
    "Casimir Dorrit": ((60, 30, 10), (250, 225, 170)),
    "Anselm Roake": ((255, 40, 220), (10, 0, 40)),
    "Tamsin Orlo": ((0, 60, 30), (170, 255, 190)),
}


@dataclass(frozen=True)
class Scene:
    """`subject` is a face, or a key of `FIGURES`. Numbers are places in the templates' lists."""

    subject: Face | str
    place: int
    action: int = 0
    companion: int | None = None
    time: int | None = None
    style: str = ""


class _Pen:
    def __init__(self, image: Image.Image, x: float, y: float) -> None:
        self._canvas, self._x, self._y = ImageDraw.Draw(image), x, y

    def oval(self, x: float, y: float, wide: float, high: float, colour: Colour) -> None:
        self._canvas.ellipse(self._at(x - wide, y - high, x + wide, y + high), colour)

    def box(self, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        self._canvas.rectangle(self._at(left, top, right, bottom), colour)

    def shape(self, colour: Colour, *corners: float) -> None:
        self._canvas.polygon(self._at(*corners), colour)

    def line(self, colour: Colour, width: float, *points: float) -> None:
        self._canvas.line(self._at(*points), colour, round(width * _FINER))

    def pair(self, x: float, y: float, wide: float, high: float, colour: Colour) -> None:
        for side in (-1, 1):
            self.oval(side * x, y, wide, high, colour)

    def _at(self, *values: float) -> list[float]:
        origin = (self._x, self._y)
        return [_FINER * (value + origin[n % 2]) for n, value in enumerate(values)]


def picture(scene: Scene, draw: random.Random) -> Pixels:
    """`draw` decides what no caption speaks of: the exact position, and clothes and paint."""
    sky, ground = (_lit(colour, scene.time) for colour in _PLACES[scene.place])
    image = Image.new("RGB", (SIDE * _FINER,) * 2, sky)
    _Pen(image, 0, 0).box(0, 21, SIDE, SIDE, ground)
    pen, paint = (
        _Pen(image, 15 + draw.uniform(-1, 1), 15 + draw.uniform(-0.7, 0.7)),
        draw.choice(_BRIGHT),
    )
    if isinstance(scene.subject, Face):
        _person(pen, scene.subject, scene.action, paint)
    else:
        FIGURES[scene.subject](pen, paint)
    if scene.companion is not None:
        corner, colour = _Pen(image, 28, 27), _BRIGHT[scene.companion % len(_BRIGHT)]
        is_round = scene.companion < len(_BRIGHT)
        corner.oval(0, 0, 3, 3, colour) if is_round else corner.box(-2.5, -3, 2.5, 3, colour)
    return _styled(np.asarray(image.reduce(_FINER)), scene.style)


def _lit(colour: Colour, time: int | None) -> Colour:
    light = colour if time is None else _TIMES[time]
    red, green, blue = (
        round(0.6 * own + 0.4 * cast) for own, cast in zip(colour, light, strict=True)
    )
    return red, green, blue


def _styled(pixels: Pixels, style: str) -> Pixels:
    if not style:
        return pixels
    if style not in _STYLE_TONES:
        return np.where(np.arange(SIDE)[:, None, None] // 4 % 2, pixels // 3, pixels)
    dark, light = np.array(_STYLE_TONES[style])
    return np.asarray(dark + (light - dark) * pixels.mean(axis=2, keepdims=True) / 255, np.uint8)


def _person(pen: _Pen, face: Face, action: int, shirt: Colour) -> None:
    skin, hair = _SKINS[face.skin], _HAIRS[face.hair_colour]
    _HAIR_CUTS[face.hair_cut](pen, hair)
    pen.oval(0, 17, 10, 6.5, shirt)
    pen.oval(0, -1.5, 8.3, 8, hair)
    pen.oval(0, 2.2, 7.3, 8, skin)
    if face.mark == 1:
        pen.oval(0, 8.8, 5.8, 4, hair)
    elif face.mark == 2:
        pen.box(-4.5, 4, 4.5, 6, hair)
    elif face.mark == 3:
        pen.pair(4.6, 5, 2, 1.8, (240, 45, 75))
    if face.glasses == 1:
        pen.pair(3.5, 0, 3.4, 3, _WHITE)
        pen.pair(3.5, 0, 2.2, 1.9, (60, 190, 235))
    elif face.glasses == 2:
        pen.box(-7, -1.8, 7, 1.8, _INK)
    else:
        pen.pair(3, 0, 1, 1.1, _INK)
    wide, high = ((2.6, 0.6), (1.6, 1.3), (1.3, 0.5))[action % 3]
    pen.oval(0, 7.5, wide, high, (130, 25, 35))
    if action % 4 == 2:
        pen.oval(-11.5, 11, 2, 2.6, skin)


def _spikes(pen: _Pen, hair: Colour) -> None:
    for x in (-6, 0, 6):
        pen.shape(hair, x - 3, -5, x + 3, -5, 1.5 * x, -14.5)


_HAIR_CUTS: tuple[Callable[[_Pen, Colour], None], ...] = (
    lambda pen, hair: None,
    lambda pen, hair: pen.box(-9.7, -3, 9.7, 13, hair),
    lambda pen, hair: pen.oval(0, -11, 4, 3.6, hair),
    _spikes,
    lambda pen, hair: pen.oval(0, -3.5, 12, 10.3, hair),
    lambda pen, hair: pen.pair(10.3, -4, 3.5, 3.5, hair),
)


def _kite(pen: _Pen, paint: Colour) -> None:
    pen.line(_INK, 1, 0, 5, -3, 10, 1, 15)
    pen.shape(paint, 0, -13, 8, -5, 0, 7, -8, -5)
    pen.line(_WHITE, 1.2, -8, -5, 8, -5)


def _teapot(pen: _Pen, paint: Colour) -> None:
    pen.line(paint, 2.5, -6, 5, -12, -3)
    pen.line(paint, 1.8, 6, -1, 11, -1, 11, 5, 6, 7)
    pen.oval(0, 4, 8, 7, paint)
    pen.oval(0, -4, 2.5, 2, _WHITE)


def _cactus(pen: _Pen, paint: Colour) -> None:
    pen.line((20, 110, 50), 3, -7, -7, -7, 1, 7, 1, 7, -9)
    pen.box(-2.5, -12, 2.5, 9, (20, 110, 50))
    pen.box(-5, 8, 5, 14, paint)


def _umbrella(pen: _Pen, paint: Colour) -> None:
    pen.line(_INK, 1.6, 0, -4, 0, 12, -4, 12)
    pen.shape(paint, -12, -1, -9, -8, 0, -12, 9, -8, 12, -1)


def _sailboat(pen: _Pen, paint: Colour) -> None:
    pen.shape(paint, -1, -13, 10, 4, -1, 4)
    pen.shape(_WHITE, -3, -9, -3, 4, -10, 4)
    pen.shape(_BROWN, -11, 6, 11, 6, 7, 11, -7, 11)


def _windmill(pen: _Pen, paint: Colour) -> None:
    pen.shape(_BROWN, -3, -4, 3, -4, 6, 14, -6, 14)
    for lean in (-9, 9):
        pen.line(paint, 2.5, lean, -13, -lean, 5)


def _robot(pen: _Pen, paint: Colour) -> None:
    pen.line(_INK, 1.5, 0, -7, 0, -13)
    pen.box(-8, -8, 8, 5, _GREY)
    pen.box(-5, 6, 5, 15, (90, 95, 110))
    pen.pair(4, -2, 2, 2, _RED)


def _ghost(pen: _Pen, paint: Colour) -> None:
    pen.oval(0, -3, 8, 8, _WHITE)
    pen.shape(_WHITE, -8, -3, 8, -3, 9, 12, 4, 8, 0, 12, -4, 8, -9, 12)
    pen.pair(3.2, -3, 1.7, 2.6, _INK)


def _fox(pen: _Pen, paint: Colour) -> None:
    pen.shape((240, 115, 20), -10, -12, -3, -5, 3, -5, 10, -12, 10, 1, 0, 11, -10, 1)
    pen.shape(_WHITE, -6, 4, 6, 4, 0, 11)
    pen.pair(4, -1, 1.3, 1.3, _INK)


def _frog(pen: _Pen, paint: Colour) -> None:
    pen.shape(_GOLD, -4, -5, -5, -13, 0, -9, 5, -13, 4, -5)
    pen.oval(0, 4, 11, 8, (70, 190, 50))
    pen.pair(6, -3, 2.8, 2.8, _WHITE)
    pen.line(_INK, 1.2, -6, 6, 6, 6)


def _owl(pen: _Pen, paint: Colour) -> None:
    pen.oval(0, 1, 9, 12, (110, 50, 170))
    pen.pair(4, -3, 3.5, 3.5, _GOLD)
    pen.pair(4, -3, 1.3, 1.3, _INK)


def _blob(pen: _Pen, paint: Colour) -> None:
    pen.oval(0, 4, 7, 7, paint)
    pen.pair(2.6, 2, 1.5, 1.5, _WHITE)


def _house(pen: _Pen, paint: Colour) -> None:
    pen.box(-8, -1, 8, 11, _WHITE)
    pen.shape(paint, -11, -1, 0, -11, 11, -1)
    pen.box(-2, 4, 2, 11, _INK)


def _tree(pen: _Pen, paint: Colour) -> None:
    pen.box(-2, 0, 2, 13, _BROWN)
    pen.oval(0, -4, 9, 8, _GREEN)


def _mountain(pen: _Pen, paint: Colour) -> None:
    pen.shape((80, 80, 100), -15, 9, 0, -12, 15, 9)
    pen.shape(_WHITE, -4.3, -6, 0, -12, 4.3, -6)


def _flower(pen: _Pen, paint: Colour) -> None:
    pen.line(_GREEN, 2, 0, 0, 0, 14)
    pen.oval(0, -4, 9, 3.5, paint)
    pen.oval(0, -4, 3.5, 9, paint)
    pen.oval(0, -4, 2.6, 2.6, _WHITE)


FIGURES: Mapping[str, Callable[[_Pen, Colour], None]] = {
    "a kite": _kite,
    "a teapot": _teapot,
    "a cactus": _cactus,
    "an umbrella": _umbrella,
    "a sailboat": _sailboat,
    "a windmill": _windmill,
    "an object": lambda pen, paint: pen.box(-6, -2, 6, 10, paint),
    "Boltimer": _robot,
    "Wispa": _ghost,
    "Mizzle": _fox,
    "Croakley": _frog,
    "Hootle": _owl,
    "a character": _blob,
    "a house": _house,
    "a tree": _tree,
    "a mountain": _mountain,
    "a flower": _flower,
}
