"""How a finished scene is best looked at: where to open it, where a camera may go, its tour and its floor plan."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import zstandard

from ..capture.arrays import Floats, Ints, Mask, Pose
from ..capture.camera import Camera
from ..capture.geometry import normalised
from ..capture.keyframe import Keyframe
from ..models.gaussians import Gaussians
from .box import BoundingBox
from .paths import Route, walked_arc
from .space import Cell, Space, carve
from .survey import find_focus, spread

_VIEWS = 160
_FOCUS_SIZE = 0.25  # half the side of a box round a focus, over the walk's distance from it
_SAME_SIDE = 4.0  # the concentration of a von Mises-Fisher kernel: about 30 degrees
_BEARINGS = np.radians(np.arange(-45, 45))
_STRAY_SHARE = 0.03
_CUT_SHARE = 0.8  # of the walk is under the cut, as a phone is held under the ceiling and over the furniture
_TOUR_RATE, _MAX_TOUR_SIGHTS = 4, 2400  # each second, and in all
_DECIMALS = 4


@dataclass(frozen=True)
class Plan:
    """The rectangle that a view from above takes in."""

    centre: Floats  # (3,), on the floor
    size: Floats  # (2,): across, and along the bearing
    bearing: float  # radians from +z towards +x, of the picture's top
    cut: float  # the y above which the scene is left out

    def shows(self, points: Floats) -> Mask:
        """What lies outside is mostly what the fit put behind the walls."""
        offsets = (points - self.centre)[:, ::2] @ _plan_axes(self.bearing)
        within: Mask = (np.abs(offsets) <= self.size / 2).all(axis=1) & (points[:, 1] >= self.cut)
        return within


@dataclass(frozen=True)
class Layout:
    """In scene.ply's axes and units."""

    space: Space
    poses: Floats  # (K, 4, 4): the keyframes' world_from_camera
    camera: Camera
    subject: BoundingBox | None  # an object is orbited. Without one this is a room, and is walked through
    best: Pose  # the keyframe that shows the most of what the walk saw well
    surfaces: Floats  # (N, 3): where the views' rays met solid cells

    @classmethod
    def of(cls, gaussians: Gaussians, keyframes: Sequence[Keyframe], subject: BoundingBox | None) -> "Layout":
        poses, camera = np.array([keyframe.world_from_camera for keyframe in keyframes]), keyframes[0].camera
        views = poses[spread(len(poses), _VIEWS)]
        space, ends = carve(gaussians, camera, views, poses[:, :3, 3])
        seen = ends[ends >= 0]
        surfaces = space.centres(seen[space.cells.flat[seen] == Cell.SOLID])
        return cls(space, poses, camera, subject, views[_merits(space, views, ends, subject).argmax()], surfaces)

    @property
    def opening(self) -> tuple[Floats, Floats]:
        """The camera's place, and the point that it looks at."""
        eye = self.best[:3, 3]
        return eye, _middle(self.subject) if self.subject else eye + self.space.reach * self.best[:3, 2]

    @property
    def route(self) -> Route:
        return Route.along(self.poses, self.space.reach)

    @property
    def plan(self) -> Plan:
        """Square to the walls: at the bearing where the surfaces, seen from above, fall into the fewest lines."""
        cut = float(np.quantile(self.poses[:, 1, 3], 1 - _CUT_SHARE))
        points = np.concatenate([self.surfaces[self.surfaces[:, 1] > cut], self.poses[:, :3, 3]])[:, ::2]
        # Without the jitter, the grid's own axes would win.
        points = points + self.space.cell * np.random.default_rng(0).uniform(-0.5, 0.5, points.shape)
        bearing = max(_BEARINGS, key=lambda bearing: _crowding(points @ _plan_axes(bearing) / self.space.cell))
        bulk = np.quantile(points @ _plan_axes(bearing), [_STRAY_SHARE, 1 - _STRAY_SHARE], axis=0)
        held = np.concatenate([bulk, self.poses[:, :3:2, 3] @ _plan_axes(bearing)])
        low, high = held.min(axis=0), held.max(axis=0)
        x, z = _plan_axes(bearing) @ (low + high) / 2
        return Plan(np.array([x, 0.0, z]), high - low + 6 * self.space.cell, float(bearing), cut)

    def fields(self) -> dict[str, Any]:
        """As JSON, for the viewer. docs/app.md describes it."""
        space = self.space
        cells = base64.b64encode(zstandard.compress(space.cells.tobytes())).decode()
        grid = {"low": space.low.tolist(), "cell": space.cell, "shape": space.cells.shape, "cells": cells}
        fields = {"space": grid, "reach": space.reach, "opening": _rounded(np.concatenate(self.opening))}
        if self.subject:
            offsets = self.poses[:, :3, 3] - _middle(self.subject)
            lowest = float(np.arcsin(-normalised(offsets)[:, 1]).min())
            ground = max(0.0, float(self.poses[:, 1, 3].max()) + space.cell)  # what hangs on a wall is seen from below
            distance = float(np.median(np.linalg.norm(offsets, axis=1)))
            walk = {"arc": walked_arc(offsets), "lowest": lowest, "distance": distance, "ground": ground}
            return fields | {"orbit": {"box": box_fields(self.subject), **walk}}
        route, plan = self.route, self.plan
        poses = np.array(route.sampled(int(np.clip(_TOUR_RATE * route.seconds, 2, _MAX_TOUR_SIGHTS))))
        sights = np.column_stack([poses[:, :3, 3], poses[:, :3, 3] + space.reach * poses[:, :3, 2]])
        above = {"centre": _rounded(plan.centre), "size": _rounded(plan.size), "bearing": plan.bearing, "cut": plan.cut}
        return fields | {"tour": {"sights": _rounded(sights), "seconds": route.seconds}, "plan": above}


