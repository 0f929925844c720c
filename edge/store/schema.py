"""Keyframes and poses as JSON, for the journal and poses.json. Reading checks every value."""

import io
from dataclasses import astuple
from typing import Annotated, Self

import numpy as np
from PIL import Image
from pydantic import AfterValidator, ConfigDict, Field, PositiveFloat, model_validator

from ...capture.arrays import Floats, Mask, Picture, Pose
from ...capture.camera import Camera
from ...capture.frame import Frame
from ...capture.geometry import make_pose
from ...capture.keyframe import Keyframe
from . import pictures
from .record import Stored
from .scan import Segment, Span

_MAX_SIDE, _MAX_INDEX = 16384, 2**31 - 1
_MAX_DISTANCE = 1e15  # its square still fits in a float32
_RIGID_TOLERANCE = 1e-2


def pose_to_row(pose: Pose) -> list[float]:
    return [float(value) for value in pose[:3].ravel()]


def pose_from_row(row: list[float]) -> Pose:
    matrix = np.reshape(row, (3, 4))
    return make_pose(matrix[:, :3], matrix[:, 3])


def _rigid(row: list[float]) -> list[float]:
    rotation = np.reshape(row, (3, 4))[:, :3]
    if np.abs(rotation @ rotation.T - np.eye(3)).max() > _RIGID_TOLERANCE or np.linalg.det(rotation) < 0:
        raise ValueError("not a rigid pose")
    return row


def _usable(camera: Camera) -> Camera:
    sides_fit = 0 < camera.width <= _MAX_SIDE and 0 < camera.height <= _MAX_SIDE
    if not (sides_fit and 1 <= camera.focal < _MAX_DISTANCE and abs(camera.radial) < _MAX_DISTANCE):
        raise ValueError("not a camera")
    return Camera(int(camera.width), int(camera.height), float(camera.focal), float(camera.radial))  # not NumPy's


def _in_range(span: Span) -> Span:
    if not all(0 <= value < _MAX_INDEX / 2 for value in astuple(span) if isinstance(value, int)):
        raise ValueError("a count is out of range")
    return span


StoredSpan = Annotated[Span, AfterValidator(_in_range)]
Index = Annotated[int, Field(ge=0, lt=_MAX_INDEX)]
_Side = Annotated[int, Field(gt=0, le=_MAX_SIDE)]
_Bounded = Annotated[float, Field(gt=-_MAX_DISTANCE, lt=_MAX_DISTANCE)]
PoseRow = Annotated[list[_Bounded], Field(min_length=12, max_length=12), AfterValidator(_rigid)]  # [R | t], by rows
StoredCamera = Annotated[Camera, AfterValidator(_usable)]


class _Packed(Stored):
    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")


class StoredSparseDepths(_Packed):
    values: bytes  # little-endian float32 (N, 3): pixel x, pixel y, depth

    @classmethod
    def of(cls, pixels: Floats, depths: Floats) -> Self:
        rows = np.column_stack([pixels, depths]).astype("<f4")
        return cls(values=rows[(np.abs(rows) < _MAX_DISTANCE).all(axis=1)].tobytes())

    def restored(self) -> tuple[Floats, Floats]:
        rows = np.frombuffer(self.values, "<f4").reshape(-1, 3).astype(np.float64)
        return rows[:, :2], rows[:, 2]

    @model_validator(mode="after")
    def _is_finite(self) -> Self:
        with np.errstate(invalid="ignore"):
            if not all((np.abs(part) < _MAX_DISTANCE).all() for part in self.restored()):
                raise ValueError("not finite")
        return self


class StoredMask(_Packed):
    shape: tuple[_Side, _Side]
    bits: bytes

    @classmethod
    def of(cls, mask: Mask) -> Self:
        return cls(shape=mask.shape, bits=np.packbits(mask).tobytes())

    def restored(self) -> Mask:
        count = self.shape[0] * self.shape[1]
        return np.unpackbits(np.frombuffer(self.bits, np.uint8), count=count).reshape(self.shape).astype(bool)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if len(self.bits) != (self.shape[0] * self.shape[1] + 7) // 8:
            raise ValueError("the wrong length")
        return self


