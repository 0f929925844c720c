"""Bundle adjustment of part of the map, or all of it."""

import numpy as np

from ..arrays import Ints
from .atlas import DOUBT, Atlas, Node
from .bundle import Bundle

_WINDOW = 7  # keyframes that move with each new one
_WITNESSES = 12  # further ones that hold them in place
_WINDOW_ITERATIONS = 3
_LOSS_PIXELS, _STRAINED_PIXELS = 1.0, 5.0
_OUTLIER = 2.5  # times the loss's scale
_MIN_SURE = 10
_PART, _PART_OVERLAP = 450, 100  # keyframes
_MAX_SIGHTINGS = 40  # used of one landmark: its cost grows with their square
_SURE_PRIOR = 0.01  # the share of its prior that a known depth keeps: more would slow the whole map's bending


def adjust_around(atlas: Atlas, node: Node) -> None:
    """Adjust a keyframe and those that share most with it."""
    window = [other for other, _ in atlas.neighbours(node.ids)[:_WINDOW]] or [node]
    others = [other for other, _ in atlas.neighbours(seen_by(window)) if other not in window]
    if len(others) > _WITNESSES:  # Far ones pin down depth and scale; near ones share the most.
        others = [others[round(i)] for i in np.linspace(0, 1, _WITNESSES) ** 2 * (len(others) - 1)]
    if not others:
        window.sort(key=lambda other: other.number)
        window, others = window[1:], window[:1]
    _adjust(atlas, window, list(dict.fromkeys(others)), _WINDOW_ITERATIONS, lens=False, loss_pixels=_LOSS_PIXELS)


def adjust_all(atlas: Atlas, iterations: int, strained: bool = False) -> None:
    """Adjust every segment, and the lens that they share. A strained map has large errors that are not outliers."""
    nodes = [node for segment in atlas.segments.values() for node in segment]
    movable = [node for segment in atlas.segments.values() for node in segment[1:]]
    # A larger map goes in overlapping parts, so that time and memory grow no faster than it does.
    for first in range(0, max(1, len(movable) - _PART_OVERLAP), _PART - _PART_OVERLAP):
        free = dict.fromkeys(movable[first : first + _PART])
        fixed = [node for node in nodes if node not in free]
        _adjust(atlas, list(free), fixed, iterations, True, _STRAINED_PIXELS if strained else _LOSS_PIXELS)


def seen_by(nodes: list[Node]) -> Ints:
    return np.unique(np.concatenate([node.ids for node in nodes]))


def _adjust(atlas: Atlas, free: list[Node], fixed: list[Node], iterations: int, lens: bool, loss_pixels: float) -> None:
    if not free:
        return
    nodes = free + fixed
    numbers = [node.number for node in nodes]
    seen = np.concatenate([node.ids for node in nodes])
    cameras = np.repeat(np.arange(len(nodes)), [len(node.ids) for node in nodes])
    ids, which, counts = np.unique(seen, return_inverse=True, return_counts=True)
    wanted = (counts >= 2) & (np.bincount(which, cameras < len(free)) > 0)
    if not wanted.any():
        return
    order = np.argsort(which, kind="stable")
    rank = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    landmark = which[order]
    order = order[wanted[landmark] & ((rank + landmark) % (1 + counts[landmark] // _MAX_SIGHTINGS) == 0)]
    ids, counts = ids[wanted], np.bincount(which[order], minlength=len(ids))
    hosts, points = atlas.landmarks["host"][ids], atlas.points(ids)
    # The prior only keeps a depth that nothing measures where it was.
    priors = np.stack(
        [points.points[:, 2], np.where(points.sure, _SURE_PRIOR, 1) / (DOUBT * atlas.nearness[hosts]) ** 2], axis=1
    )
    bundle, variances = Bundle(
        atlas.camera,
        np.linalg.inv(atlas.poses[numbers]),
        len(free),
        points.hosts,
        points.points,
        priors,
        np.concatenate([[0], np.cumsum(counts[wanted])]),
        cameras[order],
        np.concatenate([node.pixels for node in nodes])[order],
        atlas.focal_prior if lens else None,
        loss_pixels,
    ).solved(iterations)

    atlas.poses[numbers[: len(free)]] = np.linalg.inv(bundle.poses[: len(free)])
    atlas.moved.update(numbers[: len(free)])
    _store_points(atlas, ids, bundle)
    atlas.landmarks["variance"][ids] = variances
    wrong = np.zeros(len(seen), bool)
    wrong[order] = bundle.errors() > _OUTLIER * loss_pixels
    for node, its_wrong in zip(nodes, np.split(wrong, np.cumsum([len(node.ids) for node in nodes])), strict=False):
        atlas.forget(node, its_wrong)
    for node in free:
        _measure_nearness(atlas, node)
    if lens:
        atlas.refocus(bundle.camera, nodes)


def _store_points(atlas: Atlas, ids: Ints, bundle: Bundle) -> None:
    """The bundle's points are in the axes that their hosts had before it."""
    now = atlas.poses[atlas.landmarks["host"][ids]]
    inverse_depths = np.maximum(bundle.points[:, 2:], 0)
    directions = np.einsum("nij,nj->ni", bundle.hosts[:, :3, :2], bundle.points[:, :2]) + bundle.hosts[:, :3, 2]
    local = np.einsum("nji,nj->ni", now[:, :3, :3], directions + (bundle.hosts - now)[:, :3, 3] * inverse_depths)
    atlas.landmarks["point"][ids] = np.hstack([local[:, :2], inverse_depths]) / np.maximum(local[:, 2:], 1e-3)


def _measure_nearness(atlas: Atlas, node: Node) -> None:
    points = atlas.points(node.ids)
    _, inverse_depths, inside = points.project(atlas.pose(node), atlas.camera)
    known = inverse_depths[inside & points.sure & (inverse_depths > 0)]
    if len(known) >= _MIN_SURE:
        atlas.nearness[node.number] = np.quantile(known, 0.6)
