"""Points on a scene's surfaces, from rendered depth, that several views agree on."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from ..capture.arrays import Floats, Ints, Mask, Pose
from ..capture.camera import Camera
from ..capture.geometry import normalised, transform
from .viewpoints import Viewpoints

_MIN_TRUST = 0.2
_AGREEMENT = 0.02  # of the depth
_MAX_DISSENT = 1.5  # views that see through a point, for each that sees it


@dataclass(frozen=True)
class SurfacePoints:
    points: Floats  # (N, 3)
    normals: Floats  # (N, 3), towards the camera that saw each
    depths: Floats  # (N,): from how far that was

    @classmethod
    def of(cls, viewpoints: Viewpoints, depths: Sequence[Floats], stride: int = 1) -> "SurfacePoints":
        """From every `stride`-th row and column of what `surface_depths` gave."""
        sparse = np.s_[::stride, ::stride]
        rays, parts = viewpoints.camera.rays(viewpoints.camera.pixel_grid()[sparse]).astype(np.float32), []
        for pose, depth in zip(viewpoints.poses, depths, strict=True):
            z, trust = depth[sparse][..., 0], depth[sparse][..., 1]
            trusted = np.isfinite(z) & (trust > _MIN_TRUST)
            local = rays * np.where(np.isfinite(z), z, np.float32(0))[..., None]
            down, across = (cv2.Sobel(local, -1, *order, ksize=5)[trusted] for order in ((0, 1), (1, 0)))
            normals = normalised(np.cross(down, across)) @ pose[:3, :3].T
            parts.append((transform(pose, local[trusted]), normals, z[trusted]))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: Ints | Mask) -> "SurfacePoints":
        return SurfacePoints(self.points[rows], self.normals[rows], self.depths[rows])

    def evened(self, spacing: float) -> "SurfacePoints":
        """One for each cube of this side, so that counts measure area."""
        cells = np.floor(self.points / spacing).astype(np.int64)
        order = np.random.default_rng(0).permutation(len(self))
        return self[order[np.unique((cells @ [1, 1 << 21, 1 << 42])[order], return_index=True)[1]]]

    def confirmed(self, viewpoints: Viewpoints, depths: Sequence[Floats]) -> "SurfacePoints":
        """Without floaters: those that no second view sees, or that many see through."""
        seen, seen_through = np.zeros((2, len(self)), int)
        for pose, depth in zip(viewpoints.poses, depths, strict=True):
            rows, pixels, z = pixels_of(self.points, viewpoints.camera, pose)
            seen[rows] += np.abs(depth[..., 0][pixels] / z - 1) < _AGREEMENT
            # A point on an outline falls on either side of it.
            nearest = cv2.erode(depth[..., 0], np.ones((3, 3), np.uint8))
            seen_through[rows] += nearest[pixels] / z - 1 > _AGREEMENT
        return self[(seen > 1) & (seen_through <= _MAX_DISSENT * seen)]


def pixels_of(points: Floats, camera: Camera, world_from_camera: Pose) -> tuple[Ints, tuple[Ints, Ints], Floats]:
    """Which points (N, 3) are in a pinhole picture, their rows and columns in it, and their depths."""
    x, y, z = np.einsum("ji,nj->in", world_from_camera[:3, :3], points - world_from_camera[:3, 3], order="C")
    magnification = camera.focal / np.maximum(z, 1e-9)
    u, v = x * magnification + camera.width / 2, y * magnification + camera.height / 2
    rows = np.flatnonzero((z > 0) & (u >= 0) & (u < camera.width) & (v >= 0) & (v < camera.height))
    return rows, (v[rows].astype(int), u[rows].astype(int)), z[rows]
