"""What a running scan tells whoever listens. Listeners are called from the pipeline's threads, and must be quick."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from ..capture.arrays import Floats, Ints, Pose
from ..capture.camera import Camera
from ..capture.keyframe import Advice
from ..models.gaussians import Gaussians


@dataclass(frozen=True)
class Preparing:
    """Something slow has begun: a download, a compile."""

    task: str


@dataclass(frozen=True)
class Notice:
    """A line for the user."""

    text: str


@dataclass(frozen=True)
class Tracking:
    """After every frame."""

    frame: int
    frames: int  # seen so far in this run
    posed: int  # of those, in the scene
    keyframes: int  # all the scene's, as are the splats
    splats: int
    camera: Camera
    world_from_camera: Pose | None
    advice: Advice
    last_keyframe: int | None  # its picture, already on disk, shows where to go back to when lost
    apart: bool = False  # the camera is in a segment that has not joined the scene
    segments: int = 1  # the scene's, and those that have not joined it
    expected: int | None = None  # the frames that this run will track, where the footage says


@dataclass(frozen=True)
class Preview:
    """The scene so far: soon after each keyframe, a few times a second at most, and without higher harmonics."""

    ids: Ints  # (N,) stable, unique, and never used again for another Gaussian
    gaussians: Gaussians
    camera: Camera
    path: Floats  # (K, 4, 4): the keyframes' world_from_camera, oldest first
    up: Floats  # (3,) in the world


@dataclass(frozen=True)
class Finishing:
    fraction: float
    seconds_left: float | None
    splats: int


Event: TypeAlias = Preparing | Notice | Tracking | Preview | Finishing
Listener: TypeAlias = Callable[[Event], None]
