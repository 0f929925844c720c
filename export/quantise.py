"""Small integers for floats, shared by the file formats and the stream."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from ..capture.arrays import Floats, Ints

MORTON_BITS = 21  # for each axis, so that a code fits 64 bits
_MORTON_MASKS = (
    0x1FFFFF,
    0x1F00000000FFFF,
    0x1F0000FF0000FF,
    0x100F00F00F00F00F,
    0x10C30C30C30C30C3,
    0x1249249249249249,
)
_MORTON_SHIFTS = (32, 16, 8, 4, 2)
_OTHER_THREE = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])
_ROOT_TWO = np.float32(np.sqrt(2))


def to_bytes(values: Floats) -> NDArray[np.uint8]:
    """The nearest of 0 to 255."""
    rounded = np.rint(values)
    return np.clip(rounded, 0, 255, out=rounded).astype(np.uint8)


def opacity_logits(alphas: Ints) -> Floats:
    """From bytes that hold 255 times the opacity. Those of 0 and 255 stay finite, and round to the same bytes."""
    logits: Floats = logit(np.clip(alphas, 0.1, 254.9) / 255)
    return logits


def morton_codes(cells: Ints) -> NDArray[np.uint64]:
    """Interleaves the bits of (N, 3) integers below 2 ** MORTON_BITS. x is lowest."""
    bits = cells.astype(np.uint64)
    for shift, mask in zip(_MORTON_SHIFTS, _MORTON_MASKS[1:], strict=True):
        bits |= bits << np.uint64(shift)
        bits &= np.uint64(mask)
    codes: NDArray[np.uint64] = bits[:, 0] | bits[:, 1] << np.uint64(1) | bits[:, 2] << np.uint64(2)
    return codes


def morton_order(points: Floats) -> Ints:
    """An order of (N, 3) points in which neighbours in space tend to follow each other, and so compress well."""
    if not len(points):
        return np.zeros(0, np.int64)
    offsets = points - np.float64(points.min())
    return np.argsort(morton_codes((offsets * ((2**MORTON_BITS - 1) / (offsets.max() or 1))).astype(np.uint64)))


def smallest_three(quaternions: Floats) -> tuple[Ints, Floats]:
    """The index (N,) of each one's largest part, and the other parts (N, 3), in order and stretched to -1..1.

    The largest part is made positive, so that the others imply it. The quaternions may have any length but zero.
    """
    largest = np.abs(quaternions).argmax(axis=1)
    signs = np.sign(np.take_along_axis(quaternions, largest[:, None], axis=1))
    lengths = np.sqrt(np.einsum("ni,ni->n", quaternions, quaternions))[:, None]
    others = np.take_along_axis(quaternions, _OTHER_THREE[largest], axis=1) * (_ROOT_TWO * signs / lengths)
    return largest, others.clip(-1, 1)


def from_smallest_three(largest: Ints, others: Floats) -> Floats:
    """The inverse of smallest_three, (N, 4)."""
    parts = others.astype(np.float32) / _ROOT_TWO
    implied = np.sqrt(np.maximum(1 - np.einsum("ni,ni->n", parts, parts), 0))
    quaternions = np.repeat(implied[:, None], 4, axis=1)
    np.put_along_axis(quaternions, _OTHER_THREE[largest], parts, axis=1)
    return quaternions
