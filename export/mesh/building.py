"""From splats to a textured mesh: render depth, fuse, simplify, unwrap, paint."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock

import fast_simplification
import numpy as np
from PIL import Image

from ...capture.arrays import Floats, Ints
from ...capture.errors import UserError
from ...capture.geometry import transform
from ...capture.keyframe import Keyframe
from ...models.gaussians import Gaussians
from ..box import BoundingBox
from ..depth import surface_depths
from ..survey import find_focus
from ..viewpoints import Viewpoints, surrounding, walked
from .baking import bake
from .fusion import fuse
from .grid import Grid
from .surface import cut_to, face_normals, smoothed, surface_nets, vertex_normals, with_holes_closed, without_crumbs
from .texture_atlas import unwrap
from .textured import TexturedMesh

_VIEWS = 64
_MADE_UP_SIDE = 768
_MAX_DEPTH_SIDE, _MAX_COLOUR_SIDE = 480, 1600
_NODES = 6_000_000
_MAX_FACES, _MIN_REDUCTION = 60_000, 3
_TEXELS_PER_PIXEL, _MAX_TEXTURE_SIDE = 4, 2048  # the texture's side, over that of the pictures
_JPEG_QUALITY = 88
_POINT_STRIDE = 4
_STRAYS = 0.002
_HORIZON = 20  # radii of the fine region. Further out, depth is little more than a guess
_CROP_MARGIN = 0.15  # of its longest side. A surface curls where its Gaussians end, so they must end beyond the cut
_NO_SURFACE = "the scene has no surface solid enough for a mesh"
_SIMPLIFIER = Lock()  # it keeps its mesh in global variables


@dataclass(frozen=True)
class FusedSurface:
    """The slow part, which meshes of any detail are made from."""

    gaussians: Gaussians
    viewpoints: Viewpoints
    grid: Grid
    vertices: Floats  # counted in the grid's nodes, so that far things get fewer faces and texels
    faces: Ints

    @classmethod
    def of(cls, gaussians: Gaussians, keyframes: Sequence[Keyframe], crop: BoundingBox | None = None) -> "FusedSurface":
        if crop:
            above = gaussians.means[:, 1] <= crop.high[1]  # strays under the ground would pit it
            gaussians = gaussians[above & crop.widened(_CROP_MARGIN).holds(gaussians.means)]
        viewpoints = walked(keyframes, _VIEWS) if keyframes else surrounding(gaussians, _VIEWS, _MADE_UP_SIDE)
        small = viewpoints.no_larger(_MAX_DEPTH_SIDE)
        depths = list(surface_depths(gaussians, small))
        grid = _grid_for(small, depths, crop)
        vertices, faces = surface_nets(fuse(grid, small, depths))
        vertices, faces = with_holes_closed(*without_crumbs(vertices, _some(faces)))
        vertices = smoothed(vertices, faces)
        if crop:
            vertices, faces = cut_to(vertices, faces, grid.to_nodes(crop.low), grid.to_nodes(crop.high))
            vertices, faces = without_crumbs(vertices, _some(faces))
        return cls(gaussians, viewpoints.no_larger(_MAX_COLOUR_SIDE), grid, vertices, faces)

    def textured(self, detail: float = 1.0) -> TexturedMesh:
        """`detail`, up to 1, is the share of the usual faces and texels."""
        wanted = int(detail * min(_MAX_FACES, len(self.faces) / _MIN_REDUCTION))
        with _SIMPLIFIER:
            nodes, faces = fast_simplification.simplify(self.vertices, self.faces, target_count=wanted)
        faces = _some(faces[face_normals(nodes, faces).any(axis=1)])
        camera = self.viewpoints.camera
        side = min(_TEXELS_PER_PIXEL * max(camera.width, camera.height), _MAX_TEXTURE_SIDE) * np.sqrt(detail)
        atlas = unwrap(nodes, faces, int(side))
        vertices = self.grid.to_world(nodes)
        vertices, normals = vertices[atlas.sources], vertex_normals(vertices, faces)[atlas.sources]
        jpeg = io.BytesIO()
        texture = bake(atlas, vertices, normals, self.gaussians, self.viewpoints)
        Image.fromarray(texture).save(jpeg, "jpeg", quality=_JPEG_QUALITY, optimize=True)
        return TexturedMesh(vertices, normals, atlas.texels / atlas.side, atlas.faces, jpeg.getvalue())


def _some(faces: Ints) -> Ints:
    if not len(faces):
        raise UserError(_NO_SURFACE)
    return faces


def _grid_for(viewpoints: Viewpoints, depths: Sequence[Floats], crop: BoundingBox | None) -> Grid:
    """Covers what the views show, and is finest at the subject, or else along the walk."""
    sparse = np.s_[::_POINT_STRIDE, ::_POINT_STRIDE]
    rays = viewpoints.camera.rays(viewpoints.camera.pixel_grid()[sparse])
    seen = []
    for depth in depths:
        trusted = np.isfinite(depth[sparse][..., 0]) & (depth[sparse][..., 1] > 0.2)
        seen.append(rays[trusted] * depth[sparse][trusted, :1])
    points = np.concatenate([transform(pose, local) for pose, local in zip(viewpoints.poses, seen, strict=True)])
    points = points[crop.holds(points)] if crop else points
    if not len(points):
        raise UserError(_NO_SURFACE)
    poses = np.array(viewpoints.poses)
    if (centre := find_focus(poses)) is None:
        low, high = poses[:, :3, 3].min(axis=0), poses[:, :3, 3].max(axis=0)
        reach = np.median(np.concatenate(seen)[:, 2])
        centre, radii = (low + high) / 2, (high - low) / 2 + reach
    else:
        reach = np.median(np.linalg.norm(poses[:, :3, 3] - centre, axis=1))
        radii = np.full(3, reach / 3)
    bounds = np.quantile(points, [_STRAYS, 1 - _STRAYS], axis=0)
    bounds += np.outer([-1, 1], 0.03 * np.ptp(bounds, axis=0))
    bounds = bounds.clip(*(centre.clip(*bounds) + np.outer([-1, 1], _HORIZON * radii)))
    return Grid.over(bounds, centre, radii, _NODES, finest=float(reach / viewpoints.camera.focal))
