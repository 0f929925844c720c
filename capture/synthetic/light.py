"""Sun, sky and soft shadows, worked into the surfaces' paint once so that a frame only has to look them up."""

import cv2
import numpy as np
from numba import njit

from ..arrays import Floats, Ints, Picture
from ..camera import Camera
from ..geometry import invert, look_at, normalised
from .scene import Surface, merged
from .visibility import cast

_SUN = np.array([1.7, 1.42, 1.0], np.float32)
_SKY = np.array([0.56, 0.68, 0.92], np.float32)
_BOUNCE = np.array([0.56, 0.45, 0.34], np.float32)  # off the sunlit ground and walls
_SUN_RADIUS = 0.012  # radians; wider than the real one, for softer shadows
_SUN_RAYS, _SUN_MAP = 5, 1400
_SKY_RAYS, _SKY_MAP = 36, 480
_MAP_METRES = 13.0
_FAR = 100.0  # a light is a pinhole camera this far away
_AMBIENT = 0.35
_GAMMA = 2.2
_WHITE = 1.6  # brightness from _KNEE up to here is eased into the picture's range
_KNEE = 0.7


def lit(surfaces: list[Surface], towards_sun: Floats) -> list[Picture]:
    """Each surface's paint, in the light and in the others' shadows."""
    mesh, (probes, normals) = merged(surfaces), _probes(surfaces)
    sun = _exposure(mesh, probes, normals, normalised(towards_sun + _SUN_RADIUS * _spiral(_SUN_RAYS)), _SUN_MAP)
    sky = 2 * _exposure(mesh, probes, normals, _spiral(_SKY_RAYS), _SKY_MAP)
    # Bounced light is a guess: more on what faces the ground, and less in crevices, where little sky is seen.
    groundward = (1 + normals[:, 1:2].astype(np.float32)) / 2
    bounce = (0.3 + 1.5 * groundward) * np.minimum(0.15 + 2.5 * sky + 0.5 * groundward**2, 1)
    light = _SUN * sun + _SKY * sky + _BOUNCE * bounce
    return _shaded(surfaces, light)


def lamplit(surfaces: list[Surface], lamps: Floats) -> list[Picture]:
    """Each surface's paint, under lamps (N, 3) that cast no shadows."""
    probes, normals = _probes(surfaces)
    light = np.full(len(probes), _AMBIENT)
    for lamp in lamps:
        distances = np.linalg.norm(lamp - probes, axis=1) + 1e-6
        light += np.maximum(np.sum((lamp - probes) * normals, axis=1), 0) / distances / (1.5 + 0.5 * distances**2)
    return _shaded(surfaces, np.repeat(light[:, None], 3, axis=1).astype(np.float32))


def _probes(surfaces: list[Surface]) -> tuple[Floats, Floats]:
    probes = np.concatenate([surface.probes.reshape(-1, 3) for surface in surfaces])
    return probes, np.concatenate([surface.normals.reshape(-1, 3) for surface in surfaces])


def _shaded(surfaces: list[Surface], light: Floats) -> list[Picture]:
    gains = np.split(light ** (1 / _GAMMA), np.cumsum([surface.probes.size // 3 for surface in surfaces[:-1]]))
    return [
        developed(surface.paint * cv2.resize(gain.reshape(surface.probes.shape), surface.paint.shape[1::-1]))
        for surface, gain in zip(surfaces, gains, strict=True)
    ]


def developed(brightness: Floats) -> Picture:
    """Bytes, with the highlights rolled off as a camera would."""
    return cv2.LUT(cv2.convertScaleAbs(brightness, alpha=255 / _WHITE), _TONE_CURVE)


def _tone_curve() -> Picture:
    level = np.linspace(0, _WHITE, 256)
    eased = np.where(level < _KNEE, level, _KNEE + (1 - _KNEE) * np.tanh((level - _KNEE) / (1 - _KNEE)))
    return np.round(255 * eased).astype(np.uint8)


_TONE_CURVE = _tone_curve()


def _spiral(count: int) -> Floats:
    """Directions spread evenly over the sky."""
    height, azimuth = (np.arange(count) + 0.5) / count, np.arange(count) * np.pi * (3 - np.sqrt(5))
    reach = np.sqrt(1 - height**2)
    return np.column_stack([reach * np.cos(azimuth), -height, reach * np.sin(azimuth)])


def _exposure(mesh: tuple[Floats, Ints], probes: Floats, normals: Floats, directions: Floats, size: int) -> Floats:
    """The mean over the directions of the light that reaches each probe, (N, 1)."""
    camera = Camera(size, size, size * _FAR / _MAP_METRES)
    lifted = probes + normals * (1.3 * _MAP_METRES / size)  # clear of its own surface's steps in the shadow map
    total = np.zeros(len(probes), np.float32)
    for direction in directions:
        pose = look_at(direction * _FAR, np.zeros(3))
        _gather(cast(*mesh, camera, pose).inverse_depth, camera.focal, invert(pose), lifted, normals, total)
    return total[:, None] / len(directions)


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)  # type: ignore[untyped-decorator]
def _gather(inverse_depth: Floats, focal: float, view: Floats, probes: Floats, normals: Floats, total: Floats) -> None:
    size = len(inverse_depth)
    for index in range(len(probes)):
        x, y, z, facing = view[0, 3], view[1, 3], view[2, 3], 0.0
        for axis in range(3):
            along = probes[index, axis]
            x, y, z = x + view[0, axis] * along, y + view[1, axis] * along, z + view[2, axis] * along
            facing -= view[2, axis] * normals[index, axis]
        if facing <= 0:
            continue
        x, y = x * (focal / z) + (size - 1) / 2, y * (focal / z) + (size - 1) / 2
        x, y = min(max(x, 0.0), size - 1.001), min(max(y, 0.0), size - 1.001)
        left, top = np.uint32(x), np.uint32(y)
        for corner in range(4):
            column, row = left + (corner & 1), top + (corner >> 1)
            total[index] += (inverse_depth[row, column] * z < 1) * facing * (1 - abs(x - column)) * (1 - abs(y - row))
