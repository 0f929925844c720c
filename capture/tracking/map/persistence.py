"""Turns the atlas into a saved map, and back."""

import io
from collections.abc import Container, Mapping, Sequence
from dataclasses import astuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ...arrays import Picture
from ...camera import Camera
from ...saved_map import OBSERVATION, TABLES, SavedMap, Table, by_owner
from ..frontend.tracking_frame import TrackingFrame
from ..optimiser.bundle import FocalPrior
from ..settings import TrackerSettings
from .atlas import Atlas, MapKeyframe
from .posed_frame import PosedFrame

_QUALITY = 95
_ENOUGH = 300  # observations


def saved(
    atlas: Atlas, posed_frames: Mapping[int, PosedFrame], segments: Sequence[int], views: Container[int]
) -> SavedMap:
    """These segments of the atlas, numbered in this order.

    The fitter's views keep all their observations, and other frames enough to be posed again.
    """
    keyframes = [keyframe for segment in segments for keyframe in atlas.segments[segment]]
    rows = np.full(len(atlas.keyframes), -1)
    rows[[keyframe.number for keyframe in keyframes]] = np.arange(len(keyframes))
    kept = np.unique(np.concatenate([keyframe.ids for keyframe in keyframes]))
    kept = kept[rows[atlas.landmarks["host"][kept]] >= 0]
    landmarks = atlas.landmarks[kept]
    landmarks["host"] = rows[landmarks["host"]]
    renumbered = np.full(len(atlas.landmarks), -1)
    renumbered[kept] = np.arange(len(kept))

    def observed(by: MapKeyframe | PosedFrame) -> Table:
        table = np.zeros(len(by.ids), OBSERVATION)
        table["landmark"], table["pixel"] = renumbered[by.ids], by.pixels
        return table[table["landmark"] >= 0]

    posed = {index: its for index, its in sorted(posed_frames.items()) if its.keyframe.segment in segments}
    by_keyframes = list(map(observed, keyframes))
    by_frames = [observed(its)[:: 1 if index in views else 1 + len(its.ids) // _ENOUGH] for index, its in posed.items()]
    pictures = [_encoded(keyframe.frame) for keyframe in keyframes]
    keyframe_rows = [
        (
            *(frame.index, frame.clip, 0, segments.index(keyframe.segment), len(seen), *map(len, encoded)),
            *(frame.seconds, frame.brightness, frame.contrast, frame.sharpness),
            *(atlas.inverse_depths[keyframe.number], atlas.pose(keyframe)),
        )
        for keyframe, seen, encoded in zip(keyframes, by_keyframes, pictures, strict=True)
        for frame in [keyframe.frame]
    ]
    frame_rows = [
        (index, 0, rows[its.keyframe.number], len(seen), its.pose(atlas))
        for (index, its), seen in zip(posed.items(), by_frames, strict=True)
    ]
    return SavedMap(
        np.array([(*astuple(atlas.camera), *astuple(atlas.focal_prior))], TABLES["cameras"]),
        np.array(keyframe_rows, TABLES["keyframes"]),
        np.array(frame_rows, TABLES["frames"]),
        landmarks,
        np.concatenate(by_keyframes),
        np.concatenate(by_frames),
        np.frombuffer(b"".join(part for pair in pictures for part in pair), np.uint8),
    )


def restored(saved_map: SavedMap, settings: TrackerSettings) -> tuple[Atlas, dict[int, PosedFrame]]:
    atlas = Atlas(saved_map.camera(0), FocalPrior(*saved_map.cameras[0].item()[4:]), settings)
    sizes = np.column_stack([saved_map.keyframes["gray_bytes"], saved_map.keyframes["blank_bytes"]]).ravel()
    pictures = iter(np.split(saved_map.pictures, np.cumsum(sizes)))
    for row in saved_map.keyframes:
        camera = saved_map.camera(row["camera"])
        gray, blank = _decoded(next(pictures), camera), next(pictures)
        frame = TrackingFrame(
            index=int(row["frame"]),
            clip=int(row["clip"]),
            gray=gray,
            blank=_decoded(blank, camera) > 0 if len(blank) else None,
            **{name: row[name].item() for name in ("seconds", "brightness", "contrast", "sharpness")},
        )
        atlas.segments.setdefault(int(row["segment"]), [])
        atlas.add_keyframe(frame, int(row["segment"]), row["pose"], row["inverse_depth"])
    by_keyframes = by_owner(saved_map.keyframe_observations, saved_map.keyframes)
    atlas.restore_landmarks(saved_map.landmarks, ((seen["landmark"], seen["pixel"]) for seen in by_keyframes))
    return atlas, {
        int(row["frame"]): PosedFrame.of(
            atlas, atlas.keyframes[row["keyframe"]], row["pose"], seen["landmark"], seen["pixel"]
        )
        for row, seen in zip(saved_map.frames, by_owner(saved_map.frame_observations, saved_map.frames), strict=True)
    }


def _encoded(frame: TrackingFrame) -> tuple[bytes, bytes]:
    gray, blank = io.BytesIO(), io.BytesIO()
    Image.fromarray(frame.gray).save(gray, "JPEG", quality=_QUALITY)
    if frame.blank is not None:
        Image.fromarray(frame.blank).save(blank, "PNG")
    return gray.getvalue(), blank.getvalue()


def _decoded(data: NDArray[np.uint8], camera: Camera) -> Picture:
    with Image.open(io.BytesIO(data.tobytes()), formats=["JPEG", "PNG"]) as image:
        if image.size != (camera.width, camera.height):
            raise ValueError("a keyframe's picture is not the size of its camera")
        return np.array(image.convert("L"))
