"""Makes a map for keyframes that are posed already, by finding each one's sparse depths in its neighbours."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ...arrays import Floats, Pose
from ...keyframe import Keyframe
from ...saved_map import SavedMap
from ..frontend.tracking_frame import FINE_STEP, TrackingFrame, tracking_size
from ..frontend.tracks import Tracks
from ..optimiser.bundle import FocalPrior
from ..optimiser.pnp import INLIER_PIXELS
from ..settings import TrackerSettings
from .atlas import Atlas, MapKeyframe, motion_between
from .persistence import saved
from .posed_frame import PosedFrame
from .projection_search import estimate_normals, search_by_projection

_SOURCES = 6  # keyframes whose landmarks are looked for in the next
_DEPTH_SIGMA = 0.05  # of a sparse depth, as a share


def adopted_map(segments: Sequence[tuple[Iterable[Keyframe], Mapping[int, Pose]]]) -> SavedMap:
    """Each segment is its keyframes, with their pictures, and every frame's pose. No pose changes."""
    atlas: Atlas | None = None
    posed_frames = {}
    for segment, (keyframes, poses) in enumerate(segments):
        for keyframe in keyframes:
            if atlas is None:
                camera = keyframe.camera.resized(*tracking_size(keyframe.camera.width, keyframe.camera.height))
                atlas = Atlas(camera, FocalPrior.of(camera.focal, measured=True), TrackerSettings())
            posed_frames[keyframe.frame.index] = _adopt(atlas, segment, keyframe)
        assert atlas
        references = atlas.segments[segment]
        indices = np.array([reference.frame.index for reference in references])
        for index in poses.keys() - posed_frames.keys():
            reference = references[np.abs(indices - index).argmin()]
            posed_frames[index] = PosedFrame.of(atlas, reference, poses[index], np.empty(0, int), np.empty((0, 2)))
    assert atlas
    return saved(atlas, posed_frames, range(len(segments)), views=posed_frames)


def _adopt(atlas: Atlas, segment: int, keyframe: Keyframe) -> PosedFrame:
    pose, earlier = keyframe.world_from_camera, atlas.segments.setdefault(segment, [])
    frame = TrackingFrame.of(keyframe.frame, (atlas.camera.width, atlas.camera.height))
    typical = 1 / float(np.median(keyframe.sparse_depths)) if len(keyframe.sparse_depths) else 1.0
    sources = sorted(earlier, key=lambda other: motion_between(atlas.pose(other), pose, typical))[:_SOURCES]
    found = _found(atlas, sources, frame, pose)
    if sources and motion_between(atlas.pose(sources[0]), pose, typical) < atlas.settings.keyframes.revisit_motion:
        return PosedFrame.of(atlas, sources[0], pose, found.ids, found.pixels)
    host = atlas.add_keyframe(frame, segment, pose, typical)
    atlas.observe(host, found.ids, found.pixels)
    pixels = keyframe.sparse_pixels * (atlas.camera.centre / keyframe.camera.centre)
    inside = (np.abs(pixels - atlas.camera.centre) < atlas.camera.centre).all(axis=1) & (keyframe.sparse_depths > 0)
    vacant = inside & ~np.isin(frame.cells(pixels), frame.cells(found.pixels))
    _add_known(atlas, host, pixels[vacant], 1 / keyframe.sparse_depths[vacant])
    estimate_normals(atlas, host)
    return PosedFrame.of(atlas, host, pose, host.ids, host.pixels)


def _found(atlas: Atlas, sources: list[MapKeyframe], frame: TrackingFrame, pose: Pose) -> Tracks:
    if not sources:
        return Tracks.cut(atlas, frame, np.empty(0, np.int64), np.empty((0, 2)))
    found = search_by_projection(atlas, sources, frame, pose, np.empty(0, np.int64))
    expected = atlas.points(found.ids).project(pose, atlas.camera)[0]
    return found[np.linalg.norm(expected - found.pixels, axis=1) < INLIER_PIXELS]


def _add_known(atlas: Atlas, host: MapKeyframe, pixels: Floats, inverse_depths: Floats) -> None:
    ids = atlas.add_landmarks(host, pixels, np.full(len(pixels), FINE_STEP))
    atlas.landmarks["point"][ids, 2] = inverse_depths
    atlas.landmarks["variance"][ids] = (_DEPTH_SIGMA * inverse_depths) ** 2
    atlas.landmarks["observations"][ids] += 1  # for the views that gave it its depth
