"""TSDF fusion (Curless and Levoy, 1996): depth maps become a truncated signed distance at each node of a grid."""

from collections.abc import Sequence

import numpy as np
from numba import njit, prange

from ...capture.arrays import Floats
from ...capture.geometry import invert
from ..viewpoints import Viewpoints
from .grid import Grid

_BAND_CELLS, _BAND_DEPTH = 3.0, 0.02  # the distance is truncated at so many cells, or at this share of the depth
_HIDDEN_BANDS, _HIDDEN_WEIGHT = 3, 0.1  # further behind a surface is probably inside, where nothing says otherwise
_MIN_WEIGHT = 0.15


def fuse(grid: Grid, viewpoints: Viewpoints, depths: Sequence[Floats]) -> Floats:
    """From -1 inside to 1 outside, and NaN where no camera saw."""
    poses = np.array([invert(pose) for pose in viewpoints.poses])
    xs, ys, zs = grid.axes()
    sides = [np.gradient(axis) for axis in (xs, ys, zs)]
    distances = np.empty(grid.shape, np.float32)
    _fuse(distances, xs, ys, zs, *sides, poses, viewpoints.camera.focal, np.array(depths))
    return distances


@njit(cache=True, nogil=True, parallel=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _fuse(
    distances: Floats, xs: Floats, ys: Floats, zs: Floats, x_sides: Floats, y_sides: Floats, z_sides: Floats,
    camera_from_world: Floats, focal: float, depths: Floats,
) -> None:  # fmt: skip
    views, height, width, _ = depths.shape
    for i in prange(len(xs)):
        sums, weights = np.zeros((len(ys), len(zs))), np.zeros((len(ys), len(zs)))
        for view in range(views):
            m = camera_from_world[view]
            for j in range(len(ys)):
                x0 = m[0, 0] * xs[i] + m[0, 1] * ys[j] + m[0, 3]
                y0 = m[1, 0] * xs[i] + m[1, 1] * ys[j] + m[1, 3]
                z0 = m[2, 0] * xs[i] + m[2, 1] * ys[j] + m[2, 3]
                for k in range(len(zs)):
                    z = z0 + m[2, 2] * zs[k]
                    u = (x0 + m[0, 2] * zs[k]) * (focal / z) + width / 2
                    v = (y0 + m[1, 2] * zs[k]) * (focal / z) + height / 2
                    if z > 0 and 0 <= u < width and 0 <= v < height:
                        band = max(_BAND_CELLS * max(x_sides[i], y_sides[j], z_sides[k]), _BAND_DEPTH * z)
                        ahead = (depths[view, int(v), int(u), 0] - z) / band
                        if ahead > -_HIDDEN_BANDS:
                            weight = depths[view, int(v), int(u), 1] * (1.0 if ahead > -1 else _HIDDEN_WEIGHT)
                            sums[j, k] += weight * max(-1.0, min(ahead, 1.0))
                            weights[j, k] += weight
        for j in range(len(ys)):
            for k in range(len(zs)):
                distances[i, j, k] = sums[j, k] / weights[j, k] if weights[j, k] >= _MIN_WEIGHT else np.nan
