"""How each keyframe's photo compares with those round it: how blurred it is, and how it was exposed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy.ndimage import maximum_filter1d
from scipy.spatial import KDTree

from ...capture.arrays import Floats, Ints, Picture
from ...capture.camera import fit_size
from ...capture.geometry import invert, transform
from ...capture.keyframe import Keyframe

CLIPPED = 250
_SHARPNESS_SIDE, _THUMBNAIL_SIDE = 320, 80
_RIVALS = 7  # consecutive keyframes, which show much the same
_BLURRED, _SHARP, _LEAST_WEIGHT = 0.68, 0.78, 0.03  # the first two are shares of the sharpest rival's sharpness
_GAPS = 1, 2, 4, 8  # between the keyframes that are compared
_ACROSS_CLIPS, _OTHER_LIGHT = 7, 0.05  # pairs that give a clip's level; the least log gain that counts
_DARK, _MIN_SHARED = 20, 12
_STIFFNESS, _QUICK = 0.4, 3.0  # pull gains to one, since gloss biases the ratios; the second leaves only quick swings
_SLIGHT, _CLEAR, _SWING = 0.15, 0.2, 21  # the greatest quick log gain among so many keyframes. The fit follows less


@dataclass(frozen=True)
class Glance:
    thumbnail: Picture
    sharpness: float

    @classmethod
    def at(cls, picture: Picture) -> "Glance":
        """Sharpness is fine over coarse detail, in the direction that has least: a shake smears only along itself."""
        height, width = picture.shape[:2]
        small = cv2.resize(picture, fit_size(width, height, _SHARPNESS_SIDE), interpolation=cv2.INTER_AREA)
        gray = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
        sharpness = min(
            cv2.norm(gray[1:, 1:], near[: len(gray) - 1, : gray.shape[1] - 1])
            / (cv2.norm(gray[6:, 6:], far[: len(gray) - 6, : gray.shape[1] - 6]) + 1)
            for near, far in ((gray[1:], gray[6:]), (gray[:, 1:], gray[:, 6:]))
        )
        size = fit_size(width, height, _THUMBNAIL_SIDE)
        return cls(cv2.resize(small, size, interpolation=cv2.INTER_AREA), sharpness)


def view_weights(glances: Sequence[Glance]) -> Floats:
    """How often each view deserves a step, up to one. The glances are in order of time."""
    sharpness = np.array([glance.sharpness for glance in glances]) + 1e-9
    relative: Floats = sharpness / maximum_filter1d(sharpness, _RIVALS)
    return np.interp(relative, [_BLURRED, _SHARP], [_LEAST_WEIGHT, 1])


def exposure_gains(keyframes: Sequence[Keyframe], glances: Sequence[Glance]) -> Floats:
    """(N, 3), about one, by least squares on log ratios at shared points (gain compensation; Brown and Lowe, 2007).

    A gain on sRGB values is very nearly a gain in linear light. Each clip has a level of its own: the light may differ.
    """
    clips = np.array([keyframe.frame.clip for keyframe in keyframes])
    logs = _within_clips(keyframes, glances, clips)
    levels = np.zeros_like(logs)
    for clip in np.unique(clips)[1:]:
        rows, earlier = np.flatnonzero(clips == clip), np.flatnonzero(clips < clip)
        found = [
            ratio - logs[row] + logs[other] + levels[other]
            for row, other in _most_alike(keyframes, rows, earlier)
            for _, ratio in _log_ratios(keyframes, glances, row, [other])
        ]
        if found and np.abs(level := np.median(found, axis=0)).max() > _OTHER_LIGHT:
            levels[rows] = level
    gains: Floats = np.exp(logs + levels) / np.exp(levels).mean(axis=0)
    return gains


def _within_clips(keyframes: Sequence[Keyframe], glances: Sequence[Glance], clips: Ints) -> Floats:
    """Log gains (N, 3), about zero in each clip."""
    pairs, ratios = [], []
    for row, clip in enumerate(clips):
        later = [row + gap for gap in _GAPS if row + gap < len(clips) and clips[row + gap] == clip]
        for other, ratio in _log_ratios(keyframes, glances, row, later):
            pairs.append((row, other))
            ratios.append(ratio)
    if not pairs:
        return np.zeros((len(keyframes), 3))
    entries = np.tile([1.0, -1], len(pairs)), np.ravel(pairs), 2 * np.arange(len(pairs) + 1)
    design = scipy.sparse.csr_array(entries, (len(pairs), len(keyframes)))
    normal, wanted, eye = design.T @ design, design.T @ np.array(ratios), scipy.sparse.eye_array(len(keyframes))
    logs, quick = (scipy.sparse.linalg.spsolve((normal + pull * eye).tocsc(), wanted) for pull in (_STIFFNESS, _QUICK))
    belief = np.interp(maximum_filter1d(np.abs(quick).max(axis=1), _SWING), [_SLIGHT, _CLEAR], [0, 1])
    believed: Floats = logs * belief[:, None]
    return believed


def _most_alike(keyframes: Sequence[Keyframe], rows: Ints, others: Ints) -> list[tuple[int, int]]:
    """The few pairs, of one from each set, that stand nearest and look the same way."""
    poses = np.array([keyframe.world_from_camera for keyframe in keyframes])
    depth = np.median(np.concatenate([[1.0], *(keyframes[row].sparse_depths for row in rows)]))
    places = np.hstack([poses[:, :3, 3] / depth, poses[:, :3, 2]])
    distances, nearest = KDTree(places[others]).query(places[rows])
    return [(rows[i], others[nearest[i]]) for i in np.argsort(distances)[:_ACROSS_CLIPS]]


def _log_ratios(
    keyframes: Sequence[Keyframe], glances: Sequence[Glance], row: int, others: list[int]
) -> Iterator[tuple[int, Floats]]:
    """Of a keyframe's colours over those of each other one that shares enough of its points."""
    points = keyframes[row].sparse_points
    own = _colours(keyframes[row], glances[row], points)
    for other in others:
        differences = own - _colours(keyframes[other], glances[other], points)
        if len(differences := differences[np.isfinite(differences).all(axis=1)]) >= _MIN_SHARED:
            yield other, np.median(differences, axis=0)


def _colours(keyframe: Keyframe, glance: Glance, points: Floats) -> Floats:
    """Log colours (N, 3), which are NaN where a point is out of view, clipped or too dark to compare."""
    local, camera = transform(invert(keyframe.world_from_camera), points), keyframe.camera
    local[:, 2] = np.maximum(local[:, 2], 1e-6)
    size = np.array(glance.thumbnail.shape[1::-1])
    pixels = (local[:, :2] / local[:, 2:] * camera.focal / camera.centre + 1) / 2 * size
    x, y = pixels.clip(0, size - 1).astype(int).T
    colours = glance.thumbnail[y, x].astype(float)
    usable = (colours > _DARK) & (colours < CLIPPED - _DARK) & ((pixels > 0) & (pixels < size)).all(axis=1)[:, None]
    return np.log(np.where(usable, colours, np.nan))
