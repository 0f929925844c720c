"""Lamplit interiors whose walls and ceilings are plain paint, which is what stereo finds hardest."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from ..arrays import Floats
from . import paints
from .canvas import Colour, colours
from .light import lamplit
from .mesh_builder import UP, MeshBuilder, at, heading, oval
from .scene import TriangleScene
from .still_life import add_still_life

HEIGHT = 2.6
ROOM, CORRIDOR = (6.0, 7.0), (2.2, 16.0)  # along x and z, about the origin

_TEXEL, _NEAR_TEXEL = 0.008, 0.003
_PAINT, _WHITE, _OAK, _WALNUT = colours("d9d2c0 f0eee8 b08a58 6a4a30")
_GLAZES = colours("24509e 2b8f92 e8a82c b5432e")
_PLAIN = 0.004  # of the paint's brightness: about one grey level
_BAY = 2.0


@lru_cache(maxsize=2)
def room(seed: int = 0) -> TriangleScene:
    """The still life in the middle, and cabinets, doors and pictures along the walls."""
    builder = MeshBuilder(np.random.default_rng(seed), _TEXEL)
    add_still_life(replace(builder, texel=_NEAR_TEXEL), _GLAZES)
    return _interior(builder, ROOM, ["door", "picture", "cabinet", "cabinet"])


@lru_cache(maxsize=2)
def corridor(seed: int = 0) -> TriangleScene:
    """Doors and a few pictures, with bare wall between."""
    return _interior(MeshBuilder(np.random.default_rng(seed), _TEXEL), CORRIDOR, ["door", "picture", "nothing"])


def _interior(builder: MeshBuilder, size: tuple[float, float], features: list[str]) -> TriangleScene:
    width, length = size
    corner, across, along = at(-width / 2, 0, length / 2), at(width, 0, 0), at(0, 0, -length)
    builder.panel(corner, across, along, paints.planks(_OAK))
    builder.panel(corner + along + HEIGHT * UP, across, -along, paints.mottled(_WHITE, 1.0, _PLAIN))
    for side in range(4):
        _wall(builder, side * np.pi / 2, size[side % 2], size[1 - side % 2] / 2, features)
    lamps = np.array([at(0, HEIGHT - 0.02, z) for z in np.linspace(-0.35, 0.35, round(length / 3)) * length])
    for lamp in lamps:
        builder.lathe(lamp, oval(0.16, 0.07, 6), paints.blushed(_WHITE, _GLAZES[2], 0.1), 12)
    builder.lathe(at(0, 0, 0), oval(0.25, 0.3), paints.blushed(_GLAZES[3], paints.CREAM, 0.08))  # the balloon
    return TriangleScene.of(builder.surfaces, lamplit(builder.surfaces, lamps - 0.9 * UP))


def _wall(builder: MeshBuilder, angle: float, length: float, distance: float, features: list[str]) -> None:
    """The wall that faces heading(angle), and what stands along it."""
    random, out, right = builder.random, heading(angle), heading(angle + np.pi / 2)
    middle, paint = -distance * out, paints.mottled(_PAINT, 1.0, _PLAIN)
    builder.panel(middle - length / 2 * right + HEIGHT * UP, length * right, -HEIGHT * UP, paint)
    builder.box(middle, (length, 0.09, 0.03), angle, paints.mottled(_WHITE))
    bays = max(1, int(length / _BAY))
    for bay, feature in enumerate(np.resize(random.permutation(features), bays)):
        foot = middle + (_BAY * (bay - (bays - 1) / 2) + random.uniform(-0.3, 0.3)) * right
        if feature == "door":
            builder.box(foot, (1.02, 2.12, 0.04), angle, paints.mottled(_WHITE))
            builder.box(foot, (0.86, 2.04, 0.06), angle, paints.planks(_WALNUT, 0.22))
        elif feature == "picture":
            _picture(builder, foot + random.uniform(1.1, 1.4) * UP, angle, _GLAZES[random.integers(4)])
        elif feature == "cabinet":
            size = random.uniform([0.9, 0.7, 0.35], [1.4, 1.3, 0.5]).tolist()
            builder.box(foot + size[2] / 2 * out, size, angle, paints.planks(_GLAZES[random.integers(4)], 0.3))
            _picture(builder, foot + (size[1] + 0.3) * UP, angle, _WALNUT)


def _picture(builder: MeshBuilder, base: Floats, angle: float, frame: Colour) -> None:
    width, height = builder.random.uniform(0.45, 0.8, 2).tolist()
    builder.box(base, (width, height, 0.04), angle, paints.mottled(frame))
    first, second = builder.random.permutation(_GLAZES)[:2]
    art = paints.blushed(first, second, 0.15)
    builder.box(base + 0.04 * UP, (width - 0.08, height - 0.08, 0.05), angle, art)
