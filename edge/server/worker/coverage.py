"""Which sides and heights a walk has seen well, so far. docs/stream.md describes the result."""

from enum import IntEnum
from typing import Any

import numpy as np

from ....capture.arrays import Floats, Ints, Mask
from ....capture.camera import Camera
from ....capture.geometry import normalised
from ....export.survey import find_focus, spread

SIDES, LEVELS = 12, 3
_VIEWS, _POINTS = 120, 800
_DOWNWARD_ROUND_A_SUBJECT = (15, 38)  # degrees between the levels: from low, from the side, from above
_DOWNWARD_IN_A_PLACE = (-34, 34)  # up, level, down
_ENOUGH_SWEEP = np.radians(10)  # of the views of one side of a subject
_ENOUGH_PARALLAX = np.radians(6)
_STEEP = 0.95  # a first view that is steeper has no heading
_FEWEST_OBSERVATIONS = 8
_EVEN_SPREAD = np.sqrt(12)  # the width of an even distribution, over its standard deviation


class Seen(IntEnum):
    NOT = 0
    THINLY = 1  # too little, or from one place only
    WELL = 2


def coverage(path: Floats, camera: Camera, points: Floats, up: Floats) -> dict[str, Any]:
    """Takes the keyframes' world_from_camera (K, 4, 4), and points (N, 3) on the surfaces that they saw."""
    up = normalised(up)
    gaze, top = path[0, :3, 2], -path[0, :3, 1]
    east = normalised(np.cross(gaze if abs(gaze @ up) < _STEEP else top, up))
    north = np.cross(up, east)
    axes = np.stack([north, east, -up])
    focus = find_focus(path)
    if focus is None:
        cells = _of_a_place(path[spread(len(path), _VIEWS)], camera, points[spread(len(points), _POINTS)], axes)
    else:
        cells = _of_a_subject(normalised(focus - path[:, :3, 3]) @ axes.T)
    return {
        "subject": None if focus is None else focus.round(3).tolist(),
        "north": north.round(3).tolist(),
        "levels": _DOWNWARD_IN_A_PLACE if focus is None else _DOWNWARD_ROUND_A_SUBJECT,
        "cells": cells.reshape(LEVELS, SIDES).tolist(),
    }


def _of_a_subject(rays: Floats) -> Ints:
    """By the directions (K, 3) in which the cameras looked at it. The step from one to the next was seen too."""
    steps = np.linalg.norm(np.diff(rays, axis=0), axis=1) < 2 * np.pi / SIDES
    between = [normalised(share * rays[:-1] + (1 - share) * rays[1:])[steps] for share in (1 / 3, 2 / 3)]
    rays = np.concatenate([rays, *between])
    cells = _cells(rays, _DOWNWARD_ROUND_A_SUBJECT)
    counts = np.bincount(cells, minlength=LEVELS * SIDES)
    sums = np.stack([np.bincount(cells, component, LEVELS * SIDES) for component in rays.T], axis=1, dtype=float)
    # Seen from above, a side is narrower.
    widths = np.linalg.norm(sums[:, :2], axis=1) / counts.clip(1)
    return _graded(counts > 0, _sweep(sums, counts) >= _ENOUGH_SWEEP * widths)


def _of_a_place(path: Floats, camera: Camera, points: Floats, axes: Floats) -> Ints:
    """By the parallax of the points that were seen in each direction."""
    rays = normalised(points - path[:, None, :3, 3])  # (K, N, 3)
    local = rays @ path[:, :3, :3]
    seen = np.all(np.abs(local[..., :2]) * camera.focal < camera.centre * local[..., 2:], axis=-1)
    parallax = _sweep((rays * seen[..., None]).sum(axis=0), seen.sum(axis=0))
    cells = _cells(rays[seen] @ axes.T, _DOWNWARD_IN_A_PLACE)
    counts = np.bincount(cells, minlength=LEVELS * SIDES)
    solid = np.bincount(cells, parallax[seen.nonzero()[1]] >= _ENOUGH_PARALLAX, LEVELS * SIDES)
    return _graded(counts >= _FEWEST_OBSERVATIONS, 2 * solid > counts)


def _cells(rays: Floats, downward: tuple[int, int]) -> Ints:
    """Of unit vectors (N, 3) in axes north, east and down."""
    sides = np.round(np.arctan2(rays[:, 1], rays[:, 0]) * SIDES / (2 * np.pi)).astype(int) % SIDES
    return np.asarray(np.digitize(rays[:, 2], np.sin(np.radians(downward))) * SIDES + sides)


def _sweep(sums: Floats, counts: Ints) -> Floats:
    """The angle over which unit vectors lie, from their sum and their number."""
    return np.asarray(_EVEN_SPREAD * np.sqrt(2 * (1 - np.linalg.norm(sums, axis=-1) / counts.clip(1)).clip(0)))


def _graded(seen: Mask, well: Mask) -> Ints:
    return np.where(seen, np.where(well, Seen.WELL, Seen.THINLY), Seen.NOT)
