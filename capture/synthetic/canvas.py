"""What paints are made of: noise, blends and courses of cells."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import cv2
import numpy as np

from ..arrays import Floats, Ints

Colour: TypeAlias = Floats  # (3,) float32: sRGB from 0 to 1
Paint: TypeAlias = Callable[["Canvas"], Floats]  # gives (H, W, 3) float32

_LOTS = 8191  # random values that cells draw from; a prime, so that no pattern lines up


def colours(codes: str) -> Floats:
    """(N, 3), from hexadecimal codes between spaces."""
    return np.frombuffer(bytes.fromhex(codes), np.uint8).reshape(-1, 3) / np.float32(255)


def blend(under: Floats, over: Floats, share: Any) -> Floats:
    """Pictures or colours, by a share (H, W) that is clipped to between 0 and 1."""
    mixed: Floats = under + (over - under) * np.clip(share, 0, 1, dtype=np.float32)[..., None]
    return mixed


class Cells(NamedTuple):
    lot: Ints  # (H, W): each cell's own number, for Canvas.draw
    x: Floats  # (H, W): from -0.5 to 0.5 over a cell
    y: Floats


@dataclass(frozen=True)
class Canvas:
    """A rectangle to paint, measured in metres."""

    random: np.random.Generator
    width: float
    height: float
    texel: float

    @property
    def shape(self) -> tuple[int, int]:
        return max(2, round(self.height / self.texel)), max(2, round(self.width / self.texel))

    @property
    def x(self) -> Floats:
        """(1, W), from the left."""
        return (np.arange(self.shape[1], dtype=np.float32)[None] + 0.5) * np.float32(self.width / self.shape[1])

    @property
    def y(self) -> Floats:
        """(H, 1), from the top."""
        return (np.arange(self.shape[0], dtype=np.float32)[:, None] + 0.5) * np.float32(self.height / self.shape[0])

    def noise(self, size: float, roughness: float = 0.6, stretch: float = 1.0) -> Floats:
        """(H, W) of about unit spread, with features from `size` down to a texel. The left edge meets the right."""
        total: Any = np.zeros((1, 1), np.float32)
        strength, power = 1.0, 0.0
        while size > 1.2 * self.texel or not power:
            shape = int(self.height / size / stretch) + 2, int(self.width / size) + 2
            octave = self.random.random(shape, np.float32) - 0.5
            octave[:, -1] = octave[:, 0]
            total = cv2.resize(total, shape[::-1], interpolation=cv2.INTER_CUBIC) + strength * octave
            size, strength, power = size / 2.1, strength * roughness, power + strength**2
        total = cv2.resize(total * (4 / power**0.5), self.shape[::-1], interpolation=cv2.INTER_CUBIC)
        return np.asarray(total)

    def cells(self, x: Floats, y: Floats, ragged: float = 0.0) -> Cells:
        """Unit cells in rows. Ragged rows are shifted, and their cells differ in length."""
        row = np.floor(y)
        if ragged:
            shift = self.draw(row.astype(np.int32) % _LOTS) * 40
            x = x + shift + ragged * np.sin(1.9 * x + shift)
        column = np.floor(x)
        lot = (column.astype(np.int32) + 131 * row.astype(np.int32)) % _LOTS
        return Cells(lot, x - column - 0.5, y - row - 0.5)

    def draw(self, lot: Ints, options: Floats | None = None) -> Floats:
        """For each cell, one of the options, or else a number between 0 and 1."""
        drawn = self.random.random(_LOTS, np.float32) if options is None else self.random.choice(options, _LOTS)
        return np.asarray(drawn.take(lot, axis=0))

    def worn(self, picture: Floats, size: float, amount: float, roughness: float = 0.8) -> Floats:
        """The picture or colour, lighter here and darker there."""
        return picture * (1 + amount * self.noise(size, roughness))[..., None]
