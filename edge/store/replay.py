"""Reads a journal back into the scan that it describes."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from ...capture.arrays import Pose
from ...capture.camera import Camera
from ...capture.geometry import Similarity
from ...capture.keyframe import Correction, Keyframe
from . import pictures
from .damage import reading
from .journal import JOURNAL
from .scan import Scan, Segment, Span
from .schema import Entry, pose_from_row

_MAX_SCALE = 1e12


@dataclass(frozen=True)
class _Tether:
    """Ties a frame to a keyframe, as that keyframe stood when the frame was posed."""

    world_from_camera: Pose
    keyframe: int
    world_from_keyframe: Pose
    keyframe_scale: float


class _Replay:
    def __init__(self) -> None:
        self.spans: dict[int, Span] = {}
        self.is_adjusted = False
        self._clip = 0
        self._camera: Camera | None = None
        self._keyframes: dict[int, Keyframe] = {}
        self._scales: dict[int, float] = {}  # each keyframe's depth scales, multiplied up
        self._newest: dict[int, int] = {}  # each segment's newest keyframe
        self._seconds: dict[int, float] = {}
        self._tethers: dict[int, _Tether] = {}

    def apply(self, entry: Entry) -> None:
        self._camera = entry.camera
        self.is_adjusted = entry.frame is None
        if entry.clip:
            self._clip, self.spans[entry.clip[0]] = entry.clip
        if entry.frame:
            self.spans[self._clip] = self.spans.get(self._clip, Span()).with_frame(*entry.frame)
            self._seconds[entry.frame[0]] = entry.frame[1]
        for index, stored in entry.corrections.items():
            if index in self._keyframes:
                correction = Correction(stored.segment, pose_from_row(stored.pose), stored.depth_scale)
                self._keep(self._keyframes[index].corrected(correction, entry.camera))
                self._scales[index] *= stored.depth_scale
                if not 1 / _MAX_SCALE < self._scales[index] < _MAX_SCALE:
                    raise ValueError("a keyframe's scale is out of range")
        for keyframe in entry.keyframes:
            self._keep(keyframe.restored())
            self._scales[keyframe.index] = 1.0
        for index, sparse in entry.anchors.items():
            if index in self._keyframes:
                pixels, depths = sparse.restored()
                self._keep(replace(self._keyframes[index], sparse_pixels=pixels, sparse_depths=depths))
        for index, stored in entry.placements.items():
            if index in self._seconds and (newest := self._newest.get(stored.segment)) is not None:
                pose = self._keyframes[newest].world_from_camera
                self._tethers[index] = _Tether(pose_from_row(stored.pose), newest, pose, self._scales[newest])

    def _keep(self, keyframe: Keyframe) -> None:
        index = keyframe.frame.index
        self._keyframes[index] = keyframe
        self._newest[keyframe.segment] = max(index, self._newest.get(keyframe.segment, index))

    def segments(self) -> list[Segment]:
        segments: dict[int, Segment] = defaultdict(lambda: Segment([], {}))
        for index, tether in self._tethers.items():
            keyframe = self._keyframes[tether.keyframe]
            growth = self._scales[tether.keyframe] / tether.keyframe_scale
            moved = Similarity.carrying(tether.world_from_keyframe, keyframe.world_from_camera, growth)
            if index not in self._keyframes:
                segments[keyframe.segment].trajectory[index] = (
                    self._seconds[index],
                    moved.pose(tether.world_from_camera),
                )
        for index, keyframe in sorted(self._keyframes.items()):
            segments[keyframe.segment].keyframes.append(replace(keyframe, camera=self._camera or keyframe.camera))
            segments[keyframe.segment].trajectory[index] = keyframe.frame.seconds, keyframe.world_from_camera
        return [replace(segment, trajectory=dict(sorted(segment.trajectory.items()))) for segment in segments.values()]


def replay(folder: Path) -> Scan:
    """The journalled scan with every correction applied, its pictures unread, and no Gaussians."""
    state = _Replay()
    with reading(folder / JOURNAL), (folder / JOURNAL).open("rb") as lines:
        for line in lines:
            if line.endswith(b"\n"):  # the process may have died in the middle of the last one
                state.apply(Entry.model_validate_json(line))

    def has_picture(keyframe: Keyframe) -> bool:
        return pictures.is_whole(folder / pictures.IMAGES / pictures.picture_name(keyframe.frame.index))

    segments = [replace(found, keyframes=list(filter(has_picture, found.keyframes))) for found in state.segments()]
    segments = sorted((found for found in segments if found.keyframes), key=lambda found: -len(found.trajectory))
    return Scan(segments, state.spans if segments else {}, rough_poses=not state.is_adjusted)
