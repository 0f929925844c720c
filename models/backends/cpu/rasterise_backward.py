"""The rasteriser's backward pass. It too runs front to back: what is behind a splat is the image less the rest."""

import numpy as np
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros

from ....capture.arrays import Floats, Ints
from . import layout as at
from .algebra import add_to
from .binning import SLOT_MASK
from .compiler import claim, inline, parallel_kernel, worker
from .lanes import PART, PARTS, WIDTH, Lanes, fill_part, load, load_part, prefetch, store, totals
from .projection import Lens
from .tiles import alpha_over, copy_tile, place, reset_transmittance, tile_corner

# A block's state: the loss's gradients for red, green, blue and depth, then these.
_ERROR, _BEHIND, _TRANSMITTANCE, STATE_FIELDS = 4, 5, 6, 7
_BLOCK_FLOATS = STATE_FIELDS * WIDTH
_LOOK_AHEAD = 8


@inline
def _backward_splat(
    splat: Floats, blocks: int, left: np.float32, top: np.float32, state: Floats, with_depth: bool
) -> Lanes:
    """Its sums, in the layout's order."""
    placed = place(splat, left, top)
    q = q_s = q_t = q_ss = q_st = q_tt = red = green = blue = depth = painted = error = fill_part(0.0)
    while blocks:
        block = trailing_zeros(blocks) & 63
        blocks &= blocks - 1
        for part in range(PARTS):
            here = block * _BLOCK_FLOATS + part * PART
            transmittance = load_part(state, here + _TRANSMITTANCE * WIDTH)
            alpha, s, t = alpha_over(placed, block, part)
            weight = alpha * transmittance
            d_red, d_green = load_part(state, here), load_part(state, here + WIDTH)
            d_blue, d_depth = load_part(state, here + 2 * WIDTH), load_part(state, here + 3 * WIDTH)
            own = placed.red * d_red + placed.green * d_green + placed.blue * d_blue
            if with_depth:
                own, depth = own + placed.depth * d_depth, depth + weight * d_depth
            from_here_on = load_part(state, here + _BEHIND * WIDTH)
            store(state, here + _TRANSMITTANCE * WIDTH, transmittance - weight)
            store(state, here + _BEHIND * WIDTH, from_here_on - weight * own)
            d_ln_alpha = (transmittance * own - from_here_on) * (alpha / (1.0 - alpha))
            d_s, d_t = d_ln_alpha * s, d_ln_alpha * t
            q, q_s, q_t = q + d_ln_alpha, q_s + d_s, q_t + d_t
            q_ss, q_st, q_tt = q_ss + d_s * s, q_st + d_s * t, q_tt + d_t * t
            red, green, blue = red + weight * d_red, green + weight * d_green, blue + weight * d_blue
            painted += weight
            error += weight * load_part(state, here + _ERROR * WIDTH)
    return totals((q, q_s, q_t, q_ss, q_st, q_tt, red, green, blue, depth, painted, error))


@inline
def _begin_tile(picture: Floats, gradient: Floats, left: int, top: int, state: Floats, with_depth: bool) -> None:
    # The three channels' errors land on the last three fields, and are summed before two of those are needed.
    for plane in range(at.GRADIENT_PLANES):
        if with_depth or plane != at.DEPTH_PLANE:
            copy_tile(gradient[plane], left, top, state, plane, False)
    for here in range(0, at.BLOCKS * _BLOCK_FLOATS, _BLOCK_FLOATS):
        add_to(
            state,
            here + _ERROR * WIDTH,
            load(state, here + _BEHIND * WIDTH) + load(state, here + _TRANSMITTANCE * WIDTH),
        )
        store(state, here + _BEHIND * WIDTH, 0.0)
    for plane in range(at.DEPTH_PLANE + with_depth):
        copy_tile(picture[plane], left, top, state, _TRANSMITTANCE, False)
        for here in range(0, at.BLOCKS * _BLOCK_FLOATS, _BLOCK_FLOATS):
            value, d_value = load(state, here + _TRANSMITTANCE * WIDTH), load(state, here + plane * WIDTH)
            add_to(state, here + _BEHIND * WIDTH, value * d_value)


@worker
def _backward_tiles(
    tickets: Ints,
    splats: Floats,
    spans: Ints,
    listed: Ints,
    masks: Ints,
    lens: Lens,
    picture: Floats,
    gradient: Floats,
    sums: Floats,
    state: Floats,
) -> None:
    while True:
        tile = claim(tickets)
        if tile >= len(spans):
            return
        left, top = tile_corner(tile, picture)
        _begin_tile(picture, gradient, left, top, state, lens.depth_power != 0)
        reset_transmittance(state, _TRANSMITTANCE, lens.width - left, lens.height - top)
        last = spans[tile, 1]
        for i in range(spans[tile, 0], last):
            coming = listed[np.uint64(min(i + _LOOK_AHEAD, last - 1))]
            prefetch(splats, (coming >> 32) * WIDTH)
            prefetch(sums, (coming & SLOT_MASK) * WIDTH)
            entry, blocks = listed[np.uint64(i)], masks[np.uint64(i)]
            splat, x, y = splats[np.uint64(entry >> 32)], np.float32(left), np.float32(top)
            if lens.depth_power:
                found = _backward_splat(splat, blocks, x, y, state, True)
            else:
                found = _backward_splat(splat, blocks, x, y, state, False)
            store(sums, (entry & SLOT_MASK) * WIDTH, found)


@parallel_kernel
def backward(
    splats: Floats,
    spans: Ints,
    listed: Ints,
    masks: Ints,
    lens: Lens,
    picture: Floats,
    gradient: Floats,
    sums: Floats,
    states: Floats,
) -> None:
    """Writes the row of `sums` (slots, 16) for each entry that showed, with a thread for each of `states`."""
    tickets = np.empty(1, np.int64)
    tickets[0] = 0
    for thread in prange(len(states)):
        _backward_tiles(tickets, splats, spans, listed, masks, lens, picture, gradient, sums, states[thread])
