"""Pictures and depth of a scene, by casting rays at textured triangles. No Gaussians take part."""

import math
from functools import lru_cache

import numpy as np
from numba import njit

from ..arrays import Floats, Ints, Picture, Pose
from ..camera import Camera
from .scene import MIP_LEVELS, TriangleScene
from .visibility import cast

_SMOOTH_DEPTH = 0.985  # a pixel whose four rays' depths agree this well, on one surface, holds no edge
_LANE = 1 << 20  # red, green and blue are blended at once, 20 bits apart in one integer
_BYTES = 255 * (1 + _LANE + _LANE**2)
_HALVES = 128 * (1 + _LANE + _LANE**2)


def render(
    scene: TriangleScene, camera: Camera, world_from_camera: Pose, seconds: float = 0.0
) -> tuple[Picture, Floats]:
    """The antialiased picture, and each pixel's z in camera axes. Both are bent by the camera's radial term."""
    pinhole, places = _sampling(camera)
    visible = cast(*scene.at(seconds), pinhole, world_from_camera)
    picture, depth = np.empty((*places.shape[:2], 3), np.uint8), np.empty(places.shape[:2], np.float32)
    _shade(places, *visible, scene.triangles, scene.uv, scene.surface_of, scene.mips, scene.texels, picture, depth)
    return picture, depth


@lru_cache(maxsize=4)
def _sampling(camera: Camera) -> tuple[Camera, Floats]:
    """A pinhole camera with four rays to each of this one's pixels, and where in its picture those pixels lie."""
    offsets = camera.rays(camera.pixel_grid())[..., :2] * 2 * camera.focal
    width, height = (2 * np.round(np.abs(offsets).max(axis=(0, 1)) + 1)).astype(int).tolist()
    pinhole = Camera(width, height, 2 * camera.focal)
    return pinhole, offsets + pinhole.centre


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)  # type: ignore[untyped-decorator]
def _shade(
    places: Floats,
    inverse_depth: Floats,
    winner: Ints,
    weights: Floats,
    triangles: Ints,
    uv: Floats,
    surface_of: Ints,
    mips: Ints,
    texels: Ints,
    picture: Picture,
    depth: Floats,
) -> None:
    plane = np.empty((3, 3))  # plane @ (x, y, 1) is (u, v, 1) / z on the current triangle
    current = -1
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            x, y = places[row, column, 0], places[row, column, 1]
            left, top = np.uint32(x - 0.5), np.uint32(y - 0.5)
            nearest, farthest, alike = 0.0, 1e9, True
            for ray in range(4):
                at = top + (ray >> 1), left + (ray & 1)
                nearest, farthest = max(nearest, inverse_depth[at]), min(farthest, inverse_depth[at])
                alike &= surface_of[winner[at]] == surface_of[winner[top, left]]
            rays = 1 if alike and farthest > _SMOOTH_DEPTH * nearest else 4

            total, colour, over_z = 0, 0, 0.0
            for ray in range(rays):
                index = winner[top + (ray >> 1), left + (ray & 1)]
                if ray == 0 or index != current:
                    if index != current:
                        current = index
                        for axis in range(3):
                            u = v = one = 0.0
                            for corner in range(3):
                                weight, vertex = weights[index, corner, axis], triangles[index, corner]
                                u, v, one = u + weight * uv[vertex, 0], v + weight * uv[vertex, 1], one + weight
                            plane[0, axis], plane[1, axis], plane[2, axis] = u, v, one
                    if rays > 1:
                        x, y = left + (ray & 1) + 0.5, top + (ray >> 1) + 0.5
                    over_z = max(plane[2, 0] * x + plane[2, 1] * y + plane[2, 2], farthest, 1e-3)
                    z = 1 / over_z
                    u = (plane[0, 0] * x + plane[0, 1] * y + plane[0, 2]) * z
                    v = (plane[1, 0] * x + plane[1, 1] * y + plane[1, 2]) * z
                    across = 2 * z * (plane[0, 0] - u * plane[2, 0]), 2 * z * (plane[1, 0] - v * plane[2, 0])
                    down = 2 * z * (plane[0, 1] - u * plane[2, 1]), 2 * z * (plane[1, 1] - v * plane[2, 1])
                    colour = _filtered(texels, mips, surface_of[index], u, v, across, down)
                total += colour * (4 if rays == 1 else 1)
            for channel in range(3):
                picture[row, column, channel] = ((total >> 20 * channel & 1023) + 2) >> 2
            depth[row, column] = 1 / max(min(over_z, nearest) if rays == 1 else nearest, 1e-3)


@njit(cache=True, error_model="numpy", fastmath=True, forceinline=True)  # type: ignore[untyped-decorator]
def _filtered(
    texels: Ints, mips: Ints, surface: int, u: float, v: float, across: tuple[float, float], down: tuple[float, float]
) -> int:
    """The mean colour over a pixel's footprint: two taps along its longer side, each between two mip levels."""
    width, height = mips[surface, 0, 1], mips[surface, 0, 2]
    wide, tall = (across[0] * width) ** 2 + (across[1] * height) ** 2, (down[0] * width) ** 2 + (down[1] * height) ** 2
    if max(wide, tall) < 1:
        return int(_bilinear(texels, (mips[surface, 0, 0], width, height), u, v))
    step_u, step_v = (across[0] / 4, across[1] / 4) if wide > tall else (down[0] / 4, down[1] / 4)
    size = math.sqrt(max(0.6 * min(wide, tall), 0.2 * max(wide, tall), 1.0))
    level = 0
    while size >= 2 and level < MIP_LEVELS - 2:
        level, size = level + 1, size / 2
    colour = 0
    for coarser in range(2 if size > 1 else 1):
        mip = mips[surface, level + coarser, 0], mips[surface, level + coarser, 1], mips[surface, level + coarser, 2]
        taps = _mix(_bilinear(texels, mip, u - step_u, v - step_v), _bilinear(texels, mip, u + step_u, v + step_v), 128)
        colour = _mix(colour, taps, int(256 * min(size - 1, 1.0))) if coarser else taps
    return colour


@njit(cache=True, fastmath=True, forceinline=True)  # type: ignore[untyped-decorator]
def _bilinear(texels: Ints, mip: tuple[int, int, int], u: float, v: float) -> int:
    first, width, height = mip
    x = int(256 * min(max(u * width - 0.5, 0.0), width - 1.0))
    y = int(256 * min(max(v * height - 0.5, 0.0), height - 1.0))
    upper = first + (y >> 8) * width + (x >> 8)
    lower, beside = upper + (width if y & 255 else 0), 1 if x & 255 else 0
    above = _mix(_spread(texels[np.uint64(upper)]), _spread(texels[np.uint64(upper + beside)]), x & 255)
    below = _mix(_spread(texels[np.uint64(lower)]), _spread(texels[np.uint64(lower + beside)]), x & 255)
    return int(_mix(above, below, y & 255))


@njit("int64(int64)", cache=True, forceinline=True)  # type: ignore[untyped-decorator]
def _spread(rgba: int) -> int:
    return rgba & 0xFF | (rgba & 0xFF00) << 12 | (rgba & 0xFF0000) << 24


@njit("int64(int64, int64, int64)", cache=True, forceinline=True)  # type: ignore[untyped-decorator]
def _mix(a: int, b: int, share: int) -> int:
    """Takes share / 256 of b."""
    return (a * (256 - share) + b * share + _HALVES) >> 8 & _BYTES
