"""A guess at a scene's true size, from how people hold a camera.

One camera cannot measure size, but people film from about the same height above a floor, and about the same distance
from a small thing. The guess is as good as the choice between the two, so a surface must earn the name of floor.
"""

from dataclasses import dataclass

import numpy as np

from ..capture.arrays import Floats

# Metres:
EYE_HEIGHT = 1.5  # from the camera down to the floor
ARMS_LENGTH = 0.6  # from the camera to a subject that was circled, or that fills the view
READING_DISTANCE = 0.4  # from the camera to a table that it looks down on
_TABLE_HEIGHT = 0.7

_MIN_POINTS, _MIN_SHARE = 20, 0.02  # on a level surface
_LAYER = 0.04  # its thickness, over its drop below the camera
_ABOVE, _PROMINENCE = 6, 2.5  # it is so much fuller than the mean of so many layers above it; a wall's foot is not
_ROUGHNESS, _STRAY_SHARE = 0.2, 0.04  # no more than this share of the points lie this much of its drop under a floor
_FILLS_VIEW = 0.5  # share of the points
_RAISED = 0.25  # a support this much of the camera's height above the floor is furniture
_WIDER_THAN_A_TABLE = 4.0  # times the viewing distance
_DOWNWARD, _STEEP = np.radians([30, 55])  # the least pitch over a table, and the most on a walk
# A hand's height wanders by some 4 cm: 3 % of its height above a floor, but 10 % of that above a table.
# The bound leans towards the table, where most small subjects stand.
_TRIPOD, _STEADY = 0.002, 0.04
_SHALLOW = 1.5  # far depths over near ones, in a view of one flat thing


@dataclass(frozen=True)
class LevelledWalk:
    """A walk in axes whose y is down."""

    cameras: Floats  # (K, 3)
    pitch: float  # how far they usually looked down, in radians
    points: Floats  # (N, 3)
    depths: Floats  # (N,): from how far each was seen
    is_circling: bool
    reach: float  # the usual distance to the subject, or else to the points
    ground_drop: float  # from the cameras down to what the subject stands on, or else to the lowest that was seen


def guess_scale(walk: LevelledWalk) -> float:
    """Metres for each of the walk's units."""
    drops = walk.points[:, 1] - np.median(walk.cameras[:, 1])
    drop = _lowest_level(drops)
    if drop is None:
        near, far = np.quantile(walk.depths, [0.1, 0.9])
        is_close_up = walk.is_circling or far < _SHALLOW * near
        return ARMS_LENGTH / walk.reach if is_close_up else EYE_HEIGHT / walk.ground_drop
    if walk.is_circling and drop - walk.ground_drop > _RAISED * drop:  # people stoop to a table, so ask it too
        return float(np.sqrt(EYE_HEIGHT / drop * _TABLE_HEIGHT / (drop - walk.ground_drop)))
    surface = walk.points[np.abs(drops - drop) < _ROUGHNESS * drop]
    if walk.is_circling:
        return EYE_HEIGHT / drop if _was_walked_on(walk, surface, drop) else ARMS_LENGTH / walk.reach
    looks_down_on_it = len(surface) > _FILLS_VIEW * len(drops) and walk.pitch > _DOWNWARD
    if looks_down_on_it and not _was_walked_on(walk, surface, drop):
        return READING_DISTANCE / walk.reach
    return EYE_HEIGHT / drop


def _lowest_level(drops: Floats) -> float | None:
    """How far below the cameras a level surface lies that has next to nothing under it, if one was seen."""
    logs = np.sort(np.log(drops[drops > 0]))  # errors grow with distance, so layers do

    def between(low: float, high: float) -> Floats:
        counts: Floats = np.searchsorted(logs, logs + high) - np.searchsorted(logs, logs + low) + 0.0
        return counts

    crowds, above = between(-_LAYER / 2, _LAYER / 2), between(-(_ABOVE + 1) * _LAYER, -_LAYER) / _ABOVE
    is_level = (crowds >= max(_MIN_POINTS, _MIN_SHARE * len(drops))) & (crowds >= _PROMINENCE * above)
    is_level &= between(_ROUGHNESS, np.inf) <= _STRAY_SHARE * len(drops)
    return float(np.exp(logs[np.argmax(crowds * is_level)])) if is_level.any() else None


def _was_walked_on(walk: LevelledWalk, surface: Floats, drop: float) -> bool:
    """Whether a surface with nothing under it is a floor, and not a table whose edges were never in view."""
    if _width(surface) > _WIDER_THAN_A_TABLE * walk.reach:
        return True
    is_steady = _TRIPOD < np.std(walk.cameras[:, 1]) / drop < _STEADY and _width(walk.cameras) > drop
    return bool(is_steady and walk.pitch < _STEEP)


def _width(points: Floats) -> float:
    """How far points (N, 3) spread over the ground, strays aside."""
    plan = points[:, ::2]
    return 2 * float(np.quantile(np.linalg.norm(plan - plan.mean(axis=0), axis=1), 0.95))
