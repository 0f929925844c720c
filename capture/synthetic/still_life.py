"""The subject: a table with flowers, fruit, books and a jug. No side of it looks like another."""

import cv2
import numpy as np

from ..arrays import Floats
from . import paints, plants
from .canvas import Canvas, colours
from .mesh_builder import UP, MeshBuilder, at, heading, oval, rounded

TABLE_HEIGHT, TABLE_RADIUS = 0.68, 0.5

_STONE, _LICHEN, _COPPER, _PATINA, _SEEDS = colours("d9cbb0 9a8f74 c9703a 7c4426 4f2f16")
_FRUITS = colours("f5901c e8700f  f3d230 d9c02c  c22a22 e2a33a  a6c23e d5cf52").reshape(-1, 2, 3)
_PETALS = colours("ffc61a ffc61a ffb012 fff6ea f2662a e23b4e")


def add_still_life(builder: MeshBuilder, glazes: Floats) -> None:
    azimuth = builder.random.uniform(0, 2 * np.pi)

    def spot(angle: float, distance: float) -> Floats:
        return TABLE_HEIGHT * UP + distance * heading(azimuth + angle)

    _table(builder, glazes)
    _vase(builder, spot(0.0, 0.14), glazes)
    _fruit_bowl(builder, spot(2.3, 0.27), glazes)
    _books(builder, spot(4.3, 0.3), azimuth, glazes)
    jug = [(0.03, 0.15), (0.05, 0.2), (0.053, 0.195), (0.025, 0.15), (0.085, 0.07), (0.05, 0.01), (0.05, 0)]
    builder.lathe(spot(5.6, 0.38), rounded(jug), paints.blushed(_COPPER, _PATINA, 0.05), 24)
    for kind, (angle, distance) in enumerate([(1.15, 0.38), (0.85, 0.41), (3.3, 0.4)]):
        _fruit(builder, spot(angle, distance) + 0.036 * UP, kind)


def _table(builder: MeshBuilder, glazes: Floats) -> None:
    def top(canvas: Canvas) -> Floats:
        # The mosaic is drawn flat, then unrolled as the lathe wants it: turns across, radius down.
        flat = Canvas(canvas.random, 2 * TABLE_RADIUS, 2 * TABLE_RADIUS, canvas.texel)
        picture = flat.worn(paints.mosaic(flat, glazes[[0, 1, 2]], TABLE_RADIUS, 0.025), 0.1, 0.04)
        angle, reach, middle = canvas.x / TABLE_RADIUS, canvas.y / canvas.texel, (len(picture) - 1) / 2
        columns, rows = (middle + reach * wave(angle) for wave in (np.sin, np.cos))
        return np.asarray(cv2.remap(picture, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))

    builder.lathe(TABLE_HEIGHT * UP, np.array([[0, 0], [TABLE_RADIUS, 0]]), top, 56)
    stone = paints.blushed(_STONE, _LICHEN, 0.12)
    rim = [(TABLE_RADIUS, 0), (TABLE_RADIUS + 0.025, 0), (TABLE_RADIUS + 0.025, -0.05), (0.46, -0.06), (0.1, -0.07)]
    builder.lathe(TABLE_HEIGHT * UP, rounded(rim, 1), stone, 56)
    foot = [(0.2, 0.62), (0.07, 0.53), (0.09, 0.45), (0.17, 0.3), (0.06, 0.16), (0.15, 0.1), (0.27, 0.07), (0.27, 0)]
    builder.lathe(at(0, 0, 0), rounded(foot), stone, 28)


def _vase(builder: MeshBuilder, base: Floats, glazes: Floats) -> None:
    outline = [(0.04, 0.26), (0.07, 0.31), (0.075, 0.3), (0.035, 0.255), (0.135, 0.19), (0.1, 0.07), (0.055, 0.02)]
    builder.lathe(base, rounded([*outline, (0.07, 0)]), paints.pottery(glazes), 32)
    for index, petal in enumerate(builder.random.permutation(np.tile(_PETALS, (4, 1)))):
        lean = np.sqrt((index + 0.5) / (4 * len(_PETALS)))
        head = base + 0.2 * lean * heading(2.4 * index) + UP * (0.57 - 0.2 * lean**2 + builder.random.normal(0, 0.012))
        plants.daisy(builder, base + 0.25 * UP, head, builder.random.uniform(0.04, 0.062), petal, _SEEDS)


def _fruit_bowl(builder: MeshBuilder, base: Floats, glazes: Floats) -> None:
    outline = [(0, 0.025), (0.1, 0.03), (0.15, 0.085), (0.162, 0.085), (0.12, 0.025), (0.06, 0.012), (0.07, 0)]
    builder.lathe(base, rounded(outline), paints.blushed(glazes[1], 0.6 * glazes[1], 0.03), 32)
    for count, distance, height in (7, 0.088, 0.082), (3, 0.044, 0.135):
        for index in range(count):
            place = base + distance * heading(2 * np.pi * index / count) + height * UP
            _fruit(builder, place, (0, 2, 0, 1, 3, 0, 2)[index])


def _fruit(builder: MeshBuilder, centre: Floats, kind: int) -> None:
    skin, blush = _FRUITS[kind]
    builder.lathe(centre, oval(0.039, 0.037), paints.blushed(skin, blush, 0.025, stretch=2), 16)


def _books(builder: MeshBuilder, base: Floats, angle: float, glazes: Floats) -> None:
    for index, cover in enumerate(glazes[[0, 3, 1]]):
        width, depth, azimuth = 0.24 - 0.025 * index, 0.17 - 0.015 * index, angle + builder.random.normal(0, 0.3)
        floor, cloth = base + 0.038 * index * UP, paints.mottled(0.85 * cover, 0.03, 0.1)
        builder.box(
            floor, (width - 0.01, 0.034, depth - 0.01), azimuth, paints.planks(paints.CREAM, 0.007, upright=False)
        )
        builder.box(floor, (width, 0.005, depth), azimuth, cloth)
        builder.box(floor + 0.033 * UP, (width, 0.005, depth), azimuth, cloth, top=paints.pottery(glazes[[3, 1, 2]]))
        builder.box(floor + depth / 2 * heading(azimuth), (width, 0.038, 0.006), azimuth, cloth)
