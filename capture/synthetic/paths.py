"""Where the camera goes."""

import cv2
import numpy as np

from ..arrays import Pose
from ..geometry import look_at, make_pose
from .mesh_builder import at, heading

_SWAY_METRES, _SHAKE_RADIANS = 0.004, 0.002
_TREMOR_PER_FRAME = (0.08, 0.5)  # radians of phase: 0.4 to 2.4 Hz at 30 frames a second


def orbit(count: int, degrees: float = 360.0, radius: float = 1.55, seed: int = 0) -> list[Pose]:
    """A handheld walk round the still life that rises and dips, and comes nearer and backs off."""
    poses = []
    for angle in np.linspace(0, np.radians(degrees), count, endpoint=False):
        eye = radius * (1 + 0.08 * np.sin(3 * angle)) * heading(angle) + at(0, 1.34 + 0.14 * np.sin(2 * angle), 0)
        poses.append(look_at(eye, at(0, 0.9, 0)))
    return handheld(poses, seed)


def round_the_walls(count: int, degrees: float = 380.0, radius: float = 1.2, seed: int = 0) -> list[Pose]:
    """A handheld circle that looks outwards and a little ahead, as one scans a room."""
    poses = []
    for angle in np.radians(np.linspace(0, degrees, count)):
        eye = radius * heading(angle) + at(0, 1.45, 0)
        poses.append(look_at(eye, eye + heading(angle + 0.4) + at(0, -0.2 + 0.12 * np.sin(5 * angle), 0)))
    return handheld(poses, seed)


def ahead(count: int, metres: float, seed: int = 0) -> list[Pose]:
    """A handheld walk along +z, through the origin, that weaves and glances to each side."""
    poses = []
    for z in np.linspace(-metres / 2, metres / 2, count):
        eye = at(0.25 * np.sin(1.3 * z), 1.45, z)
        poses.append(look_at(eye, eye + at(-0.35 * np.sin(1.3 * z), -0.1, 1)))
    return handheld(poses, seed)


def handheld(poses: list[Pose], seed: int = 0, sway: float = _SWAY_METRES) -> list[Pose]:
    """The poses with a hand's slight shake and sway."""
    random = np.random.default_rng(seed)
    rates, phases = random.uniform(*_TREMOR_PER_FRAME, (4, 6)), random.uniform(0, 2 * np.pi, (4, 6))
    tremors = np.sin(np.arange(len(poses))[:, None, None] * rates + phases).sum(axis=1) / np.sqrt(2)
    return [
        pose @ make_pose(cv2.Rodrigues(_SHAKE_RADIANS * tremor[:3])[0], sway * tremor[3:])
        for pose, tremor in zip(poses, tremors, strict=True)
    ]
