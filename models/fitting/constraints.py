"""Limits on scale and position, against needles and floaters that fit the photos but spoil every other view."""

from collections.abc import Sequence
from math import log

import numpy as np
from scipy.spatial import KDTree

from ...capture.arrays import Floats, Ints, Mask
from ...capture.keyframe import Keyframe
from ..gaussians import Gaussians
from .recipe import ShapeLimits
from .views import typical_depth

_MAX_DISTANCE = 100  # typical depths: the sky is drawn here, where it shows no parallax and every format can hold it
_CLEARANCE = 0.25  # of the distance to the nearest things that were tracked
_SAMPLE, _CACHED_POINTS = 32, 4096


class CameraPath:
    """From where a scene was seen."""

    def __init__(self, keyframes: Sequence[Keyframe]) -> None:
        sample = keyframes[:: -(-len(keyframes) // _SAMPLE)]
        self.pixels = keyframes[-1].camera.width * keyframes[-1].camera.height
        self.depth = float(np.median([typical_depth(keyframe) for keyframe in sample]))
        self._sample = np.array([keyframe.world_from_camera[:3, 3] for keyframe in sample], np.float32)
        self._walk = KDTree([keyframe.world_from_camera[:3, 3] for keyframe in keyframes])
        nearest = [keyframe.sparse_depths.min() for keyframe in sample if len(keyframe.sparse_depths)]
        self._clearance = _CLEARANCE * float(np.quantile(nearest or [0], 0.25))
        self._gap = float(np.linalg.norm(self.offsets(self._walk.data), axis=1).max())

    def offsets(self, points: Floats) -> Floats:
        """Of each point from roughly the nearest camera."""
        halves, nearest = np.sum(self._sample**2, axis=1) / 2, np.empty(len(points), np.intp)
        for start in range(0, len(points), _CACHED_POINTS):
            part = slice(start, start + _CACHED_POINTS)
            np.argmax(points[part] @ self._sample.T - halves, axis=1, out=nearest[part])
        offsets: Floats = points - self._sample.take(nearest, axis=0)
        return offsets

    def in_the_way(self, points: Floats, distances: Floats) -> Mask:
        """Floaters: nothing real lies where the phone itself went. `distances` are the lengths of their offsets."""
        near = distances < self._clearance + self._gap
        near[near] = np.isfinite(self._walk.query(points[near], distance_upper_bound=self._clearance)[0])
        return near


def clamp_scales(gaussians: Gaussians, path: CameraPath, limits: ShapeLimits) -> tuple[Ints, Mask]:
    """Brings them within the limits, in place. Gives the rows that it changed, and those that are past mending."""
    offsets = path.offsets(gaussians.means)
    distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) + 1e-9
    a, b, c = np.ascontiguousarray(gaussians.log_scales.T)
    middle = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
    longest = np.minimum(middle + log(limits.length), np.log(limits.angle * distances))
    thinnest, thickness = gaussians.log_scales.argmin(axis=1), middle + log(limits.thickness)
    thick = np.minimum(np.minimum(a, b), c) > thickness
    gaussians.log_scales[thick, thinnest[thick]] = thickness[thick]
    farthest = _MAX_DISTANCE * path.depth
    changed = np.flatnonzero((np.maximum(np.maximum(a, b), c) > longest) | (distances > farthest) | thick)
    nearer = np.minimum(1, farthest / distances[changed, None])
    gaussians.log_scales[changed] = np.minimum(gaussians.log_scales[changed], longest[changed, None]) + np.log(nearer)
    gaussians.means[changed] -= (1 - nearer) * offsets[changed]
    return changed, ~np.isfinite(distances + a + b + c) | path.in_the_way(gaussians.means, distances)
