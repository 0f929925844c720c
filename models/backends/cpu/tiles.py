"""What the rasteriser's two passes share: a splat's alpha over a block, and moving tiles to and from images."""

from typing import NamedTuple

import numpy as np

from ....capture.arrays import Floats
from . import layout as at
from .algebra import clamp
from .compiler import inline
from .lanes import (
    PART,
    WIDTH,
    Lanes,
    even_quads,
    fill_part,
    if_greater,
    larger,
    load,
    load_part,
    odd_quads,
    smaller,
    span_bits,
    sqrt,
    store,
)

_LANE = np.arange(WIDTH, dtype=np.float32)
# Pixel centres in a tile, for each column of blocks and for each row.
_PIXEL_X, _PIXEL_Y = (_LANE[:8, None] * at.BLOCK + within + 0.5 for within in (_LANE % at.BLOCK, _LANE // at.BLOCK))
# Lanes 0 to 7 find where a splat ends in each row of blocks, and lanes 8 to 15 where it starts.
_ROW_TOP, _SIDE = _LANE % 8 * at.BLOCK + 0.5, np.sign(7.5 - _LANE)
_ROUNDING = np.where(_LANE < 8, at.BLOCK - 0.5, 0.5).astype(np.float32)


class Splat(NamedTuple):
    """A splat placed in a tile."""

    s: Lanes  # at the tile's corner
    t: Lanes
    s_per_x: Lanes
    s_per_y: Lanes
    t_per_y: Lanes
    peak: Lanes
    red: Lanes
    green: Lanes
    blue: Lanes
    depth: Lanes


@inline
def place(splat: Floats, left: np.float32, top: np.float32) -> Splat:
    dx, dy = left - splat[at.U], top - splat[at.V]
    s_per_x, t_per_y = fill_part(splat[at.S_PER_X]), fill_part(splat[at.T_PER_Y])
    s_per_y = 0.0 - s_per_x * splat[at.SLOPE]
    return Splat(
        s_per_x * dx + s_per_y * dy,
        t_per_y * dy,
        s_per_x,
        s_per_y,
        t_per_y,
        fill_part(splat[at.PEAK]),
        fill_part(splat[at.RED]),
        fill_part(splat[at.GREEN]),
        fill_part(splat[at.BLUE]),
        fill_part(splat[at.DEPTH]),
    )


@inline
def alpha_over(splat: Splat, block: int, part: int) -> tuple[Lanes, Lanes, Lanes]:
    """Alpha, then s and t."""
    x, y = load_part(_PIXEL_X, block % 8 * WIDTH), load_part(_PIXEL_Y, block // 8 * WIDTH + part * PART)
    s, t = splat.s + splat.s_per_x * x + splat.s_per_y * y, splat.t + splat.t_per_y * y
    alpha = level = splat.peak - t * t - s * s
    for addend in at.LEVEL_ADDENDS:
        alpha = alpha * alpha + addend
    return if_greater(level, at.LOWEST_LEVEL, alpha, 0.0), s, t


@inline
def blocks_reached(splat: Floats, left: np.float32, top: np.float32) -> int:
    """The mask of the tile's blocks that the splat's ellipse touches."""
    side, row_top = load(_SIDE, 0), load(_ROW_TOP, 0) + (top - splat[at.V])
    dy = clamp(side * splat[at.WIDEST_Y], row_top, row_top + (at.BLOCK - 1))
    t = dy * splat[at.T_PER_Y]
    s_squared = splat[at.REACH_SQUARED] - t * t
    x = (splat[at.U] - left) + dy * splat[at.SLOPE] + side * splat[at.X_PER_S] * sqrt(larger(s_squared, 0.0))
    bound = clamp((x + load(_ROUNDING, 0)) * (1 / at.BLOCK), 0.0, 8.0)
    mask: int = span_bits(if_greater(s_squared, 0.0, bound, 0.0))
    return mask


@inline
def _swap_rows_and_blocks(source: Floats, start: int, step: int, target: Floats, place: int, stride: int) -> None:
    """Four blocks side by side become four rows of 16 pixels, or the reverse."""
    a, b = load(source, start), load(source, start + step)
    c, d = load(source, start + 2 * step), load(source, start + 3 * step)
    a, b, c, d = even_quads(a, b), even_quads(c, d), odd_quads(a, b), odd_quads(c, d)
    store(target, place, even_quads(a, b))
    store(target, place + stride, even_quads(c, d))
    store(target, place + 2 * stride, odd_quads(a, b))
    store(target, place + 3 * stride, odd_quads(c, d))


@inline
def copy_tile(plane: Floats, left: int, top: int, state: Floats, field: int, to_plane: bool) -> None:
    """Between a picture's plane and one field of a tile's state, (64 blocks, fields, 16)."""
    stride, step = plane.shape[1], state.shape[1] * WIDTH
    for block in range(0, at.BLOCKS, 4):
        pixel = (top + block // 8 * at.BLOCK) * stride + left + block % 8 * at.BLOCK
        if to_plane:
            _swap_rows_and_blocks(state, block * step + field * WIDTH, step, plane, pixel, stride)
        else:
            _swap_rows_and_blocks(plane, pixel, stride, state, block * step + field * WIDTH, step)


@inline
def reset_transmittance(state: Floats, field: int, columns: int, rows: int) -> None:
    """Starts a tile with full light in its pixels that lie inside the picture."""
    for block in range(at.BLOCKS):
        x, y = load(_PIXEL_X, block % 8 * WIDTH), load(_PIXEL_Y, block // 8 * WIDTH)
        inside = smaller(columns - x, rows - y)
        store(state[block], field * WIDTH, if_greater(inside, 0.0, 1.0, 0.0))


@inline
def tile_corner(tile: int, planes: Floats) -> tuple[int, int]:
    columns = planes.shape[2] // at.TILE
    return tile % columns * at.TILE, tile // columns * at.TILE
