"""Finds the plain bars that editors and messengers put round a picture (letterbox and pillarbox).

A bar is of one colour, and ends at a straight edge that stays put from picture to picture. A night sky or a black
backdrop has no such edge. Cropping one would move the picture's centre off the lens's axis, so in doubt nothing goes.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np

from ..arrays import Floats, Picture
from .sizes import MIN_SIDE

_NOISE, _DISTINCT = 6, 24  # levels from a bar's colour: a codec's noise, and what surely belongs to the picture
_BLACK = 24  # limited-range black is 16, when a tag is wrong
_STRAY = 0.1  # share of a bar that a logo or subtitles may cover
_EDGE_OF_A_PAIR, _LONE_EDGE = 0.3, 0.8  # share of a line along which the picture must begin
_EDGE_WIDTH = 2  # pixels over which scaling and chroma subsampling smear it
_BULGE_ROWS, _STRAIGHT = 12, 0.7
_DIMMED = 0.8  # a row with less than this of its neighbours' distance from the bar is mixed with it
_MIN_BAR = 4  # pixels


@dataclass(frozen=True)
class Window:
    """The part of a picture inside its bars, as shares of its width and height."""

    left: float = 0.0
    top: float = 0.0
    right: float = 1.0
    bottom: float = 1.0

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        return (
            round(self.left * width),
            round(self.top * height),
            round(self.right * width),
            round(self.bottom * height),
        )

    def size(self, width: int, height: int) -> tuple[int, int]:
        left, top, right, bottom = self.box(width, height)
        return right - left, bottom - top

    def crop(self, picture: Picture) -> Picture:
        left, top, right, bottom = self.box(picture.shape[1], picture.shape[0])
        return picture[top:bottom, left:right]


WHOLE = Window()


def _may_have_bars(picture: Picture) -> bool:
    """Whether any side's outermost line is plain. Most pictures have none, and then need no more thought."""
    lines = picture[:1], picture[-1:], picture[:, :1], picture[:, -1:]
    return any(_ink(_distances(line, _colour(line))).mean() < _STRAY for line in lines)


def find_window(samples: Iterable[Picture]) -> Window:
    """`samples` are RGB pictures from all through a walk. The first sets the size, and without bars ends the search."""
    samples = iter(samples)
    if (first := next(samples, None)) is None or not _may_have_bars(first):
        return WHOLE
    pictures = [each for each in chain([first], samples) if each.shape == first.shape and not _is_fade(each)]
    if not pictures:
        return WHOLE
    height, width = first.shape[:2]
    top, bottom = _span(pictures)
    left, right = _span([picture[top:bottom].swapaxes(0, 1) for picture in pictures])
    if right - left < width:  # a narrow picture's top and bottom edges stand out only now
        top, bottom = _span([picture[:, left:right] for picture in pictures])
    return Window(left / width, top / height, right / width, bottom / height)


@dataclass(frozen=True)
class _Side:
    """The rows of some pictures, counted from the top or from the bottom, against the colour of the outermost."""

    is_black: bool
    distances: Floats  # (H,): each row's mean, in levels
    ink: Floats  # (H,): the share of each row that is not of that colour

    @classmethod
    def of(cls, pictures: list[Picture]) -> "_Side":
        colour = _colour(np.stack([picture[0] for picture in pictures]))
        profiles = [(far.mean(axis=1), _ink(far).mean(axis=1)) for far in (_distances(p, colour) for p in pictures)]
        return cls(max(colour) <= _BLACK, *np.mean(profiles, axis=0))

    def is_plain(self, rows: int) -> bool:
        return bool(self.ink[:rows].mean() < _STRAY and self.ink[0] < _STRAY)

    def bar(self, least_edge: float) -> int:
        """How many rows lie before the first straight edge, or 0."""
        before, after = self.ink[: -_EDGE_WIDTH - 1], self.ink[_EDGE_WIDTH + 1 :]
        further = self.ink.take(np.arange(len(before)) + _BULGE_ROWS, mode="clip")  # a round outline goes on widening
        edges = np.flatnonzero((after - before >= np.maximum(least_edge, _STRAIGHT * further)) & (before < 2 * _STRAY))
        if not len(edges):
            return 0
        nearby = self.distances[edges[0] + 1 :][: 3 * _EDGE_WIDTH]
        rows = int(edges[0] + 1 + np.argmax(nearby >= _DIMMED * nearby.max()))
        return rows if rows >= _MIN_BAR and self.is_plain(max(1, rows - _EDGE_WIDTH)) else 0


def _span(pictures: list[Picture]) -> tuple[int, int]:
    """The first row inside the bars, and the first after them."""
    height = len(pictures[0])
    sides = _Side.of(pictures), _Side.of([picture[::-1] for picture in pictures])
    top, bottom = (side.bar(_LONE_EDGE) if side.is_black else 0 for side in sides)
    if not (top and bottom):
        # Editors centre the picture, so where it is dark at one edge, the other edge tells for both.
        found = [rows for side in sides if (rows := side.bar(_EDGE_OF_A_PAIR))]
        agree = len(found) == 2 and abs(found[0] - found[1]) <= _EDGE_WIDTH
        rows = max(found) if agree else min(found, default=0)
        if rows and (agree or all(side.is_black and side.is_plain(rows - _EDGE_WIDTH) for side in sides)):
            top = bottom = rows
    return (top, height - bottom) if height - top - bottom >= MIN_SIDE else (0, height)


def _is_fade(picture: Picture) -> bool:
    return bool(cv2.meanStdDev(picture)[1].max() <= _NOISE)


def _colour(pixels: Picture) -> tuple[float, ...]:
    return tuple(np.median(pixels.reshape(-1, 3), axis=0).tolist())


def _distances(picture: Picture, colour: tuple[float, ...]) -> Picture:
    """In grey levels (H, W), which chroma subsampling does not smear."""
    grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return cv2.absdiff(grey, np.full_like(grey, round(float(np.dot(colour, (0.299, 0.587, 0.114))))))


def _ink(distances: Picture) -> Floats:
    shares: Floats = np.interp(np.arange(256), (_NOISE, _DISTINCT), (0, 1)).astype(np.float32)[distances]
    return shares
