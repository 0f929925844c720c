"""Each tile's list of splats, nearest first.

An entry is one splat in one tile. Its slot is its place in the order of splats, where the backward pass leaves its
sums; so no two threads ever add to one number, and results do not depend on how many threads there are.
"""

import numpy as np
from numba import prange

from ....capture.arrays import Floats, Ints
from ..base import NEAR
from . import layout as at
from .compiler import claim, inline, parallel_kernel, worker
from .lanes import WIDTH

SLOT_MASK = 0xFFFFFFFF  # an entry is its sort key << 32 | its slot
_KEY_BYTES = 3
SORT_COUNTERS = 256 * _KEY_BYTES
# Positive floats sort as their bits do. The key keeps 19 bits of mantissa, over 32 octaves of depth.
_NEAR_BITS, _DROPPED_BITS, _LAST_KEY = int(np.float32(NEAR).view(np.int32)), 4, 256**_KEY_BYTES - 1


@worker
def _bin_chunks(
    tickets: Ints, boxes: Floats, starts: Ints, tile_columns: int, owners: Ints, entries: Ints, spare: Ints, ends: Ints
) -> None:
    chunks, groups = len(ends), len(starts) - 1
    while True:
        chunk = claim(tickets)
        if chunk >= chunks:
            return
        first_group, last_group = groups * chunk // chunks, groups * (chunk + 1) // chunks
        cursors = ends[chunk]
        for tile in range(len(cursors)):
            cursors[tile] = 0
        slot = starts[first_group]
        for group in range(first_group, last_group):
            box = boxes[group]
            for lane in range(WIDTH if starts[group + 1] > slot else 0):
                depth_bits = np.int64(np.float32(box[at.SORT_DEPTH, lane]).view(np.int32))
                key = min((depth_bits - _NEAR_BITS) >> _DROPPED_BITS, _LAST_KEY) << 32
                columns, column = int(box[at.COLUMNS, lane]), 0
                row_start = int(box[at.FIRST_ROW, lane]) * tile_columns + int(box[at.FIRST_COLUMN, lane])
                # One flat loop, because each loop's end is a mispredicted branch.
                for _ in range(int(box[at.ROWS, lane]) * columns):
                    spare[np.uint64(slot)] = key | (row_start + column)
                    owners[np.uint64(slot)] = group * WIDTH + lane
                    cursors[np.uint64(row_start + column + 1)] += 1
                    slot += 1
                    wraps = column + 1 == columns
                    row_start += wraps * tile_columns
                    column = (column + 1) * (1 - wraps)

        position = starts[first_group]
        for tile in range(len(cursors)):
            cursors[tile], position = position, position + cursors[tile]
        for slot in range(starts[first_group], starts[last_group]):
            keyed = spare[np.uint64(slot)]
            after = np.uint64((keyed & SLOT_MASK) + 1)
            entries[np.uint64(cursors[after])] = (keyed & ~SLOT_MASK) | slot
            cursors[after] += 1


@parallel_kernel
def bin_splats(
    threads: int, boxes: Floats, starts: Ints, tile_columns: int, owners: Ints, entries: Ints, spare: Ints, ends: Ints
) -> None:
    """Splits the groups into chunks. Chunk c's entries for tile t end up from ends[c, t] to ends[c, t + 1]."""
    tickets = np.empty(1, np.int64)
    tickets[0] = 0
    for _ in prange(threads):
        _bin_chunks(tickets, boxes, starts, tile_columns, owners, entries, spare, ends)


@inline
def _scatter(source: Ints, target: Ints, counters: Ints, byte: int) -> None:
    for entry in source:
        counter = np.uint64(256 * byte + ((entry >> (32 + 8 * byte)) & 255))
        target[np.uint64(counters[counter])] = entry
        counters[counter] += 1


@inline
def sort_tile(entries: Ints, ends: Ints, tile: int, ordered: Ints, spare: Ints, counters: Ints) -> None:
    """Gathers a tile's entries from the chunks into `ordered`, by a radix sort that fits the first-level cache."""
    for counter in range(SORT_COUNTERS):
        counters[counter] = 0
    count = 0
    for chunk in range(len(ends)):
        for entry in entries[ends[chunk, tile] : ends[chunk, tile + 1]]:
            spare[np.uint64(count)] = entry
            count += 1
            for byte in range(_KEY_BYTES):
                counters[np.uint64(256 * byte + ((entry >> (32 + 8 * byte)) & 255))] += 1
    low = middle = high = 0
    for digit in range(256):
        counters[digit], low = low, low + counters[digit]
        counters[256 + digit], middle = middle, middle + counters[256 + digit]
        counters[512 + digit], high = high, high + counters[512 + digit]
    _scatter(spare, ordered, counters, 0)
    _scatter(ordered, spare, counters, 1)
    _scatter(spare, ordered, counters, 2)
