"""Scenes for the tests of exports, and how to compare them."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from walksplat.capture.geometry import normalised, transform
from walksplat.models import harmonics
from walksplat.models.gaussians import Gaussians


def lopsided(count=300, degree=3, seed=0, size=1.0):
    """No axis, sign or order can be mistaken without changing it."""
    random = np.random.default_rng(seed)
    sh = random.uniform(-0.9, 0.9, (count, harmonics.coefficient_count(degree), 3))
    sh[:, 0] *= 1.8
    return Gaussians(
        size * (random.random((count, 3)) * (3, 1, 2) + (0.5, -2, 1)),
        random.uniform(-5, -2, (count, 3)) + np.log(size),
        normalised(random.normal(size=(count, 4))),
        random.uniform(-3, 4, count),
        sh,
    )


# The largest errors in position, covariance (over its largest part), opacity, colour and higher harmonics.
EXACT = (1e-6, 1e-4, 1e-5, 1e-5, 1e-5)
SPZ = (1.3e-4, 0.08, 0.002, 0.014, 0.0196)
SOG = (1e-4, 0.05, 0.002, 0.03, 0.03)


def covariances(gaussians):
    axes = gaussians.rotations * gaussians.scales[:, None]
    return axes @ axes.transpose(0, 2, 1)


def assert_alike(found, expected, limits, size=1.0):
    """In any order, and whichever of a shape's quaternions was kept."""
    assert (len(found), found.degree) == (len(expected), expected.degree)
    found = found[KDTree(found.means).query(expected.means)[1]]
    shapes = covariances(expected)
    errors = (
        (found.means - expected.means) / size,
        (covariances(found) - shapes) / np.abs(shapes).max(axis=(1, 2), keepdims=True),
        found.opacities - expected.opacities,
        found.sh[:, 0] - expected.sh[:, 0],
        found.sh[:, 1:] - expected.sh[:, 1:],
    )
    np.testing.assert_array_less([np.abs(error).max(initial=0) for error in errors], limits)


def surfels(walk, every, stride=2):
    """Flat Gaussians on a generated walk's true surfaces: a fair scene, without the wait for a fit."""
    parts = []
    for index in range(0, len(walk), every):
        picture, depth = walk.render(index)
        points = transform(walk.poses[index], walk.camera.rays(walk.camera.pixel_grid()) * depth[..., None])
        normals = normalised(np.cross(*np.gradient(points, axis=(0, 1))))
        points, normals, depth, picture = (
            a[::stride, ::stride].reshape(-1, *a.shape[2:]) for a in (points, normals, depth, picture)
        )
        turns = Rotation.from_quat(np.column_stack([-normals[:, 1], normals[:, 0], 0 * depth, 1.0001 + normals[:, 2]]))
        log_scales = np.log(np.outer(depth * stride / walk.camera.focal, (0.7, 0.7, 0.1)))
        sh = (picture[:, None] / 255 - 0.5) / harmonics.DC
        parts.append(Gaussians(points, log_scales, turns.as_quat(scalar_first=True), np.full(len(depth), 2), sh))
    return Gaussians.concatenate(parts)
