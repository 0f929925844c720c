"""The space that an object fills: within its outlines, behind its surfaces, and closed where no camera saw."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ...capture.arrays import Floats, Ints, Mask
from ...capture.errors import UserError
from ...capture.geometry import transform
from ...models.gaussians import Gaussians
from ..box import BoundingBox
from ..depth import surface_depths
from ..planes import Plane
from ..surface_points import pixels_of
from ..viewpoints import Viewpoints
from .fusion import BAND_CELLS, fuse
from .grid import Grid
from .surface import NO_SURFACE
from .total_variation import regularised
from .visual_hull import hull_distances

MAX_VIEW_SIDE = 720  # every view is held in memory
_MARGIN = 0.02
_ANKLE = 3.0  # soles
_MIN_PIECE = 0.002  # of the largest one's volume
_STRUT, _THINNEST = 0.2, 1.5  # a strut's radius over the size of the piece that it holds, and in cells at least
_SOLE = 0.008  # over the distance from the cameras
_PIXELS_PER_CELL, _MAX_ENLARGEMENT = 1.3, 1.7
_FRONT_SHARE = 0.15  # an object has no fog before it, and its Gaussians lie within it
_TEXTURE_WINDOW = (7, 7)
_TEXTURED, _PLAIN_TRUST = 0.03, 0.04  # the deviation of brightness from which depth is trusted, and its trust without
_HULL_BLUR, _THIN_PART_BLUR = 0.6, 1.2  # cells
# Against the surface's area:
_DEPTH_WEIGHT = 10.0  # of a node that every view measures well
_HULL_WEIGHT = 0.6  # so that outlines shape what is too plain to have a depth
_THIN_PART_WEIGHT, _OUTSIDE_WEIGHT = 12.0, 4.0


@dataclass(frozen=True)
class Solid:
    grid: Grid  # an even one
    field: Floats  # from -1 inside to 1 outside. It runs on through the support, which has yet to be cut off

    @classmethod
    def of(
        cls,
        gaussians: Gaussians,
        viewpoints: Viewpoints,
        support: Plane | None,
        nodes: int,
        coverages: Sequence[Floats] = (),
    ) -> "Solid":
        """From the Gaussians of the object alone. Their own outlines serve, unless each view's coverage is given."""
        bounds, camera = BoundingBox.round(gaussians.means).widened(_MARGIN), viewpoints.camera
        reach = np.median([np.linalg.norm(pose[:3, 3] - (bounds.low + bounds.high) / 2) for pose in viewpoints.poses])
        side = max(camera.width, camera.height)
        span = _PIXELS_PER_CELL * float(side * reach / camera.focal)  # a cell's size times the side that it needs
        grid = Grid.even(np.stack([bounds.low, bounds.high]), nodes, span / min(_MAX_ENLARGEMENT * side, MAX_VIEW_SIDE))
        viewpoints = viewpoints.resized(round(span / grid.cell))
        size = viewpoints.camera.width, viewpoints.camera.height
        depths, alphas = list(surface_depths(gaussians, viewpoints, _FRONT_SHARE)), []
        for depth, render in zip(depths, viewpoints.renders(gaussians), strict=True):
            depth[..., 1] *= np.isfinite(depth[..., 0]) * _texture(render.colour)
            alphas.append(render.alpha)
        coverages = [np.asarray(cv2.resize(each, size, interpolation=cv2.INTER_AREA)) for each in coverages] or alphas

        band = BAND_CELLS * grid.cell
        hull = ndimage.gaussian_filter(hull_distances(grid, viewpoints, coverages, band) / np.float32(band), _HULL_BLUR)
        hull[[0, -1]] = hull[:, [0, -1]] = hull[..., [0, -1]] = 1
        distances, weights = fuse(grid, viewpoints, depths, thickness=1)
        weights *= np.float32(_DEPTH_WEIGHT / len(depths))
        counted = grid.heights_above(support) >= 0 if support else True  # so that meeting the support costs no area

        def solved(hull_weights: Floats) -> "Solid":
            total = weights + hull_weights
            wanted = (weights * distances + hull_weights * hull) / np.maximum(total, np.float32(1e-9))
            wanted, total = np.maximum(wanted, hull), np.where(hull > 0, np.float32(_OUTSIDE_WEIGHT), total)
            return cls(grid, np.maximum(regularised(wanted, total * counted), hull))

        where_seen = np.float32(_HULL_WEIGHT) * (weights > 0)
        lost = solved(where_seen)._lost_parts(viewpoints, depths, coverages)
        solid = solved(where_seen + np.float32(_THIN_PART_WEIGHT) * lost)
        return (solid._standing_on(support, _SOLE * float(reach)) if support else solid)._joined(hull)

    def _joined(self, hull: Floats) -> "Solid":
        """In one piece: struts span the shortest gaps, where joints were hidden or too thin. Crumbs and voids go."""
        field, (pieces, _) = self.field.copy(), ndimage.label(ndimage.binary_fill_holes(self.field < 0))
        sizes = np.bincount(pieces.ravel(), minlength=2)
        sizes[0] = 0
        if not sizes.any():
            raise UserError(NO_SURFACE)
        kept = sizes >= _MIN_PIECE * sizes.max()
        field[kept[pieces] & (field >= 0)], field[~kept[pieces] & (field < 0)] = -1, 1
        inside = kept[pieces]
        skin = skin_of(inside)
        owners = pieces[tuple(skin.T)]
        joined = owners == sizes.argmax()
        while not joined.all():
            gaps, ends = KDTree(skin[joined]).query(skin[~joined])
            # Between two broad faces many gaps are as short: the most central one holds best.
            piece = owners[~joined][gaps.argmin()]
            close = np.flatnonzero((owners[~joined] == piece) & (gaps < gaps.min() + BAND_CELLS))
            starts = skin[~joined][close]
            middle = np.linalg.norm(starts - starts.mean(axis=0), axis=1).argmin()
            radius = _STRUT * np.cbrt(min(sizes[piece], sizes.max()))
            _add_strut(field, hull, starts[middle], skin[joined][ends[close[middle]]], radius)
            joined |= owners == piece
        return Solid(self.grid, field)

    def _standing_on(self, plane: Plane, sole: float) -> "Solid":
        """Carried straight down through the plane from this height. Below it lie shadows, and what is hard to see.

        A foot that ends a little higher is carried down from its ankle.
        """
        heights, field, cell = self.grid.heights_above(plane), self.field.copy(), self.grid.cell
        ankle = _ANKLE * sole

        def from_height(volume: Floats, height: float) -> tuple[Mask, Floats]:
            below = heights < height
            raised = np.argwhere(below) + np.outer(height - heights[below], plane.normal / cell)
            return below, ndimage.map_coordinates(volume, raised.T, order=1, cval=1)

        below, soles = from_height(self.field, sole)
        field[below] = soles
        feet = ndimage.label((field < 0) & (heights < ankle + cell))[0]
        standing = np.isin(feet, feet[below & (feet > 0)])
        below, ankles = from_height(np.where(ndimage.binary_dilation(standing, iterations=2), 1, field), ankle)
        field[below] = np.minimum(field[below], ankles)
        field[heights < -BAND_CELLS * cell] = 1
        return Solid(self.grid, field)

    def _lost_parts(self, viewpoints: Viewpoints, depths: Sequence[Floats], coverages: Sequence[Floats]) -> Floats:
        """From 0 to 1 at each node: whether a view shows a surface there, in pixels that this solid leaves empty.

        Least area shrinks thin parts away, though outlines prove them (after Cremers and Kolev, 2011).
        """
        inside = self.field < 0
        skin = self.grid.to_world(skin_of(inside))
        rays, hits = viewpoints.camera.rays(viewpoints.camera.pixel_grid()), np.zeros(self.grid.shape, np.float32)
        for pose, depth, coverage in zip(viewpoints.poses, depths, coverages, strict=True):
            filled = np.zeros(coverage.shape, np.uint8)
            filled[pixels_of(skin, viewpoints.camera, pose)[1]] = 1
            lost = (cv2.dilate(filled, np.ones((5, 5), np.uint8)) == 0) & (coverage > 0.5) & np.isfinite(depth[..., 0])
            hits[tuple(self.grid.nearest_nodes(transform(pose, rays[lost] * depth[lost, :1])).T)] += 1
        return np.asarray(np.minimum(ndimage.gaussian_filter(hits, _THIN_PART_BLUR) * 3, 1))


