"""Chooses the fitter's keyframes by parallax and sharpness, gives them sparse depths, and reports when they move."""

from collections import defaultdict
from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ...arrays import Floats, Ints, Mask, Pose
from ...camera import Camera
from ...frame import Frame
from ...geometry import invert
from ...keyframe import Correction, Keyframe
from ..frontend.tracking_frame import TrackingFrame
from ..map.atlas import Atlas, MapKeyframe, motion_between
from ..map.posed_frame import PosedFrame
from .motion_mask import motion_mask

_THIS_VISIT = 3  # keyframes
_NOTICEABLE = 0.0005
_NOTICEABLE_SCALE = 0.01
_MAX_WAIT_SECONDS = 0.5  # for the map's next keyframe, which gives depths to the newest ground
_MAX_WAITING = 32
_MIN_SPARSE_DEPTHS = 12
_ROUGH = 0.25  # error in inverse depth for a pixel's, over the typical one, that still gives a sparse depth
_GAUGES = 24  # landmarks by which a change of scale is measured
_FARTHEST, _NEAREST = 40.0, 2.0  # times the typical depth, and times the inverse depth of the nearest landmarks


@dataclass(frozen=True)
class _Candidate:
    frame: Frame
    gray_frame: TrackingFrame
    earlier: TrackingFrame | None = None


@dataclass(frozen=True)
class _Report:
    """What the fitter was last told of a keyframe."""

    segment: int
    pose: Pose
    gauges: Ints
    inverse_depths: Floats  # the gauges'
    moving: Mask | None


