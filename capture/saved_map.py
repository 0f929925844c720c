"""The tracker's map as plain tables, from which it can go on. Imports no solver, so that a server can read one."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Ints
from .camera import Camera

Table: TypeAlias = NDArray[np.void]
_MAX_SIDE = 4096
_SURE = 4.0  # an inverse depth of this many standard deviations gives a position
_POSE = "<f8", (4, 4)
LANDMARK = np.dtype(
    [
        ("host", np.int64),  # the number of the keyframe that first saw it, and with which it moves
        ("point", np.float64, 3),  # normalised x and y, and inverse depth, there
        ("variance", np.float64),  # of the inverse depth
        ("normal", np.float64, 3),  # of the surface round it, in the same axes
        ("sample_step", np.float64),  # pixels between its patch's samples
        ("observations", np.int64),
    ]
)
OBSERVATION = np.dtype([("landmark", "<i4"), ("pixel", "<f4", 2)])
TABLES = {
    "cameras": np.dtype(
        [("width", "<i4"), ("height", "<i4")]
        + [(name, "<f8") for name in ("focal", "radial", "prior_focal", "prior_weight")]
    ),
    "keyframes": np.dtype(
        [(name, "<i4") for name in ("frame", "clip", "camera", "segment", "observations", "gray_bytes", "blank_bytes")]
        + [(name, "<f8") for name in ("seconds", "brightness", "contrast", "sharpness", "inverse_depth")]
        + [("pose", *_POSE)]
    ),
    "frames": np.dtype(
        [(name, "<i4") for name in ("frame", "camera", "keyframe", "observations")] + [("pose", *_POSE)]
    ),
    "landmarks": LANDMARK,
    "keyframe_observations": OBSERVATION,
    "frame_observations": OBSERVATION,
    "pictures": np.dtype(np.uint8),
}


@dataclass(frozen=True)
class SparseTracks:
    """Landmarks, and where some frames observed them."""

    positions: Floats  # (N, 3) in the world, by id; not finite where the depth is unknown
    observations: Mapping[int, tuple[Ints, Floats]]  # by frame index: ids, and pixels over the picture's size

    def seen_by(self, index: int) -> tuple[Ints, Floats]:
        return self.observations.get(index, (np.empty(0, np.int64), np.empty((0, 2))))


@dataclass(frozen=True)
class SavedMap:
    """docs/scan-format.md describes the tables. Making one checks them, and raises ValueError."""

    cameras: Table
    keyframes: Table
    frames: Table
    landmarks: Table
    keyframe_observations: Table
    frame_observations: Table
    pictures: NDArray[np.uint8]

    def __post_init__(self) -> None:
        for name, table in self.tables().items():
            if table.dtype != TABLES[name] or table.ndim != 1:
                raise ValueError(f"its {name} have other columns")
            if not all(np.isfinite(table[column]).all() for column in table.dtype.names or ()):
                raise ValueError(f"its {name} are not finite")
        keyframes, frames, cameras = self.keyframes, self.frames, self.cameras
        bounded = [  # The kernels do not check their indices.
            (np.r_[keyframes["camera"], frames["camera"], 0], len(cameras)),
            (np.r_[cameras["width"], cameras["height"]] - 1, _MAX_SIDE),
            (np.r_[frames["keyframe"], self.landmarks["host"], 0], len(keyframes)),
            (np.r_[self.keyframe_observations["landmark"], self.frame_observations["landmark"]], len(self.landmarks)),
        ]
        summed = [
            (keyframes["observations"], self.keyframe_observations),
            (frames["observations"], self.frame_observations),
            (np.r_[keyframes["gray_bytes"], keyframes["blank_bytes"]], self.pictures),
        ]
        if any(((rows < 0) | (rows >= count)).any() for rows, count in bounded) or any(
            (counts < 0).any() or counts.sum() != len(table) for counts, table in summed
        ):
            raise ValueError("its tables do not fit one another")

    def tables(self) -> dict[str, NDArray[Any]]:
        return {table.name: getattr(self, table.name) for table in fields(self)}

    def tracks(self) -> SparseTracks:
        landmarks = self.landmarks
        hosts, points = self.keyframes["pose"][landmarks["host"]], landmarks["point"]
        known = (landmarks["observations"] >= 2) & (points[:, 2] > _SURE * np.sqrt(landmarks["variance"].clip(0)))
        local = np.c_[points[:, :2], np.ones(len(points))] / np.where(known, points[:, 2], np.nan)[:, None]
        observations = {}
        # A frame that became a keyframe of the map found more landmarks there.
        for table, seen_by in ((self.frames, self.frame_observations), (self.keyframes, self.keyframe_observations)):
            for row, seen in zip(table, by_owner(seen_by, table), strict=True):
                size = self.cameras[row["camera"]].item()[:2]
                observations[int(row["frame"])] = seen["landmark"], seen["pixel"] / np.float32(size)
        return SparseTracks(np.einsum("nij,nj->ni", hosts[:, :3, :3], local) + hosts[:, :3, 3], observations)

    def camera(self, row: int) -> Camera:
        return Camera(*self.cameras[row].item()[:4])


def by_owner(observations: Table, owners: Table) -> list[Table]:
    """The observations of each keyframe or frame."""
    return np.split(observations, np.cumsum(owners["observations"]))[:-1]
