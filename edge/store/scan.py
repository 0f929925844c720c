"""A scan in memory: what a scan folder saves and loads."""

from dataclasses import dataclass

from ...capture.arrays import Pose
from ...capture.keyframe import Keyframe
from ...models.gaussians import Gaussians


@dataclass(frozen=True)
class Segment:
    """A stretch of the walk that shares one world."""

    keyframes: list[Keyframe]
    trajectory: dict[int, tuple[float, Pose]]  # frame index -> seconds, world_from_camera
    gaussians: Gaussians | None = None


@dataclass(frozen=True)
class Scan:
    segments: list[Segment]  # largest first; none if no frame was posed
