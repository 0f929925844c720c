"""Finds what a walk circled, and the plane that it stands or hangs on.

A subject stays in the picture, while its surroundings come and go and reach far. Each large plane is tried as the
support: the right one parts the surface at the walk's focus from those surroundings.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from ..capture.arrays import Floats, Ints, Mask
from ..capture.keyframe import Keyframe
from ..models.gaussians import Gaussians
from .box import BoundingBox
from .depth import surface_depths
from .planes import Plane, find_planes
from .surface_points import SurfacePoints, pixels_of
from .survey import Survey, find_focus, spread
from .viewpoints import walked

_VIEWS, _VIEW_SIDE = 20, 192
_MIN_POINTS, _SAMPLE, _LANDMARKS = 40, 2000, 20_000
_MIN_PLANE_SHARE = 0.03
_MIN_SURROUND = 0.5  # a support's area round a subject, over that under it: a chair's seat carries nothing
_MAX_LEAVING = 0.05  # how much more of the time a larger subject may be out of the picture than a smaller one
_MAX_AT_RIM = 0.03  # of a subject's area: more, and it goes on beyond what is searched
_MUCH_LARGER = 1.3
_MIN_VOTES = 0.1  # of the most central piece's, for another to be part of the subject
_MIN_BENEATH = 0.8  # of a piece, under the central ones, for it to be what carries them
_MIN_LEG_CELLS = 3  # lower things just lie there
_ROUGHNESS_SIGMAS = 3.5
_MARGIN = 0.08  # of the subject's size
# Over the distance from the cameras to the subject:
_RADIUS, _RIM, _CORE = 0.9, 0.8, 0.2
_SPACING, _CELL = 0.008, 0.024
_FLATNESS, _MIN_CLEARANCE, _MAX_CLEARANCE = 0.02, 0.012, 0.05
_SIDE = int(2 * _RADIUS / _CELL) + 1


@dataclass(frozen=True)
class Subject:
    points: Floats  # (N, 3) on its surface, clear of the support
    support: Plane | None  # None: none was seen
    clearance: float  # the height up to which the support's own roughness reaches
    reach: float  # the distance from which it was seen

    @classmethod
    def of(cls, gaussians: Gaussians, keyframes: Sequence[Keyframe]) -> "Subject | None":
        """The scene must be upright."""
        poses = np.array([keyframe.world_from_camera for keyframe in keyframes])
        if not keyframes or (focus := find_focus(poses)) is None:
            return None
        reach = float(np.median(np.linalg.norm(poses[:, :3, 3] - focus, axis=1)))
        near = gaussians.with_degree(0)[np.linalg.norm(gaussians.means - focus, axis=1) < reach]
        if not len(near):
            return None
        viewpoints = walked(keyframes, _VIEWS).no_larger(_VIEW_SIDE)
        depths = list(surface_depths(near, viewpoints))
        surface = SurfacePoints.of(viewpoints, depths)
        surface = surface[np.linalg.norm(surface.points - focus, axis=1) < _RADIUS * reach]
        surface = surface.evened(_SPACING * reach).confirmed(viewpoints, depths)
        landmarks = Survey.of(keyframes, _LANDMARKS).points
        landmarks = landmarks[np.linalg.norm(landmarks - focus, axis=1) < _RADIUS * reach]
        planes = find_planes(surface.points, surface.normals, _FLATNESS * reach, _MIN_PLANE_SHARE)
        supports = [_settled(plane, landmarks, reach) for plane in planes if _could_support(plane, poses)]
        found = [subject for plane in (*supports, None) if (subject := cls._on(plane, surface, focus, reach))]

        def leaving(subject: Subject) -> float:
            sample = subject.points[spread(len(subject.points), _SAMPLE)]
            pictured = [len(pixels_of(sample, viewpoints.camera, pose)[0]) for pose in viewpoints.poses]
            return 1 - float(np.mean(pictured)) / len(sample)

        return _likeliest(found, list(map(leaving, found))) if found else None

    @classmethod
    def _on(cls, support: Plane | None, surface: SurfacePoints, focus: Floats, reach: float) -> "Subject | None":
        """What stands at the focus on this support, if that ends within what is searched."""
        offsets, ground = (surface.points - focus) / reach, support or Plane.level(focus[1] + 2 * reach)
        heights = ground.heights(surface.points) / reach
        level = ground.holds(surface.points, surface.normals, _MAX_CLEARANCE * reach)
        clearance = _clearance(heights[level])
        own = heights > clearance
        own[own] = _central_pieces(offsets[own] @ ground.axes.T)
        if own.sum() < _MIN_POINTS or np.mean(np.linalg.norm(offsets[own], axis=1) > _RIM) > _MAX_AT_RIM:
            return None
        if support:
            cells = _cells(offsets @ ground.axes.T)
            footprint, around = _footprint(cells[own]), np.unique(cells[level & ~own, :2], axis=0)
            if np.sum(~footprint[tuple(around.T)]) < _MIN_SURROUND * footprint.sum():
                return None
        return cls(surface.points[own], support, clearance * reach, reach)

    @property
    def box(self) -> BoundingBox:
        """Round it, with some of its support."""
        under = self.support.projected(self.points) if self.support else self.points
        return BoundingBox.round(np.vstack([self.points, under])).widened(_MARGIN)


def find_subject(gaussians: Gaussians, keyframes: Sequence[Keyframe]) -> BoundingBox | None:
    """A box round what the walk circled, with the ground under it."""
    subject = Subject.of(gaussians, keyframes)
    return subject.box if subject else None


def _could_support(plane: Plane, poses: Floats) -> bool:
    """A wall was never walked behind. A table may have been looked under."""
    in_front = np.mean(plane.heights(poses[:, :3, 3]) > 0)
    return bool((plane.is_floor and in_front > 0.5) or (plane.is_wall and in_front > 0.95))


def _settled(plane: Plane, landmarks: Floats, reach: float) -> Plane:
    """The tracker's landmarks lie much closer to a true surface than the Gaussians do."""
    for tolerance in (2, 1, 0.5):
        plane = plane.refined(landmarks, tolerance * _FLATNESS * reach)
    return plane


