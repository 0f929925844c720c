"""Cameras to look at a scene through: those of its walk, or made-up ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ..capture.arrays import Floats, Pose
from ..capture.camera import Camera
from ..capture.geometry import look_at, make_pose
from ..capture.keyframe import Keyframe
from ..models.backends.base import Render
from ..models.backends.cpu.backend import CpuBackend
from ..models.gaussians import Gaussians
from .survey import find_focus, spread

_FOCAL = 1.2  # of a made-up camera, over its side
_ELEVATION = np.radians(20)
_GOLDEN_ANGLE = np.pi * (3 - np.sqrt(5))
_FULL_TURN = np.radians(300)  # a walk that went this far round is shown all the way round
_PATH_SMOOTHING = 1.5  # keyframes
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
    return _framing(gaussians, steps * _GOLDEN_ANGLE, np.arcsin((2 * steps + 1) / count - 1), side)


def turntable(gaussians: Gaussians, keyframes: Sequence[Keyframe], count: int, side: int) -> Viewpoints:
    """Round the whole of a scene that is an object: from the sides that the walk saw, if there was one."""
    azimuths = np.arange(count) * (2 * np.pi / count)
    if keyframes:
        offsets = np.array([keyframe.world_from_camera[:3, 3] for keyframe in keyframes]) - _bulk(gaussians)[0]
        azimuths = _sweep(offsets, count)
    return _framing(gaussians, azimuths, np.full(count, _ELEVATION), side)


def tour(keyframes: Sequence[Keyframe], count: int, side: int) -> Viewpoints:
    """A whole scan only looks right from near its walk: round the subject, or else along the path."""
    poses = np.array([keyframe.world_from_camera for keyframe in keyframes])
    focus = find_focus(poses)
    if focus is None:
        return Viewpoints(keyframes[0].camera, _smooth_path(poses, count)).resized(side)
    offsets = poses[:, :3, 3] - focus
    distances = np.linalg.norm(offsets, axis=1)
    elevations = np.full(count, np.median(np.arcsin(-offsets[:, 1] / distances)))
    orbit = _orbit(focus, float(np.median(distances)), _sweep(offsets, count), elevations)
    return Viewpoints(keyframes[0].camera, orbit).resized(side)


def _sweep(offsets: Floats, count: int) -> Floats:
    """Azimuths that loop: a whole turn, or to and fro within those of these cameras, from their middle."""
    visited = np.arctan2(offsets[:, 0], -offsets[:, 2])
    ordered = np.sort(visited)
    gaps = np.diff(ordered, append=ordered[0] + 2 * np.pi)
    arc, phases = 2 * np.pi - gaps.max(), np.arange(count) * (2 * np.pi / count)
    middle = ordered[gaps.argmax()] - arc / 2
    azimuths: Floats = visited[0] + phases if arc > _FULL_TURN else middle + 0.45 * arc * np.sin(phases)
    return azimuths


def _orbit(centre: Floats, distance: float, azimuths: Floats, elevations: Floats) -> list[Pose]:
    """At an azimuth of zero a camera looks along +z."""
    level = np.cos(elevations)
    offsets = np.column_stack([np.sin(azimuths) * level, -np.sin(elevations), -np.cos(azimuths) * level])
    return [look_at(centre + distance * offset, centre) for offset in offsets]


def _bulk(gaussians: Gaussians) -> tuple[Floats, float]:
    """The centre and radius of a ball round most of the scene."""
    distances = np.linalg.norm(gaussians.means - np.median(gaussians.means, axis=0), axis=1)
    near = gaussians.means[distances <= _BACKGROUND * np.median(distances)]
    centre = np.quantile(near, [_BULK, 1 - _BULK], axis=0).mean(axis=0, dtype=np.float64)
    radius = np.quantile(np.linalg.norm(near - centre, axis=1), 1 - _BULK) + 2 * np.median(gaussians.scales.max(axis=1))
    return centre, float(radius)


def _framing(gaussians: Gaussians, azimuths: Floats, elevations: Floats, side: int) -> Viewpoints:
    centre, radius = _bulk(gaussians)
    poses = _orbit(centre, 1.1 * radius * float(np.hypot(1, 2 * _FOCAL)), azimuths, elevations)
    return Viewpoints(Camera(side, side, _FOCAL * side), poses).resized(side)


def _smooth_path(poses: Floats, count: int) -> list[Pose]:
    """A single pose is the path's middle."""
    quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
    quaternions[1:] *= np.cumprod(np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1, 1))[:, None]
    rows = gaussian_filter1d(np.column_stack([quaternions, poses[:, :3, 3]]), _PATH_SMOOTHING, axis=0, mode="nearest")
    times = (np.arange(count) + 0.5) / count * (len(poses) - 1)
    rows = np.column_stack([np.interp(times, np.arange(len(poses)), column) for column in rows.T])
    return [make_pose(Rotation.from_quat(row[:4]).as_matrix(), row[4:]) for row in rows]
