"""Frames in; poses, keyframes and corrections out."""

import cv2
import numpy as np

from ..camera import Camera
from ..frame import Frame
from ..keyframe import Advice, Placement, Solution, Tracked
from .advice import Adviser
from .atlas import Atlas
from .bundle import FocalPrior
from .handover import Handover
from .mapping import Mapping
from .odometry import Foothold, Odometry
from .shot import Shot

_LONG_SIDES = (400, 640)  # frames outside this range are resized for tracking
_MAX_UNPOSED = 32  # frames kept for another try at the end
_USUAL_FOCAL = 0.78  # over the long side: a phone's main camera
_GUESS_WEIGHT, _EXIF_WEIGHT = 1 / 0.15**2, 1 / 0.02**2


class Tracker:
    """Online and deterministic. All frames must be of one size."""

    def __init__(self) -> None:
        self._started = False
        self._unposed: list[tuple[Frame, Shot]] = []

    def track(self, frame: Frame) -> Tracked:
        if not self._started:
            self._start(frame)
        atlas, handover = self._atlas, self._handover
        shot = Shot.of(frame, (atlas.camera.width, atlas.camera.height))
        held = self._odometry.advance(shot)
        placement = None
        if held:
            handover.consider(frame, shot)
            if held.node.segment in atlas.segments:
                placement = Placement(held.node.segment, held.pose)
        self._keep_if_unposed(frame, shot, held)
        advice = self._adviser.advise(shot, held)
        return Tracked(placement, handover.camera, advice, handover.corrections(), handover.keyframes(frame.seconds))

    def finish(self) -> Solution:
        """Adjust the whole map, and solve every frame's pose again."""
        if not self._started:
            return Solution(Tracked(None, Camera(1, 1, _USUAL_FOCAL)), {}, {})
        atlas, handover, sightings = self._atlas, self._handover, self._odometry.sightings
        self._odometry.conclude()
        self._mapping.join_strays()
        self._rescue()
        self._mapping.polish()
        placements = {}
        for index, sighting in sorted(sightings.items()):
            if sighting.node.segment in atlas.segments:
                sightings[index] = sighting.resolved(atlas, index)
                placements[index] = Placement(sighting.node.segment, sightings[index].pose(atlas))
        handover.end_stretch()
        corrections = handover.corrections(everything=True)
        last = Tracked(None, handover.camera, Advice.NONE, corrections, handover.keyframes(np.inf))
        return Solution(last, placements, handover.all_anchors())

    def _is_posed(self, index: int) -> bool:
        sighting = self._odometry.sightings.get(index)
        return sighting is not None and sighting.node.segment in self._atlas.segments

    def _keep_if_unposed(self, frame: Frame, shot: Shot, held: Foothold | None) -> None:
        if held:  # Otherwise it shows nothing.
            self._unposed.append((frame, shot))
        self._unposed = [pair for pair in self._unposed if not self._is_posed(pair[0].index)]
        if len(self._unposed) > _MAX_UNPOSED:
            del self._unposed[1::2]

    def _rescue(self) -> None:
        """Work inwards from both ends of each gap. A frame is tried again once the next one has been posed."""
        waiting = {frame.index: (frame, shot) for frame, shot in self._unposed} if self._atlas.segments else {}
        due = list(waiting)
        while due:
            frame, shot = waiting[index := due.pop(0)]
            if self._odometry.rescue(shot):
                self._handover.offer(frame, shot)
                del waiting[index]
                earlier = max((other for other in waiting if other < index), default=None)
                if earlier is not None and earlier not in due:
                    due.insert(0, earlier)
            shot.forget_features()

    def _start(self, frame: Frame) -> None:
        height, width = frame.image.shape[:2]
        long_side = int(np.clip(max(width, height), *_LONG_SIDES))
        size = (max(32, round(side * long_side / max(width, height))) for side in (width, height))
        prior = FocalPrior(
            (frame.focal_hint or _USUAL_FOCAL) * long_side, _EXIF_WEIGHT if frame.focal_hint else _GUESS_WEIGHT
        )
        self._atlas = Atlas(Camera(next(size), next(size), prior.focal), prior)
        self._mapping = Mapping(self._atlas)
        self._odometry = Odometry(self._atlas, self._mapping)
        self._handover = Handover(self._atlas, self._odometry.sightings, (width, height))
        self._adviser = Adviser(self._atlas)
        self._started = True


def warm_up() -> None:
    """Compile the kernels, or load them from their cache, by tracking a few steps past two walls of noise."""
    noise = np.random.default_rng(0).integers(0, 256, (20, 70, 3), np.uint8)
    wall = cv2.resize(noise, None, fx=6, fy=6, interpolation=cv2.INTER_CUBIC)
    tracker = Tracker()
    for index in range(3):
        far, near = wall[:60, 4 * index :][:, :320], wall[60:, 16 * index :][:, :320]
        tracker.track(Frame(index, index / 30, np.vstack([far, near])))
