"""Clones, splits and prunes, under a budget."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree
from scipy.special import logit

from ...capture.arrays import Floats, Ints, Mask
from ..backends.base import Statistics
from ..gaussians import Gaussians
from .population import Population
from .recipe import K

_MIN_OPACITY = K["prune"]
_MIN_PIXELS = K["least"]  # a Gaussian that paints less than this, whenever it shows, is not worth its place
_MAX_GROWTH = 0.3  # in one round
_CLONE_PIXELS = 1.0  # one that paints less than this is too small to split
_MAX_LENGTH = np.log(
    K["needle"]
)  # of the longest axis over the second: needles look right only from where they were seen


def rebalance(population: Population, statistics: Statistics, pixels: int, budget: int) -> None:
    """One round: drops what does not show, and doubles what the loss pulls at hardest until `budget` is reached."""
    gaussians = population.backend.snapshot()
    seen, visits = statistics.visits > 0, np.maximum(statistics.visits, 1)
    painted = statistics.weight / visits * pixels
    sound = np.isfinite(gaussians.means.sum(axis=1) + gaussians.log_scales.sum(axis=1))
    kept = np.flatnonzero(sound & (gaussians.opacities > _MIN_OPACITY) & ~(seen & (painted < _MIN_PIXELS)))

    score = {
        "pull": statistics.pull / np.sqrt(visits),
        "error": statistics.error / np.sqrt(visits),
        "both": np.sqrt(statistics.pull * statistics.error / visits),
        "sum": statistics.pull,
        "mean": statistics.pull / visits,
        "errsum": statistics.error,
    }[K["score"]]
    count = int(np.clip(budget - len(kept), 0, _MAX_GROWTH * seen[kept].sum()))
    parents = kept[np.argsort(-score[kept], kind="stable")[:count]]
    first, second = _doubled(gaussians[parents], painted[parents] < _CLONE_PIXELS)

    sides = np.sort(gaussians.log_scales, axis=1)
    logits = gaussians.opacity_logits - K["decay"] * statistics.visits
    population.backend.update(
        np.arange(len(gaussians)),
        replace(
            gaussians, opacity_logits=logits, log_scales=np.minimum(gaussians.log_scales, sides[:, 1:2] + _MAX_LENGTH)
        ),
    )
    population.backend.update(parents, first)
    population.append(second, population.owners[parents])
    rows = np.concatenate([kept, len(gaussians) + np.arange(count)])
    population.keep(rows[_spatial_order(np.concatenate([gaussians.means[kept], second.means]))])


def shed(population: Population, count: int, cameras: Floats) -> None:
    """Drops the Gaussians that look faintest from the nearest of `cameras` (N, 3), so that `count` are left."""
    gaussians = population.backend.snapshot()
    distances = KDTree(cameras).query(np.nan_to_num(gaussians.means))[0]
    area = np.exp(np.sort(gaussians.log_scales, axis=1)[:, 1:].sum(axis=1))
    worth = gaussians.opacities * area / (distances**2 + 1e-12)
    population.keep(np.sort(np.argsort(-worth, kind="stable")[:count]))


def _doubled(parents: Gaussians, cloned: Mask) -> tuple[Gaussians, Gaussians]:
    """Two for each, side by side along its longest axis, that together look much as it did."""
    each, longest = np.arange(len(parents)), parents.log_scales.argmax(axis=1)
    reach = np.where(cloned, 0.3, K["split"]) * parents.scales[each, longest]
    offset = parents.rotations[each, :, longest] * reach[:, None]
    log_scales = parents.log_scales - np.where(cloned, 0, 0.1)[:, None]
    log_scales[each, longest] -= np.where(cloned, 0, 0.4)
    opacities = np.where(cloned, 1 - np.sqrt(1 - parents.opacities.clip(0, 0.999)), 0.8 * parents.opacities)
    both = replace(parents, log_scales=log_scales, opacity_logits=logit(opacities))
    return replace(both, means=parents.means - offset), replace(both, means=parents.means + offset)


def _spatial_order(points: Floats) -> Ints:
    """Neighbours in space become neighbours in memory, so that a step touches only the memory that is in view."""
    order: Ints = KDTree(points, leafsize=16, balanced_tree=False, compact_nodes=False).indices
    return order
