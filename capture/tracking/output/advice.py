"""What the person holding the camera could do better, from what the tracker measured."""

import numpy as np

from ...keyframe import Advice
from ..frontend.estimation import TrackingState
from ..frontend.tracking_frame import TrackingFrame
from ..map.atlas import Atlas, motion_between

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

    def advise(self, frame: TrackingFrame, state: TrackingState | None, apart: bool) -> Advice:
        atlas = self._atlas
        elapsed, self._seconds = frame.seconds - self._seconds, frame.seconds
        if state and elapsed > 0:
            speed = motion_between(np.eye(4), state.velocity, atlas.inverse_depths[state.keyframe.number]) / elapsed
            self._speed += (speed - self._speed) * min(1.0, elapsed / _SMOOTHING_SECONDS)
        placed = state is not None and state.keyframe.segment in atlas.segments
        if frame.brightness < _DARK:
            return Advice.TOO_DARK
        if placed and apart:
            return Advice.LOST
        if state and self._speed > _FAST:
            return Advice.SLOW_DOWN
        if state is None or len(state.tracks) < _FEW_TRACKS:
            return Advice.LOW_TEXTURE
        if not placed:
            return Advice.LOST if atlas.segments else Advice.STEP_SIDEWAYS
        return Advice.STEP_SIDEWAYS if atlas.points(state.tracks.ids).converged.mean() < _FEW_DEPTHS else Advice.NONE
