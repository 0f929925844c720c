"""Small integers for floats, shared by the file formats and the stream."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from ..capture.arrays import Floats, Ints

_OTHER_THREE = np.array([[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]])
_ROOT_TWO = np.float32(np.sqrt(2))


def to_bytes(values: Floats) -> NDArray[np.uint8]:
    """The nearest of 0 to 255."""
    rounded = np.rint(values)
    return np.clip(rounded, 0, 255, out=rounded).astype(np.uint8)


def opacity_logits(alphas: Ints | Floats) -> Floats:
    """From bytes that hold 255 times the opacity. Those of 0 and 255 stay finite, and round to the same bytes."""
    logits: Floats = logit(np.clip(alphas, 0.1, 254.9) / 255)
    return logits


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
