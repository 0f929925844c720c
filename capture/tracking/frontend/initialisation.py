"""Two-view initialisation: the first depths of a segment, once there is parallax and not only rotation.

Essential-matrix and homography hypotheses compete, as in ORB-SLAM, but each is bundle-adjusted from several focal
lengths before one is chosen.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise

import cv2
import numpy as np

from ...arrays import Floats, Ints, Mask, Pose
from ...camera import Camera
from ...geometry import invert, make_pose, normalised
from ..map.atlas import PRIOR_SIGMA, Atlas, Landmarks, MapKeyframe
from ..optimiser.bundle import Bundle, FocalPrior
from ..optimiser.pnp import INLIER_PIXELS, MIN_INLIERS, epipolar_motion, pose_from_opencv, solve_pnp, triangulate

MIN_SHARED = 25
_ENOUGH_PARALLAX, _AMPLE_PARALLAX = 0.005, 0.02  # median, after the best rotation, over the long side
_FOCAL_FACTORS = (0.45, 0.55, 0.66, 0.76, 0.87, 1.15, 1.32, 1.55, 1.9)
_FOCAL_STARTS = (1.0, 0.55, 1.3, 0.75, 1.7)  # the wider the step, the nearer a start must be to the truth
_GOOD_PIXELS = 0.5
_CLEARLY_WORSE = 1.15  # ratio of misfits


@dataclass(frozen=True)
class Initialisation:
    """In the first picture's axes, at a median depth of one."""

    camera: Camera
    first_from_last: Pose
    inverse_depths: Floats
    variances: Floats
    fits: Mask


def best_rotation(camera: Camera, first: Floats, last: Floats) -> tuple[Pose, Floats]:
    """The rotation, as first_from_last, that best explains how pixels moved, and the errors in pixels left over."""
    before, after = normalised(camera.rays(first)), normalised(camera.rays(last))
    weights = np.ones(len(first))
    for _ in range(4):
        left, _, right = np.linalg.svd(before.T @ (after * weights[:, None]))
        rotation = left @ np.diag([1, 1, np.linalg.det(left @ right)]) @ right
        errors = np.linalg.norm(after @ rotation.T - before, axis=1) * camera.focal / after[:, 2]
        weights = 1 / (1 + (errors / (np.median(errors) + 0.3)) ** 2)
    return make_pose(rotation, np.zeros(3)), errors


def is_pure_rotation(camera: Camera, first: Floats, last: Floats) -> bool:
    """Whether the pixels moved too much like a pure rotation to give depths."""
    return _parallax(camera, first, last) < _ENOUGH_PARALLAX


def initialise(
    camera: Camera,
    prior: FocalPrior | None,
    first: Floats,
    between: list[tuple[Ints, Floats]],
    last: Floats,
    wide_baseline: bool,
) -> Initialisation | None:
    """Depths from the same points' pixels in two pictures. Pictures between them (rows, pixels) settle ambiguities.

    With a prior, the lens is solved too, from several starts: the wrong focal length can turn the depths inside out.
    Over a wide baseline the step may be wide although the parallax is slight, because only the background was matched.
    """
    if (parallax := _parallax(camera, first, last)) < _ENOUGH_PARALLAX:
        return None
    seen = [(np.arange(len(last)), last), *between, (np.arange(len(first)), first)]
    factors = _FOCAL_STARTS[: 1 if prior is None else 2 if parallax < _AMPLE_PARALLAX and not wide_baseline else None]
    lenses = [replace(camera, focal=camera.focal * factor) for factor in factors]
    solved = [_solve(lens, prior, motion, seen) for lens in lenses for motion in _motions(lens, first, last)]
    ranked = sorted((result for result in solved if result), key=lambda result: _misfit(*result))
    if not ranked:
        return None
    best, variances = ranked[0]
    heading = normalised(best.poses[0, :3, 3])
    rivals = [other for other in ranked if normalised(other[0].poses[0, :3, 3]) @ heading < 0.95]
    if rivals and _misfit(*rivals[0]) < _CLEARLY_WORSE * _misfit(best, variances) and parallax < _AMPLE_PARALLAX:
        return None
    fits = np.maximum.reduceat(best.errors(), best.starts[:-1]) < INLIER_PIXELS
    measured = fits & (best.points[:, 2] > 4 * np.sqrt(variances))
    if measured.sum() < max(MIN_SHARED * 0.8, 0.3 * len(first)):
        return None
    median = np.median(best.points[measured, 2])
    first_from_last = invert(best.poses[0])
    first_from_last[:3, 3] *= median
    inverse_depths = np.where(fits, np.maximum(best.points[:, 2], 0) / median, 1)
    return Initialisation(
        best.camera, first_from_last, inverse_depths, np.where(fits, variances / median**2, PRIOR_SIGMA**2), fits
    )


