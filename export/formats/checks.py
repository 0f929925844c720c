"""What every reader and writer demands of a scene."""

import logging
from dataclasses import replace

import numpy as np

from ...capture.errors import UserError
from ...models.gaussians import Gaussians

MAX_SPLATS = 20_000_000  # in a file that we read
_LOGIT_LIMIT = 30.0
_SMALLEST_LOG_SCALE, _LARGEST_LOG_SCALE = -40.0, 40.0  # the variance still fits a float32
_SHORTEST_QUATERNION_SQUARED = 1e-30

log = logging.getLogger(__name__)


def check_count(count: int) -> None:
    if count > MAX_SPLATS:
        raise UserError(f"it claims {count:,} Gaussians, and the limit is {MAX_SPLATS:,}")


def drawable(gaussians: Gaussians) -> Gaussians:
    """The scene with finite values only.

    An infinite opacity logit and a scale of zero have a meaning, and are made finite. Other such values have
    none, and no viewer draws their Gaussians: those are left out.
    """
    gaussians = replace(
        gaussians,
        opacity_logits=gaussians.opacity_logits.clip(-_LOGIT_LIMIT, _LOGIT_LIMIT),
        log_scales=np.maximum(gaussians.log_scales, _SMALLEST_LOG_SCALE),
    )
    with np.errstate(over="ignore", invalid="ignore"):
        lengths = np.einsum("ni,ni->n", gaussians.quaternions, gaussians.quaternions)
        # A sum is finite only if all its terms are.
        sums = np.einsum("ni->n", gaussians.means) + np.einsum("nkc->n", gaussians.sh) + gaussians.opacity_logits
        good = np.isfinite(sums + lengths) & (lengths > _SHORTEST_QUATERNION_SQUARED)
    good &= (gaussians.log_scales <= _LARGEST_LOG_SCALE).all(axis=1)
    if good.all():
        return gaussians
    if not good.any():
        raise UserError("no Gaussian in the scene has finite values and a rotation")
    log.warning(
        "Left out %d of %d Gaussians: they have values that are not finite, or no rotation.", (~good).sum(), len(good)
    )
    return gaussians[good]


def require_some(gaussians: Gaussians) -> Gaussians:
    """For formats that cannot be empty."""
    if not len(gaussians):
        raise UserError("the scene holds no Gaussians")
    return gaussians
