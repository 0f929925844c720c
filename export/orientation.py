"""The frame in which scenes are stored: upright, on the ground, at a guessed life size."""

from collections.abc import Sequence

import numpy as np

from ..capture.arrays import Floats
from ..capture.geometry import Similarity, normalised
from ..capture.keyframe import Keyframe
from .gravity import estimate_up
from .life_size import LevelledWalk, guess_scale
from .survey import Survey, find_focus

__all__ = ["estimate_up", "ground_frame"]

_POINTS = 20_000
_MIN_GROUND_POINTS = 20
_STRAY_SHARE = 0.04
# Over the viewing distance:
_LAYER = 0.02  # the thickness of a level surface
_ROUGHNESS = 0.08  # how far under a floor its own points may lie
_MIN_DROP = 0.1
_SUPPORT_RADIUS = 0.7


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
        drop = _ground(points[:, 1] - origin[1], _MIN_DROP * reach, reach) or reach / 2
    else:
        origin = rotation @ focus
        reach = float(np.median(np.linalg.norm(cameras - origin, axis=1)))
        near = np.linalg.norm((points - origin)[:, ::2], axis=1) < _SUPPORT_RADIUS * reach
        drop = _ground(points[near, 1] - origin[1], -_MIN_DROP * reach, reach) or 0.0
    origin[1] += drop
    pitch = float(np.arcsin(np.median(survey.poses[:, :3, 2] @ rotation[1]).clip(-1, 1)))
    ground_drop = float(origin[1] - np.median(cameras[:, 1]))
    scale = guess_scale(LevelledWalk(cameras, pitch, points, survey.depths, focus is not None, reach, ground_drop))
    return Similarity(rotation, -scale * origin, scale)


def _levelling(up: Floats, first: Floats) -> Floats:
    """The rotation to axes whose y is down, and whose z is where the first camera faces."""
    # A camera that looks straight down faces where the top of its picture points.
    gaze, top = first[:3, 2], -first[:3, 1]
    right = normalised(np.cross(-up, gaze - (gaze @ up) * top))
    return np.stack([right, -up, np.cross(right, -up)])


def _ground(drops: Floats, least: float, reach: float) -> float | None:
    """The fullest level beyond `least` with next to nothing under it, as a table top or a subject's back would have."""
    strays, half = _STRAY_SHARE * len(drops), _LAYER * reach / 2
    drops = np.sort(drops[drops > least])
    if len(drops) < _MIN_GROUND_POINTS:
        return None
    crowds = np.searchsorted(drops, drops + half) - np.searchsorted(drops, drops - half)
    beneath = len(drops) - np.searchsorted(drops, drops + _ROUGHNESS * reach)
    return float(drops[np.argmax(crowds * (beneath <= strays))])
