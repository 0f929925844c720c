"""What the tracker hands on. Imports no solver, so that `models` runs without one."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from .arrays import Floats, Mask, Pose
from .camera import Camera
from .frame import Frame
from .geometry import transform


class Advice(StrEnum):
    NONE = "none"
    STEP_SIDEWAYS = "step_sideways"
    SLOW_DOWN = "slow_down"
    TOO_DARK = "too_dark"
    LOW_TEXTURE = "low_texture"
    LOST = "lost"


@dataclass(frozen=True)
class Placement:
    """Where a frame is. Each segment has a world of its own, until it joins another."""

    segment: int
    world_from_camera: Pose


@dataclass(frozen=True)
class Correction(Placement):
    """A keyframe's better placement."""

    depth_scale: float = 1.0  # by how much its depths grew since it was last reported


@dataclass(frozen=True)
class Keyframe:
    """A posed picture worth fitting to, known by its frame's index."""

    frame: Frame
    segment: int
    camera: Camera
    world_from_camera: Pose
    sparse_pixels: Floats  # (N, 2): where it observed landmarks of known depth
    sparse_depths: Floats  # (N,): their z in camera axes
    moving: Mask | None = None  # any resolution: true where something moved through the view
    exposure: Floats | None = None  # (2, 3): the gain and offset that the fit found for it, less neutral

    @property
    def sparse_points(self) -> Floats:
        """The landmarks that it observed, (N, 3) in the world."""
        return transform(self.world_from_camera, self.camera.rays(self.sparse_pixels) * self.sparse_depths[:, None])

    def resized(self, width: int, height: int) -> "Keyframe":
        """For a picture of another size, which the caller supplies."""
        camera = self.camera.resized(width, height)
        return replace(self, camera=camera, sparse_pixels=self.sparse_pixels * (camera.centre / self.camera.centre))

    def corrected(self, correction: Correction, camera: Camera) -> "Keyframe":
        """With a better pose and lens. Its picture keeps its size, whatever the tracker's is."""
        return replace(
            self,
            segment=correction.segment,
            camera=camera.resized(self.camera.width, self.camera.height),
            world_from_camera=correction.world_from_camera,
            sparse_depths=self.sparse_depths * correction.depth_scale,
        )


@dataclass(frozen=True)
class Tracked:
    """What one frame taught the tracker. Apply the corrections, then add the keyframes."""

    placement: Placement | None  # None: this frame has no pose, for now
    camera: Camera
    advice: Advice = Advice.NONE
    corrections: dict[int, Correction] = field(default_factory=dict)  # by frame index
    keyframes: list[Keyframe] = field(default_factory=list)  # may be earlier frames
    apart: bool = False  # the frame is in a segment that has yet to join an older one


@dataclass(frozen=True)
class Solution:
    """The tracker's last word."""

    last: Tracked  # the final camera, a correction for every keyframe, and keyframes not yet handed on
    placements: dict[int, Placement]  # every posed frame, by index
    sparse_depths: dict[int, tuple[Floats, Floats]]  # every keyframe's final pixels and depths