def _clearance(heights: Floats) -> float:
    """From the heights of a support's own points."""
    if not len(heights):
        return _MIN_CLEARANCE
    middle = np.median(heights)
    sigma = 1.48 * np.median(np.abs(heights - middle))
    return float(np.clip(middle + _ROUGHNESS_SIGMAS * sigma, _MIN_CLEARANCE, _MAX_CLEARANCE))


def _cells(offsets: Floats) -> Ints:
    return ((offsets + _RADIUS) / _CELL).astype(np.int32)


def _footprint(cells: Ints) -> Mask:
    """The cells of the support, (side, side), that the convex hull of these stands over."""
    footprint = np.zeros((_SIDE, _SIDE), np.uint8)
    cv2.fillConvexPoly(footprint, cv2.convexHull(np.ascontiguousarray(cells[:, 1::-1])), (1,))
    return footprint > 0


def _central_pieces(offsets: Floats) -> Mask:
    """Which points hang together with those near the focus, or carry them. The last axis points off the support."""
    cells, occupied = _cells(offsets), np.zeros((_SIDE,) * 3, bool)
    occupied[tuple(cells.T)] = True
    pieces = ndimage.label(occupied, np.ones((3, 3, 3)))[0][tuple(cells.T)]
    votes = np.bincount(pieces, np.exp(-np.sum(offsets**2, axis=1) / _CORE**2), minlength=1)
    central: Mask = votes[pieces] > max(_MIN_VOTES * votes.max(), _MIN_POINTS / 4)
    if not central.any():
        return central
    # Seen from above, a table hides where its top and its legs meet.
    beneath = _footprint(cells[central])[tuple(cells[:, :2].T)] & (offsets[:, 2] < np.median(offsets[central, 2]))
    levels = np.bincount(np.unique(pieces * _SIDE + cells[:, 2]) // _SIDE)
    carrying: Mask = (np.bincount(pieces, beneath) > _MIN_BENEATH * np.bincount(pieces)) & (levels >= _MIN_LEG_CELLS)
    central |= carrying[pieces]
    return central


def _likeliest(subjects: list[Subject], leaving: list[float]) -> Subject:
    """The largest of those that stay in the picture: a table that does is one with what stands on it.

    `leaving` is the share of each that an average view lacks. Of those that are much alike, the first counts.
    """
    staying = [each for each, share in zip(subjects, leaving, strict=True) if share <= min(leaving) + _MAX_LEAVING]
    largest = max(len(subject.points) for subject in staying)
    return next(subject for subject in staying if _MUCH_LARGER * len(subject.points) >= largest)
