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

from ...capture.arrays import Floats, Ints, Picture
from ...capture.camera import Camera
from ...capture.geometry import invert, transform
from ...capture.keyframe import Keyframe
from .pictures import picture_name

_SIMPLE_RADIAL = 2
_CAMERA_ID = 1
_MAX_OBSERVATIONS = 200_000
_MERGE_PIXELS = 4.0  # sparse points within a cube this many pixels across, at the usual depth, may be one point
_MAX_ERROR_PIXELS = 2.0

Table: TypeAlias = NDArray[np.void]
_OBSERVATION = np.dtype([("image", "<i4"), ("pixel", "<f8", 2), ("position", "<f8", 3), ("colour", "u1", 3)])
_POINT_2D = np.dtype([("pixel", "<f8", 2), ("point", "<i8")])
_POINT_3D = np.dtype([("id", "<u8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("seen", "<u8")])


def write_model(keyframes: Sequence[Keyframe], pictures: Iterable[Picture], folder: Path) -> None:
    """Image ids count from 1, in the keyframes' order. The last keyframe's camera stands for all."""
    camera = keyframes[-1].camera
    share = max(1, _MAX_OBSERVATIONS // len(keyframes))
    observations = np.concatenate(
        [_observations(row, *pair, share) for row, pair in enumerate(zip(keyframes, pictures, strict=True))]
    )
    points, errors, kept = _merge(observations, keyframes, camera)
    folder.mkdir(parents=True)
    header = struct.pack("<QIiQQ", 1, _CAMERA_ID, _SIMPLE_RADIAL, camera.width, camera.height)
    (folder / "cameras.bin").write_bytes(header + struct.pack("<4d", camera.focal, *camera.centre, camera.radial))
    (folder / "images.bin").write_bytes(_images(keyframes, observations[kept], points[kept]))
    (folder / "points3D.bin").write_bytes(_points(observations[kept], points[kept], errors[kept]))


def _observations(row: int, keyframe: Keyframe, picture: Picture, most: int) -> Table:
    usable = np.flatnonzero(keyframe.sparse_depths > 0)
    chosen = usable[np.linspace(0, len(usable) - 1, min(most, len(usable))).astype(int)]
    observations = np.zeros(len(chosen), _OBSERVATION)
    observations["image"] = row
    observations["pixel"] = keyframe.sparse_pixels[chosen]
    observations["position"] = keyframe.sparse_points[chosen]
    x, y = np.clip(observations["pixel"], 0, [picture.shape[1] - 1, picture.shape[0] - 1]).astype(int).T
    observations["colour"] = picture[y, x]
    return observations


def _merge(observations: Table, keyframes: Sequence[Keyframe], camera: Camera) -> tuple[Ints, Floats, Ints]:
    """Keyframes hold sparse depths without landmark ids, so those that coincide are joined into tracks again.

    Returns each observation's point id and reprojection error, and the rows worth keeping, in order of image.
    A point stands where its first observation put it. One that is seen only once would stop COLMAP's bundle adjuster.
    """
    if not len(observations):
        return np.zeros(0, int), np.zeros(0), np.zeros(0, int)
    depths = np.concatenate([keyframe.sparse_depths for keyframe in keyframes])
    cell = _MERGE_PIXELS * np.median(depths[depths > 0]) / camera.focal
    cells = np.floor(observations["position"] / cell)
    _, firsts, points = np.unique(cells.view("V24").ravel(), return_index=True, return_inverse=True)
    errors = np.zeros(len(observations))
    for keyframe, rows in zip(keyframes, _by_image(observations, len(keyframes)), strict=True):
        local = transform(invert(keyframe.world_from_camera), observations["position"][firsts[points[rows]]])
        errors[rows] = np.linalg.norm(camera.project(local) - observations["pixel"][rows], axis=1)
    agrees = errors <= _MAX_ERROR_PIXELS
    agrees[firsts] = True
    agreeing = np.flatnonzero(agrees)
    _, once = np.unique(points[agreeing] * len(keyframes) + observations["image"][agreeing], return_index=True)
    kept = np.sort(agreeing[once])
    return points + 1, errors, kept[np.bincount(points[kept])[points[kept]] > 1]


def _by_image(observations: Table, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(np.searchsorted(observations["image"], np.arange(count + 1)))]


def _images(keyframes: Sequence[Keyframe], observations: Table, points: Ints) -> bytes:
    seen = np.zeros(len(observations), _POINT_2D)
    seen["pixel"], seen["point"] = observations["pixel"], points
    parts = [struct.pack("<Q", len(keyframes))]
    for image_id, (keyframe, rows) in enumerate(
        zip(keyframes, _by_image(observations, len(keyframes)), strict=True), 1
    ):
        camera_from_world = invert(keyframe.world_from_camera)
        rotation = Rotation.from_matrix(camera_from_world[:3, :3]).as_quat(scalar_first=True)
        parts.append(struct.pack("<I7dI", image_id, *rotation, *camera_from_world[:3, 3], _CAMERA_ID))
        parts.append(picture_name(keyframe.frame.index).encode() + b"\0")
        parts.append(struct.pack("<Q", rows.stop - rows.start) + seen[rows].tobytes())
    return b"".join(parts)


def _points(observations: Table, points: Ints, errors: Floats) -> bytes:
    ids, firsts, lengths = np.unique(points, return_index=True, return_counts=True)
    heads = np.zeros(len(ids), _POINT_3D)
    heads["id"], heads["seen"] = ids, lengths
    heads["position"], heads["colour"] = observations["position"][firsts], observations["colour"][firsts]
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
