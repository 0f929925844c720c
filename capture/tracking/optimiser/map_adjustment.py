"""Local bundle adjustment over a window of covisible keyframes, and global adjustment of the whole map."""

import numpy as np

from ...arrays import Ints
from ..map.atlas import PRIOR_SIGMA, Atlas, MapKeyframe
from .bundle import Bundle

_WINDOW = 7  # keyframes that move with each new one
_FIXED_KEYFRAMES = 12  # further ones that hold them in place
_WINDOW_ITERATIONS = 3
_LOSS_PIXELS, _STRAINED_PIXELS = 1.0, 5.0
_OUTLIER = 2.5  # times the loss's scale
_MIN_CONVERGED = 10
_PART, _PART_OVERLAP = 450, 100  # keyframes
_MAX_OBSERVATIONS = 40  # used of one landmark: its cost grows with their square
_CONVERGED_PRIOR = 0.01  # the share of its prior that a known depth keeps: more would slow the whole map's bending


def adjust_local(atlas: Atlas, keyframe: MapKeyframe) -> None:
    """Adjust a keyframe and those that share most with it."""
    window = [other for other, _ in atlas.covisible(keyframe.ids)[:_WINDOW]] or [keyframe]
    others = [other for other, _ in atlas.covisible(seen_by(window)) if other not in window]
    if len(others) > _FIXED_KEYFRAMES:  # Far ones pin down depth and scale; near ones share the most.
        others = [others[round(i)] for i in np.linspace(0, 1, _FIXED_KEYFRAMES) ** 2 * (len(others) - 1)]
    if not others:
        window.sort(key=lambda other: other.number)
        window, others = window[1:], window[:1]
    _adjust(atlas, window, list(dict.fromkeys(others)), _WINDOW_ITERATIONS, lens=False, loss_pixels=_LOSS_PIXELS)


def adjust_global(atlas: Atlas, iterations: int, strained: bool = False) -> None:
    """Adjust every segment, and the lens that they share. A strained map has large errors that are not outliers."""
    keyframes = [keyframe for segment in atlas.segments.values() for keyframe in segment]
    movable = [keyframe for segment in atlas.segments.values() for keyframe in segment[1:]]
    # A larger map goes in overlapping parts, so that time and memory grow no faster than it does.
    for first in range(0, max(1, len(movable) - _PART_OVERLAP), _PART - _PART_OVERLAP):
        free = dict.fromkeys(movable[first : first + _PART])
        fixed = [keyframe for keyframe in keyframes if keyframe not in free]
        _adjust(atlas, list(free), fixed, iterations, True, _STRAINED_PIXELS if strained else _LOSS_PIXELS)


def seen_by(keyframes: list[MapKeyframe]) -> Ints:
    return np.unique(np.concatenate([keyframe.ids for keyframe in keyframes]))


def _adjust(
    atlas: Atlas, free: list[MapKeyframe], fixed: list[MapKeyframe], iterations: int, lens: bool, loss_pixels: float
) -> None:
    if not free:
        return
    keyframes = free + fixed
    numbers = [keyframe.number for keyframe in keyframes]
    seen = np.concatenate([keyframe.ids for keyframe in keyframes])
    cameras = np.repeat(np.arange(len(keyframes)), [len(keyframe.ids) for keyframe in keyframes])
    ids, which, counts = np.unique(seen, return_inverse=True, return_counts=True)
    wanted = (counts >= 2) & (np.bincount(which, cameras < len(free)) > 0)
    if not wanted.any():
        return
    order = np.argsort(which, kind="stable")
    rank = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    landmark = which[order]
    order = order[wanted[landmark] & ((rank + landmark) % (1 + counts[landmark] // _MAX_OBSERVATIONS) == 0)]
    ids, counts = ids[wanted], np.bincount(which[order], minlength=len(ids))
    hosts, points = atlas.landmarks["host"][ids], atlas.points(ids)
    # The prior only keeps a depth that nothing measures where it was.
    priors = np.stack(
        [
            points.points[:, 2],
            np.where(points.converged, _CONVERGED_PRIOR, 1) / (PRIOR_SIGMA * atlas.inverse_depths[hosts]) ** 2,
        ],
        axis=1,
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
        np.concatenate([keyframe.pixels for keyframe in keyframes])[order],
        atlas.focal_prior if lens else None,
        loss_pixels,
    ).solved(iterations)

    atlas.poses[numbers[: len(free)]] = np.linalg.inv(bundle.poses[: len(free)])
    atlas.moved.update(numbers[: len(free)])
    _store_points(atlas, ids, bundle)
    atlas.landmarks["variance"][ids] = variances
    wrong = np.zeros(len(seen), bool)
    wrong[order] = bundle.errors() > _OUTLIER * loss_pixels
    for keyframe, its_wrong in zip(
        keyframes, np.split(wrong, np.cumsum([len(keyframe.ids) for keyframe in keyframes])), strict=False
    ):
        atlas.forget(keyframe, its_wrong)
    for keyframe in free:
        _measure_inverse_depth(atlas, keyframe)
    if lens:
        atlas.set_camera(bundle.camera, keyframes)


def _store_points(atlas: Atlas, ids: Ints, bundle: Bundle) -> None:
    """The bundle's points are in the axes that their hosts had before it."""
    now = atlas.poses[atlas.landmarks["host"][ids]]
    inverse_depths = np.maximum(bundle.points[:, 2:], 0)
    directions = np.einsum("nij,nj->ni", bundle.hosts[:, :3, :2], bundle.points[:, :2]) + bundle.hosts[:, :3, 2]
    local = np.einsum("nji,nj->ni", now[:, :3, :3], directions + (bundle.hosts - now)[:, :3, 3] * inverse_depths)
    atlas.landmarks["point"][ids] = np.hstack([local[:, :2], inverse_depths]) / np.maximum(local[:, 2:], 1e-3)


def _measure_inverse_depth(atlas: Atlas, keyframe: MapKeyframe) -> None:
    points = atlas.points(keyframe.ids)
    _, inverse_depths, inside = points.project(atlas.pose(keyframe), atlas.camera)
    known = inverse_depths[inside & points.converged & (inverse_depths > 0)]
    if len(known) >= _MIN_CONVERGED:
        atlas.inverse_depths[keyframe.number] = np.quantile(known, 0.6)
