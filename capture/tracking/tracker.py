"""Frames in; poses, keyframes and corrections out."""

import numpy as np

from ..camera import Camera
from ..frame import Frame
from ..keyframe import Advice, Placement, Solution, Tracked
from .atlas import Atlas
from .bundle import FocalPrior
from .handover import Handover, resolved
from .mapping import Mapping
from .odometry import Odometry
from .shot import Shot

_LONG_SIDES = (400, 640)  # frames outside this range are resized for tracking
_USUAL_FOCAL = 0.85  # over the long side: a phone's main camera
_GUESS_WEIGHT, _EXIF_WEIGHT = 1 / 0.1**2, 1 / 0.02**2


class Tracker:
    """Online and deterministic. All frames must be of one size."""

    def __init__(self) -> None:
        self._started = False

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
        advice = Advice.NONE if placement else Advice.STEP_SIDEWAYS
        return Tracked(placement, handover.camera, advice, handover.corrections(), handover.keyframes(frame.seconds))

    def finish(self) -> Solution:
        """Adjust the whole map, and solve every frame's pose again."""
        if not self._started:
            return Solution(Tracked(None, Camera(1, 1, _USUAL_FOCAL)), {}, {})
        atlas, handover, sightings = self._atlas, self._handover, self._odometry.sightings
        self._odometry.conclude()
        self._mapping.polish()
        placements = {}
        for index, sighting in sorted(sightings.items()):
            if sighting.node.segment in atlas.segments:
                sightings[index] = resolved(atlas, index, sighting)
                placements[index] = Placement(sighting.node.segment, sightings[index].pose(atlas))
        handover.end_stretch()
        keyframes = handover.keyframes(np.inf)
        last = Tracked(None, handover.camera, Advice.NONE, handover.corrections(everything=True), keyframes)
        return Solution(last, placements, handover.all_anchors())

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
        self._started = True
