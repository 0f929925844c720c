"""Shapes and places that fit the photos, but spoil every other view."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ...capture.arrays import Floats, Ints, Mask
from ...capture.keyframe import Keyframe
from ..gaussians import Gaussians
from .views import typical_depth

_MAX_LENGTH = 15  # of the longest axis over the second: more is a needle
_MAX_ANGLE = 0.2  # of a scale over the distance from the walk: more is fog
_MAX_DISTANCE = 100  # typical depths: the sky is drawn here, where it shows no parallax and every format can hold it
_CLEARANCE = 0.25  # of the distance to the nearest things that were tracked
_SAMPLE = 32


class Outlook:
    """From where a scene was seen."""

    def __init__(self, keyframes: Sequence[Keyframe]) -> None:
        sample = keyframes[:: -(-len(keyframes) // _SAMPLE)]
        self.pixels = keyframes[-1].camera.width * keyframes[-1].camera.height
        self.depth = float(np.median([typical_depth(keyframe) for keyframe in sample]))
        self._sample = np.array([keyframe.world_from_camera[:3, 3] for keyframe in sample], np.float32)
        self._walk = KDTree([keyframe.world_from_camera[:3, 3] for keyframe in keyframes])
        nearest = [keyframe.anchor_depths.min() for keyframe in sample if len(keyframe.anchor_depths)]
        self._clearance = _CLEARANCE * float(np.quantile(nearest or [0], 0.25))

    def nearest(self, points: Floats) -> Floats:
        """For each point, roughly the nearest camera."""
        nearest: Floats = self._sample[np.argmax(points @ self._sample.T - np.sum(self._sample**2, axis=1) / 2, axis=1)]
        return nearest

    def in_the_way(self, points: Floats) -> Mask:
        """Floaters: nothing real lies where the phone itself went."""
        near: Mask = np.isfinite(self._walk.query(points, distance_upper_bound=self._clearance)[0])
        return near


def tamed(gaussians: Gaussians, outlook: Outlook) -> tuple[Gaussians, Ints]:
    """Them all within the limits, and the rows that this changed."""
    cameras = outlook.nearest(gaussians.means)
    offsets = gaussians.means - cameras
    distances = np.sqrt(np.einsum("ij,ij->i", offsets, offsets))[:, None] + 1e-9
    nearer = np.minimum(1, _MAX_DISTANCE * outlook.depth / distances)
    a, b, c = gaussians.log_scales.T
    second = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))[:, None]
    longest = np.minimum(second + np.log(_MAX_LENGTH, dtype=np.float32), np.log(_MAX_ANGLE * distances))
    log_scales = np.minimum(gaussians.log_scales, longest) + np.log(nearer)
    means = np.where(nearer < 1, cameras + nearer * offsets, gaussians.means)
    changed = np.flatnonzero(np.any(log_scales != gaussians.log_scales, axis=1))
    return replace(gaussians, means=means, log_scales=log_scales), changed
