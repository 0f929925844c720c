"""Materials. Every stone, tile and stain is drawn by lot, so no patch looks like another."""

import cv2
import numpy as np

from ..arrays import Floats
from .canvas import Canvas, Cells, Colour, Paint, blend, colours

CREAM, MORTAR, MOSS, SOOT = colours("efe6d2 6f6555 56633a 2a2622")
BRICKS = colours("b5653f a2553a c47d52 8f4c36 c99468")


def mottled(colour: Colour, size: float = 0.15, amount: float = 0.07) -> Paint:
    return lambda canvas: canvas.worn(colour, size, amount)


def blushed(colour: Colour, other: Colour, size: float, stretch: float = 1.0) -> Paint:
    """Two colours that run into each other, as on fruit or old clay."""
    return lambda canvas: canvas.worn(
        blend(colour, other, 0.35 + 0.4 * canvas.noise(size, 0.65, stretch)), size / 6, 0.035
    )


def planks(colour: Colour, width: float = 0.13, upright: bool = True) -> Paint:
    """Painted boards, with the wood showing through."""

    def paint(canvas: Canvas) -> Floats:
        boards = canvas.cells((canvas.x if upright else canvas.y) / width, np.zeros(canvas.shape, np.float32))
        grain = canvas.noise(0.04, 0.8, 8) if upright else canvas.noise(0.3, 0.8, 0.15)
        picture = blend(colour, 0.7 * CREAM, 0.5 * (canvas.noise(0.2, 0.85) + 0.5 * grain - 1.2))
        gaps = np.clip((0.5 - abs(boards.x)) * width / canvas.texel, 0.35, 1)
        shade: Floats = (0.85 + 0.25 * canvas.draw(boards.lot) + 0.06 * grain) * gaps
        return picture * shade[..., None]

    return paint


def masonry(canvas: Canvas, stones: Floats, length: float, height: float) -> Floats:
    wobble = 0.004 * canvas.noise(0.15)
    cells = canvas.cells((canvas.x + wobble) / length, canvas.y / height, ragged=0.3)
    return _laid(canvas, cells, canvas.draw(cells.lot, stones), length, height, 0.006 + 0.5 * wobble)


