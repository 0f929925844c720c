"""A grid that is fine near the walk and coarser far from it, so that a subject and its background fit in one."""

from dataclasses import dataclass

import numpy as np

from ...capture.arrays import Floats, Ints
from ..planes import Plane

_BORDER = 3  # cells round the bounds
_EVEN = 1000  # radii so many times the bounds leave no growth within them


@dataclass(frozen=True)
class Grid:
    centre: Floats  # (3,)
    radii: Floats  # (3,): within these the cells are nearly even, and beyond them they grow with distance
    cell: float  # the size of the central one
    first: Floats  # (3,): the first node, in cells from the centre
    shape: tuple[int, ...]

    @classmethod
    def over(cls, bounds: Floats, centre: Floats, radii: Floats, nodes: int, finest: float) -> "Grid":
        """Covers bounds (2, 3) with about so many nodes at most."""
        centre = centre.clip(*bounds)
        low, high = radii * np.arcsinh((bounds - centre) / radii)
        cell = max(finest, float(np.prod(np.maximum(high - low, (high - low).max() / 16)) / nodes) ** (1 / 3))
        shape = np.ceil((high - low) / cell).astype(int) + 2 * _BORDER + 1
        return cls(centre, radii, cell, low / cell - _BORDER, tuple(shape.tolist()))

    @classmethod
    def even(cls, bounds: Floats, nodes: int, finest: float) -> "Grid":
        """One whose cells are all alike."""
        return cls.over(bounds, bounds.mean(axis=0), np.full(3, _EVEN * np.ptp(bounds, axis=0).max()), nodes, finest)

    def to_world(self, indices: Floats | Ints) -> Floats:
        """(..., 3) from positions counted in nodes."""
        return self.centre + self.radii * np.sinh((indices + self.first) * self.cell / self.radii)

    def to_nodes(self, points: Floats) -> Floats:
        nodes: Floats = np.arcsinh((points - self.centre) / self.radii) * self.radii / self.cell - self.first
        return nodes

    def nearest_nodes(self, points: Floats) -> Ints:
        nodes: Ints = np.rint(self.to_nodes(points)).clip(0, np.subtract(self.shape, 1)).astype(int)
        return nodes

    def heights_above(self, plane: Plane) -> Floats:
        """Of every node."""
        xs, ys, zs = (axis.astype(np.float32) for axis in np.ix_(*map(np.multiply, self.axes(), plane.normal)))
        heights: Floats = xs + ys + zs - np.float32(plane.offset)
        return heights

    def axes(self) -> list[Floats]:
        """The world coordinates of the nodes along x, y and z."""
        diagonal = self.to_world(
            np.repeat(np.arange(max(self.shape), dtype=float)[:, None], 3, axis=1).clip(0, self.shape)
        )
        return [diagonal[:size, axis].copy() for axis, size in enumerate(self.shape)]
