"""How each keyframe's photo compares with those round it: how blurred it is, and how it was exposed."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy.ndimage import maximum_filter1d

from ...capture.arrays import Floats, Picture
from ...capture.camera import fit_size
from ...capture.geometry import invert, transform
from ...capture.keyframe import Keyframe

CLIPPED = 250
_SHARPNESS_SIDE, _THUMBNAIL_SIDE = 320, 80
_RIVALS = 9  # consecutive keyframes, which show much the same
_BLURRED, _SHARP, _LEAST_WEIGHT = 0.7, 0.8, 0.03  # the first two are shares of the sharpest rival's sharpness
_GAPS = 1, 2, 4, 8  # between the keyframes that are compared
_DARK, _MIN_SHARED = 20, 12
_STIFFNESS = 0.4  # pulls each gain to one. Gloss biases the ratios, and a slow change is the fit's to find
_SLIGHT, _CLEAR, _SWING = 0.12, 0.18, 21  # the greatest log gain among so many keyframes; a slight one may be gloss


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

    A gain on sRGB values is very nearly a gain in linear light.
    """
    pairs, ratios = [], []
    for row, keyframe in enumerate(keyframes):
        points = keyframe.sparse_points
        own = _colours(keyframe, glances[row], points)
        for other in (row + gap for gap in _GAPS if row + gap < len(keyframes)):
            differences = own - _colours(keyframes[other], glances[other], points)
            if len(differences := differences[np.isfinite(differences).all(axis=1)]) >= _MIN_SHARED:
                pairs.append((row, other))
                ratios.append(np.median(differences, axis=0))
    if not pairs:
        return np.ones((len(keyframes), 3))
    entries = np.tile([1.0, -1], len(pairs)), np.ravel(pairs), 2 * np.arange(len(pairs) + 1)
    design = scipy.sparse.csr_array(entries, (len(pairs), len(keyframes)))
    normal = design.T @ design + _STIFFNESS * scipy.sparse.eye_array(len(keyframes))
    logs = scipy.sparse.linalg.spsolve(normal.tocsc(), design.T @ np.array(ratios))
    belief = np.interp(maximum_filter1d(np.abs(logs).max(axis=1), _SWING), [_SLIGHT, _CLEAR], [0, 1])
    gains: Floats = np.exp(logs * belief[:, None])
    return gains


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
