"""The large flat surfaces among oriented points, by RANSAC (Fischler and Bolles, 1981) with local refinement."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..capture.arrays import Floats, Mask
from ..capture.geometry import normalised
from .survey import spread

_POINTS, _HYPOTHESES, _REFINED, _REFINEMENTS = 8000, 128, 4, 6
_MIN_INLIERS = 30
_MIN_FACING = np.cos(np.radians(40))  # normals from rendered depth are rough
_UP = np.array([0.0, -1.0, 0.0])
_MAX_TILT = np.radians(15)


@dataclass(frozen=True)
class Plane:
    normal: Floats  # (3,), unit, towards the side from which it was seen
    offset: float  # normal @ point, for the points on it

    @classmethod
    def level(cls, y: float) -> "Plane":
        return cls(_UP, -y)

    @property
    def is_floor(self) -> bool:
        return bool(self.normal @ _UP > np.cos(_MAX_TILT))

    @property
    def is_ceiling(self) -> bool:
        return bool(self.normal @ _UP < -np.cos(_MAX_TILT))

    @property
    def is_wall(self) -> bool:
        return bool(abs(self.normal @ _UP) < np.sin(_MAX_TILT))

    @property
    def axes(self) -> Floats:
        """A rotation whose rows are two directions along the plane, then its normal."""
        first = normalised(np.cross(self.normal, np.eye(3)[np.argmin(np.abs(self.normal))]))
        return np.stack([first, np.cross(self.normal, first), self.normal])

    def heights(self, points: Floats) -> Floats:
        heights: Floats = np.einsum("...i,i", points, self.normal) - self.offset
        return heights

    def holds(self, points: Floats, normals: Floats, tolerances: Floats | float) -> Mask:
        """Which points lie on it, and face as it does."""
        held: Mask = (np.abs(self.heights(points)) < tolerances) & (normals @ self.normal > _MIN_FACING)
        return held

    def projected(self, points: Floats) -> Floats:
        return points - self.heights(points)[..., None] * self.normal

    def refined(self, points: Floats, tolerances: Floats | float) -> "Plane":
        """Fitted to the points near it, by total least squares with Tukey's weights. Unchanged if they are few."""
        plane = self
        for _ in range(_REFINEMENTS):
            weights = (np.maximum(1 - (plane.heights(points) / tolerances) ** 2, 0) / tolerances) ** 2
            if np.count_nonzero(weights) < _MIN_INLIERS:
                break
            centre = weights @ points / weights.sum()
            normal = np.linalg.eigh((points - centre).T * weights @ (points - centre))[1][:, 0]
            normal = normal if normal @ self.normal > 0 else -normal
            plane = Plane(normal, float(normal @ centre))
        return plane

    def ray_lengths(self, origin: Floats, directions: Floats) -> Floats:
        """The multiples of these directions (..., 3) that reach its front. Infinite for those that never do."""
        descents, height = (
            np.einsum("...i,i", directions, -self.normal.astype(directions.dtype)),
            float(self.heights(origin)),
        )
        return np.where((descents > 1e-6) & (height > 0), height / np.maximum(descents, 1e-6), np.inf)


def find_planes(points: Floats, normals: Floats, tolerance: Floats | float, min_share: float) -> Iterator[Plane]:
    """The level and upright ones that hold this share of the points (N, 3), within a tolerance. Largest first."""
    rows, random = spread(len(points), _POINTS), np.random.default_rng(0)
    points, normals, tolerances = points[rows], normals[rows], np.broadcast_to(tolerance, len(points))[rows]
    fewest = max(_MIN_INLIERS, min_share * len(points))

    def refined(plane: Plane) -> Plane:
        alike = normals @ plane.normal > _MIN_FACING
        better = plane.refined(points[alike], tolerances[alike])
        return better if better.is_floor or better.is_wall or better.is_ceiling else plane

    def size(plane: Plane) -> int:
        return int(plane.holds(points, normals, tolerances).sum())

    while len(points) >= fewest:
        drawn = random.integers(len(points), size=_HYPOTHESES)
        level = np.abs(normals[drawn, 1:2]) > np.sqrt(0.5)
        facings = normalised(normals[drawn] * np.where(level, [0, 1, 0], [1, 0, 1]))
        guesses = sorted(map(Plane, facings, np.sum(facings * points[drawn], axis=1)), key=size)
        best = max(map(refined, guesses[-_REFINED:]), key=size)
        if size(best) < fewest:
            return
        yield best
        # Its roughness goes with it, or that would be found as a second plane just beside it.
        left = ~best.holds(points, normals, 2 * tolerances)
        points, normals, tolerances = points[left], normals[left], tolerances[left]
