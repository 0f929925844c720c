"""A subject's mesh: one closed, manifold piece with a flat base."""

from collections.abc import Sequence

import numpy as np
from manifold3d import Manifold, Mesh64

from ...capture.arrays import Floats, Ints
from ...capture.errors import UserError
from ...capture.geometry import look_at
from ...capture.keyframe import Keyframe
from ...models.gaussians import Gaussians
from ..planes import Plane
from ..viewpoints import Viewpoints, walked
from .building import VIEWS, FusedSurface
from .solid import Solid
from .surface import NO_SURFACE, isosurface, smoothed

_NODES = 4_000_000
_LEVEL = np.cos(np.radians(3))  # a support this close to level is taken to be
_FOOT = 0.03  # of its height: what a subject loses that was not seen to reach its support
_FINEST_TOLERANCE, _COARSER, _COARSEST_TOLERANCE = 0.05, 1.25, 20  # cells
_SMOOTHING_ROUNDS = 12
_MADE_UP_ELEVATIONS, _MADE_UP_AZIMUTHS = np.radians([-70, -25, 15, 70]), np.radians(np.arange(0, 360, 72))
_MADE_UP_WEIGHT = 0.003


class ClosedSurface(FusedSurface):
    closed = True

    def __init__(self, gaussians: Gaussians, keyframes: Sequence[Keyframe], support: Plane | None) -> None:
        """The Gaussians are those of a cut-out."""
        seen = walked(keyframes, VIEWS)
        solid = Solid.of(gaussians, seen, support, _NODES)
        nodes, faces = isosurface(solid.field)
        nodes = smoothed(nodes, faces, _SMOOTHING_ROUNDS)
        vertices = solid.grid.to_world(nodes)
        base = _base(vertices, support)
        self._base = base.normal, float(base.normal @ solid.grid.to_nodes(base.projected(vertices.mean(axis=0))))
        self._whole = Manifold(Mesh64(np.ascontiguousarray(nodes, float), np.ascontiguousarray(faces, np.uint64)))
        all_round = _with_unseen_sides(seen, vertices.mean(axis=0))
        weights = np.where(np.arange(len(all_round.poses)) < len(seen.poses), 1, _MADE_UP_WEIGHT)
        super().__init__(gaussians, all_round, weights, solid.grid, *_arrays(self._standing(self._whole)))

    def simplified(self, wanted: int) -> tuple[Floats, Ints]:
        """The base is cut last, so that it stays exactly flat."""
        tolerance, simple = _FINEST_TOLERANCE, self._whole
        while (simple := simple.simplify(tolerance)).num_tri() > wanted and tolerance < _COARSEST_TOLERANCE:
            tolerance *= _COARSER
        return _arrays(self._standing(simple))

    def _standing(self, whole: Manifold) -> Manifold:
        if not (pieces := whole.trim_by_plane(*self._base).decompose()):
            raise UserError(NO_SURFACE)
        return max(pieces, key=Manifold.volume)


def _base(vertices: Floats, support: Plane | None) -> Plane:
    if support and support.heights(vertices).min() < 0:
        touching = support.projected(vertices[support.heights(vertices) < 0])
        return Plane.level(touching[:, 1].min()) if -support.normal[1] > _LEVEL else support
    return Plane.level(vertices[:, 1].max() - _FOOT * np.ptp(vertices[:, 1]))


def _with_unseen_sides(seen: Viewpoints, centre: Floats) -> Viewpoints:
    """More views from all round, to paint what the walk never saw."""
    distance = np.median([np.linalg.norm(pose[:3, 3] - centre) for pose in seen.poses])
    up, around = (angles.ravel() for angles in np.meshgrid(_MADE_UP_ELEVATIONS, _MADE_UP_AZIMUTHS))
    offsets = np.column_stack([np.cos(up) * np.sin(around), -np.sin(up), np.cos(up) * np.cos(around)])
    return Viewpoints(seen.camera, [*seen.poses, *(look_at(centre + distance * each, centre) for each in offsets)])


def _arrays(manifold: Manifold) -> tuple[Floats, Ints]:
    mesh = manifold.to_mesh64()
    return np.array(mesh.vert_properties), np.array(mesh.tri_verts, np.int64)
