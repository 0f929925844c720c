"""Tile-based rasterisation (Kerbl et al., 2023): alpha compositing of each tile's splats, front to back."""

import numpy as np
from numba import prange
from numba.cpython.unsafe.numbers import trailing_zeros

from ....capture.arrays import Floats, Ints
from . import layout as at
from .algebra import add_to
from .binning import SLOT_MASK, SORT_COUNTERS, sort_tile
from .compiler import claim, inline, parallel_kernel, worker
from .lanes import PART, PARTS, WIDTH, any_greater, fill_part, larger, load, load_part, prefetch, store
from .projection import Lens
from .tiles import alpha_over, blocks_reached, copy_tile, place, reset_transmittance, tile_corner

STATE_FIELDS = at.RENDER_PLANES  # the last holds the light that is left, until it becomes alpha
_TRANSMITTANCE = at.ALPHA_PLANE * WIDTH
_BLOCK_FLOATS = STATE_FIELDS * WIDTH
_BATCH = 32  # entries between looks for blocks that have gone dark
DARK = 5e-4  # light this faint changes a colour by an eighth of an 8-bit step at most
FAINT = 2e-3  # a splat that paints no pixel of a block more than this gets no gradient from it


@inline
def _rasterise_splat(
    splat: Floats, blocks: int, left: np.float32, top: np.float32, state: Floats, with_depth: bool
) -> int:
    """Returns the blocks in which it shows."""
    placed, shown = place(splat, left, top), 0
    while blocks:
        block = trailing_zeros(blocks) & 63
        blocks &= blocks - 1
        most = fill_part(0.0)
        for part in range(PARTS):
            here = block * _BLOCK_FLOATS + part * PART
            transmittance = load_part(state, here + _TRANSMITTANCE)
            weight = alpha_over(placed, block, part)[0] * transmittance
            store(state, here + _TRANSMITTANCE, transmittance - weight)
            for channel, value in enumerate((placed.red, placed.green, placed.blue, placed.depth)):
                if with_depth or channel != at.DEPTH_PLANE:
                    store(state, here + channel * WIDTH, load_part(state, here + channel * WIDTH) + weight * value)
            most = larger(most, weight) if part else weight
        shown |= any_greater(most, FAINT) << block
    return shown


@inline
def _rasterise_tile(
    splats: Floats,
    owners: Ints,
    listed: Ints,
    masks: Ints,
    left: np.float32,
    top: np.float32,
    state: Floats,
    dark: float,
    with_depth: bool,
) -> int:
    """Leaves those that showed first in `listed`, as splat << 32 | slot, and their blocks in `masks`. Counts them."""
    lit, kept = -1, 0
    for first in range(0, len(listed), _BATCH):
        # With no branch in this loop, its cache misses overlap.
        reaching = kept
        for entry in listed[first : first + _BATCH]:
            slot = entry & SLOT_MASK
            owner = owners[np.uint64(slot)]
            blocks = blocks_reached(splats[np.uint64(owner)], left, top) & lit
            listed[np.uint64(reaching)], masks[np.uint64(reaching)] = np.int64(owner) << 32 | slot, blocks
            reaching += blocks != 0
        for i in range(kept, reaching):
            entry = listed[np.uint64(i)]
            shown = _rasterise_splat(splats[np.uint64(entry >> 32)], masks[np.uint64(i)], left, top, state, with_depth)
            listed[np.uint64(kept)], masks[np.uint64(kept)] = entry, shown
            kept += shown != 0
        lit = 0
        for block in range(at.BLOCKS):
            lit |= any_greater(load(state, block * _BLOCK_FLOATS + _TRANSMITTANCE), dark) << block
        if not lit:
            break
    return kept


@worker
def _rasterise_tiles(
    tickets: Ints,
    splats: Floats,
    owners: Ints,
    entries: Ints,
    ends: Ints,
    spans: Ints,
    listed: Ints,
    masks: Ints,
    lens: Lens,
    background: Floats,
    picture: Floats,
    state: Floats,
    counters: Ints,
) -> None:
    while True:
        tile = claim(tickets)
        if tile >= len(spans):
            return
        first, last = spans[tile, 0], spans[tile, 1]
        for chunk in range(len(ends)):  # the order of depth is a random one in memory, so they travel during the sort
            for entry in entries[ends[chunk, tile] : ends[chunk, tile + 1]]:
                prefetch(splats, owners[np.uint64(entry & SLOT_MASK)] * WIDTH)
        sort_tile(entries, ends, tile, listed[first:last], masks[first:last], counters)
        for here in range(0, at.BLOCKS * _BLOCK_FLOATS, _BLOCK_FLOATS):
            for field in range(0, _TRANSMITTANCE, WIDTH):
                store(state, here + field, 0.0)
        left, top = tile_corner(tile, picture)
        reset_transmittance(state, at.ALPHA_PLANE, lens.width - left, lens.height - top)
        own, own_masks, x, y = listed[first:last], masks[first:last], np.float32(left), np.float32(top)
        if lens.depth_power:  # each call is inlined, and compiled for its own case
            spans[tile, 1] = first + _rasterise_tile(splats, owners, own, own_masks, x, y, state, lens.dark, True)
        else:
            spans[tile, 1] = first + _rasterise_tile(splats, owners, own, own_masks, x, y, state, lens.dark, False)
        for here in range(0, at.BLOCKS * _BLOCK_FLOATS, _BLOCK_FLOATS):
            transmittance = load(state, here + _TRANSMITTANCE)
            for channel in range(3):
                add_to(state, here + channel * WIDTH, transmittance * background[channel])
            store(state, here + _TRANSMITTANCE, 1.0 - transmittance)
        for plane in range(len(picture) if lens.depth_power else at.DEPTH_PLANE):
            copy_tile(picture[plane], left, top, state, plane, True)


@parallel_kernel
def forward(
    splats: Floats,
    owners: Ints,
    entries: Ints,
    ends: Ints,
    listed: Ints,
    masks: Ints,
    lens: Lens,
    background: Floats,
    picture: Floats,
    states: Floats,
) -> Ints:
    """Fills `picture`, with a thread for each of `states`. Returns each tile's span of `listed` and `masks`."""
    spans, position = np.empty((ends.shape[1] - 1, 2), np.int64), 0
    for tile in range(len(spans)):
        spans[tile, 0] = position
        for chunk in range(len(ends)):
            position += ends[chunk, tile + 1] - ends[chunk, tile]
        spans[tile, 1] = position
    tickets, counters = np.empty(1, np.int64), np.empty((len(states), SORT_COUNTERS), np.int32)
    tickets[0] = 0
    for thread in prange(len(states)):
        state, own = states[thread], counters[thread]
        _rasterise_tiles(
            tickets, splats, owners, entries, ends, spans, listed, masks, lens, background, picture, state, own
        )
    return spans
