"""Total variation regularisation of a fused volume (Zach et al., 2007), by Chambolle and Pock's primal-dual steps.

It minimises |grad u| + weight * (u - distance)^2 / 2. The surface keeps to the data where that is strong, and
elsewhere has the least area: dents are smoothed over, and sides that no camera saw are spanned like a soap film.
"""

import numpy as np
from numba import njit, prange

from ...capture.arrays import Floats

_COARSEST = 24  # nodes along the longest side
_STEPS, _MORE_STEPS_WHEN_COARSER = 40, 2.5
_PRIMAL_STEP = 0.25
_DUAL_STEP = 1 / (12 * _PRIMAL_STEP)  # the largest that converges in three dimensions


def regularised(distances: Floats, weights: Floats, steps: float = _STEPS) -> Floats:
    """Solved from coarse to fine, since each step carries news by only one node."""
    field = distances.copy()
    if max(distances.shape) > _COARSEST:
        pooled = _pooled(weights)
        means = _pooled(weights * distances) / np.maximum(pooled, np.float32(1e-9))
        coarse = regularised(means, 2 * pooled, steps * _MORE_STEPS_WHEN_COARSER)
        guess = coarse[np.ix_(*(np.arange(size) // 2 for size in distances.shape))]
        field = (weights * distances + guess) / (weights + 1)
    ahead, flux = field.copy(), np.zeros((3, *field.shape), np.float32)
    for _ in range(int(steps)):
        _ascend(flux, ahead)
        _descend(field, ahead, flux, distances, weights)
    return field


def _pooled(volume: Floats) -> Floats:
    """The means of blocks of 2 x 2 x 2."""
    volume = np.pad(volume, [(0, size % 2) for size in volume.shape], "edge")
    volume = volume[::2] + volume[1::2]
    volume = volume[:, ::2] + volume[:, 1::2]
    return (volume[..., ::2] + volume[..., 1::2]) / np.float32(8)


@njit(cache=True, nogil=True, parallel=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _ascend(flux: Floats, field: Floats) -> None:
    """Along the field's gradient, and back into the unit ball."""
    (width, height, depth), step = field.shape, np.float32(_DUAL_STEP)
    for i in prange(width):
        for j in range(height):
            here, right, below = (
                field[i, j],
                field[min(np.int64(i) + 1, width - 1), j],
                field[i, min(j + 1, height - 1)],
            )
            xs, ys, zs = flux[0, i, j], flux[1, i, j], flux[2, i, j]
            for k in range(depth - 1):
                zs[k] += step * (here[k + 1] - here[k])
            for k in range(depth):
                x, y, z = xs[k] + step * (right[k] - here[k]), ys[k] + step * (below[k] - here[k]), zs[k]
                shrink = np.float32(1) / np.sqrt(max(np.float32(1), x * x + y * y + z * z))
                xs[k], ys[k], zs[k] = x * shrink, y * shrink, z * shrink


@njit(cache=True, nogil=True, parallel=True, fastmath=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _descend(field: Floats, ahead: Floats, flux: Floats, distances: Floats, weights: Floats) -> None:
    """Along the flux's divergence, and towards the data. `ahead` is the same move made twice."""
    (width, height, depth), step = field.shape, np.float32(_PRIMAL_STEP)
    for i in prange(width):
        for j in range(height):
            # The flux out of the last node of each axis is zero, so index -1 stands for the border too.
            xs, ys, zs = flux[0, i, j], flux[1, i, j], flux[2, i, j]
            left, above, divergence = flux[0, np.int64(i) - 1, j], flux[1, i, j - 1], ahead[i, j]
            for k in range(depth):
                divergence[k] = xs[k] - left[k] + ys[k] - above[k] + zs[k]
            for k in range(depth - 1):
                divergence[k + 1] -= zs[k]
            here, data, weight = field[i, j], distances[i, j], weights[i, j]
            for k in range(depth):
                new = (here[k] + step * (divergence[k] + weight[k] * data[k])) / (np.float32(1) + step * weight[k])
                divergence[k], here[k] = new + new - here[k], new
