"""Fewer Gaussians: those that paint least go, and the rest are fitted again to cover for them."""

from collections.abc import Sequence

import numpy as np

from ..capture.arrays import Floats
from ..capture.keyframe import Keyframe
from ..models.backends.cpu.backend import CpuBackend
from ..models.fitting.refit import refit
from ..models.gaussians import Gaussians
from .viewpoints import walked

_VIEWS, _VIEW_SIDE = 128, 640
_STEPS = 600
_LUCK = 0.5


def importance(gaussians: Gaussians, keyframes: Sequence[Keyframe]) -> Floats:
    """(N,): how much of the keyframes each Gaussian paints, times a seeded draw."""
    if not keyframes:
        return gaussians.prominence
    viewpoints = walked(keyframes, _VIEWS).no_larger(_VIEW_SIDE)
    backend = CpuBackend()
    backend.append(gaussians)
    painted = np.zeros(len(gaussians))
    for pose in viewpoints.poses:
        painted += backend.contributions(viewpoints.camera, pose)
    # By paint alone, whole regions of small Gaussians would go together, and leave nothing there to refit.
    return painted / np.random.default_rng(0).exponential(size=len(painted)) ** _LUCK


def refitted(kept: Gaussians, surroundings: Gaussians, keyframes: Sequence[Keyframe]) -> Gaussians:
    """Whatever a crop leaves out is fitted alongside, or the kept Gaussians would spread to paint it."""
    together = Gaussians.concatenate([kept, surroundings.with_degree(kept.degree)])
    return refit(together, keyframes, _STEPS)[: len(kept)]