class ViewSelector:
    def __init__(self, atlas: Atlas, posed_frames: dict[int, PosedFrame], size: tuple[int, int]) -> None:
        self._atlas, self._posed_frames, self._size = atlas, posed_frames, size
        self._stretch_start, self._spacing = -1, atlas.settings.keyframes.view_motion
        self._sharpest: _Candidate | None = None
        self._previous: TrackingFrame | None = None
        self._waiting: dict[int, _Candidate] = {}  # by frame index, as are the reports
        self._reports: dict[int, _Report] = {}
        self._attached: dict[int, list[int]] = defaultdict(list)  # frames handed on, by the keyframe they move with

    @property
    def camera(self) -> Camera:
        return self._atlas.camera.resized(*self._size)

    @property
    def handed_on(self) -> Container[int]:
        return self._reports.keys()

    def take_over(self, keyframes: Iterable[Keyframe]) -> None:
        """Keyframes that the fitter has already, from the scan of a saved map."""
        for keyframe in keyframes:
            ids, _, depths = self._sparse_depths(self._posed_frames[keyframe.frame.index], keyframe.moving)
            self._note(keyframe.frame.index, keyframe.world_from_camera, ids, depths, keyframe.moving)

    def consider(self, frame: Frame, gray_frame: TrackingFrame) -> None:
        """Keep the sharpest frame of each stretch of motion."""
        atlas, now, start = self._atlas, self._posed_frames[frame.index], self._posed_frames.get(self._stretch_start)
        if (
            start is None
            or start.keyframe.segment != now.keyframe.segment
            or motion_between(start.pose(atlas), now.pose(atlas), atlas.inverse_depths[now.keyframe.number])
            > self._spacing
        ):
            self.end_stretch()
            self._stretch_start = frame.index
        if not frame.held_out and (
            self._sharpest is None or gray_frame.sharpness > self._sharpest.gray_frame.sharpness
        ):
            self._sharpest = _Candidate(frame, gray_frame, self._previous)
        self._previous = gray_frame

    def end_stretch(self) -> None:
        if self._sharpest:
            self._waiting[self._sharpest.frame.index], self._sharpest = self._sharpest, None
        if len(self._waiting) > _MAX_WAITING:
            self._waiting = dict(list(self._waiting.items())[::2])

    def offer(self, frame: Frame, gray_frame: TrackingFrame) -> None:
        """A frame that was posed out of turn."""
        if not frame.held_out:
            self._waiting[frame.index] = _Candidate(frame, gray_frame)

    def keyframes(self, seconds: float) -> list[Keyframe]:
        """Those that are ready by this time."""
        ready = []
        for index, candidate in list(self._waiting.items()):
            if index not in self._posed_frames:  # Its segment was given up.
                del self._waiting[index]
                continue
            map_keyframes = self._atlas.segments.get(self._posed_frames[index].keyframe.segment)
            if map_keyframes and (
                seconds - candidate.frame.seconds > _MAX_WAIT_SECONDS or map_keyframes[-1].frame.index > index
            ):
                ready.append(self._keyframe(self._waiting.pop(index)))
        return [keyframe for keyframe in ready if keyframe]

    def corrections(self, everything: bool = False) -> dict[int, Correction]:
        atlas, corrections = self._atlas, {}
        attached = (index for number in sorted(atlas.moved) for index in self._attached.get(number, ()))
        for index in list(self._reports if everything else attached):
            told, reference = self._reports[index], self._posed_frames[index].keyframe
            pose = self._posed_frames[index].pose(atlas)
            now = self._inverse_depths(told.gauges, pose, reference.number)
            scale = float(np.median(told.inverse_depths / now)) if len(now) else 1.0
            moved = motion_between(told.pose, pose, atlas.inverse_depths[reference.number]) > _NOTICEABLE
            if everything or moved or reference.segment != told.segment or abs(scale - 1) > _NOTICEABLE_SCALE:
                corrections[index] = Correction(reference.segment, pose, scale)
                self._reports[index] = replace(
                    told, segment=reference.segment, pose=pose, inverse_depths=told.inverse_depths / scale
                )
        atlas.moved.clear()
        return corrections

    def all_sparse_depths(self) -> dict[int, tuple[Floats, Floats]]:
        return {
            index: self._sparse_depths(self._posed_frames[index], told.moving)[1:]
            for index, told in self._reports.items()
        }

    def _keyframe(self, candidate: _Candidate) -> Keyframe | None:
        atlas, index = self._atlas, candidate.frame.index
        posed = self._posed_frames[index] = self._posed_frames[index].resolved(atlas, index)
        reference, pose = posed.keyframe, posed.pose(atlas)
        if self._repeats(reference, pose):
            return None
        ids, pixels, depths = self._sparse_depths(posed, None)
        moving = self._moving(candidate, _NEAREST / float(np.quantile(depths, 0.05))) if len(ids) else None
        if moving is not None:
            ids, pixels, depths = self._sparse_depths(posed, moving)
        if len(ids) < _MIN_SPARSE_DEPTHS:
            return None
        self._note(index, pose, ids, depths, moving)
        return Keyframe(candidate.frame, reference.segment, self.camera, pose, pixels, depths, moving)

    def _note(self, index: int, pose: Pose, ids: Ints, depths: Floats, moving: Mask | None) -> None:
        reference, every = self._posed_frames[index].keyframe, 1 + len(ids) // _GAUGES
        self._reports[index] = _Report(reference.segment, pose, ids[::every].copy(), 1 / depths[::every], moving)
        self._attached[reference.number].append(index)

    def _repeats(self, reference: MapKeyframe, pose: Pose) -> bool:
        """Whether an earlier visit has already given the fitter this view."""
        atlas = self._atlas
        attached = (
            index for other in atlas.local_keyframes(reference) for index in self._attached.get(other.number, ())
        )
        earlier = set(attached) - set(islice(reversed(self._reports), _THIS_VISIT))
        inverse_depth = atlas.inverse_depths[reference.number]
        return any(
            motion_between(self._reports[index].pose, pose, inverse_depth) < self._spacing / 2 for index in earlier
        )

    def _moving(self, candidate: _Candidate, nearest: float) -> Mask | None:
        atlas, now, earlier = self._atlas, self._posed_frames[candidate.frame.index], candidate.earlier
        then = earlier and self._posed_frames.get(earlier.index)
        if not earlier or not then or then.keyframe.segment != now.keyframe.segment:
            return None
        if earlier.clip != candidate.frame.clip:  # The light, and much else, may have changed between them.
            return None
        relative = invert(now.pose(atlas)) @ then.resolved(atlas, earlier.index).pose(atlas)
        return motion_mask(atlas.camera, candidate.gray_frame.gray, earlier.gray, relative, nearest)

    def _inverse_depths(self, ids: Ints, pose: Pose, number: int) -> Floats:
        scaled, at_host = self._atlas.points(ids).seen_from(pose)
        clamped: Floats = np.maximum(
            at_host / np.maximum(scaled[:, 2], 1e-3), self._atlas.inverse_depths[number] / _FARTHEST
        )
        return clamped

    def _sparse_depths(self, posed: PosedFrame, moving: Mask | None) -> tuple[Ints, Floats, Floats]:
        """The landmarks of known depth that it or its keyframe saw. After a pure rotation, guesses have to do."""
        atlas, reference, pose = self._atlas, posed.keyframe, posed.pose(self._atlas)
        ids = np.union1d(posed.ids, reference.ids)
        points, observations = atlas.points(ids), atlas.landmarks["observations"][ids]
        pixels, _, usable = points.project(pose, atlas.camera)
        shares = pixels / (atlas.camera.width, atlas.camera.height)
        if moving is not None:
            columns, rows = (shares[usable] * moving.shape[::-1]).astype(int).T
            usable[np.flatnonzero(usable)[moving[rows, columns]]] = False
        usable &= observations >= 2
        measured = points.converged | (points.variances < (_ROUGH * atlas.inverse_depths[reference.number]) ** 2)
        if (usable & measured).sum() >= _MIN_SPARSE_DEPTHS:
            usable &= measured
        best = np.flatnonzero(usable)[reference.frame.spread(pixels[usable], observations[usable], 0.7)]
        return ids[best], shares[best] * self._size, 1 / self._inverse_depths(ids[best], pose, reference.number)
