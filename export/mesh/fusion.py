"""TSDF fusion (Curless and Levoy, 1996): depth maps become a truncated signed distance at each node of a grid."""

from collections.abc import Sequence

import numpy as np
from numba import njit, prange

from ...capture.arrays import Floats
from ...capture.geometry import invert
from ..viewpoints import Viewpoints
from .grid import Grid

BAND_CELLS, _BAND_DEPTH = 3.0, 0.015  # the distance is truncated at so many cells, or at this share of the depth
_HIDDEN_WEIGHT = 0.1


def fuse(grid: Grid, viewpoints: Viewpoints, depths: Sequence[Floats], thickness: float) -> tuple[Floats, Floats]:
    """Distances, from -1 inside to 1 outside, and their weights, which are zero where no camera saw.

    What lies up to `thickness` bands behind a surface is taken to be inside, where nothing says otherwise.
    """
    poses = np.array([invert(pose) for pose in viewpoints.poses])
    xs, ys, zs = grid.axes()
    sides = [np.gradient(axis) for axis in (xs, ys, zs)]
    sums, weights = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, np.float32)
    _fuse(sums, weights, xs, ys, zs, *sides, poses, viewpoints.camera.focal, np.array(depths), float(thickness))
    return sums / np.maximum(weights, np.float32(1e-9)), weights


@njit(cache=True, nogil=True, parallel=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _fuse(
    sums: Floats, weights: Floats, xs: Floats, ys: Floats, zs: Floats, x_sides: Floats, y_sides: Floats,
    z_sides: Floats, camera_from_world: Floats, focal: float, depths: Floats, thickness: float,
) -> None:  # fmt: skip
    views, height, width, _ = depths.shape
    for i in prange(len(xs)):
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
                        band = max(BAND_CELLS * max(x_sides[i], y_sides[j], z_sides[k]), _BAND_DEPTH * z)
                        ahead = (depths[view, int(v), int(u), 0] - z) / band
                        if ahead > -thickness:
                            weight = depths[view, int(v), int(u), 1] * (1.0 if ahead > -1 else _HIDDEN_WEIGHT)
                            sums[i, j, k] += weight * max(-1.0, min(ahead, 1.0))
                            weights[i, j, k] += weight
