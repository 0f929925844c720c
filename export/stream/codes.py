"""Gaussians as rows of small integers, and back."""

from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ...capture.arrays import Floats, Ints
from ...capture.geometry import normalised, quaternion_product
from ...models.gaussians import Gaussians
from ...models.harmonics import DC

# The columns of a row. A position counts in units of 2 ** level, and sizes are relative to that unit,
# so that each Gaussian is as precise as it needs, however near or far.
LEVEL, POSITION, COLOUR, SCALE, ROTATION, OPACITY = 0, slice(1, 4), slice(4, 7), slice(7, 10), slice(10, 13), 13
COLUMNS = 14
BASIS_UNIT = 127

_POSITION_BITS = 23  # what float32 holds exactly
_MAX_LOG_SCALE, _MAX_LOGIT, _MAX_COEFFICIENT, _MAX_POSITION = 40.0, 6.0, 1e3, 1e30
_MAX_FLATNESS = 6.0  # the logarithm of the ratio of middle to shortest axis, past which no picture differs
_LEAST_COMPONENT = 0.25  # in steps: a component of the harmonics that varies less is left out


class Steps(NamedTuple):
    log_scale: float
    rotation: float
    opacity_logit: float
    colour: float
    harmonics: float


@dataclass(frozen=True)
class Codes:
    rows: Ints  # (N, COLUMNS + C) int32
    steps: Steps
    basis: Ints  # (C, 3 * higher coefficients) int8: the last C columns weigh these patterns of harmonics


def quantise(gaussians: Gaussians, units: Floats, steps: Steps) -> Codes:
    """The Gaussians must be finite. units (N,) say about how finely to place each."""
    log_scales, quaternions = _longest_axis_first(gaussians)
    sh = gaussians.sh.clip(-_MAX_COEFFICIENT, _MAX_COEFFICIENT)
    basis, weights = _principal_components(sh[:, 1:].reshape(len(sh), 3 * (sh.shape[1] - 1)), steps.harmonics)
    means = gaussians.means.clip(-_MAX_POSITION, _MAX_POSITION)
    x, y, z = np.abs(means).T
    fitting_level = np.frexp(np.maximum(np.maximum(x, y), z))[1] - _POSITION_BITS
    levels = np.maximum(np.rint(np.log2(units.clip(1e-20, 1e20))), fitting_level).astype(np.int32)

    rows = np.empty((len(gaussians), COLUMNS + len(basis)), np.int32)
    rows[:, LEVEL] = levels
    rows[:, POSITION] = np.rint(np.ldexp(means, -levels[:, None]))
    red, green, blue = np.rint(sh[:, 0].T * (DC / steps.colour))
    rows[:, COLOUR] = np.stack([green, red - green, blue - green], axis=1)
    longest, middle, shortest = np.rint((log_scales.T - levels * np.log(2)) / steps.log_scale)
    flatness = np.minimum(middle - shortest, round(_MAX_FLATNESS / steps.log_scale))
    rows[:, SCALE] = np.stack([longest, middle - longest, -flatness], axis=1)
    rows[:, ROTATION] = np.rint(quaternions[:, 1:] / (quaternions[:, :1] * steps.rotation))
    rows[:, OPACITY] = np.rint(gaussians.opacity_logits.clip(-_MAX_LOGIT, _MAX_LOGIT) / steps.opacity_logit)
    rows[:, COLUMNS:] = np.rint(weights / steps.harmonics)
    return Codes(rows, steps, basis)


def restore(codes: Codes) -> Gaussians:
    rows, steps = codes.rows.astype(np.float64), codes.steps
    levels = rows[:, LEVEL, None]
    green, red, blue = rows[:, COLOUR].T
    first = np.stack([red + green, green, blue + green], axis=1) * (steps.colour / DC)
    higher = rows[:, COLUMNS:] @ (codes.basis * (steps.harmonics / BASIS_UNIT))
    return Gaussians(
        rows[:, POSITION] * np.exp2(levels),
        rows[:, SCALE].cumsum(axis=1) * steps.log_scale + levels * np.log(2),
        normalised(np.column_stack([np.ones(len(rows)), rows[:, ROTATION] * steps.rotation])),
        rows[:, OPACITY] * steps.opacity_logit,
        np.hstack([first, higher]).reshape(len(rows), 1 + higher.shape[1] // 3, 3),
    )


def _principal_components(harmonics: Floats, step: float) -> tuple[Ints, Floats]:
    """The few patterns (C, M) that make up most of the harmonics (N, M), and each row's weights (N, C)."""
    energies, patterns = np.linalg.eigh(harmonics.T @ harmonics)
    wanted = energies > len(harmonics) * (_LEAST_COMPONENT * step) ** 2
    basis = np.rint(patterns.T[wanted] * BASIS_UNIT).astype(np.int8)
    return basis, harmonics @ np.linalg.pinv(basis / BASIS_UNIT).astype(np.float32)


def _longest_axis_first(gaussians: Gaussians) -> tuple[Floats, Floats]:
    """The same ellipsoids, with falling scales and with w as the largest part of each quaternion."""
    order = np.argsort(-gaussians.log_scales, axis=1, kind="stable")
    log_scales = np.take_along_axis(gaussians.log_scales, order, axis=1).clip(-_MAX_LOG_SCALE, _MAX_LOG_SCALE)
    turned = quaternion_product(gaussians.quaternions.astype(np.float64), _AXIS_SWAPS[order[:, 0], order[:, 1]])
    # Half a turn about one of its own axes leaves an ellipsoid as it was, and swaps that part with w.
    return log_scales, quaternion_product(turned, np.eye(4)[np.abs(turned).argmax(axis=1)])


def _axis_swaps() -> Floats:
    """[i, j] is the quaternion that puts axis i first and axis j second."""
    swaps, axes = np.zeros((3, 3, 4)), np.eye(3)
    for i, j in permutations(range(3), 2):
        matrix = np.column_stack([axes[i], axes[j], np.cross(axes[i], axes[j])])
        swaps[i, j] = Rotation.from_matrix(matrix).as_quat(scalar_first=True)
    return swaps


_AXIS_SWAPS = _axis_swaps()