def paving(stones: Floats, glazes: Floats) -> Paint:
    """Flagstones round a sunburst of setts."""

    def paint(canvas: Canvas) -> Floats:
        picture = masonry(canvas, stones, *canvas.random.uniform([0.42, 0.27], [0.6, 0.38]).tolist())
        texels = round(3.9 / canvas.texel)
        inlay = Canvas(canvas.random, texels * canvas.texel, texels * canvas.texel, canvas.texel)
        middle = (slice((len(picture) - texels) // 2, (len(picture) + texels) // 2),) * 2
        radius = np.hypot(inlay.x - inlay.width / 2, inlay.y - inlay.width / 2)
        picture[middle] = blend(picture[middle], mosaic(inlay, glazes, 1.92, 0.064), radius < 1.92)
        picture = blend(picture, MOSS, 0.3 * (canvas.noise(1.2, 0.85) - 1.2))
        return canvas.worn(picture, 0.5, 0.075, roughness=0.92)

    return paint


def mosaic(canvas: Canvas, glazes: Floats, radius: float, stone: float) -> Floats:
    """A star within borders, of small stones in rings about the canvas's middle."""
    x, y = canvas.x - canvas.width / 2, canvas.y - canvas.height / 2
    rings, azimuth = np.hypot(x, y) / stone, np.arctan2(y, x) / (2 * np.pi) + 0.5
    per_ring = np.round(2 * np.pi * (np.floor(rings) + 0.5))
    cells = canvas.cells(azimuth * per_ring, rings)
    # The design is read at each stone's middle, so that a stone has one colour.
    reach, azimuth = (np.floor(rings) + 0.5) * stone / radius, azimuth - cells.x / per_ring
    points = int(canvas.random.integers(7, 12))
    spike = abs(azimuth * points % 1 - 0.5) * 2
    regions = [reach > 0.93, reach > 0.86, reach > 0.82, reach < 0.2 + 0.25 * spike, reach < 0.36 + 0.44 * spike]
    design = np.select(regions, [1, 3, 2, 3, 1], 0)
    design = np.where(canvas.draw(cells.lot) < 0.035, 2, design)
    stones = np.concatenate([0.88 * CREAM[None], glazes[:3]]).take(design, axis=0)
    return _laid(canvas, cells, stones, stone, stone, 0.05 * stone)


def tiles(canvas: Canvas, glazes: Floats, size: float) -> Floats:
    """Glazed tiles, each with a flower of its own."""
    cells = canvas.cells(canvas.x / size, (canvas.height - canvas.y) / size)
    reach, angle = np.hypot(cells.x, cells.y), np.arctan2(cells.y, cells.x)
    petals = np.cos(angle * canvas.draw(cells.lot, np.array([4, 4, 6, 8], np.float32)))
    flower = 0.2 + 0.14 * canvas.draw(cells.lot) + (0.24 * canvas.draw(cells.lot) - 0.12) * petals
    sharpness = size / canvas.texel
    ground = blend(CREAM, canvas.draw(cells.lot, glazes[[0, 0, 1]]), (reach - 0.5) * sharpness)
    picture = blend(ground, canvas.draw(cells.lot, glazes[[0, 0, 0, 1, 3]]), (flower - reach) * sharpness + 0.5)
    picture = blend(picture, canvas.draw(cells.lot, glazes[1:3]), (0.42 * flower - reach) * sharpness + 0.5)
    return _laid(canvas, cells, picture, size, size, 0.001)


def wall(plaster: Colour, stones: Floats, glazes: Floats | None) -> Paint:
    """Old plaster that has fallen from the bricks in places, over a foot of tiles or else of stone."""

    def paint(canvas: Canvas) -> Floats:
        picture = blend(plaster, CREAM, 0.15 + 0.16 * canvas.noise(1.0, 0.8))
        fallen = canvas.noise(1.1, 0.55) - 0.95
        picture = blend(picture, 0.9 * CREAM, 8 * fallen + 1.4)
        bricks = masonry(canvas, BRICKS, 0.22, 0.075) * np.clip(0.6 + 4 * fallen, 0, 1)[..., None]
        picture = blend(picture, bricks, 30 * fallen)
        foot = Canvas(canvas.random, canvas.width, 0.8, canvas.texel)
        picture[-foot.shape[0] :] = masonry(foot, stones, 0.4, 0.2) if glazes is None else tiles(foot, glazes, 0.2)
        return canvas.worn(picture, 0.25, 0.04, roughness=0.95)

    return paint


def pottery(glazes: Floats) -> Paint:
    """White glaze with bands, and a frieze of brushed flowers."""

    def paint(canvas: Canvas) -> Floats:
        random, (rows, columns) = canvas.random, canvas.shape
        picture = np.full((rows, columns, 3), 255 * CREAM, np.uint8)
        # One flower near each node of a staggered grid, so that they neither bunch nor leave gaps.
        counts = np.ceil(np.array([canvas.width, canvas.height]) / 0.066).astype(int)
        for column, row in np.ndindex(*counts):
            node = np.array([column + 0.5, row + 0.25 + column % 2 / 2]) + random.uniform(-0.15, 0.15, 2)
            centre, length = node / counts * [columns, rows], random.uniform(0.007, 0.014) / canvas.texel
            glaze, heart = (255 * glazes[[random.choice([0, 0, 0, 1]), 2]]).tolist()
            for angle in np.linspace(0, 2 * np.pi, random.integers(5, 9), endpoint=False) + random.random():
                middle = centre + 1.3 * length * np.array([np.cos(angle), np.sin(angle)])
                petal = middle.tolist(), (2 * length, 0.85 * length), float(np.degrees(angle))
                cv2.ellipse(picture, petal, glaze, -1, cv2.LINE_AA)
            cv2.circle(picture, centre.astype(int).tolist(), round(0.5 * length), heart, -1, cv2.LINE_AA)
        glazed: Floats = picture / np.float32(255)
        down = canvas.y / canvas.height
        for level, half, glaze in (0.08, 0.12, 0), (0.24, 0.015, 2), (0.88, 0.012, 2), (0.97, 0.06, 0):
            glazed = blend(glazed, glazes[glaze], (half - abs(down - level)) * rows)
        return canvas.worn(glazed, 0.04, 0.03)

    return paint


def sky(canvas: Canvas) -> Floats:
    zenith, haze, cloud = colours("4a86d4 bcd8ee ffffff")
    down = canvas.y / canvas.height
    return blend(blend(zenith, haze, 2.2 * down - 0.2), cloud, (canvas.noise(9, 0.55, 0.5) - 0.3) * 2 * down)


def _laid(canvas: Canvas, cells: Cells, faces: Floats, length: float, height: float, joint: Floats | float) -> Floats:
    """Cells of these colours, each a shade of its own, with worn edges and mortar between."""
    inset = np.minimum((0.5 - abs(cells.x)) * length, (0.5 - abs(cells.y)) * height) - joint
    shade = (0.88 + 0.2 * canvas.draw(cells.lot)) * np.minimum(0.88 + inset * (1.2 / height), 1)
    return blend(MORTAR, faces * shade[..., None], inset / canvas.texel + 0.5)
