"""A scan in memory: what a scan folder saves and loads."""

from dataclasses import dataclass, field, replace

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
class Span:
    """Where a clip lies in its scan's frame numbers and on its clock, and how much of it was read."""

    first: int = 0
    length: int = 0  # the frame numbers that it takes; a damaged photo has one, but is no frame
    start: float = 0.0
    duration: float = 0.0
    frames: int = 0
    seen: int = 0  # by the tracker
    side: int = 0  # the long side that was asked for when its keyframes' pictures were made; 0 if unknown

    @property
    def unread(self) -> int:
        return max(0, self.frames - self.seen)

    def with_frame(self, index: int, seconds: float) -> "Span":
        """After the tracker has seen one more frame, whose index and time are the scan's."""
        return replace(
            self,
            length=max(self.length, index + 1 - self.first),
            duration=max(self.duration, seconds - self.start),
            frames=max(self.frames, self.seen + 1),
            seen=self.seen + 1,
        )


@dataclass(frozen=True)
class Scan:
    segments: list[Segment]  # the scene's first, then by size; none if no frame was posed
    spans: dict[int, Span] = field(default_factory=dict)  # by clip number
    rough_poses: bool = False  # it broke off before the tracker's last adjustment
