"""Morton (Z-order) codes: points that are near in space tend to be near in that order."""

import numpy as np
from numpy.typing import NDArray

from ..capture.arrays import Floats, Ints

MORTON_BITS = 21  # for each axis, so that a code fits 64 bits
_MASKS = 0x1F00000000FFFF, 0x1F0000FF0000FF, 0x100F00F00F00F00F, 0x10C30C30C30C30C3, 0x1249249249249249
_SHIFTS = 32, 16, 8, 4, 2


def morton_codes(cells: Ints) -> NDArray[np.uint64]:
    """Interleaves the bits of (N, 3) integers below 2 ** MORTON_BITS. x is lowest."""
    bits = cells.astype(np.uint64)
    for shift, mask in zip(_SHIFTS, _MASKS, strict=True):
        bits |= bits << np.uint64(shift)
        bits &= np.uint64(mask)
    codes: NDArray[np.uint64] = bits[:, 0] | bits[:, 1] << np.uint64(1) | bits[:, 2] << np.uint64(2)
    return codes


def morton_order(points: Floats, bits: int = MORTON_BITS) -> Ints:
    """The order of (N, 3) points along the curve, on a grid of 2 ** bits cells a side."""
    axes = np.array(points.T[::-1], order="C")
    axes -= axes.min(axis=1, initial=np.inf, keepdims=True)
    return np.argsort(morton_codes((axes / axes.max(initial=1e-20) * (2**bits - 1)).astype(np.int32).T))
