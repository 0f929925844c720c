"""PnP: one frame's pose by motion-only bundle adjustment, started from P3P or five-point RANSAC if need be."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ...arrays import Floats, Mask, Pose
from ...camera import Camera
from ...geometry import invert, make_pose
from ..map.atlas import Landmarks
from .bundle import lens_of
from .equations import pose_equations

INLIER_PIXELS = 3.0
MIN_INLIERS = 12
_ROUGH_SCALES = (30.0, 12.0, 5.0, 2.5, 1.5, 1.0, 1.0)  # the loss narrows from one iteration to the next
_USUAL_SCALES = (5.0, 1.5, 0.8, 0.8)
_CONVINCING = 0.75  # share of the greatest possible support at which no other start is tried
_MIN_SAMPLE = 8


@dataclass(frozen=True)
class PoseFit:
    world_from_camera: Pose
    errors: Floats  # (N,) pixels

    @property
    def inliers(self) -> Mask:
        return self.errors < INLIER_PIXELS


def pose_from_opencv(rotation: NDArray[Any], translation: NDArray[Any]) -> Pose:
    """The rotation may be a matrix or a rotation vector."""
    return make_pose(
        np.asarray(cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation, float), translation.ravel()
    )


def refine_pose(
    camera: Camera,
    points: Landmarks,
    pixels: Floats,
    world_from_camera: Pose,
    scales: tuple[float, ...] = _USUAL_SCALES,
) -> PoseFit:
    """The nearest pose that fits."""
    pose, lens, pixels = invert(world_from_camera), lens_of(camera), np.ascontiguousarray(pixels, np.float64)
    pose[:3, :3] = cv2.Rodrigues(cv2.Rodrigues(pose[:3, :3])[0])[0]  # Rounding would grow from frame to frame.
    for scale in scales:
        normal, gradient, _ = pose_equations(pose, points.hosts, points.points, points.variances, lens, pixels, scale)
        step = np.linalg.solve(normal + np.diag(1e-6 * normal.diagonal() + 1e-3), -gradient)
        pose = pose_from_opencv(step[:3], step[3:]) @ pose
    return PoseFit(
        invert(pose), pose_equations(pose, points.hosts, points.points, points.variances, lens, pixels, 1.0)[2]
    )


def solve_pnp(camera: Camera, points: Landmarks, pixels: Floats, near: Pose) -> PoseFit:
    """The best pose, whether or not it is near the one given."""
    say = np.where(points.converged, 1.0, 0.3)  # A point of unknown depth fits many poses.

    def support(fit: PoseFit) -> float:
        return float(say @ np.maximum(0, 1 - (fit.errors / INLIER_PIXELS) ** 2))

    fits = []
    for scales in (_USUAL_SCALES, _ROUGH_SCALES):
        fits.append(refine_pose(camera, points, pixels, near, scales))
        if support(fits[-1]) > _CONVINCING * say.sum():
            return fits[-1]
    fits += [refine_pose(camera, points, pixels, start) for start in _starts(camera, points, pixels, near)]
    return max(fits, key=support)


def _starts(camera: Camera, points: Landmarks, pixels: Floats, near: Pose) -> Iterator[Pose]:
    """Poses by RANSAC: from the known depths, and where those are few, from the epipolar geometry with `near`."""
    scaled, inverse_depths = points.seen_from(near)
    rays, tolerance = camera.rays(pixels)[:, :2].copy(), INLIER_PIXELS / camera.focal
    solid = points.converged & (inverse_depths > 0)
    if solid.sum() >= _MIN_SAMPLE:
        positions = scaled[solid] / inverse_depths[solid, None]
        found, rotation, translation, _ = cv2.solvePnPRansac(
            positions, rays[solid], np.eye(3), None, None, None, False, 200, tolerance, 0.995, None, cv2.SOLVEPNP_AP3P
        )
        if found and np.isfinite(rotation).all() and np.isfinite(translation).all():
            yield near @ invert(pose_from_opencv(rotation, translation))
    ahead = scaled[:, 2] > 1e-3
    if solid.mean() < 0.5 and ahead.sum() >= _MIN_SAMPLE:
        before = scaled[ahead] / scaled[ahead, 2:]
        motion = epipolar_motion(before[:, :2], rays[ahead], tolerance / 2)
        if motion is not None:
            measured = triangulate(motion, before, rays[ahead])
            expected = inverse_depths[ahead] / scaled[ahead, 2]
            usable = (measured > 0) & (expected > 0)
            if (usable & solid[ahead]).sum() >= 3:
                usable &= solid[ahead]
            if usable.any():
                motion[:3, 3] *= np.median(measured[usable] / expected[usable])
                yield near @ invert(motion)


def epipolar_motion(before: Floats, after: Floats, tolerance: float) -> Pose | None:
    """The after_from_before, with a translation of unit length, between two sets of normalised points (N, 2)."""
    before, after = np.ascontiguousarray(before), np.ascontiguousarray(after)
    try:
        essential, inliers = cv2.findEssentialMat(before, after, np.eye(3), cv2.USAC_DEFAULT, 0.999, tolerance, 500)
    except cv2.error:  # It asserts on degenerate points.
        return None
    if essential is None or essential.shape != (3, 3) or not np.isfinite(essential).all():
        return None
    first, second, translation = cv2.decomposeEssentialMat(essential)
    kept = inliers.ravel() > 0
    rays = np.c_[before, np.ones(len(before))][kept]

    def in_front(motion: Pose) -> int:
        inverse_depths = triangulate(motion, rays, after[kept])
        return int(np.sum((inverse_depths > 0) & (rays @ motion[2, :3] + inverse_depths * motion[2, 3] > 0)))

    return max(
        (pose_from_opencv(rotation, sign * translation) for rotation in (first, second) for sign in (1, -1)),
        key=in_front,
    )


def triangulate(after_from_before: Pose, rays: Floats, normalised_xy: Floats) -> Floats:
    """The inverse depths along rays (N, 3) with z = 1 at which the other camera sees them at (N, 2)."""
    rotated, translation = rays @ after_from_before[:3, :3].T, after_from_before[:3, 3]
    along, wanted = translation[:2] - normalised_xy * translation[2], normalised_xy * rotated[:, 2:] - rotated[:, :2]
    inverse_depths: Floats = np.sum(along * wanted, axis=1) / (np.sum(along**2, axis=1) + 1e-12)
    return inverse_depths
