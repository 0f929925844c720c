"""One frame's pose from the landmarks that it sees."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from ..arrays import Floats, Mask, Pose
from ..camera import Camera
from ..geometry import invert, make_pose
from .atlas import Points
from .bundle import lens_of
from .equations import pose_equations

INLIER_PIXELS = 3.0
MIN_INLIERS = 12
_ROUGH_SCALES = (30.0, 12.0, 5.0, 2.5, 1.5, 1.0, 1.0)  # the loss narrows from one iteration to the next
_USUAL_SCALES = (5.0, 1.5, 0.8, 0.8)
_CONVINCING = 0.75  # share of the greatest possible support at which no other start is tried
_MIN_SAMPLE = 8


@dataclass(frozen=True)
class Fix:
    world_from_camera: Pose
    errors: Floats  # (N,) pixels

    @property
    def inliers(self) -> Mask:
        return self.errors < INLIER_PIXELS


def pose_from_opencv(turn: NDArray[Any], shift: NDArray[Any]) -> Pose:
    """The turn may be a matrix or a rotation vector."""
    return make_pose(np.asarray(cv2.Rodrigues(turn)[0] if turn.size == 3 else turn, float), shift.ravel())


def refine(
    camera: Camera, points: Points, pixels: Floats, world_from_camera: Pose, scales: tuple[float, ...] = _USUAL_SCALES
) -> Fix:
    """The nearest pose that fits."""
    pose, lens, pixels = invert(world_from_camera), lens_of(camera), np.ascontiguousarray(pixels, np.float64)
    pose[:3, :3] = cv2.Rodrigues(cv2.Rodrigues(pose[:3, :3])[0])[0]  # Rounding would grow from frame to frame.
    for scale in scales:
        normal, gradient, _ = pose_equations(pose, points.hosts, points.points, points.variances, lens, pixels, scale)
        step = np.linalg.solve(normal + np.diag(1e-6 * normal.diagonal() + 1e-3), -gradient)
        pose = pose_from_opencv(step[:3], step[3:]) @ pose
    return Fix(invert(pose), pose_equations(pose, points.hosts, points.points, points.variances, lens, pixels, 1.0)[2])


def locate(camera: Camera, points: Points, pixels: Floats, near: Pose) -> Fix:
    """The best pose, whether or not it is near the one given."""
    say = np.where(points.sure, 1.0, 0.3)  # A point of unknown depth fits many poses.

    def support(fix: Fix) -> float:
        return float(say @ np.maximum(0, 1 - (fix.errors / INLIER_PIXELS) ** 2))

    fixes = []
    for scales in (_USUAL_SCALES, _ROUGH_SCALES):
        fixes.append(refine(camera, points, pixels, near, scales))
        if support(fixes[-1]) > _CONVINCING * say.sum():
            return fixes[-1]
    fixes += [refine(camera, points, pixels, start) for start in _starts(camera, points, pixels, near)]
    return max(fixes, key=support)


def _starts(camera: Camera, points: Points, pixels: Floats, near: Pose) -> Iterator[Pose]:
    """Poses by RANSAC: from the known depths, and where those are few, from the epipolar geometry with `near`."""
    scaled, inverse_depths = points.seen_from(near)
    rays, tolerance = camera.rays(pixels)[:, :2].copy(), INLIER_PIXELS / camera.focal
    solid = points.sure & (inverse_depths > 0)
    if solid.sum() >= _MIN_SAMPLE:
        positions = scaled[solid] / inverse_depths[solid, None]
        found, turn, shift, _ = cv2.solvePnPRansac(
            positions, rays[solid], np.eye(3), None, None, None, False, 200, tolerance, 0.995, None, cv2.SOLVEPNP_AP3P
        )
        if found and np.isfinite(turn).all() and np.isfinite(shift).all():
            yield near @ invert(pose_from_opencv(turn, shift))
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
    """The after_from_before, with a shift of unit length, between two sets of slopes (N, 2)."""
    before, after = np.ascontiguousarray(before), np.ascontiguousarray(after)
    try:
        essential, inliers = cv2.findEssentialMat(before, after, np.eye(3), cv2.USAC_DEFAULT, 0.999, tolerance, 500)
    except cv2.error:  # It asserts on degenerate points.
        return None
    if essential is None or essential.shape != (3, 3) or not np.isfinite(essential).all():
        return None
    first, second, shift = cv2.decomposeEssentialMat(essential)
    kept = inliers.ravel() > 0
    rays = np.c_[before, np.ones(len(before))][kept]

    def in_front(motion: Pose) -> int:
        inverse_depths = triangulate(motion, rays, after[kept])
        return int(np.sum((inverse_depths > 0) & (rays @ motion[2, :3] + inverse_depths * motion[2, 3] > 0)))

    return max((pose_from_opencv(turn, sign * shift) for turn in (first, second) for sign in (1, -1)), key=in_front)


def triangulate(after_from_before: Pose, rays: Floats, slopes: Floats) -> Floats:
    """The inverse depths along rays (N, 3) with z = 1 at which the other camera sees them at slopes (N, 2)."""
    turned, shift = rays @ after_from_before[:3, :3].T, after_from_before[:3, 3]
    along, wanted = shift[:2] - slopes * shift[2], slopes * turned[:, 2:] - turned[:, :2]
    inverse_depths: Floats = np.sum(along * wanted, axis=1) / (np.sum(along**2, axis=1) + 1e-12)
    return inverse_depths
