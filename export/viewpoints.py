"""Cameras to look at a scene through: those of its walk, or made-up ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..capture.arrays import Floats, Pose
from ..capture.camera import Camera
from ..capture.keyframe import Keyframe
from ..models.backends.base import Render
from ..models.backends.cpu.backend import CpuBackend
from ..models.gaussians import Gaussians
from .paths import orbit
from .survey import spread

_FOCAL = 1.2  # of a made-up camera, over its side
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_BULK = 0.02  # the share of the Gaussians, at each end of each axis, that framing ignores
_BACKGROUND = 4  # from this many median distances outwards, Gaussians are not framed


@dataclass(frozen=True)
class Viewpoints:
    camera: Camera
    poses: Sequence[Pose]  # world_from_camera

    def resized(self, long_side: int) -> "Viewpoints":
        """Both sides are even, as video needs."""
        factor = long_side / max(self.camera.width, self.camera.height)
        width, height = (2 * max(1, round(side * factor / 2)) for side in (self.camera.width, self.camera.height))
        return Viewpoints(Camera(width, height, self.camera.focal * factor), self.poses)

    def no_larger(self, long_side: int) -> "Viewpoints":
        return self.resized(min(long_side, max(self.camera.width, self.camera.height)))

    def renders(self, gaussians: Gaussians) -> Iterator[Render]:
        backend = CpuBackend()
        backend.append(gaussians)
        return (backend.render(self.camera, pose) for pose in self.poses)


def walked(keyframes: Sequence[Keyframe], at_most: int) -> Viewpoints:
    return Viewpoints(keyframes[0].camera, [keyframes[i].world_from_camera for i in spread(len(keyframes), at_most)])


def surrounding(gaussians: Gaussians, count: int, side: int) -> Viewpoints:
    """From all sides, for a scene that came without cameras."""
    steps = np.arange(count)
    return framing(gaussians, steps * _GOLDEN_ANGLE, np.arcsin((2 * steps + 1) / count - 1), side)


def bulk(gaussians: Gaussians) -> tuple[Floats, float]:
    """The centre and radius of a ball round most of the scene."""
    distances = np.linalg.norm(gaussians.means - np.median(gaussians.means, axis=0), axis=1)
    near = gaussians.means[distances <= _BACKGROUND * np.median(distances)]
    centre = np.quantile(near, [_BULK, 1 - _BULK], axis=0).mean(axis=0, dtype=np.float64)
    radius = np.quantile(np.linalg.norm(near - centre, axis=1), 1 - _BULK) + 2 * np.median(gaussians.scales.max(axis=1))
    return centre, float(radius)


def framing(gaussians: Gaussians, azimuths: Floats, elevations: Floats, side: int) -> Viewpoints:
    """From these directions, with the whole scene in view."""
    centre, radius = bulk(gaussians)
    poses = orbit(centre, 1.1 * radius * float(np.hypot(1, 2 * _FOCAL)), azimuths, elevations)
    return Viewpoints(Camera(side, side, _FOCAL * side), poses).resized(side)
