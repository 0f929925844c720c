"""Where a scene is solid, and where its walk saw empty air: an occupancy grid, carved by the keyframes' rays.

It needs no renderer, so it is quick, and the same on every back end.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from ..capture.arrays import Floats, Ints, Mask
from ..capture.camera import Camera
from ..capture.geometry import normalised
from ..models.gaussians import Gaussians
from .survey import spread

_MAX_CELLS = 600_000
_CELLS_PER_REACH = 10
_CLEARANCE = 3  # cells
_NEAR_SHARE, _FAR_SHARE = 0.2, 0.95  # of the Gaussians, by their distance from the walk
_LEAST_MARGIN, _MOST_MARGIN = 1.5, 5.0  # reaches from the walk to the grid's sides
_HEADROOM = 0.3  # reaches above and under the walk, beyond which nothing looks as it was filmed
_SOLID_COVER = 0.6  # opacity times area, over a cell's face
_SAMPLE = 20_000
_POINTS_PER_COVER, _MAX_POINTS_EACH = 5, 2048
_MAX_GAUSSIANS = 500_000  # more tell nothing new at this resolution
_RAYS_ACROSS = 20
_STEP = 0.6  # cells


class Cell(IntEnum):
    UNSEEN = 0  # or too near a surface
    FREE = 1  # seen through or walked through, and clear of every surface
    SOLID = 2
    HIDDEN = 3  # solid, but behind what the walk saw: it stops a camera, and is nothing to look at
    BACKDROP = 4  # on the grid's side, with something beyond it


@dataclass(frozen=True)
class Space:
    low: Floats  # (3,): the first cell's corner
    cell: float
    cells: Ints  # uint8 (X, Y, Z), of Cell
    reach: float  # how far the walk kept from the nearer surfaces

    def centres(self, flat: Ints) -> Floats:
        """(N, 3), of cells by their index in the flattened grid."""
        centres: Floats = self.low + self.cell * (np.column_stack(np.unravel_index(flat, self.cells.shape)) + 0.5)
        return centres

    def locate(self, points: Floats) -> tuple[Ints, Mask]:
        """Each point's index in the flattened grid, or the nearest cell's, and whether it is inside."""
        indices = np.floor((points - self.low) / self.cell).astype(np.intp)
        nearest = indices.clip(0, np.array(self.cells.shape) - 1)
        return np.ravel_multi_index(tuple(nearest.T), self.cells.shape), (indices == nearest).all(axis=1)


def carve(gaussians: Gaussians, camera: Camera, poses: Floats, walk: Floats) -> tuple[Space, Ints]:
    """The space, and the cell that each ray of these views (V, 4, 4) ends in, (V, R), or -1.

    `walk` (K, 3) holds every place where the camera was, in order.
    """
    space = _empty_space(gaussians, walk)
    cells = space.cells.reshape(-1)
    _mark_surfaces(space, gaussians, np.median(walk, axis=0))
    stood = space.locate(walk)[0]
    cells[stood] = Cell.UNSEEN
    seen = np.zeros(space.cells.shape, bool)
    ends = np.full((len(poses), _RAYS_ACROSS**2), -1)
    for rays, passed in _march(space, camera, poses):
        ends.flat[rays] = np.where(cells[passed] >= Cell.SOLID, passed, -1)
        seen.flat[passed] = True

    clearance = ndimage.distance_transform_edt(space.cells != Cell.SOLID)
    walked = np.zeros(space.cells.shape, bool)
    walked.flat[space.locate(_densified(walk, _STEP * space.cell))[0]] = True
    # The phone itself came closer than a viewer may elsewhere.
    walked = (walked & (clearance > 0)) | (ndimage.binary_dilation(walked, iterations=2) & (clearance >= 2))
    heights = space.low[1] + space.cell * (np.arange(walked.shape[1]) + 0.5)
    level = np.abs(heights - heights.clip(walk[:, 1].min(), walk[:, 1].max())) <= _HEADROOM * space.reach
    free = walked | (ndimage.binary_closing(seen) & (clearance >= _CLEARANCE) & level[:, None])
    parts = ndimage.label(free)[0]
    space.cells[free & np.isin(parts, parts.flat[stood]) & (space.cells < Cell.SOLID)] = Cell.FREE
    space.cells[(space.cells == Cell.SOLID) & ~ndimage.maximum_filter(seen, 3)] = Cell.HIDDEN
    return space, ends


def _empty_space(gaussians: Gaussians, walk: Floats) -> Space:
    points = gaussians.means[spread(len(gaussians), _SAMPLE)].astype(np.float64)
    distances = KDTree(walk).query(points)[0]
    reach, far = np.quantile(distances, [_NEAR_SHARE, _FAR_SHARE]).clip(1e-6)
    held = points[distances <= min(far, _MOST_MARGIN * reach)]
    held = np.concatenate([held, walk - _LEAST_MARGIN * reach, walk + _LEAST_MARGIN * reach])
    low, high = held.min(axis=0), held.max(axis=0)
    cell = float(max(reach / _CELLS_PER_REACH, np.cbrt(np.prod(high - low) / _MAX_CELLS)))
    shape = np.ceil((high - low) / cell).astype(int) + 2 * _CLEARANCE
    return Space(low - _CLEARANCE * cell, cell, np.zeros(shape, np.uint8), float(reach))


def _mark_surfaces(space: Space, gaussians: Gaussians, middle: Floats) -> None:
    """Each Gaussian shares its opaque area among points sampled from it. Those beyond the grid land on its side."""
    stride = 1 + len(gaussians) // _MAX_GAUSSIANS
    gaussians = gaussians.with_degree(0)[::stride]
    areas = 2 * np.pi * stride * gaussians.prominence / space.cell**2
    covers = areas * _shrinking(space, gaussians.means, middle) ** 2
    counts = np.ceil(_POINTS_PER_COVER * covers).clip(1, _MAX_POINTS_EACH).astype(int)
    points = np.repeat(gaussians.means.astype(np.float64), counts, axis=0)
    large = gaussians[counts > 1]
    if len(large):
        axes = np.repeat(large.rotations * large.scales[:, None], counts[counts > 1], axis=0)
        draws = np.random.default_rng(0).normal(size=(len(axes), 3)).clip(-2, 2)
        points[np.repeat(counts > 1, counts)] += np.einsum("nij,nj->ni", axes, draws)
    shrinking = _shrinking(space, points, middle)
    flat = space.locate(middle + shrinking[:, None] * (points - middle))[0]
    shares = np.minimum(np.repeat(areas / counts, counts) * shrinking**2, _SOLID_COVER / 2)
    for kind, rows in ((Cell.BACKDROP, shrinking < 1), (Cell.SOLID, shrinking == 1)):
        space.cells.reshape(-1)[np.bincount(flat[rows], shares[rows], space.cells.size) >= _SOLID_COVER] = kind


def _shrinking(space: Space, points: Floats, middle: Floats) -> Floats:
    """The factor, at most 1, that brings each point towards `middle` and into the grid."""
    offsets = points - middle
    room = np.where(offsets > 0, space.low + space.cell * np.array(space.cells.shape) - middle, middle - space.low)
    factors: Floats = 1 / np.maximum(1, (np.abs(offsets) / room).max(axis=1))
    return factors


def _march(space: Space, camera: Camera, poses: Floats) -> Iterator[tuple[Ints, Ints]]:
    """Step by step, the rays that are still going and the cells that they are in."""
    across = (np.arange(_RAYS_ACROSS) + 0.5) / _RAYS_ACROSS
    pixels = np.stack(np.meshgrid(across * camera.width, across * camera.height), axis=-1).reshape(-1, 2)
    steps = np.einsum("vij,rj->vri", poses[:, :3, :3], normalised(camera.rays(pixels))).reshape(-1, 3)
    steps *= _STEP * space.cell
    rays, points = np.arange(len(steps)), np.repeat(poses[:, :3, 3], len(pixels), axis=0)
    while len(rays):
        flat, inside = space.locate(points)
        yield rays[inside], flat[inside]
        going = inside & (space.cells.flat[flat] < Cell.SOLID)
        rays, steps = rays[going], steps[going]
        points = points[going] + steps


def _densified(path: Floats, step: float) -> Floats:
    lengths = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(path, axis=0), axis=1))])
    along = np.union1d(lengths, np.arange(0, lengths[-1], step))
    return np.column_stack([np.interp(along, lengths, column) for column in path.T])
