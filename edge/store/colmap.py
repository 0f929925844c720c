"""Writes keyframes as a COLMAP model, for other tools to start from.

The three classic binary files are written here: every trainer reads them, a full disk raises an error, and no solver
has to be loaded.
"""

import struct
from collections.abc import Iterable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from ...capture.arrays import Floats, Picture
from ...capture.camera import Camera
from ...capture.geometry import invert, transform
from ...capture.keyframe import Keyframe
from ...capture.saved_map import SparseTracks
from .pictures import picture_name

_PINHOLE, _SIMPLE_RADIAL = 1, 2
_MAX_OBSERVATIONS = 200_000
_MAX_ERROR = 2 / 640  # over the long side

Table: TypeAlias = NDArray[np.void]
_OBSERVATION = np.dtype(
    [("image", "<i4"), ("point", "<i8"), ("pixel", "<f8", 2), ("error", "<f8"), ("colour", "u1", 3)]
)
_POINT_2D = np.dtype([("pixel", "<f8", 2), ("point", "<i8")])
_POINT_3D = np.dtype([("id", "<u8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("seen", "<u8")])


def camera_ids(keyframes: Sequence[Keyframe]) -> dict[Camera, int]:
    """The table of cameras. Ids count from 1, in the order of first use."""
    return {camera: number for number, camera in enumerate(dict.fromkeys(each.camera for each in keyframes), 1)}


def write_model(
    keyframes: Sequence[Keyframe],
    pictures: Iterable[Picture],
    tracks: SparseTracks,
    folder: Path,
    pinhole: bool = False,
) -> None:
    """Image ids count from 1, in the keyframes' order, and a point's id is its landmark's plus 1.

    `pinhole` is for cameras without distortion, and names the one model that every trainer takes.
    """
    every = 1 + sum(len(tracks.seen_by(each.frame.index)[0]) for each in keyframes) // _MAX_OBSERVATIONS
    pairs = enumerate(zip(keyframes, pictures, strict=True))
    observations = np.concatenate([_observations(row, *pair, tracks, every) for row, pair in pairs])
    # A point that is seen only once would stop COLMAP's bundle adjuster.
    observations = observations[np.bincount(observations["point"])[observations["point"]] > 1]
    folder.mkdir(parents=True)
    (folder / "cameras.bin").write_bytes(_cameras(camera_ids(keyframes), pinhole))
    (folder / "images.bin").write_bytes(_images(keyframes, observations))
    (folder / "points3D.bin").write_bytes(_points(observations, tracks.positions))


def _observations(row: int, keyframe: Keyframe, picture: Picture, tracks: SparseTracks, every: int) -> Table:
    """Those that agree with the keyframe's pose. A large map is thinned by whole tracks."""
    ids, shares = tracks.seen_by(keyframe.frame.index)
    camera, local = keyframe.camera, transform(invert(keyframe.world_from_camera), tracks.positions[ids])
    observations = np.zeros(len(ids), _OBSERVATION)
    observations["image"], observations["point"], observations["pixel"] = row, ids + 1, shares * 2 * camera.centre
    observations["error"] = np.linalg.norm(camera.project(local) - observations["pixel"], axis=1)
    x, y = np.clip(observations["pixel"], 0, 2 * camera.centre - 1).astype(int).T
    observations["colour"] = picture[y, x]
    agrees = (observations["error"] <= _MAX_ERROR * max(camera.width, camera.height)) & (local[:, 2] > 0)
    kept: Table = observations[agrees & (ids % every == 0)]
    return kept


def _cameras(ids: dict[Camera, int], pinhole: bool) -> bytes:
    parts, model = [struct.pack("<Q", len(ids))], _PINHOLE if pinhole else _SIMPLE_RADIAL
    for camera, number in ids.items():
        lens = (camera.focal, *camera.centre)
        lens = (camera.focal, *lens) if pinhole else (*lens, camera.radial)
        parts.append(struct.pack("<IiQQ4d", number, model, camera.width, camera.height, *lens))
    return b"".join(parts)


def _by_image(observations: Table, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.searchsorted(observations["image"], np.arange(count + 1)))]


def _images(keyframes: Sequence[Keyframe], observations: Table) -> bytes:
    seen = np.zeros(len(observations), _POINT_2D)
    seen["pixel"], seen["point"] = observations["pixel"], observations["point"]
    parts = [struct.pack("<Q", len(keyframes))]
    cameras = camera_ids(keyframes)
    for image_id, (keyframe, rows) in enumerate(
        zip(keyframes, _by_image(observations, len(keyframes)), strict=True), 1
    ):
        camera_from_world = invert(keyframe.world_from_camera)
        rotation = Rotation.from_matrix(camera_from_world[:3, :3]).as_quat(scalar_first=True)
        parts.append(struct.pack("<I7dI", image_id, *rotation, *camera_from_world[:3, 3], cameras[keyframe.camera]))
        parts.append(picture_name(keyframe.frame.index).encode() + b"\0")
        parts.append(struct.pack("<Q", rows.stop - rows.start) + seen[rows].tobytes())
    return b"".join(parts)


def _points(observations: Table, positions: Floats) -> bytes:
    points, errors = observations["point"], observations["error"]
    ids, firsts, lengths = np.unique(points, return_index=True, return_counts=True)
    heads = np.zeros(len(ids), _POINT_3D)
    heads["id"], heads["seen"] = ids, lengths
    heads["position"], heads["colour"] = positions[ids - 1], observations["colour"][firsts]
    heads["error"] = np.bincount(points, errors)[ids] / lengths
    images = observations["image"]
    place_in_image = np.arange(len(images)) - np.searchsorted(images, images)
    tracks = np.column_stack([images + 1, place_in_image]).astype("<u4")[np.argsort(points, kind="stable")]
    # Each head is followed by its track.
    sizes = np.column_stack([np.full(len(ids), _POINT_3D.itemsize), lengths * 2 * tracks.itemsize])
    in_head = np.repeat(np.tile([True, False], len(ids)), sizes.ravel())
    body = np.zeros(len(in_head), np.uint8)
    body[in_head], body[~in_head] = heads.view(np.uint8), tracks.ravel().view(np.uint8)
    return struct.pack("<Q", len(ids)) + body.tobytes()
