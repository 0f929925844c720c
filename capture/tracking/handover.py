"""Chooses the fitter's keyframes, gives them anchors, and reports when they move."""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from ..arrays import Floats, Ints, Mask, Pose
from ..camera import Camera
from ..frame import Frame
from ..geometry import invert
from ..keyframe import Correction, Keyframe
from .atlas import Atlas, Node, motion_between
from .loops import surroundings
from .moving import moving_mask
from .shot import Shot
from .sighting import Sighting

_STRETCH = 0.035  # of motion, as `motion_between` measures it, to one keyframe
_THIS_VISIT = 3  # keyframes
_NOTICEABLE = 0.0005
_NOTICEABLE_SCALE = 0.01
_MAX_WAIT_SECONDS = 0.5  # for the map's next keyframe, which gives depths to the newest ground
_MAX_WAITING = 32
_MIN_ANCHORS = 12
_ROUGH = 0.25  # error in inverse depth for a pixel's, over the typical one, that still makes an anchor
_GAUGES = 24  # anchors by which a change of scale is measured
_FARTHEST, _NEAREST = 40.0, 2.0  # times the typical depth, and times the inverse depth of the nearest anchors


@dataclass(frozen=True)
class _Candidate:
    frame: Frame
    shot: Shot
    earlier: Shot | None = None


@dataclass(frozen=True)
class _Report:
    """What the fitter was last told of a keyframe."""

    segment: int
    pose: Pose
    gauges: Ints
    nearness: Floats  # the gauges' inverse depths
    moving: Mask | None


