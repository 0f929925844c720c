"""The visual hull (Laurentini, 1994): the space that lies within an object's outline in every view."""

from collections.abc import Sequence

import cv2
import numpy as np
from numba import njit, prange

from ...capture.arrays import Floats
from ...capture.geometry import invert
from ..viewpoints import Viewpoints
from .grid import Grid

_VIEWS_FOR_EACH_IGNORED = 16  # so that an outline that lacks a part does not carve it away


def hull_distances(grid: Grid, viewpoints: Viewpoints, coverages: Sequence[Floats], limit: float) -> Floats:
    """Signed distances in world units, from -`limit` inside to `limit` outside. Coverages (H, W) run from 0 to 1."""
    poses = np.array([invert(pose) for pose in viewpoints.poses])
    outlines = np.array([_outline_distances(coverage) for coverage in coverages]) / np.float32(viewpoints.camera.focal)
    distances, rank = np.empty(grid.shape, np.float32), 1 + len(poses) // _VIEWS_FOR_EACH_IGNORED
    _carve(distances, *grid.axes(), poses, viewpoints.camera.focal, outlines, rank, limit)
    return distances


def _outline_distances(coverage: Floats) -> Floats:
    """In pixels, negative inside."""
    inside = (coverage > 0.5).astype(np.uint8)
    outward, inward = (cv2.distanceTransform(part, cv2.DIST_L2, 5).clip(0, 1e4) for part in (1 - inside, inside))
    distances = np.where(inside, 0.5 - inward, outward - 0.5)
    return np.where(np.abs(distances) < 0.6, 0.5 - coverage, distances).astype(np.float32)


@njit(cache=True, nogil=True, parallel=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _carve(
    distances: Floats, xs: Floats, ys: Floats, zs: Floats, camera_from_world: Floats, focal: float, outlines: Floats,
    rank: int, limit: float,
) -> None:  # fmt: skip
    """Gives each node the `rank`-th greatest of its distances outside the views' outlines."""
    views, height, width = outlines.shape
    for i in prange(len(xs)):
        greatest = np.empty(rank)
        for j in range(len(ys)):
            for k in range(len(zs)):
                greatest[:] = -limit
                for view in range(views):
                    m = camera_from_world[view]
                    z = m[2, 0] * xs[i] + m[2, 1] * ys[j] + m[2, 2] * zs[k] + m[2, 3]
                    u = (m[0, 0] * xs[i] + m[0, 1] * ys[j] + m[0, 2] * zs[k] + m[0, 3]) * (focal / z) + (width - 1) / 2
                    v = (m[1, 0] * xs[i] + m[1, 1] * ys[j] + m[1, 2] * zs[k] + m[1, 3]) * (focal / z) + (height - 1) / 2
                    if not (z > 0 and 0 <= u < width - 1 and 0 <= v < height - 1):
                        continue
                    col, row = int(u), int(v)
                    right, down = u - col, v - row
                    upper = outlines[view, row, col] * (1 - right) + outlines[view, row, col + 1] * right
                    lower = outlines[view, row + 1, col] * (1 - right) + outlines[view, row + 1, col + 1] * right
                    distance = z * (upper * (1 - down) + lower * down)
                    for place in range(rank):
                        if distance > greatest[place]:
                            greatest[place], distance = distance, greatest[place]
                    if greatest[-1] >= limit:
                        break
                distances[i, j, k] = min(greatest[-1], limit)
