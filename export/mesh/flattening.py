"""Makes floors, walls and table tops flat and whole, in the depth maps and then in the mesh."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from ...capture.arrays import Floats, Ints, Mask
from ...capture.keyframe import Keyframe
from ..planes import Plane, find_planes
from ..surface_points import SurfacePoints
from ..survey import spread
from ..viewpoints import Viewpoints

_MIN_SHARE = 0.012
_KEYFRAMES = 64
_MAP_SIDE = 256
_STRAYS = 0.002
_MAX_BEHIND = 0.04  # of the landmarks: a plane with no more behind it bounds the scene
_MIN_CROWD = 0.1  # of a usual cell's points
# Of the landmarks close to a plane, a third lie on it by chance. With fewer than this, it only seemed flat.
_MIN_TRACKED_ON = 0.55
_FACING, _PARALLEL = np.cos(np.radians([35, 6]))
# Over the distance from the camera:
_FLATNESS, _SUNK, _CELL, _TRACKED_FLATNESS = 0.025, 0.08, 0.03, 0.012


@dataclass(frozen=True)
class Panel:
    """The part of a plane that is a surface."""

    plane: Plane
    corner: Floats  # (2,) along the plane's axes
    cell: float
    extent: Mask  # (A, B), false along its border
    bounding: bool  # whether it bounds the scene, with nothing behind it

    def covers(self, points: Floats) -> Mask:
        covered: Mask = self.extent[self._cells(points)]
        return covered

    def _cells(self, points: Floats) -> tuple[Ints, ...]:
        cells = (np.einsum("ij,nj->in", self.plane.axes[:2], points) - self.corner[:, None]) / self.cell
        return tuple(cells.clip(0, np.subtract(self.extent.shape, 1)[:, None]).astype(int))

    def _crowds(self, points: Floats) -> Floats:
        """How many of these lie in or beside each cell."""
        counts = np.zeros(self.extent.shape, np.float32)
        np.add.at(counts, self._cells(points), 1)
        return np.asarray(cv2.blur(np.pad(counts[1:-1, 1:-1], 1), (3, 3)) * 9)

    @classmethod
    def of(cls, plane: Plane, own: SurfacePoints, openings: Floats, bounding: bool) -> "Panel":
        """Where its `own` points are. One that bounds the scene spans the gaps between them, but for its openings."""
        flat = own.points @ plane.axes[:2].T
        low, high = np.quantile(flat, [_STRAYS, 1 - _STRAYS], axis=0)
        cell = float(max(_CELL * np.median(own.depths), (high - low).max() / _MAP_SIDE))
        blank = cls(plane, low - 4 * cell, cell, np.zeros(((high - low) / cell).astype(int) + 9, bool), bounding)
        crowds = blank._crowds(own.points)
        extent = ndimage.binary_opening(crowds >= _MIN_CROWD * np.median(crowds[crowds > 0]))
        if bounding and extent.any():
            spanned = np.zeros(extent.shape, np.uint8)
            cv2.fillConvexPoly(spanned, cv2.convexHull(np.argwhere(extent)[:, ::-1].astype(np.int32)), (1,))
            if (opened := ~extent & (blank._crowds(openings) > 1.5)).any():
                spanned &= ndimage.distance_transform_edt(~extent) < ndimage.distance_transform_edt(~opened)
            extent |= spanned > 0
        return cls(plane, blank.corner, cell, np.pad(ndimage.binary_erosion(extent)[1:-1, 1:-1], 1), bounding)


def find_panels(surface: SurfacePoints, keyframes: Sequence[Keyframe]) -> list[Panel]:
    """The level and upright ones. The tracker's landmarks say where exactly each lies, and what shows through it."""
    chosen = [keyframes[index] for index in spread(len(keyframes), _KEYFRAMES)]
    landmarks = np.concatenate([keyframe.sparse_points for keyframe in chosen])
    depths = np.concatenate([keyframe.sparse_depths for keyframe in chosen])
    eyes = np.repeat([k.world_from_camera[:3, 3] for k in chosen], [len(k.sparse_depths) for k in chosen], axis=0)
    found: list[tuple[Plane, Mask]] = []  # each with its own points
    for rough in find_planes(surface.points, surface.normals, _FLATNESS * surface.depths, _MIN_SHARE):
        own = rough.holds(surface.points, surface.normals, _FLATNESS * surface.depths)
        over = Panel.of(rough, surface[own], landmarks[:0], bounding=False).covers(landmarks)
        if not (plane := _borne_out(rough, landmarks[over], depths[over])):
            continue
        middle, tolerance = plane.projected(surface.points[own].mean(axis=0)), _FLATNESS * surface.depths[own].mean()
        for earlier, theirs in found:
            if earlier.normal @ plane.normal > _PARALLEL and abs(earlier.heights(middle)) < tolerance:
                theirs |= own
                break
        else:
            found.append((plane, own))
    panels = []
    for plane, own in found:
        heights, eye_heights = plane.heights(landmarks), plane.heights(eyes)
        behind = (heights < -_SUNK * depths) & (eye_heights > 0)
        shares = (eye_heights[behind] / (eye_heights - heights)[behind])[:, None]
        openings = eyes[behind] + shares * (landmarks - eyes)[behind]
        panels.append(Panel.of(plane, surface[own], openings, bounding=bool(behind.sum() <= _MAX_BEHIND * len(behind))))
    return panels


def _borne_out(plane: Plane, landmarks: Floats, depths: Floats) -> Plane | None:
    """Settled on the landmarks over it. None if they show that the surface is not flat."""
    for tolerance in (_FLATNESS, _TRACKED_FLATNESS):
        plane = plane.refined(landmarks, tolerance * depths)
    misses = np.abs(plane.heights(landmarks) / depths) / _TRACKED_FLATNESS
    return plane if np.sum(misses < 1) >= _MIN_TRACKED_ON * np.sum(misses < 3) else None


def flatten_depths(depths: Sequence[Floats], viewpoints: Viewpoints, panels: Sequence[Panel]) -> None:
    """Ends on a panel every ray that comes close to one, or goes through one that bounds the scene.

    Those depths are fully trusted.
    """
    rays = viewpoints.camera.rays(viewpoints.camera.pixel_grid()).astype(np.float32)
    for pose, depth in zip(viewpoints.poses, depths, strict=True):
        directions: Floats = np.asarray(cv2.transform(rays, pose[:3, :3]))
        for panel in panels:
            lengths = panel.plane.ray_lengths(pose[:3, 3], directions)
            reached = np.isfinite(lengths) & (depth[..., 0] > (1 - _FLATNESS) * lengths)
            reached &= panel.bounding or depth[..., 0] < (1 + _SUNK) * lengths
            reached[reached] = panel.covers(pose[:3, 3] + directions[reached] * lengths[reached, None])
            depth[reached, 0], depth[reached, 1] = lengths[reached], 1


def flattened(vertices: Floats, normals: Floats, cells: Floats, panels: Sequence[Panel]) -> Floats:
    """With those vertices put exactly on a panel that lie within their own cell's size of it, and face as it does."""
    vertices = vertices.copy()
    for panel in panels:
        near = (np.abs(panel.plane.heights(vertices)) < cells) & (normals @ panel.plane.normal > _FACING)
        near[near] = panel.covers(vertices[near])
        vertices[near] = panel.plane.projected(vertices[near])
    return vertices
