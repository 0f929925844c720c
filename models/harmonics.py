"""Real spherical harmonics up to degree 3, with the signs that splat files use."""

from typing import Any

import numpy as np

from ..capture.arrays import Floats
from ..capture.geometry import normalised

DC = 0.28209479177387814  # colour = 0.5 + DC * first coefficient + the rest
MAX_DEGREE = 3


def coefficient_count(degree: int) -> int:
    return (degree + 1) ** 2


def higher_basis(x: Any, y: Any, z: Any) -> tuple[Any, ...]:
    """The 15 functions above the constant one, at unit directions. Arithmetic only, so any array type will do."""
    xx, yy, zz = x * x, y * y, z * z
    return (
        -0.4886025119029199 * y,
        0.4886025119029199 * z,
        -0.4886025119029199 * x,
        1.0925484305920792 * x * y,
        -1.0925484305920792 * y * z,
        0.31539156525252005 * (2.0 * zz - xx - yy),
        -1.0925484305920792 * x * z,
        0.5462742152960396 * (xx - yy),
        -0.5900435899266435 * y * (3.0 * xx - yy),
        2.890611442640554 * x * y * z,
        -0.4570457994644658 * y * (4.0 * zz - xx - yy),
        0.3731763325901154 * z * (2.0 * zz - 3.0 * xx - 3.0 * yy),
        -0.4570457994644658 * x * (4.0 * zz - xx - yy),
        1.445305721320277 * z * (xx - yy),
        -0.5900435899266435 * x * (xx - 3.0 * yy),
    )


def basis(directions: Floats) -> Floats:
    """All 16 functions, (N, 16), at unit directions (N, 3)."""
    x, y, z = directions.T
    return np.stack([np.full_like(x, DC), *higher_basis(x, y, z)], axis=1)


def rotation_matrix(rotation: Floats) -> Floats:
    """The (16, 16) matrix that turns coefficients along with their scene."""
    # A rotation maps each band onto itself, so a fit to sample directions is exact.
    samples = normalised(np.random.default_rng(0).normal(size=(64, 3)))
    turned: Floats = np.linalg.lstsq(basis(samples @ rotation.T), basis(samples), rcond=None)[0]
    return turned.round(12)
