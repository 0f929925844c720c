"""The mesh of a room, or of any scene as far as it was seen: render depth, flatten, fuse, extract."""

from collections.abc import Sequence
from threading import Lock

import fast_simplification
import numpy as np

from ...capture.arrays import Floats, Ints
from ...capture.errors import UserError
from ...capture.keyframe import Keyframe
from ...models.gaussians import Gaussians
from ..box import BoundingBox
from ..depth import surface_depths
from ..surface_points import SurfacePoints
from ..survey import find_focus
from ..viewpoints import Viewpoints, surrounding, walked
from .building import VIEWS, FusedSurface
from .flattening import find_panels, flatten_depths, flattened
from .fusion import fuse
from .grid import Grid
from .surface import (
    NO_SURFACE,
    cut_to,
    face_normals,
    isosurface,
    require_faces,
    smoothed,
    vertex_normals,
    with_holes_closed,
    without_crumbs,
)
from .total_variation import regularised

_MADE_UP_SIDE, _MAX_DEPTH_SIDE = 768, 480
_NODES = 6_000_000
_POINTS_ACROSS = 80  # of a view: normals need a broad base
_STRAYS = 0.002
_HORIZON = 20  # radii of the fine region. Further out, depth is little more than a guess
_CROP_MARGIN = 0.15  # of its longest side. A surface curls where its Gaussians end, so they must end beyond the cut
_THICKNESS = 3  # bands
_MIN_WEIGHT, _MAX_WEIGHT = 0.15, 3.0
_SMOOTHING_ROUNDS = 5
_SIMPLIFIER = Lock()  # it keeps its mesh in global variables


class OpenSurface(FusedSurface):
    closed = False

    def __init__(self, gaussians: Gaussians, keyframes: Sequence[Keyframe], crop: BoundingBox | None = None) -> None:
        if crop:
            above = gaussians.means[:, 1] <= crop.high[1]  # strays under the ground would pit it
            gaussians = gaussians[above & crop.widened(_CROP_MARGIN).holds(gaussians.means)]
        viewpoints = walked(keyframes, VIEWS) if keyframes else surrounding(gaussians, VIEWS, _MADE_UP_SIDE)
        small = viewpoints.no_larger(_MAX_DEPTH_SIDE)
        depths = list(surface_depths(gaussians, small))
        surface = SurfacePoints.of(small, depths, max(1, max(depths[0].shape) // _POINTS_ACROSS))
        grid = _grid_for(small, surface, crop)
        panels = find_panels(surface, keyframes) if keyframes else []
        flatten_depths(depths, small, panels)
        distances, weights = fuse(grid, small, depths, _THICKNESS)
        nodes, faces = isosurface(regularised(distances, np.minimum(weights, _MAX_WEIGHT)), weights >= _MIN_WEIGHT)
        nodes, faces = with_holes_closed(*without_crumbs(nodes, faces))
        nodes = smoothed(nodes, faces, _SMOOTHING_ROUNDS)
        vertices = grid.to_world(nodes)
        cells = (grid.to_world(nodes + 1) - vertices).max(axis=1)
        nodes = grid.to_nodes(flattened(vertices, vertex_normals(vertices, faces), cells, panels))
        if crop:
            nodes, faces = cut_to(nodes, faces, grid.to_nodes(crop.low), grid.to_nodes(crop.high))
            nodes, faces = without_crumbs(nodes, require_faces(faces))
        super().__init__(gaussians, viewpoints, np.ones(len(viewpoints.poses)), grid, nodes, faces)

    def simplified(self, wanted: int) -> tuple[Floats, Ints]:
        with _SIMPLIFIER:
            nodes, faces = fast_simplification.simplify(self.nodes, self.faces, target_count=wanted)
        return nodes, require_faces(faces[face_normals(nodes, faces).any(axis=1)])


def _grid_for(viewpoints: Viewpoints, surface: SurfacePoints, crop: BoundingBox | None) -> Grid:
    """Covers what the views show, and is finest at the subject, or else along the walk."""
    points = surface.points[crop.holds(surface.points)] if crop else surface.points
    if not len(points):
        raise UserError(NO_SURFACE)
    poses = np.array(viewpoints.poses)
    if (centre := find_focus(poses)) is None:
        low, high = poses[:, :3, 3].min(axis=0), poses[:, :3, 3].max(axis=0)
        reach = np.median(surface.depths)
        centre, radii = (low + high) / 2, (high - low) / 2 + reach
    else:
        reach = np.median(np.linalg.norm(poses[:, :3, 3] - centre, axis=1))
        radii = np.full(3, reach / 3)
    bounds = np.quantile(points, [_STRAYS, 1 - _STRAYS], axis=0)
    bounds += np.outer([-1, 1], 0.03 * np.ptp(bounds, axis=0))
    bounds = bounds.clip(*(centre.clip(*bounds) + np.outer([-1, 1], _HORIZON * radii)))
    return Grid.over(bounds, centre, radii, _NODES, finest=float(reach / viewpoints.camera.focal))
