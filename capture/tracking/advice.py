"""What the person holding the camera could do better, from what the tracker measured."""

import numpy as np

from ..keyframe import Advice
from .atlas import Atlas, motion_between
from .odometry import Foothold
from .shot import Shot

_DARK = 22.0  # mean grey level
_FEW_TRACKS = 70
_FAST = 1.1  # motion a second; a pure turn of 125 degrees
_FEW_DEPTHS = 0.12  # share of the tracks
_SMOOTHING_SECONDS = 0.3


class Adviser:
    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._seconds = -np.inf
        self._speed = 0.0

    def advise(self, shot: Shot, held: Foothold | None) -> Advice:
        atlas = self._atlas
        elapsed, self._seconds = shot.seconds - self._seconds, shot.seconds
        if held and elapsed > 0:
            speed = motion_between(np.eye(4), held.stride, atlas.nearness[held.node.number]) / elapsed
            self._speed += (speed - self._speed) * min(1.0, elapsed / _SMOOTHING_SECONDS)
        placed = held is not None and held.node.segment in atlas.segments
        if shot.brightness < _DARK:
            return Advice.TOO_DARK
        if held and self._speed > _FAST:
            return Advice.SLOW_DOWN
        if held is None or len(held.tracks) < _FEW_TRACKS:
            return Advice.LOW_TEXTURE
        if not placed:
            return Advice.LOST if atlas.segments else Advice.STEP_SIDEWAYS
        return Advice.STEP_SIDEWAYS if atlas.points(held.tracks.ids).sure.mean() < _FEW_DEPTHS else Advice.NONE
