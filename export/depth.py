"""The depth of the surface that each pixel mostly shows.

A render's own depth is a mean, which light from behind drags into empty space. Rendering three moments of the
inverse depth instead tells the two layers apart, and the one that paints more is the surface.
"""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from ..capture.arrays import Floats
from ..models import harmonics
from ..models.backends.cpu.backend import CpuBackend
from ..models.gaussians import Gaussians
from .viewpoints import Viewpoints

_SOLID = 0.5  # the alpha from which a pixel shows a surface
_THIN = 0.02  # layers this close, over their depth, are one
_SLOPE = 4.0  # a surface this steep counts half as much
_EMPTY_WEIGHT = 0.5
_MEDIAN_SAMPLE = 10_000


def surface_depths(gaussians: Gaussians, viewpoints: Viewpoints, front_share: float = 0.5) -> Iterator[Floats]:
    """For each view (H, W, 2): the depth, which is infinite where nothing is seen, and how far to trust it.

    The nearer of two layers is the surface if it paints `front_share` of the pixel.
    """
    backend, rows = CpuBackend(), np.arange(len(gaussians))
    backend.append(gaussians.with_degree(0))
    for pose in viewpoints.poses:
        depths = np.abs((gaussians.means - pose[:3, 3].astype(np.float32)) @ pose[:3, 2].astype(np.float32))
        unit = max(float(np.median(depths[:: 1 + len(depths) // _MEDIAN_SAMPLE])), 1e-9)
        first = unit / np.maximum(depths, unit / 100)
        powers = np.stack([first, first * first, first * first * first], axis=1)[:, None]
        backend.update(rows, replace(gaussians, sh=(powers - 0.5) / harmonics.DC))
        render = backend.render(viewpoints.camera, pose)
        solid = render.alpha > _SOLID
        depth, trust = np.zeros_like(render.alpha), np.full_like(render.alpha, _EMPTY_WEIGHT)
        moments = render.colour[solid].astype(np.float64) / render.alpha[solid, None]
        inverse_depth, trust[solid] = _main_layer(moments, front_share)
        depth[solid] = unit / inverse_depth
        step = cv2.morphologyEx(depth, cv2.MORPH_GRADIENT, np.ones((3, 3)))[solid] / 2
        trust[solid] /= 1 + (step * viewpoints.camera.focal / depth[solid] / _SLOPE) ** 2
        yield np.dstack([np.where(solid, depth, np.float32(np.inf)), trust])


def _main_layer(moments: Floats, front_share: float) -> tuple[Floats, Floats]:
    """Of the two values that have these first three moments (N, 3): the likelier, and how clear that choice is."""
    first, second, third = moments.T
    mean = np.maximum(first, 1e-6)
    spread = np.sqrt(np.maximum(second - mean**2, 1e-12))
    half_skew = (third - 3 * mean * second + 2 * mean**3) / spread**3 / 2
    hypotenuse = np.hypot(1, half_skew)
    lead = half_skew / hypotenuse  # the farther value's share, less the nearer one's
    margin = lead + 2 * front_share - 1
    # Where neither wins, the mean stands.
    shift = spread * (half_skew - np.sign(margin) * hypotenuse) * np.minimum(4 * np.abs(margin), 1)
    return np.maximum(mean + shift, mean / 10), np.maximum(lead**2, 1 / (1 + (spread / mean / _THIN) ** 2))
