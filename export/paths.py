"""Paths for a camera: along a walk, or round a point."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from ..capture.arrays import Floats, Pose
from ..capture.geometry import look_at, make_pose

_FULL_TURN = np.radians(300)  # a walk that went this far round is shown all the way round
_SMOOTHING = 2.0  # keyframes
_PACE = 0.5  # radians turned, plus reaches walked, each second


@dataclass(frozen=True)
class Route:
    """A walk without its shakes and its pauses."""

    rows: Floats  # (K, 7): a quaternion and a position
    times: Floats  # (K,): seconds at an easy, even pace

    @classmethod
    def along(cls, poses: Floats, reach: float) -> "Route":
        """`reach` is the distance to what the cameras (K, 4, 4) looked at: it says how fast a step seems."""
        quaternions = Rotation.from_matrix(poses[:, :3, :3]).as_quat()
        quaternions[1:] *= np.cumprod(np.where((quaternions[1:] * quaternions[:-1]).sum(axis=1) < 0, -1, 1))[:, None]
        rows = gaussian_filter1d(np.column_stack([quaternions, poses[:, :3, 3]]), _SMOOTHING, axis=0, mode="nearest")
        moves = np.diff(rows, axis=0, prepend=rows[:1])
        efforts = 2 * np.linalg.norm(moves[:, :4], axis=1) + np.linalg.norm(moves[:, 4:], axis=1) / reach
        return cls(rows, np.cumsum(efforts) / _PACE)

    @property
    def seconds(self) -> float:
        return float(self.times[-1])

    def sampled(self, count: int) -> list[Pose]:
        """A single pose is the route's middle."""
        times = (np.arange(count) + 0.5) / count * self.seconds
        rows = np.column_stack([np.interp(times, self.times, column) for column in self.rows.T])
        return [make_pose(Rotation.from_quat(row[:4]).as_matrix(), row[4:]) for row in rows]


def azimuths_of(offsets: Floats) -> Floats:
    """Of cameras at these offsets (K, 3) from what they look at. At zero a camera looks along +z."""
    azimuths: Floats = np.arctan2(offsets[:, 0], -offsets[:, 2])
    return azimuths


def walked_arc(offsets: Floats) -> tuple[float, float] | None:
    """The middle and the width, in radians, of these cameras' azimuths. None if they go all the way round."""
    ordered = np.sort(azimuths_of(offsets))
    gaps = np.diff(ordered, append=ordered[0] + 2 * np.pi)
    width = float(2 * np.pi - gaps.max())
    return None if width > _FULL_TURN else (float(ordered[gaps.argmax()] - width / 2), width)


def sweep(offsets: Floats, count: int) -> Floats:
    """Azimuths that loop: a whole turn from the first of these cameras, or to and fro within their arc."""
    arc, phases = walked_arc(offsets), np.arange(count) * (2 * np.pi / count)
    azimuths: Floats = arc[0] + 0.45 * arc[1] * np.sin(phases) if arc else azimuths_of(offsets)[0] + phases
    return azimuths


def orbit(centre: Floats, distance: float, azimuths: Floats, elevations: Floats) -> list[Pose]:
    """Level cameras that face the centre. Straight above it, the azimuth still says which way the picture is up."""
    angles = np.column_stack([-azimuths, -elevations])
    return [make_pose(turn, centre - distance * turn[:, 2]) for turn in Rotation.from_euler("YX", angles).as_matrix()]


def levelled(pose: Pose) -> Pose:
    """The same gaze, without roll. A camera that looks straight up or down has no horizon, and stays as it is."""
    return pose if np.hypot(pose[0, 2], pose[2, 2]) < 1e-3 else look_at(pose[:3, 3], pose[:3, 3] + pose[:3, 2])


def facing(eye: Floats, target: Floats) -> Pose:
    """Level, as `look_at` is, and also right for a camera that looks straight down."""
    offset = (eye - target)[None]
    distance = float(np.linalg.norm(offset))
    return orbit(target, distance, azimuths_of(offset), np.arcsin(-offset[:, 1] / distance))[0]
