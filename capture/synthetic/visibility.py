"""Which triangle each ray of a pinhole camera meets first."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from ..arrays import Floats, Ints, Pose
from ..camera import Camera
from ..geometry import invert

_OVERLAP = 1e-6  # pixels by which neighbours overlap, so that rounding opens no crack


class Visible(NamedTuple):
    inverse_depth: Floats  # (H, W): 1 / z, and 0 where the ray meets nothing
    triangle: Ints  # (H, W)
    weights: Floats  # (T, 3, 3), for those seen: weights @ (x, y, 1) is a pixel's barycentric coordinates over z


def cast(vertices: Floats, triangles: Ints, camera: Camera, world_from_camera: Pose) -> Visible:
    """Ignores the camera's radial term."""
    projection = np.array([[camera.focal, 0, camera.width / 2], [0, camera.focal, camera.height / 2], [0, 0, 1]])
    points, beyond = _project(vertices, projection @ invert(world_from_camera)[:3], camera.width, camera.height)
    shape = camera.height, camera.width
    visible = Visible(np.zeros(shape, np.float32), np.zeros(shape, np.uint32), np.empty((len(triangles), 3, 3)))
    _cast(points, beyond, triangles, *visible)
    return visible


@njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _project(vertices: Floats, matrix: Floats, width: int, height: int) -> tuple[Floats, Ints]:
    """Homogeneous pixels, and a bit for each side of the view that a vertex lies beyond."""
    points, beyond = np.empty_like(vertices), np.empty(len(vertices), np.uint8)
    for index in range(len(vertices)):
        x, y, z = vertices[index, 0], vertices[index, 1], vertices[index, 2]
        for axis in range(3):
            points[index, axis] = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]
        x, y, z = points[index, 0], points[index, 1], points[index, 2]
        beyond[index] = (x < 0) | (x > width * z) << 1 | (y < 0) << 2 | (y > height * z) << 3 | (z <= 0) << 4
    return points, beyond


@njit(cache=True, nogil=True, error_model="numpy")  # type: ignore[untyped-decorator]
def _cast(points: Floats, beyond: Ints, triangles: Ints, inverse_depth: Floats, winner: Ints, weights: Floats) -> None:
    """Points are homogeneous pixels, so a triangle that reaches behind the camera needs no clipping."""
    height, width = inverse_depth.shape
    for index in range(len(triangles)):
        if beyond[triangles[index, 0]] & beyond[triangles[index, 1]] & beyond[triangles[index, 2]]:
            continue
        top, bottom = math.inf, -math.inf
        for corner in range(3):
            y, z = points[triangles[index, corner], 1], points[triangles[index, corner], 2]
            top, bottom = (min(top, y / z), max(bottom, y / z)) if z > 0 else (-math.inf, math.inf)
        first_row, end_row = int(max(top, 0.0) + 0.5), int(min(bottom, height) + 0.5)
        if first_row >= end_row:
            continue

        for corner in range(3):
            b, c = triangles[index, corner - 2], triangles[index, corner - 1]
            weights[index, corner, 0] = points[b, 1] * points[c, 2] - points[b, 2] * points[c, 1]
            weights[index, corner, 1] = points[b, 2] * points[c, 0] - points[b, 0] * points[c, 2]
            weights[index, corner, 2] = points[b, 0] * points[c, 1] - points[b, 1] * points[c, 0]
        volume = 0.0
        for axis in range(3):
            volume += weights[index, 0, axis] * points[triangles[index, 0], axis]
        if abs(volume) < 1e-6:
            continue
        for corner in range(3):
            for axis in range(3):
                weights[index, corner, axis] *= 1 / volume

        for row in range(first_row, end_row):
            left, right, at_left_edge, per_column = 0.0, float(width), 0.0, 0.0
            for corner in range(3):
                slope = weights[index, corner, 0]
                offset = weights[index, corner, 1] * (row + 0.5) + weights[index, corner, 2]
                if slope > 0:
                    left = max(left, -offset / slope - _OVERLAP)
                elif slope < 0:
                    right = min(right, -offset / slope + _OVERLAP)
                elif offset < 0:
                    right = 0.0
                at_left_edge += offset
                per_column += slope
            if left >= right:
                continue
            # Unsigned indices spare Numba's test for negative ones, which lets the loop be vectorised.
            for column in range(np.uint32(left + 0.5), np.uint32(right + 0.5)):
                here, best = np.float32(at_left_edge + per_column * (column + 0.5)), inverse_depth[row, column]
                winner[row, column] = np.uint32(index) if here > best else winner[row, column]
                inverse_depth[row, column] = max(here, best)