class StoredMatte(_Packed):
    png: bytes

    @classmethod
    def of(cls, matte: Picture) -> Self:
        Image.fromarray(matte).save(file := io.BytesIO(), "PNG")
        return cls(png=file.getvalue())

    def restored(self) -> Picture:
        with Image.open(io.BytesIO(self.png), formats=["PNG"]) as image:
            if image.mode != "L" or max(image.size) > _MAX_SIDE:
                raise ValueError("a matte is not a grey picture")
            return np.array(image)


class StoredKeyframe(Stored):
    index: Index
    clip: Index = 0
    seconds: float
    segment: int
    camera: StoredCamera
    pose: PoseRow
    up: Annotated[list[_Bounded], Field(min_length=3, max_length=3)] | None
    focal_hint: PositiveFloat | None
    turns: Annotated[int, Field(ge=0, lt=4)]
    blank: StoredMask | None
    anchors: StoredSparseDepths  # the stored format's word
    moving: StoredMask | None
    matte: StoredMatte | None = None
    exposure: Annotated[list[_Bounded], Field(min_length=6, max_length=6)] | None = None

    @classmethod
    def of(cls, keyframe: Keyframe) -> Self:
        frame = keyframe.frame
        return cls(
            index=frame.index,
            clip=frame.clip,
            seconds=frame.seconds,
            segment=keyframe.segment,
            camera=keyframe.camera,
            pose=pose_to_row(keyframe.world_from_camera),
            up=None if frame.up is None else frame.up.tolist(),
            focal_hint=frame.focal_hint,
            turns=frame.turns,
            blank=None if frame.blank is None else StoredMask.of(frame.blank),
            anchors=StoredSparseDepths.of(keyframe.sparse_pixels, keyframe.sparse_depths),
            moving=None if keyframe.moving is None else StoredMask.of(keyframe.moving),
            matte=None if frame.matte is None else StoredMatte.of(frame.matte),
            exposure=None if keyframe.exposure is None else keyframe.exposure.ravel().tolist(),
        )

    def restored(self) -> Keyframe:
        """The keyframe, with its picture unread."""
        frame = Frame(
            self.index,
            self.seconds,
            pictures.unread(self.camera),
            up=None if self.up is None else np.array(self.up),
            focal_hint=self.focal_hint,
            blank=None if self.blank is None else self.blank.restored(),
            turns=self.turns,
            matte=None if self.matte is None else self.matte.restored(),
            clip=self.clip,
        )
        return Keyframe(
            frame,
            self.segment,
            self.camera,
            pose_from_row(self.pose),
            *self.anchors.restored(),
            moving=None if self.moving is None else self.moving.restored(),
            exposure=None if self.exposure is None else np.reshape(self.exposure, (2, 3)),
        )


class StoredSegment(Stored):
    keyframes: Annotated[list[StoredKeyframe], Field(min_length=1)]
    trajectory: dict[Index, tuple[float, PoseRow]]
    fitted: bool  # whether it has a scene.ply

    @classmethod
    def of(cls, segment: Segment) -> Self:
        return cls(
            keyframes=[StoredKeyframe.of(keyframe) for keyframe in segment.keyframes],
            trajectory={index: (seconds, pose_to_row(pose)) for index, (seconds, pose) in segment.trajectory.items()},
            fitted=segment.gaussians is not None,
        )

    def restored(self) -> Segment:
        """The segment, without its Gaussians."""
        trajectory = {index: (seconds, pose_from_row(row)) for index, (seconds, row) in self.trajectory.items()}
        return Segment([keyframe.restored() for keyframe in self.keyframes], trajectory)


class StoredPoses(Stored):
    segments: Annotated[list[StoredSegment], Field(min_length=1)]
    clips: dict[Index, StoredSpan] = Field(default_factory=dict)


class StoredPlacement(Stored):
    segment: int
    pose: PoseRow
    depth_scale: Annotated[float, Field(gt=0, lt=_MAX_DISTANCE)] = 1.0


class Entry(Stored):
    """A line of the journal. Its parts apply in this order."""

    clip: tuple[Index, StoredSpan] | None = None  # that begins here
    frame: tuple[Index, float] | None = None  # the index and seconds of the frame just seen; none on the last line
    camera: StoredCamera
    corrections: dict[Index, StoredPlacement] = Field(default_factory=dict)
    keyframes: list[StoredKeyframe] = Field(default_factory=list)
    anchors: dict[Index, StoredSparseDepths] = Field(default_factory=dict)
    placements: dict[Index, StoredPlacement] = Field(default_factory=dict)
