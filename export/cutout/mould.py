"""Keeps Gaussians within a solid. Photos leave them free wherever no camera looked, and there they grow into haze."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ...capture.arrays import Floats, Ints, Mask
from ...capture.geometry import normalised
from ...models.backends.cpu.backend import CpuBackend
from ...models.gaussians import Gaussians
from ..mesh.solid import Solid, skin_of
from ..planes import Plane
from ..viewpoints import Viewpoints

_NODES, _VISIBILITY_SIDE = 2_500_000, 320
_MIN_SHOWN, _MIN_VIEWS = 0.3, 0.25  # a detail shows this much of itself in this share of the views
_MIN_DETAIL_OPACITY, _MIN_COMPANY = 0.2, 5
_SIGMAS = 2.0  # where a Gaussian ends
_SHRINK, _MAX_SHRINKS = 0.8, 16
_LINING_OPACITY_LOGIT, _COLOUR_NEIGHBOURS = 2.0, 12
# In cells:
_DETAIL, _SPECK = 1.5, 3.0  # a detail's size, and how near it has company if it is not a speck
_SLACK, _CAUGHT = 1.5, 5.0  # how far outside a Gaussian may reach, and from how far it is drawn in
_LINING_SPACING, _LINING_DEPTH = 3, 1.0
_LINING_SIGMAS = (2.2, 2.2, 0.5)


class Mould:
    def __init__(self, solid: Solid, support: Plane | None, details: Floats) -> None:
        """There is room at the points of `details` (N, 3) too."""
        self._grid, self._support = solid.grid, support
        self._inside = solid.field < 0
        if support:
            self._inside &= solid.grid.heights_above(support) > 0
        room = self._inside.copy()
        room[self._nodes(details)] = True
        self._gaps, self._nearest = ndimage.distance_transform_edt(~room, return_indices=True)

    @classmethod
    def of(
        cls, gaussians: Gaussians, viewpoints: Viewpoints, support: Plane | None, coverages: Sequence[Floats] = ()
    ) -> "Mould":
        """Of an object's own Gaussians. Those that are small and plain to see stay where they are: leaves, hair."""
        solid = Solid.of(gaussians, viewpoints, support, _NODES, coverages)
        small, backend = viewpoints.no_larger(_VISIBILITY_SIDE), CpuBackend()
        backend.append(gaussians.with_degree(0))
        camera, showing = small.camera, np.zeros(len(gaussians))
        for pose in small.poses:
            distances = np.linalg.norm(gaussians.means - pose[:3, 3], axis=1)
            unhidden = 2 * np.pi * gaussians.prominence * (camera.focal / distances) ** 2
            showing += backend.contributions(camera, pose) * camera.width * camera.height > _MIN_SHOWN * unhidden
        details = (showing > _MIN_VIEWS * len(small.poses)) & (gaussians.opacities > _MIN_DETAIL_OPACITY)
        details &= np.median(gaussians.scales, axis=1) < _DETAIL * solid.grid.cell
        if support:
            details &= support.heights(gaussians.means) > _CAUGHT * solid.grid.cell
        points = gaussians.means[details]
        company = KDTree(points).query_ball_point(points, _SPECK * solid.grid.cell, return_length=True)
        return cls(solid, support, points[company >= _MIN_COMPANY])

    def holds(self, points: Floats) -> Mask:
        """Whether each is close enough to be drawn in."""
        close: Mask = self._gaps[self._nodes(points)] < _CAUGHT
        return close

    def pressed(self, gaussians: Gaussians) -> Gaussians:
        """The same rows, moved in and shortened until none sticks out."""
        means, nodes = gaussians.means.copy(), self._nodes(gaussians.means)
        out = self._sticks_out(means)
        inward = self._grid.to_world(self._nearest[:, *nodes].T[out])
        means[out] = inward + normalised(means[out] - inward) * (self._grid.cell / 2)
        axes, lengths = gaussians.rotations.transpose(0, 2, 1).reshape(-1, 3), _SIGMAS * gaussians.scales.ravel()
        rows = np.flatnonzero(lengths > self._grid.cell)
        for _ in range(_MAX_SHRINKS):
            centres, arms = means[rows // 3], axes[rows] * lengths[rows, None]
            rows = rows[self._sticks_out(centres + arms) | self._sticks_out(centres - arms)]
            lengths[rows] *= _SHRINK
            rows = rows[lengths[rows] > self._grid.cell]
        log_scales = np.minimum(gaussians.log_scales, np.log(np.maximum(lengths, 1e-30).reshape(-1, 3) / _SIGMAS))
        return replace(gaussians, means=means, log_scales=log_scales)

    def lining(self, gaussians: Gaussians) -> Gaussians:
        """Opaque discs just under the whole surface, coloured as these are nearby: no side is then seen through."""
        skin = np.random.default_rng(0).permutation(skin_of(self._inside))
        skin = skin[np.unique(skin // _LINING_SPACING, axis=0, return_index=True)[1]]
        smooth = ndimage.gaussian_filter(self._inside.astype(np.float32), 1.5)
        inward = normalised(np.column_stack([slope[tuple(skin.T)] for slope in np.gradient(smooth)]))
        means = self._grid.to_world(skin + _LINING_DEPTH * inward)
        x, y, z = inward.T
        turns = Rotation.from_quat(np.column_stack([-y, x, 0 * z, 1.0001 + z]))  # from the z axis to each normal
        near = KDTree(gaussians.means).query(means, range(1, min(_COLOUR_NEIGHBOURS, len(gaussians)) + 1))[1]
        weights = gaussians.opacities[near] + 1e-6
        colours = np.einsum("nk,nkc->nc", weights / weights.sum(axis=1, keepdims=True), gaussians.sh[near, 0])
        log_scales = np.tile(np.log(np.multiply(_LINING_SIGMAS, self._grid.cell)), (len(means), 1))
        logits = np.full(len(means), _LINING_OPACITY_LOGIT)
        return Gaussians(means, log_scales, turns.as_quat(scalar_first=True), logits, colours[:, None])

    def _sticks_out(self, points: Floats) -> Mask:
        out: Mask = self._gaps[self._nodes(points)] > _SLACK
        return out | (self._support.heights(points) < -self._grid.cell / 2) if self._support else out

    def _nodes(self, points: Floats) -> tuple[Ints, ...]:
        return tuple(self._grid.nearest_nodes(points).T)
