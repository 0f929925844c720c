"""A keyframe's dense depth, as a small plane for each cell of a grid."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ...capture.arrays import Floats, Picture, Pose
from ...capture.camera import Camera
from ...capture.geometry import invert, normalised, transform
from ...capture.keyframe import Keyframe

_EDGE, _EDGE_CELLS = 1.08, 3  # a ratio of depths, within a square this many cells across
_SPARSE_STRIDE = 5
MATCHED, INFERRED = 0.5, 0.4  # the confidence of a cell that one other view confirms, and of one that was filled in


@dataclass(frozen=True)
class DepthMap:
    camera: Camera  # a pinhole, with a pixel for each cell
    world_from_camera: Pose
    planes: Floats  # (h, w, 3): inverse depth, and its change for each cell across and down
    confidence: Floats  # (h, w), from 0 to 1
    photo: Picture  # (h, w, 4): RGB, and how much the cell counts
    texture: Floats  # (h, w): the variance of the grey levels round each cell

    def rays(self) -> Floats:
        """(h, w, 3), in camera axes, with z = 1."""
        offsets = (self.camera.pixel_grid() - self.camera.centre) / self.camera.focal
        return np.dstack([offsets, np.ones(offsets.shape[:2])]).astype(np.float32)

    def points(self) -> Floats:
        """(h, w, 3), in the world."""
        return transform(self.world_from_camera.astype(np.float32), self.rays() / self.planes[..., :1])

    def normals(self) -> Floats:
        """(h, w, 3), in the world, pointing away from the camera."""
        tilt = self.planes[..., 1:] * np.float32(self.camera.focal)
        local = np.dstack([tilt, self.planes[..., 0] - np.sum(tilt * self.rays()[..., :2], axis=2)])
        return normalised(local) @ self.world_from_camera[:3, :3].T.astype(np.float32)

    def gaps(self, points: Floats) -> tuple[Floats, Floats]:
        """How far points (N, 3) lie before this surface, over its depth; and the confidence there, zero out of view."""
        local = transform(invert(self.world_from_camera).astype(np.float32), points)
        z, camera = np.maximum(local[:, 2], 1e-6), self.camera
        x, y = (local[:, axis] * np.float32(camera.focal) / z + np.float32(camera.centre[axis]) for axis in (0, 1))
        columns, rows = x.clip(0, camera.width - 1).astype(np.int32), y.clip(0, camera.height - 1).astype(np.int32)
        cells = rows * camera.width + columns
        x, y, plane = x - columns - 0.5, y - rows - 0.5, self.planes.reshape(-1, 3).take(cells, axis=0)
        inside = (np.abs(x) <= 0.5) & (np.abs(y) <= 0.5) & (local[:, 2] > 0)
        return 1 - z * (plane[:, 0] + plane[:, 1] * x + plane[:, 2] * y), self.confidence.take(cells) * inside

    def prior(self, unit: float) -> Floats:
        """(h, w, 2): inverse depth times `unit`, and its weight. Outlines get none: stereo fattens what is near."""
        inverse, window = np.ascontiguousarray(self.planes[..., 0]), np.ones((_EDGE_CELLS, _EDGE_CELLS), np.uint8)
        slanted = _EDGE_CELLS * np.abs(self.planes[..., 1:]).sum(axis=2)
        smooth = cv2.dilate(inverse, window) < _EDGE * cv2.erode(inverse, window) + slanted
        weight = cv2.erode((self.confidence * smooth).astype(np.float32), window)
        return np.dstack([inverse * np.float32(unit), weight])

    def densified(self, keyframe: Keyframe) -> Keyframe:
        """The keyframe, with a sample of these depths among its sparse ones."""
        cells = np.s_[_SPARSE_STRIDE // 2 :: _SPARSE_STRIDE, _SPARSE_STRIDE // 2 :: _SPARSE_STRIDE]
        known = self.confidence[cells] > 0
        pixels, depths = keyframe.camera.project(self.rays()[cells][known]), 1 / self.planes[cells][known, 0]
        return replace(
            keyframe,
            sparse_pixels=np.r_[keyframe.sparse_pixels, pixels],
            sparse_depths=np.r_[keyframe.sparse_depths, depths],
        )