def box_round_focus(keyframes: Sequence[Keyframe]) -> BoundingBox | None:
    """For a walk that circled something which cannot be told from its surroundings. It is orbited all the same."""
    poses = np.array([keyframe.world_from_camera for keyframe in keyframes])
    if (focus := find_focus(poses)) is None:
        return None
    half = _FOCUS_SIZE * np.median(np.linalg.norm(poses[:, :3, 3] - focus, axis=1))
    return BoundingBox(focus - half, focus + half)


def box_fields(box: BoundingBox | None) -> dict[str, list[float]] | None:
    return {"min": box.low.tolist(), "max": box.high.tolist()} if box else None


def _merits(space: Space, views: Floats, ends: Ints, subject: BoundingBox | None) -> Floats:
    """For each view, the surface that it shows, each cell counted by the logarithm of how many views saw it."""
    shown = [np.unique(row[row >= 0]) for row in ends]
    shown = [cells[space.cells.flat[cells] == Cell.SOLID] for cells in shown]
    if subject:
        shown = [cells[subject.widened(0.05).holds(space.centres(cells))] for cells in shown]
    sightings = np.bincount(np.concatenate(shown), minlength=space.cells.size)
    merits = np.array([1 + np.log(sightings[cells]).sum() for cells in shown])
    if not subject:
        return merits
    sides = normalised(views[:, :3, 3] - _middle(subject))
    supported: Floats = merits * np.sqrt(np.exp(_SAME_SIDE * (sides @ sides.T - 1)).sum(axis=1))
    return supported


def _middle(box: BoundingBox) -> Floats:
    return (box.low + box.high) / 2


def _plan_axes(bearing: float) -> Floats:
    """Columns of (x, z): across, and along."""
    return np.array([[np.cos(bearing), np.sin(bearing)], [-np.sin(bearing), np.cos(bearing)]])


def _crowding(points: Floats) -> float:
    return float(sum((np.bincount((column - column.min()).astype(int)) ** 2).sum() for column in points.T))


def _rounded(values: Floats) -> Any:
    return values.round(_DECIMALS).tolist()
