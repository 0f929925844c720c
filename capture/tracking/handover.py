"""Chooses the fitter's keyframes, gives them anchors, and reports when they move."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ..arrays import Floats, Pose
from ..camera import Camera
from ..frame import Frame
from ..keyframe import Correction, Keyframe
from .atlas import Atlas, Sighting, motion_between
from .resection import refine
from .shot import Shot

_STRETCH = 0.035  # of motion, as `motion_between` measures it, to one keyframe
_NOTICEABLE = 0.0005
_MAX_WAIT_SECONDS = 0.5  # for the map's next keyframe, which gives depths to the newest ground
_MAX_WAITING = 32
_MIN_ANCHORS = 12
_FARTHEST = 40.0  # times the typical depth


@dataclass(frozen=True)
class _Candidate:
    frame: Frame
    shot: Shot


@dataclass(frozen=True)
class _Report:
    segment: int
    pose: Pose
    scale: float


class Handover:
    def __init__(self, atlas: Atlas, sightings: dict[int, Sighting], size: tuple[int, int]) -> None:
        self._atlas, self._sightings, self._size = atlas, sightings, size
        self._stretch_start = -1
        self._sharpest: _Candidate | None = None
        self._waiting: list[_Candidate] = []
        self._reports: dict[int, _Report] = {}
        self._riders: dict[int, list[int]] = defaultdict(list)  # frames handed on, by the keyframe they move with

    @property
    def camera(self) -> Camera:
        return self._atlas.camera.resized(*self._size)

    def consider(self, frame: Frame, shot: Shot) -> None:
        """Keep the sharpest frame of each stretch of motion."""
        now = self._sightings[frame.index]
        start = self._sightings.get(self._stretch_start)
        if start is None or start.node.segment != now.node.segment or self._motion(start, now) > _STRETCH:
            self.end_stretch()
            self._stretch_start = frame.index
        if not frame.held_out and (self._sharpest is None or shot.sharpness > self._sharpest.shot.sharpness):
            self._sharpest = _Candidate(frame, shot)

    def end_stretch(self) -> None:
        if self._sharpest:
            self.offer(self._sharpest.frame, self._sharpest.shot)
        self._sharpest = None

    def offer(self, frame: Frame, shot: Shot) -> None:
        if not frame.held_out and all(other.frame.index != frame.index for other in self._waiting):
            self._waiting.append(_Candidate(frame, shot))
        if len(self._waiting) > _MAX_WAITING:
            del self._waiting[::2]

    def keyframes(self, seconds: float) -> list[Keyframe]:
        """Those that are ready by this time."""
        ready, waiting = [], []
        for candidate in self._waiting:
            if (sighting := self._sightings.get(candidate.frame.index)) is None:
                continue  # Its segment was given up.
            nodes = self._atlas.segments.get(sighting.node.segment)
            overdue = seconds - candidate.frame.seconds > _MAX_WAIT_SECONDS
            if nodes and (overdue or nodes[-1].shot.index > candidate.frame.index):
                ready.append(self._keyframe(candidate))
            else:
                waiting.append(candidate)
        self._waiting = waiting
        return [keyframe for keyframe in ready if keyframe]

    def corrections(self, everything: bool = False) -> dict[int, Correction]:
        riders = (index for number in sorted(self._atlas.moved) for index in self._riders.get(number, ()))
        corrections = {}
        for index in list(self._reports if everything else riders):
            sighting, told = self._sightings[index], self._reports[index]
            now = _Report(sighting.node.segment, sighting.pose(self._atlas), sighting.node.scale)
            change = motion_between(told.pose, now.pose, self._atlas.nearness[sighting.node.number])
            if everything or now.segment != told.segment or change + abs(now.scale / told.scale - 1) > _NOTICEABLE:
                corrections[index] = Correction(now.segment, now.pose, now.scale / told.scale)
                self._reports[index] = now
        self._atlas.moved.clear()
        return corrections

    def all_anchors(self) -> dict[int, tuple[Floats, Floats]]:
        return {index: self._anchors(self._sightings[index]) for index in self._reports}

    def _motion(self, first: Sighting, second: Sighting) -> float:
        atlas = self._atlas
        return motion_between(first.pose(atlas), second.pose(atlas), atlas.nearness[second.node.number])

    def _keyframe(self, candidate: _Candidate) -> Keyframe | None:
        index = candidate.frame.index
        sighting = self._sightings[index] = resolved(self._atlas, index, self._sightings[index])
        pixels, depths = self._anchors(sighting)
        if len(depths) < _MIN_ANCHORS:
            return None
        node, pose = sighting.node, sighting.pose(self._atlas)
        self._reports[index] = _Report(node.segment, pose, node.scale)
        self._riders[node.number].append(index)
        return Keyframe(candidate.frame, node.segment, self.camera, pose, pixels, depths)

    def _anchors(self, sighting: Sighting) -> tuple[Floats, Floats]:
        """The landmarks of known depth that it or its keyframe saw. After a turn on the spot, guesses have to do."""
        atlas, node = self._atlas, sighting.node
        ids = np.union1d(sighting.ids, node.ids)
        points = atlas.points(ids)
        pixels, inverse_depths, inside = points.project(sighting.pose(atlas), atlas.camera)
        sightings = atlas.landmarks["sightings"][ids]
        usable = inside & points.sure
        rows = np.flatnonzero(usable if usable.sum() >= _MIN_ANCHORS else inside & (sightings >= 2))
        rows = rows[node.shot.spread(pixels[rows], sightings[rows], 0.7)]
        depths = 1 / np.maximum(inverse_depths[rows], atlas.nearness[node.number] / _FARTHEST)
        return pixels[rows] * np.divide(self._size, (atlas.camera.width, atlas.camera.height)), depths


def resolved(atlas: Atlas, index: int, sighting: Sighting) -> Sighting:
    """With its pose solved again from the landmarks as they are now."""
    if sighting.node.shot.index == index:
        return sighting
    kept = atlas.landmarks["sightings"][sighting.ids] >= 1
    fix = refine(atlas.camera, atlas.points(sighting.ids[kept]), sighting.pixels[kept], sighting.pose(atlas), True)
    if fix.inliers.sum() < _MIN_ANCHORS:
        return sighting
    return Sighting.of(atlas, sighting.node, fix.world_from_camera, sighting.ids, sighting.pixels)
