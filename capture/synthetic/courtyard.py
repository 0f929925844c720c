"""A sunlit courtyard, 9 m square, round a still life. Between 0.6 and 2.9 m from the middle there is room to walk."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..arrays import Floats
from . import paints, plants
from .canvas import Colour, colours
from .light import developed, lit
from .mesh_builder import UP, MeshBuilder, at, heading, oval, rounded
from .scene import TriangleScene
from .still_life import add_still_life

HALF_WIDTH, WALL_HEIGHT = 4.5, 3.0

_NEAR_TEXEL, _FLOOR_TEXEL, _FAR_TEXEL = 0.0025, 0.007, 0.01  # metres
_CLAY, _OLD_CLAY, _STONE, _WOOD, _GLASS = colours("c46c40 d9ab88 d8cab0 7a5234 26343f")
_BLOSSOMS = colours("e0338a f068a8  e8352e f5674a  9a6ee0 c0a0f0  fff4e4 ffd84a").reshape(-1, 2, 3)
_LOOKS = [  # plasters, stones, glazes
    ("e8b05a e08e6c f0e0c0 e6a058", "d2b48c c9a37a dcc5a0 c08f68 bba78a", "24509e 2b8f92 e8a82c b5432e"),
    ("7aa6d6 e8eef0 5f8fc9 a9c8e0", "8f949a a5a8a8 767d88 b8b5aa 9aa39a", "a82f35 2f3a48 e0b84a 3e7d4f"),
    ("c95f4e d9c66e 9db58a b56a72", "b5653f a2553a c47d52 8f4c36 c99468", "2e6b45 6b3f7e e8842c 2b6fa8"),
]


@lru_cache(maxsize=3)
def courtyard(seed: int = 0) -> TriangleScene:
    """Seeds differ in layout and in every texture, and neighbouring seeds in colours too."""
    random = np.random.default_rng(seed)
    plasters, stones, glazes = (colours(codes) for codes in _LOOKS[seed % len(_LOOKS)])
    builder = MeshBuilder(random, _FAR_TEXEL)
    add_still_life(replace(builder, texel=_NEAR_TEXEL), glazes)
    floor = at(-HALF_WIDTH, 0, HALF_WIDTH), at(2 * HALF_WIDTH, 0, 0), at(0, 0, -2 * HALF_WIDTH)
    replace(builder, texel=_FLOOR_TEXEL).panel(
        *floor, paints.paving(stones, glazes[[3, 0, 2]] * 0.45 + 0.4 * stones[0])
    )
    for side, plaster in enumerate(plasters):
        _side(builder, side * np.pi / 2, plaster, stones, glazes, tiled=side % 2 == seed % 2)
    for angle in np.arange(7) * 2 * np.pi / 7 + random.uniform(0, 0.5, 7):
        _pot_plant(builder, random.uniform(3.3, 3.6) * heading(angle), glazes, random.uniform(0.8, 1.1))
    pictures = lit(builder.surfaces, heading(random.uniform(0.7, 1.1)) * 0.66 + UP * 0.75)  # over the orbit's shoulder

    replace(builder, texel=0.15).lathe(at(0, 0, 0), oval(30, 30), paints.sky)
    builder.lathe(at(0, 0, 0), oval(0.25, 0.3), paints.blushed(glazes[3], paints.CREAM, 0.08))
    return TriangleScene.of(
        builder.surfaces, pictures + [developed(surface.paint) for surface in builder.surfaces[-2:]]
    )


def _side(builder: MeshBuilder, angle: float, plaster: Colour, stones: Floats, glazes: Floats, tiled: bool) -> None:
    """The wall that faces heading(angle), and what stands along it."""
    random, out, right = builder.random, heading(angle), heading(angle + np.pi / 2)
    middle, length = -HALF_WIDTH * out, 2 * HALF_WIDTH
    corner = middle - HALF_WIDTH * right + WALL_HEIGHT * UP
    builder.panel(corner, length * right, -WALL_HEIGHT * UP, paints.wall(plaster, stones, glazes if tiled else None))
    builder.box(middle + 0.8 * UP, (length, 0.05, 0.08), angle, paints.mottled(_STONE))
    builder.box(middle + WALL_HEIGHT * UP, (length, 0.12, 0.16), angle, paints.planks(_CLAY, 0.2))

    for bay, feature in enumerate(random.permutation(["door", "window", "climber", "window", "climber"])):
        foot = middle + (1.7 * (bay - 2) + random.uniform(-0.12, 0.12)) * right
        if feature == "door":
            _door(builder, foot, angle, glazes[random.integers(2)])
        elif feature == "window":
            _window(builder, foot, angle, glazes[random.integers(2)])
        else:
            _climber(builder, foot, angle)
        if feature == "window" and random.random() < 0.4:
            _bench(builder, foot + 0.35 * out, angle)
        elif feature != "door":
            _pot_plant(
                builder, foot + 0.35 * out + random.uniform(-0.55, 0.55) * right, glazes, random.uniform(0.7, 1.3)
            )


def _door(builder: MeshBuilder, foot: Floats, angle: float, colour: Colour) -> None:
    right, stone = heading(angle + np.pi / 2), paints.mottled(_STONE, 0.2, 0.1)
    width, height = builder.random.uniform([0.9, 1.95], [1.2, 2.2]).tolist()
    builder.box(foot, (width, height, 0.1), angle, paints.planks(colour))
    builder.box(foot, (width + 0.5, 0.12, 0.7), angle, stone)
    builder.box(foot + height * UP, (width + 0.5, 0.22, 0.3), angle, stone)
    for side in -1, 1:
        builder.box(foot + side * (width / 2 + 0.08) * right, (0.17, height, 0.24), angle, stone)
        builder.box(foot + (1.05 + 0.6 * side) * UP, (width, 0.04, 0.12), angle, paints.mottled(paints.SOOT))
    builder.lathe(foot + UP + 0.3 * right + 0.08 * heading(angle), oval(0.04, 0.04, 6), paints.mottled(_OLD_CLAY), 8)


def _window(builder: MeshBuilder, foot: Floats, angle: float, colour: Colour) -> None:
    random, out, right = builder.random, heading(angle), heading(angle + np.pi / 2)
    width, height = random.uniform([0.55, 0.8], [0.75, 1.1]).tolist()
    sill, frame = foot + random.uniform(1.1, 1.25) * UP, paints.mottled(paints.CREAM)
    builder.box(sill, (width, height, 0.02), angle, paints.blushed(_GLASS, 2.2 * _GLASS, 0.3))
    builder.box(sill, (0.04, height, 0.06), angle, frame)
    for share in 1 / 3, 2 / 3, 1:
        builder.box(sill + (share * height - 0.03) * UP, (width, 0.03, 0.05), angle, frame)
    for side in -1, 1:
        shutter = paints.planks(colour, 0.07, upright=False)
        builder.box(sill + side * 0.74 * width * right, (width / 2, height, 0.09), angle, shutter)
    builder.box(sill - 0.15 * UP + 0.1 * out, (width + 0.15, 0.16, 0.2), angle, paints.blushed(_CLAY, _OLD_CLAY, 0.2))
    clumps = sill + 0.14 * out + 0.05 * UP + np.linspace(-0.45, 0.45, 4)[:, None] * width * right
    plants.foliage(builder, clumps, 0.14, 35, 0.08, plants.GREENS)
    plants.foliage(builder, clumps + 0.05 * (UP + out), 0.13, 22, 0.055, random.choice(_BLOSSOMS))


def _climber(builder: MeshBuilder, foot: Floats, angle: float) -> None:
    random, out, right = builder.random, heading(angle), heading(angle + np.pi / 2)
    along = np.linspace(0, 1, 9)[:, None]
    wander = np.cumsum(random.normal(0, 0.13, (4, 9, 1)), axis=1) * along**0.5
    stems = foot + 0.1 * out + wander * right + along * UP * random.uniform(2.0, 3.0, (4, 1, 1))
    builder.ribbons(stems, np.tile(0.035 - 0.025 * along.T, (4, 1)), np.tile(out, (4, 1)), _WOOD)
    clumps, flat = stems[:, 3:].reshape(-1, 3), 0.3 - 0.17 * abs(out)
    plants.foliage(builder, clumps, flat, 30, 0.11, plants.GREENS)
    plants.foliage(builder, random.choice(clumps, 16) + 0.1 * out, 0.7 * flat, 40, 0.07, random.choice(_BLOSSOMS[:3]))


def _bench(builder: MeshBuilder, foot: Floats, angle: float) -> None:
    builder.box(foot + 0.4 * UP, (1.3, 0.06, 0.42), angle, paints.planks(1.2 * _WOOD, 0.105, upright=False))
    for side in -1, 1:
        builder.box(foot + side * 0.48 * heading(angle + np.pi / 2), (0.13, 0.4, 0.36), angle, paints.mottled(_STONE))


def _pot_plant(builder: MeshBuilder, foot: Floats, glazes: Floats, size: float) -> None:
    random = builder.random
    outline = [(0, 0.34), (0.17, 0.34), (0.18, 0.4), (0.22, 0.4), (0.18, 0.33), (0.23, 0.23), (0.14, 0.03), (0.13, 0)]
    colour, other = (_CLAY, _OLD_CLAY) if random.random() < 0.65 else (glazes[random.integers(2)], glazes[1])
    builder.lathe(foot, size * rounded(outline, 1), paints.blushed(colour, other, 0.14), 14)
    soil, kind = foot + 0.34 * size * UP, random.choice(["tree", "fronds", "flowers", "flowers"])
    if kind == "fronds":
        plants.fronds(builder, soil, 45, 0.85 * size, 0.06)
    elif kind == "tree":
        builder.lathe(soil, np.array([[0.014, 0.9 * size], [0.025, 0]]), paints.mottled(_WOOD, 0.05, 0.2), 6)
        clumps = soil + size * (0.95 * UP + random.normal(0, 0.11, (6, 3)))
        plants.foliage(builder, clumps, 0.22 * size, 90, 0.1, plants.GREENS)
        plants.foliage(builder, clumps, 0.24 * size, 6, 0.07, _BLOSSOMS[3])
    else:
        clumps = soil + size * (0.2 * UP + random.normal(0, 0.06, (3, 3)))
        plants.foliage(builder, clumps, 0.24 * size, 90, 0.09, plants.GREENS)
        plants.foliage(builder, clumps + 0.07 * UP, 0.25 * size, 60, 0.055, random.choice(_BLOSSOMS))
