"""Shapes and places that fit the photos, but spoil every other view."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...capture.arrays import Floats, Ints
from ...capture.keyframe import Keyframe
from ..gaussians import Gaussians
from .recipe import K
from .views import typical_depth

_MAX_LENGTH = K["needle"]  # of the longest axis over the second: more is a needle
_MAX_ANGLE = K["angle"]  # of a scale over the distance from the walk: more is fog
_MAX_DISTANCE = 100  # typical depths: the sky is drawn here, where it shows no parallax and every format can hold it
_CAMERAS = 48


@dataclass(frozen=True)
class Outlook:
    """From where a scene was seen."""

    cameras: Floats  # (N, 3), a sample
    depth: float
    pixels: int  # in a picture

    @classmethod
    def of(cls, keyframes: Sequence[Keyframe]) -> "Outlook":
        sample, camera = keyframes[:: -(-len(keyframes) // _CAMERAS)], keyframes[-1].camera
        cameras = np.array([keyframe.world_from_camera[:3, 3] for keyframe in sample], np.float32)
        return cls(cameras, float(np.median([typical_depth(each) for each in sample])), camera.width * camera.height)

    def nearest(self, points: Floats) -> Floats:
        nearest: Floats = self.cameras[np.argmax(points @ self.cameras.T - np.sum(self.cameras**2, axis=1) / 2, axis=1)]
        return nearest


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
