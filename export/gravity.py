"""Which way is up, from a sensor, or from how people hold cameras and build rooms."""

from collections.abc import Sequence
from itertools import combinations
from typing import TypeAlias

import numpy as np

from ..capture.arrays import Floats
from ..capture.geometry import normalised
from ..capture.keyframe import Keyframe
from ..capture.sources.quarter_turns import turned_vector
from .survey import Survey

Plane: TypeAlias = tuple[Floats, float]  # its normal, and the share of the points that lie on it

_TOP = np.array([0.0, -1.0, 0.0])  # of a picture, as it was taken
_ROLL = np.radians(5)  # how far from level a whole walk's horizons are
_USUAL_PITCH, _PITCH = np.radians([15, 30])  # people look down at a table more often than up at a wall
_CLIMB = np.radians(12)  # of the path
_STRIDES = 8  # into which the path is cut
_OUTLIER = 3  # times the usual roll or climb
_PLANE_TILT = np.radians(1)  # of a floor or a wall that holds every sparse point
_PLANE_GATES = np.radians([8, 5])
_SQUARE, _SQUARE_WORTH = np.radians(4), 12  # a plane this near to level or plumb speaks for a direction, by so much
_PLANES, _PLANE_TRIALS, _PLANE_POINTS = 5, 150, 1500
_PLANE_THICKNESS = 0.01  # over the depth at which a point was seen
_MIN_PLANE_SHARE = 0.06


def estimate_up(keyframes: Sequence[Keyframe]) -> Floats:
    """The unit vector against gravity, (3,) in the world."""
    sensed = [k.world_from_camera[:3, :3] @ k.frame.up for k in keyframes if k.frame.up is not None]
    if sensed:
        return normalised(np.median(sensed, axis=0))
    if not keyframes:
        return _TOP.copy()
    survey = Survey.of(keyframes, _PLANE_POINTS)
    tops = np.array([k.world_from_camera[:3, :3] @ turned_vector(_TOP, k.frame.turns) for k in keyframes])
    rights, picture_up = np.cross(survey.poses[:, :3, 2], tops), normalised(tops.mean(axis=0))
    stride = -(-len(keyframes) // _STRIDES)
    steps = normalised(survey.positions[stride:] - survey.positions[:-stride])
    # Each cue is a quadratic cost on the direction, so the best direction is an eigenvector.
    usual_up = normalised(tops.mean(axis=0) - np.tan(_USUAL_PITCH) * survey.poses[:, :3, 2].mean(axis=0))
    loose, up = _along(usual_up) / _PITCH**2, picture_up
    for _ in range(4):
        level = _across(rights, up, _ROLL) + _across(steps, up, _CLIMB)
        up = _cheapest(loose + level, picture_up)
    planes = _planes(survey.points, survey.depths * _PLANE_THICKNESS)
    up = min(_candidates(up, planes), key=lambda candidate: _implausibility(candidate, loose, level, planes))
    for gate in _PLANE_GATES:
        floors = sum(share * _along(normal) for normal, share in planes if abs(normal @ up) > np.cos(gate))
        walls = sum(share * np.outer(normal, normal) for normal, share in planes if abs(normal @ up) < np.sin(gate))
        up = _cheapest(loose + level + (floors + walls) / _PLANE_TILT**2, picture_up)
    return up


def _candidates(up: Floats, planes: list[Plane]) -> list[Floats]:
    """What up would be if a plane were a floor, or a wall, or two were walls."""
    normals = [normal for normal, _ in planes]
    beside = [up - (up @ normal) * normal for normal in normals]
    corners = [np.cross(first, second) for first, second in combinations(normals, 2)]
    return [normalised(found) for found in (up, *normals, *beside, *corners) if np.linalg.norm(found) > 0.5]


def _implausibility(up: Floats, loose: Floats, level: Floats, planes: list[Plane]) -> float:
    """People do hold a phone askew for a whole walk, so the cost of what should be level has a long tail."""
    cost = up @ loose @ up + 3 * np.log1p(up @ level @ up / 3)
    for normal, share in planes:
        tilt = np.arcsin(min(abs(float(normal @ up)), 1))
        cost -= _SQUARE_WORTH * share * np.exp(-((min(tilt, np.pi / 2 - tilt) / _SQUARE) ** 2))
    return float(cost)


def _along(direction: Floats) -> Floats:
    """The cost of straying from a direction."""
    return np.eye(3) - np.outer(direction, direction)


def _across(directions: Floats, up: Floats, slack: float) -> Floats:
    """The cost of tilting directions (N, 3), of which most are level. Those far from level at `up` hardly count."""
    trust = 1 / (1 + (directions @ up / (_OUTLIER * slack)) ** 2) ** 2
    cost: Floats = (directions.T * trust) @ directions / max(len(directions), 1) / slack**2
    return cost


def _cheapest(cost: Floats, roughly: Floats) -> Floats:
    direction: Floats = np.linalg.eigh(cost)[1][:, 0]
    return direction if direction @ roughly >= 0 else -direction


def _planes(points: Floats, tolerances: Floats) -> list[Plane]:
    """The largest planes."""
    random, total = np.random.default_rng(0), len(points)
    planes: list[Plane] = []
    while len(planes) < _PLANES and len(points) > max(20, _MIN_PLANE_SHARE * total):
        a, b, c = points[random.integers(len(points), size=(3, _PLANE_TRIALS))]
        normals = normalised(np.cross(b - a, c - a))
        near = np.abs(normals @ points.T - (normals * a).sum(axis=1, keepdims=True)) < tolerances
        on = near[np.argmax(near.sum(axis=1) * normals.any(axis=1))]
        for _ in range(3):
            if on.sum() < max(10, _MIN_PLANE_SHARE * total):
                return planes
            centre = points[on].mean(axis=0)
            normal = np.linalg.eigh(np.cov(points[on].T))[1][:, 0]
            on = np.abs((points - centre) @ normal) < tolerances
        planes.append((normal, on.sum() / total))
        points, tolerances = points[~on], tolerances[~on]
    return planes
