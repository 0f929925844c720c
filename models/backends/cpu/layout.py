"""Where each number lies in the kernels' arrays."""

from math import log2, sqrt
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..base import MIN_ALPHA
from .algebra import LOG2_E
from .lanes import WIDTH

# Gaussians lie in groups of 16, as (groups, fields, 16), so that one vector holds one field of a whole group.
# These are the fields' offsets in a group, in floats. The harmonics fill the rest, coefficient then channel.
MEAN, LOG_SCALE, QUATERNION, OPACITY, SH = (WIDTH * field for field in (0, 3, 6, 10, 11))
# Adam's state: first moments up to the first harmonic, second moments, and the two bias corrections.
ADAM_FIELDS = 14
SECOND, BIAS = WIDTH * ADAM_FIELDS, 2 * WIDTH * ADAM_FIELDS
MOMENT_FIELDS = 2 * ADAM_FIELDS + 2
VISITS, SCREEN_GRADIENT, WEIGHT, ERROR = (WIDTH * field for field in range(4))
STATISTICS_FIELDS = 4

# A splat is a projected Gaussian, in one cache line. At an offset (dx, dy) from its centre (U, V),
#     s = S_PER_X * (dx - SLOPE * dy),   t = T_PER_Y * dy,   level = PEAK - s * s - t * t.
# It ends where s * s + t * t = REACH_SQUARED, and reaches furthest to the right at dy = WIDEST_Y.
U, V, S_PER_X, SLOPE, T_PER_Y, PEAK, RED, GREEN, BLUE, DEPTH, REACH_SQUARED, WIDEST_Y, X_PER_S = range(13)
# A level is log2(alpha), scaled and shifted so that squaring it four times, and adding one of these each time, gives
# alpha to within 1e-5. That holds from MIN_ALPHA to 1. All six numbers are a least-squares fit.
LEVEL_ADDENDS = (0.2132162518, 0.6171206416, -0.3888656716, -0.0016337591)
LEVEL_PER_OCTAVE, OPAQUE_LEVEL = 0.0668939601, 0.7323028652
LOWEST_LEVEL = OPAQUE_LEVEL + LEVEL_PER_OCTAVE * log2(MIN_ALPHA)
UNITS_PER_SIGMA = sqrt(LEVEL_PER_OCTAVE * LOG2_E / 2)
# The tiles that a group's splats reach, and their depths to sort by, as (groups, 5, 16).
FIRST_COLUMN, FIRST_ROW, COLUMNS, ROWS, SORT_DEPTH = range(5)

# What the backward pass sums over a splat's pixels, with q the loss's gradient for ln(alpha).
Q, Q_S, Q_T, Q_SS, Q_ST, Q_TT, D_RED, D_GREEN, D_BLUE, D_DEPTH, PAINTED, PAINTED_ERROR = (WIDTH * i for i in range(12))

# A vector is a block of 4 x 4 pixels when blending. A tile is 8 x 8 blocks, so a 64-bit mask names any of them.
BLOCK, TILE, BLOCKS = 4, 32, 64
# Pictures are planes, padded to whole tiles.
DEPTH_PLANE, ALPHA_PLANE, RENDER_PLANES = 3, 4, 5  # after red, green and blue
ERROR_PLANES, GRADIENT_PLANES = 4, 7  # after the gradients for red, green, blue and depth: one for each channel

_CACHE_LINE = 64


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """A vector that straddles two cache lines costs twice as much to move."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    skip = -raw.ctypes.data % _CACHE_LINE
    return raw[skip : skip + size].view(dtype).reshape(shape)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
