"""Free-space carving: finds the floaters that the depth maps see through."""

from collections.abc import Iterable

import numpy as np

from ...capture.arrays import Mask
from ..backends.base import Backend
from ..depth.depth_map import DepthMap

_ON_SURFACE, _IN_FRONT = 0.03, 0.05  # of the surface's depth
_THIN = 0.5  # cells. Stereo misses anything so thin, such as a spoke, so it has no say on it
_MIN_VOTES, _MAJORITY = 2, 2


def floaters(backend: Backend, maps: Iterable[DepthMap]) -> Mask:
    """Those that several maps have well before their surface, and far fewer have on it."""
    gaussians = backend.snapshot(degree=0)
    widths, (against, supporting) = np.median(gaussians.scales, axis=1), np.zeros((2, len(gaussians)), np.int32)
    for depth in maps:
        rows = np.flatnonzero(backend.contributions(depth.camera, depth.world_from_camera))
        means = gaussians.means[rows]
        gaps, confidence = depth.gaps(means)
        cells = np.linalg.norm(means - depth.world_from_camera[:3, 3], axis=1) / depth.camera.focal
        against[rows] += (confidence > 0) & (gaps > _IN_FRONT) & (widths[rows] > _THIN * cells)
        supporting[rows] += (confidence > 0) & (np.abs(gaps) < _ON_SURFACE)
    return against >= np.maximum(_MIN_VOTES, _MAJORITY * supporting)
