"""Leaves and flowers."""

import numpy as np

from ..arrays import Floats
from ..geometry import normalised
from .canvas import Colour, colours
from .mesh_builder import UP, MeshBuilder

GREENS = colours("4f7d2e 3d6a2c 6b9637 86a840 35602f")
_DIAMOND = np.array([0.0, 0.6, 0.0])  # widths along a leaf, as shares of its length
_ROUND = np.array([0.1, 0.42, 0.5, 0.34, 0.0])


def foliage(
    builder: MeshBuilder, centres: Floats, spread: Floats | float, count: int, size: float, tints: Floats
) -> None:
    """A clump of leaves about each centre, lying mostly on its outside."""
    random, total = builder.random, count * len(centres)
    outward = normalised(random.normal(size=(total, 3)))
    roots = centres.repeat(count, axis=0) + outward * spread * random.uniform(0.2, 1, (total, 1)) ** 0.5
    facing = normalised(outward + 0.5 * random.normal(size=(total, 3)))
    pointing = normalised(np.cross(facing, random.normal(size=(total, 3))))
    lengths = size * random.uniform(0.7, 1.3, total)
    _leaves(builder, roots, pointing, facing, lengths, random.choice(tints, total), _DIAMOND)


def fronds(builder: MeshBuilder, root: Floats, count: int, length: float, width: float) -> None:
    """Long leaves that rise from one point and arch over."""
    random, along = builder.random, np.linspace(0, 1, 7)[:, None]
    outward = normalised(random.normal(size=(count, 1, 3)) * [1, 0, 1])
    lean, reach = random.uniform(0.1, 0.9, (count, 1, 1)), length * random.uniform(0.7, 1.1, (count, 1, 1))
    spines = root + reach * (outward * lean * along**1.3 + UP * (along - 0.65 * lean * along**2.5))
    widths = np.tile(width * np.sin(np.pi * (0.12 + 0.88 * along.T)), (count, 1))
    builder.ribbons(
        spines, widths, normalised(UP - outward[:, 0]), random.choice(GREENS, (count, 1)) * (0.8 + along / 2)
    )


def daisy(builder: MeshBuilder, root: Floats, head: Floats, radius: float, colour: Colour, heart: Colour) -> None:
    """A stem with leaves, two rings of petals and a heart."""
    random, along = builder.random, np.linspace(0, 1, 6)[:, None]
    stem = root + (head - root) * along ** np.array([1.8, 1, 1.8])
    builder.ribbons(np.stack([stem, stem]), np.full((2, 6), 0.006), np.eye(3)[::2], GREENS[0])
    pointing = normalised(random.normal(size=(3, 3)) * [1, 0.3, 1] + (head - root) * [6, 0, 6])
    _leaves(builder, stem[2:5], pointing, np.tile(UP, (3, 1)), np.full(3, 0.09), random.choice(GREENS, 3), _ROUND)

    facing = normalised((head - root) * [1, 0.35, 1] + 0.02 * random.normal(size=3))
    right = normalised(np.cross(facing, UP))
    angles = np.arange(26)[:, None] * np.pi * (3 - np.sqrt(5))
    outward = np.cos(angles) * right + np.sin(angles) * np.cross(facing, right)
    fronts, cupped = np.tile(facing, (26, 1)), outward + facing * random.uniform(0.15, 0.5, (26, 1))
    _leaves(builder, head + 0.2 * radius * outward, cupped, fronts, np.full(26, 0.8 * radius), colour, 0.8 * _ROUND)
    middle = np.tile(head + 0.3 * radius * facing, (26, 1))
    _leaves(builder, middle, outward - 0.2 * facing, fronts, np.full(26, 0.36 * radius), heart, 1.5 * _DIAMOND)


def _leaves(
    builder: MeshBuilder,
    roots: Floats,
    pointing: Floats,
    facing: Floats,
    lengths: Floats,
    tints: Floats,
    outline: Floats,
) -> None:
    along = np.linspace(0, 1, len(outline))[:, None]
    spines = roots[:, None] + lengths[:, None, None] * (pointing[:, None] * along - 0.2 * facing[:, None] * along**2)
    shades = builder.random.uniform(0.85, 1.1, (len(roots), 1, 1)) * (0.85 + 0.25 * along)
    builder.ribbons(spines, lengths[:, None] * outline, facing, tints[..., None, :] * shades)
