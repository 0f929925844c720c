"""How much each Gaussian matters to pictures of its scene, where no camera is known."""

import numpy as np

from ..capture.arrays import Floats
from ..models.gaussians import Gaussians


def prominence(gaussians: Gaussians) -> Floats:
    """Opacity times the area of the broadest side, (N,)."""
    log_scales = gaussians.log_scales.astype(np.float64)
    guess: Floats = gaussians.opacities * np.exp(log_scales.sum(axis=1) - log_scales.min(axis=1))
    return guess