class Handover:
    def __init__(self, atlas: Atlas, sightings: dict[int, Sighting], size: tuple[int, int]) -> None:
        self._atlas, self._sightings, self._size = atlas, sightings, size
        self._stretch_start = -1
        self._sharpest: _Candidate | None = None
        self._previous: Shot | None = None
        self._waiting: dict[int, _Candidate] = {}  # by frame index, as are the reports
        self._reports: dict[int, _Report] = {}
        self._riders: dict[int, list[int]] = defaultdict(list)  # frames handed on, by the keyframe they move with

    @property
    def camera(self) -> Camera:
        return self._atlas.camera.resized(*self._size)

    def consider(self, frame: Frame, shot: Shot) -> None:
        """Keep the sharpest frame of each stretch of motion."""
        atlas, now, start = self._atlas, self._sightings[frame.index], self._sightings.get(self._stretch_start)
        if (
            start is None
            or start.node.segment != now.node.segment
            or motion_between(start.pose(atlas), now.pose(atlas), atlas.nearness[now.node.number]) > _STRETCH
        ):
            self.end_stretch()
            self._stretch_start = frame.index
        if not frame.held_out and (self._sharpest is None or shot.sharpness > self._sharpest.shot.sharpness):
            self._sharpest = _Candidate(frame, shot, self._previous)
        self._previous = shot

    def end_stretch(self) -> None:
        if self._sharpest:
            self._waiting[self._sharpest.frame.index], self._sharpest = self._sharpest, None
        if len(self._waiting) > _MAX_WAITING:
            self._waiting = dict(list(self._waiting.items())[::2])

    def offer(self, frame: Frame, shot: Shot) -> None:
        """A frame that was posed out of turn."""
        if not frame.held_out:
            self._waiting[frame.index] = _Candidate(frame, shot)

    def keyframes(self, seconds: float) -> list[Keyframe]:
        """Those that are ready by this time."""
        ready = []
        for index, candidate in list(self._waiting.items()):
            if index not in self._sightings:  # Its segment was given up.
                del self._waiting[index]
                continue
            nodes = self._atlas.segments.get(self._sightings[index].node.segment)
            if nodes and (seconds - candidate.frame.seconds > _MAX_WAIT_SECONDS or nodes[-1].shot.index > index):
                ready.append(self._keyframe(self._waiting.pop(index)))
        return [keyframe for keyframe in ready if keyframe]

    def corrections(self, everything: bool = False) -> dict[int, Correction]:
        atlas, corrections = self._atlas, {}
        riders = (index for number in sorted(atlas.moved) for index in self._riders.get(number, ()))
        for index in list(self._reports if everything else riders):
            told, node = self._reports[index], self._sightings[index].node
            pose = self._sightings[index].pose(atlas)
            nearness = self._nearness(told.gauges, pose, node.number)
            scale = float(np.median(told.nearness / nearness))
            moved = motion_between(told.pose, pose, atlas.nearness[node.number]) > _NOTICEABLE
            if everything or moved or node.segment != told.segment or abs(scale - 1) > _NOTICEABLE_SCALE:
                corrections[index] = Correction(node.segment, pose, scale)
                self._reports[index] = replace(told, segment=node.segment, pose=pose, nearness=told.nearness / scale)
        atlas.moved.clear()
        return corrections

    def all_anchors(self) -> dict[int, tuple[Floats, Floats]]:
        return {index: self._anchors(self._sightings[index], told.moving)[1:] for index, told in self._reports.items()}

    def _keyframe(self, candidate: _Candidate) -> Keyframe | None:
        atlas, index = self._atlas, candidate.frame.index
        sighting = self._sightings[index] = self._sightings[index].resolved(atlas, index)
        node, pose = sighting.node, sighting.pose(atlas)
        if self._repeats(node, pose):
            return None
        ids, pixels, depths = self._anchors(sighting, None)
        moving = self._moving(candidate, _NEAREST / float(np.quantile(depths, 0.05))) if len(ids) else None
        if moving is not None:
            ids, pixels, depths = self._anchors(sighting, moving)
        if len(ids) < _MIN_ANCHORS:
            return None
        every = 1 + len(ids) // _GAUGES
        self._reports[index] = _Report(node.segment, pose, ids[::every].copy(), 1 / depths[::every], moving)
        self._riders[node.number].append(index)
        return Keyframe(candidate.frame, node.segment, self.camera, pose, pixels, depths, moving)

    def _repeats(self, node: Node, pose: Pose) -> bool:
        """Whether an earlier visit has already given the fitter this view."""
        atlas = self._atlas
        riders = (index for other in surroundings(atlas, node) for index in self._riders.get(other.number, ()))
        earlier = set(riders) - set(islice(reversed(self._reports), _THIS_VISIT))
        nearness = atlas.nearness[node.number]
        return any(motion_between(self._reports[index].pose, pose, nearness) < _STRETCH / 2 for index in earlier)

    def _moving(self, candidate: _Candidate, nearest: float) -> Mask | None:
        atlas, now, earlier = self._atlas, self._sightings[candidate.frame.index], candidate.earlier
        then = earlier and self._sightings.get(earlier.index)
        if not earlier or not then or then.node.segment != now.node.segment:
            return None
        relative = invert(now.pose(atlas)) @ then.resolved(atlas, earlier.index).pose(atlas)
        return moving_mask(atlas.camera, candidate.shot.gray, earlier.gray, relative, nearest)

    def _nearness(self, ids: Ints, pose: Pose, number: int) -> Floats:
        scaled, at_host = self._atlas.points(ids).seen_from(pose)
        nearness: Floats = np.maximum(
            at_host / np.maximum(scaled[:, 2], 1e-3), self._atlas.nearness[number] / _FARTHEST
        )
        return nearness

    def _anchors(self, sighting: Sighting, moving: Mask | None) -> tuple[Ints, Floats, Floats]:
        """The landmarks of known depth that it or its keyframe saw. After a turn on the spot, guesses have to do."""
        atlas, node, pose = self._atlas, sighting.node, sighting.pose(self._atlas)
        ids = np.union1d(sighting.ids, node.ids)
        points, sightings = atlas.points(ids), atlas.landmarks["sightings"][ids]
        pixels, _, usable = points.project(pose, atlas.camera)
        shares = pixels / (atlas.camera.width, atlas.camera.height)
        if moving is not None:
            columns, rows = (shares[usable] * moving.shape[::-1]).astype(int).T
            usable[np.flatnonzero(usable)[moving[rows, columns]]] = False
        usable &= sightings >= 2
        measured = points.sure | (points.variances < (_ROUGH * atlas.nearness[node.number]) ** 2)
        if (usable & measured).sum() >= _MIN_ANCHORS:
            usable &= measured
        best = np.flatnonzero(usable)[node.shot.spread(pixels[usable], sightings[usable], 0.7)]
        return ids[best], shares[best] * self._size, 1 / self._nearness(ids[best], pose, node.number)