def skin_of(inside: Mask) -> Ints:
    """The nodes (N, 3) that are inside, beside one that is not."""
    return np.argwhere(inside & ~ndimage.binary_erosion(inside))


def _add_strut(field: Floats, hull: Floats, start: Ints, end: Ints, radius: float) -> None:
    """Between two nodes. The hull pares it down, but never parts it."""
    margin = int(radius + BAND_CELLS) + 1
    low, high = np.maximum(np.minimum(start, end) - margin, 1), np.maximum(start, end) + margin
    window = tuple(map(slice, low, np.minimum(high, np.subtract(field.shape, 1))))
    offsets, along = np.moveaxis(np.mgrid[window], 0, -1) - start, end - start
    gaps = np.linalg.norm(offsets - (offsets @ along / (along @ along)).clip(0, 1)[..., None] * along, axis=-1)
    strut = np.minimum(np.maximum((gaps - radius) / BAND_CELLS, hull[window]), (gaps - _THINNEST) / BAND_CELLS)
    field[window] = np.minimum(field[window], np.maximum(strut, -1))


def _texture(colour: Floats) -> Floats:
    """How far a fit can have known each pixel's depth: on a plain surface, Gaussians sink in and leave craters."""
    grey = colour @ np.full(3, 1 / 3, np.float32)
    variance = cv2.blur(grey * grey, _TEXTURE_WINDOW) - cv2.blur(grey, _TEXTURE_WINDOW) ** 2
    return np.asarray(np.clip(variance / _TEXTURED**2, _PLAIN_TRUST, 1))