def apply_initialisation(
    atlas: Atlas, start: Initialisation, keyframes: list[MapKeyframe], first: MapKeyframe, rows: Ints
) -> None:
    """Give depths to some rows of a keyframe's landmarks, and pose the others again, outwards from it."""
    atlas.set_camera(start.camera, keyframes, everything=True)
    ids = first.ids[rows]
    atlas.landmarks["host"][ids], atlas.landmarks["variance"][ids] = first.number, start.variances
    atlas.landmarks["point"][ids] = np.c_[atlas.camera.rays(first.pixels[rows])[:, :2], start.inverse_depths]
    first.observers.update(keyframe.number for keyframe in keyframes)
    at = keyframes.index(first)
    for inner, keyframe in (*pairwise(keyframes[at:]), *pairwise(keyframes[at::-1])):
        _, there, here = np.intersect1d(inner.ids, keyframe.ids, True, True)
        pose: Pose = atlas.pose(inner) @ best_rotation(atlas.camera, inner.pixels[there], keyframe.pixels[here])[0]
        if (known := np.isin(keyframe.ids, ids)).sum() >= MIN_SHARED:
            fit = solve_pnp(atlas.camera, atlas.points(keyframe.ids[known]), keyframe.pixels[known], pose)
            pose = fit.world_from_camera if fit.inliers.sum() >= MIN_INLIERS else pose
        atlas.poses[keyframe.number] = pose


def _parallax(camera: Camera, first: Floats, last: Floats) -> float:
    """The least that any focal length leaves: with the wrong one, a rotation looks like parallax."""
    parallax = np.inf
    for factor in (1.0, *_FOCAL_FACTORS):
        errors = best_rotation(replace(camera, focal=camera.focal * factor), first, last)[1]
        parallax = min(parallax, float(np.median(errors)) / max(camera.width, camera.height))
        if parallax < _ENOUGH_PARALLAX:
            break
    return parallax


def _misfit(bundle: Bundle, variances: Floats) -> float:
    """Unlike the cost, it is bounded for each point, so that the many good tracks decide and not the few bad."""
    squared = np.maximum.reduceat(bundle.errors(), bundle.starts[:-1]) ** 2
    squared += np.minimum(bundle.points[:, 2], 0) ** 2 / variances
    return float(np.sum(squared / (squared + _GOOD_PIXELS**2)))


def _motions(camera: Camera, first: Floats, last: Floats) -> Iterator[Pose]:
    """Candidates for last_from_first. A plane allows two, and the essential matrix finds either."""
    before, after = (camera.rays(pixels)[:, :2].copy() for pixels in (first, last))
    if (motion := epipolar_motion(before, after, 1.5 / camera.focal)) is not None:
        yield motion
    homography, _ = cv2.findHomography(before, after, cv2.RANSAC, INLIER_PIXELS / camera.focal)
    if homography is not None:
        _, rotations, translations, normals = cv2.decomposeHomographyMat(homography, np.eye(3))
        for rotation, translation, normal in zip(rotations, translations, normals, strict=True):
            if np.isfinite(translation).all() and np.median(camera.rays(first) @ normal) > 0:
                yield pose_from_opencv(rotation, translation)


def _solve(
    camera: Camera, prior: FocalPrior | None, motion: Pose, seen: list[tuple[Ints, Floats]]
) -> tuple[Bundle, Floats] | None:
    rays = camera.rays(seen[-1][1])
    inverse_depths = triangulate(motion, rays, camera.rays(seen[0][1])[:, :2])
    median = np.median(inverse_depths)
    if not median > 0:
        return None
    motion = make_pose(motion[:3, :3], motion[:3, 3] * median)
    points = np.c_[rays[:, :2], np.clip(inverse_depths / median, 0, 10)]
    hosts, poses = np.tile(np.eye(4), (len(rays), 1, 1)), [motion]
    for rows, pixels in seen[1:-1]:
        known = Landmarks(hosts[rows], points[rows], np.zeros(len(rows)), np.ones(len(rows), bool))
        poses.append(invert(solve_pnp(camera, known, pixels, np.eye(4)).world_from_camera))
    which = np.concatenate([rows for rows, _ in seen])
    order = np.argsort(which, kind="stable")
    rough = Bundle(
        camera,
        np.array([*poses, np.eye(4)]),
        len(poses),
        hosts,
        points,
        np.tile([1.0, 0.01], (len(rays), 1)),
        np.concatenate([[0], np.cumsum(np.bincount(which))]),
        np.repeat(np.arange(len(seen)), [len(rows) for rows, _ in seen])[order],
        np.concatenate([pixels for _, pixels in seen]).astype(np.float64)[order],
        prior,
        INLIER_PIXELS,
    ).solved(5)[0]
    return replace(rough, loss_pixels=_GOOD_PIXELS).solved(8)
