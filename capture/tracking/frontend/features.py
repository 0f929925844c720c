"""RootSIFT (Lowe, 2004; Arandjelovic and Zisserman, 2012) and its matching, for baselines too wide for optical flow."""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from ...arrays import Floats, Mask, Picture

_QUICK_COUNT, _THOROUGH_COUNT = 900, 3000
_CONTRAST = 0.008
_RATIO = 0.87
_NEIGHBOURS = 8
MIN_MATCHES = 12


@dataclass(frozen=True)
class Features:
    pixels: Floats  # (N, 2)
    orientations: Floats  # (N, 2): each one's size, as a vector along its orientation
    descriptors: Floats  # (N, 128) RootSIFT, of unit length


@dataclass(frozen=True)
class Matches:
    source: Floats  # (N, 2)
    target: Floats  # (N, 2)
    warps: Floats  # (N, 2, 2): how each one's surroundings map from source to target


def describe(gray: Picture, thorough: bool, blank: Mask | None = None) -> Features:
    """SIFT doubles its input. Halving it first loses the finest octave and saves three quarters of the time."""
    shrink = 1 if thorough else 2
    small = cv2.resize(gray, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
    even = cv2.createCLAHE(2.0, (4, 4)).apply(small)
    sift = cv2.SIFT.create(_THOROUGH_COUNT if thorough else _QUICK_COUNT, 3, _CONTRAST, 12, 1.4)
    shown = None if blank is None else cv2.resize((~blank).astype(np.uint8), even.shape[::-1])
    points, raw = sift.detectAndCompute(even, shown)
    if not points:
        return Features(np.empty((0, 2)), np.empty((0, 2)), np.empty((0, 128), np.float32))
    x, y, size, degrees = np.array([(*point.pt, point.size, point.angle) for point in points]).T
    orientations = size[:, None] * np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1)
    descriptors = np.sqrt(raw / np.maximum(raw.sum(axis=1, keepdims=True), 1), dtype=np.float32)
    return Features((np.stack([x, y], axis=1) + 0.25) * shrink, orientations, descriptors)


def match(source: Features, target: Features) -> Matches | None:
    """Distinct matches that agree with their neighbours.

    No epipolar geometry is asked of them. Where most lie on one floor or wall, many geometries fit those, and a wrong
    one throws out the few others, which are all that can tell the poses apart.
    """
    if min(len(source.pixels), len(target.pixels)) < MIN_MATCHES:
        return None
    similarity = source.descriptors @ target.descriptors.T
    rows, best = np.arange(len(similarity)), similarity.argmax(axis=1)
    first = similarity[rows, best]
    mutual = first >= similarity.max(axis=0)[best]
    similarity[rows, best] = 0
    rows = rows[mutual & (1 - first < _RATIO**2 * (1 - similarity.max(axis=1)))]
    rows = rows[np.unique(source.pixels[rows], axis=0, return_index=True)[1]]
    if len(rows) < MIN_MATCHES:
        return None
    rotations = (target.orientations[best[rows]] @ [1, 1j]) / (source.orientations[rows] @ [1, 1j])
    warps = np.stack([rotations.real, -rotations.imag, rotations.imag, rotations.real], axis=1).reshape(-1, 2, 2)
    start, end = source.pixels[rows], target.pixels[best[rows]]
    kept = np.flatnonzero(_agreement(Matches(start, end, warps))[2].sum(axis=1) >= 2)
    return _with_fitted_warps(Matches(start[kept], end[kept], warps[kept])) if len(kept) >= MIN_MATCHES else None


def _agreement(matches: Matches) -> tuple[Floats, Floats, Floats]:
    """Offsets (N, K, 2) to each match's neighbours in both pictures, and 1 (N, K) where its warp foretells them."""
    near = KDTree(matches.source).query(matches.source, _NEIGHBOURS + 1)[1][:, 1:]
    before, after = matches.source[near] - matches.source[:, None], matches.target[near] - matches.target[:, None]
    foretold = before @ matches.warps.transpose(0, 2, 1)
    agrees = np.linalg.norm(after - foretold, axis=2) < 3 + 0.5 * np.linalg.norm(foretold, axis=2)
    return before, after, agrees.astype(float)


def _with_fitted_warps(matches: Matches) -> Matches:
    """A keypoint knows only its orientation and size. Its neighbours add the foreshortening."""
    before, after, agrees = _agreement(matches)
    weighted = before * (agrees / (np.sum(before**2, axis=2) + 15.0**2))[..., None]
    own_say = 0.3
    spread = before.transpose(0, 2, 1) @ weighted + own_say * np.eye(2)
    warps = (after.transpose(0, 2, 1) @ weighted + own_say * matches.warps) @ np.linalg.inv(spread)
    return Matches(matches.source, matches.target, warps)
