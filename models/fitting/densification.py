"""Adaptive density control (Kerbl et al., 2023), by score up to a budget as in Taming 3DGS (Mallick et al., 2024)."""

import logging
from dataclasses import replace

import numpy as np
from scipy.special import logit

from ...capture.arrays import Floats, Ints, Mask
from ..backends.base import Statistics
from ..gaussians import Gaussians
from ..morton import morton_order
from .constraints import CameraPath, clamp_scales
from .population import Population
from .recipe import ShapeLimits

_MIN_OPACITY = 0.02
_MIN_PIXELS = 0.02  # a Gaussian that paints less than this, whenever it shows, is not worth its place
_MAX_GROWTH = 0.5  # in one round
_TIDY = 0.99  # moving every row costs more than so few idle ones do
_CLONE_PIXELS = 1.0  # one that paints less than this is too small to split
_ORDER_BITS = 16

logger = logging.getLogger(__name__)


def densify_and_prune(
    population: Population, statistics: Statistics, path: CameraPath, limits: ShapeLimits, budget: int, patience: float
) -> None:
    """One round: prunes what does not show, then splits or clones by gradient and error until `budget` is reached.

    A Gaussian that has been hidden for over `patience` steps goes too: only a view from off the walk would show it.
    """
    gaussians = population.backend.snapshot(degree=0)  # harmonics are most of a row, and can stay where they are
    changed, unsound = clamp_scales(gaussians, path, limits)
    seen, visits = statistics.visits > 0, np.maximum(statistics.visits, 1)
    painted = statistics.weight / visits * path.pixels
    idle = (gaussians.opacity_logits < logit(_MIN_OPACITY)) | (seen & (painted < _MIN_PIXELS))
    kept = np.flatnonzero(~(idle | unsound | (population.unseen_steps > patience)))

    # Either alone does worse: the gradient favours edges, and the error favours what is large.
    score = statistics.screen_gradient * statistics.error / visits
    count = int(np.clip(budget - len(kept), 0, _MAX_GROWTH * seen[kept].sum()))
    parents = kept[_highest(score[kept], count)]
    first, second = _split_or_clone(gaussians[parents], painted[parents] < _CLONE_PIXELS)

    logger.debug("densify: %d Gaussians, %d kept, %d added, %d clamped", len(seen), len(kept), count, len(changed))
    population.backend.update(changed, gaussians[changed])
    if not count and len(kept) > _TIDY * len(gaussians) and not unsound.any():
        return
    population.duplicate(parents)
    children = len(gaussians) + np.arange(count)
    population.backend.update(np.r_[parents, children], Gaussians.concatenate([first, second]))
    # Neighbours in space become neighbours in memory, so that a step touches only the memory that is in view.
    order = morton_order(np.concatenate([gaussians.means[kept], second.means]), _ORDER_BITS)
    population.keep(np.r_[kept, children][order])


def prune_to_budget(population: Population, count: int, path: CameraPath) -> None:
    """Drops the Gaussians that look faintest from the walk, so that `count` are left."""
    gaussians = population.backend.snapshot(degree=0)
    worth = gaussians.prominence / (np.sum(path.offsets(gaussians.means) ** 2, axis=1) + 1e-12)
    population.keep(_highest(worth, count))


def _highest(scores: Floats, count: int) -> Ints:
    """The indices of the highest scores, in their own order."""
    return np.sort(np.argpartition(-scores, min(count, len(scores)) - 1)[:count])


def _split_or_clone(parents: Gaussians, cloned: Mask) -> tuple[Gaussians, Gaussians]:
    """Two for each, side by side along its longest axis, that together look much as it did."""
    each, longest = np.arange(len(parents)), parents.log_scales.argmax(axis=1)
    reach = np.where(cloned, 0.3, 0.7) * parents.scales[each, longest]
    offset = parents.rotations[each, :, longest] * reach[:, None]
    log_scales = parents.log_scales - np.where(cloned, 0, 0.1)[:, None]
    log_scales[each, longest] -= np.where(cloned, 0, 0.4)
    opacities = np.where(cloned, 1 - np.sqrt(1 - parents.opacities.clip(0, 0.999)), 0.8 * parents.opacities)
    both = replace(parents, log_scales=log_scales, opacity_logits=logit(opacities))
    return replace(both, means=parents.means - offset), replace(both, means=parents.means + offset)
