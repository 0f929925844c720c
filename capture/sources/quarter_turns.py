"""Decides how to turn each frame so that it continues from the one before.

A phone that is rotated sends its picture turned by a quarter or a half, from one frame to the next. Turns count
anticlockwise, as `numpy.rot90` does.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from ..arrays import Floats, Picture
from ..frame import Frame
from ..geometry import normalised

_SKETCH_SIDE = 16
_SAMPLES_PER_CELL = 4
_SAME_VIEW, _CLEAR_LEAD = 0.8, 0.2  # correlations between sketches
_MIN_TILT = 0.25  # looking straight up or down, gravity hardly shows how the picture is turned
_JUMP = 0.5  # the cosine of more than a hand turns between frames
_SENSOR_LAG_SECONDS = 0.5


def turned_vector(vector: Floats, turns: int) -> Floats:
    """A direction in camera axes, after the picture has been turned."""
    x, y, z = vector
    return np.array([((x, y), (y, -x), (-x, -y), (-y, x))[turns][axis] for axis in (0, 1)] + [z])


@dataclass(frozen=True)
class _GravityReading:
    up: Floats  # in the turned picture's axes
    seconds: float


class Turner:
    def __init__(self, first: Picture) -> None:
        self._shape = _shape(first)
        self._turns = 0
        self._sketch = _sketch(first)
        self._gravity: _GravityReading | None = None

    def follow(self, frame: Frame) -> tuple[int, Floats | None]:
        """This frame's quarter turns, and its `up` after them."""
        sketch = _sketch(frame.image)
        self._turns = self._choose(frame, sketch)
        self._sketch = np.rot90(sketch, self._turns)
        if frame.up is None:
            return self._turns, None
        up, last = turned_vector(frame.up, self._turns), self._gravity
        if last and up @ last.up < _JUMP and frame.seconds - last.seconds < _SENSOR_LAG_SECONDS:
            return self._turns, None  # the sensor's report and the picture did not turn at the same instant
        self._gravity = _GravityReading(up, frame.seconds)
        return self._turns, up

    def _choose(self, frame: Frame, sketch: Floats) -> int:
        options = {1: [0, 2], -1: [1, 3], 0: [0, 1, 2, 3]}[self._shape * _shape(frame.image)]
        likeness = {turns: float(np.sum(np.rot90(sketch, turns) * self._sketch)) for turns in options}
        *_, runner_up, likest = sorted(options, key=likeness.__getitem__)
        if likeness[likest] > max(_SAME_VIEW, likeness[runner_up] + _CLEAR_LEAD):
            return likest
        up, last = frame.up, self._gravity
        if up is not None and last and min(np.hypot(*up[:2]), np.hypot(*last.up[:2])) > _MIN_TILT:
            agreement = {turns: normalised(turned_vector(up, turns)[:2]) @ normalised(last.up[:2]) for turns in options}
            if agreement.get(self._turns, -1) < -_JUMP or len(options) == 4:
                return max(options, key=agreement.__getitem__)
        if self._turns in options:
            return self._turns
        return 0 if 0 in options else likest  # a photo shaped like the first is upright like the first


def _shape(picture: Picture) -> int:
    """1 for landscape, -1 for portrait, 0 for square."""
    return int(np.sign(picture.shape[1] - picture.shape[0]))


def _sketch(picture: Picture) -> Floats:
    """A tiny square version, scaled so that the sum of two sketches' product is their correlation."""
    side = _SKETCH_SIDE * _SAMPLES_PER_CELL
    sampled = cv2.resize(picture, (side, side), interpolation=cv2.INTER_LINEAR)
    cells = cv2.resize(sampled, (_SKETCH_SIDE, _SKETCH_SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    return normalised((cells - cells.mean(axis=(0, 1))).ravel()).reshape(cells.shape)
