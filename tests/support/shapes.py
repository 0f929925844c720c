"""Simple things made of flat Gaussians, and the keyframes that a perfect tracker would give of them."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from walksplat.capture.camera import Camera
from walksplat.capture.frame import Frame
from walksplat.capture.geometry import invert, look_at, normalised, transform
from walksplat.capture.keyframe import Keyframe
from walksplat.export.planes import Plane
from walksplat.export.quantise import to_bytes
from walksplat.export.surface_points import pixels_of
from walksplat.export.viewpoints import Viewpoints
from walksplat.models import harmonics
from walksplat.models.gaussians import Gaussians

CAMERA = Camera(160, 120, 170.0)


def discs(means, normals, spacing, colour):
    """Mottled, so that they have a texture."""
    x, y, z = np.broadcast_to(normals, means.shape).T
    turns = Rotation.from_quat(np.column_stack([-y + 1e-3, x, 0 * z, 1 + z])).as_quat(scalar_first=True)
    colours = np.multiply(colour, np.random.default_rng(len(means)).uniform(0.7, 1.3, (len(means), 1)))
    log_scales = np.tile(np.log(np.multiply((0.7, 0.7, 0.05), spacing)), (len(means), 1))
    return Gaussians(means, log_scales, turns, np.full(len(means), 4), (colours[:, None] - 0.5) / harmonics.DC)


def ball(centre, radius, colour, spacing=0.01):
    count = int(4 * np.pi * (radius / spacing) ** 2)
    heights, angles = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    level = np.sqrt(1 - heights**2)
    outward = np.column_stack([level * np.cos(angles), heights, level * np.sin(angles)])
    return discs(centre + radius * outward, outward, spacing, colour)


def panel(centre, normal, side, colour, spacing=0.02):
    steps = np.arange(-side / 2, side / 2, spacing)
    flat = np.stack(np.meshgrid(steps, steps), axis=-1).reshape(-1, 2)
    normal = normalised(np.array(normal, float))
    return discs(centre + flat @ Plane(normal, 0).axes[:2], normal, spacing, colour)


def disc(centre, radius, colour):
    square = panel(centre, (0, -1, 0), 2 * radius, colour)
    return square[np.linalg.norm(square.means - centre, axis=1) < radius]


def ring_of_cameras(count, looking_at=-0.22):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    eyes = np.column_stack([0.9 * np.sin(angles), -0.6 - 0.12 * np.sin(3 * angles), 0.9 * np.cos(angles)])
    return [look_at(eye, np.array([0, looking_at, 0])) for eye in eyes]


def keyframes_of(gaussians, poses, camera=CAMERA):
    """Their landmarks are the centres of some Gaussians that show."""
    keyframes, landmarks = [], gaussians.means[::13].astype(float)
    for index, (pose, render) in enumerate(zip(poses, Viewpoints(camera, poses).renders(gaussians), strict=True)):
        rows, pixels, depths = pixels_of(landmarks, camera, pose)
        local = transform(invert(pose), landmarks[rows[np.abs(render.depth[pixels] / depths - 1) < 0.04]])
        frame = Frame(index, index / 30, to_bytes(255 * render.colour))
        keyframes.append(Keyframe(frame, 0, camera, pose, camera.project(local), local[:, 2]))
    return keyframes


def roughened(gaussians, sigma):
    return replace(gaussians, means=gaussians.means + np.random.default_rng(0).normal(0, sigma, gaussians.means.shape))
