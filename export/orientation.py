"""The frame in which scenes are stored: upright, on the ground, at a guessed life size."""

from collections.abc import Sequence

import numpy as np

from ..capture.arrays import Floats
from ..capture.geometry import Similarity, normalised
from ..capture.keyframe import Keyframe
from .gravity import estimate_up
from .survey import Survey, find_focus

__all__ = ["estimate_up", "ground_frame"]

ARMS_LENGTH = 0.6  # metres from the camera to a subject that was circled
EYE_HEIGHT = 1.5  # metres from the camera down to the floor otherwise
_POINTS = 20_000
_LAYER = 0.02  # the thickness of a level surface, over the viewing distance


def ground_frame(keyframes: Sequence[Keyframe]) -> Similarity:
    """Takes the keyframes' world to one in metres, with +y down and the origin on the ground under the subject.

    The first camera looks along +z. Without a subject, the origin is under the middle of the walk.
    """
    if not keyframes:
        return Similarity()
    survey = Survey.of(keyframes, _POINTS)
    rotation = _levelling(estimate_up(keyframes), survey.poses[0])
    if not len(survey.points):
        return Similarity(rotation)
    points, cameras, focus = survey.points @ rotation.T, survey.positions @ rotation.T, find_focus(survey.poses)
    if focus is None:
        origin, reach = np.median(cameras, axis=0), float(np.median(survey.depths))
        drop = _floor(points[:, 1] - origin[1], reach)
        scale = EYE_HEIGHT / drop
    else:
        origin = rotation @ focus
        reach = float(np.median(np.linalg.norm(cameras - origin, axis=1)))
        drop = _support(points - origin, reach)
        scale = ARMS_LENGTH / reach
    origin[1] += drop
    return Similarity(rotation, -scale * origin, scale)


def _levelling(up: Floats, first: Floats) -> Floats:
    """The rotation to axes whose y is down, and whose z is where the first camera faces."""
    # A camera that looks straight down faces where the top of its picture points.
    gaze, top = first[:3, 2], -first[:3, 1]
    right = normalised(np.cross(-up, gaze - (gaze @ up) * top))
    return np.stack([right, -up, np.cross(right, -up)])


def _layers(drops: Floats, reach: float) -> tuple[Floats, Floats]:
    """The drops in order, and how many lie level with each."""
    drops = np.sort(drops)
    half = _LAYER * reach / 2
    return drops, (np.searchsorted(drops, drops + half) - np.searchsorted(drops, drops - half)).astype(float)


def _floor(drops: Floats, reach: float) -> float:
    """How far below the cameras the lowest well-seen level is."""
    drops, crowds = _layers(drops[drops > 0.1 * reach], reach)
    if len(drops) < 20:
        return reach / 2
    lowest = drops[crowds >= 0.25 * crowds.max()][-1]
    near = np.abs(drops - lowest) < 2 * _LAYER * reach
    return float(drops[near][crowds[near].argmax()])


def _support(offsets: Floats, reach: float) -> float:
    """How far below the focus is what the subject stands on: the fullest level near it."""
    near = (np.hypot(offsets[:, 0], offsets[:, 2]) < 0.7 * reach) & (offsets[:, 1] > -0.1 * reach)
    drops, crowds = _layers(offsets[near, 1], reach)
    return float(drops[crowds.argmax()]) if len(drops) else 0.0
