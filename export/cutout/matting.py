"""Settles an outline by colour: nearest neighbours in colour and place (after Chen et al., KNN Matting, 2013)."""

import cv2
import numpy as np
from scipy.spatial import KDTree
from scipy.special import expit

from ...capture.arrays import Floats, Mask, Picture

_NEIGHBOURS, _MAX_SAMPLES = 3, 15_000
_SAMPLED_PIXELS = 10  # how far from the unsure pixels known ones are sampled
_COLOUR_PER_PIXEL = 0.4  # a step of one pixel counts as much as this difference in CIELAB
_LAB_WEIGHTS = np.array([0.6, 1, 1], np.float32)  # a shadow changes lightness, and leaves the hue
_NOISE = 2.0  # in CIELAB: colours this alike are the same
_COLOUR_WEIGHT, _MAX_PRIOR = 3.0, 0.9
_GUIDE_WINDOW, _GUIDE_NOISE = (5, 5), 9.0


def matte(picture: Picture, prior: Floats, subject: Mask, background: Mask) -> Floats:
    """The subject's share of each pixel (H, W). Outside the two known masks, colours weigh against the `prior`."""
    unsure, shares = ~(subject | background), subject.astype(np.float32)
    if not (unsure.any() and subject.any() and background.any()):
        return np.where(unsure, prior, shares)
    lab = cv2.cvtColor(picture.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) * _LAB_WEIGHTS
    sampled = cv2.dilate(unsure.astype(np.uint8), np.ones((2 * _SAMPLED_PIXELS + 1,) * 2, np.uint8)) > 0

    def features(pixels: Mask) -> Floats:
        return np.hstack([lab[pixels], _COLOUR_PER_PIXEL * np.argwhere(pixels)])

    def distances(known: Mask) -> Floats:
        samples = features(known & sampled)
        tree = KDTree(samples[:: 1 + len(samples) // _MAX_SAMPLES], balanced_tree=False, compact_nodes=False)
        nearest: Floats = tree.query(wanted, [min(_NEIGHBOURS, tree.n)], eps=0.5)[0][:, 0]
        return nearest + _NOISE

    wanted, believed = features(unsure), prior[unsure].clip(1 - _MAX_PRIOR, _MAX_PRIOR)
    odds = _COLOUR_WEIGHT * np.log(distances(background) / distances(subject)) + np.log(believed / (1 - believed))
    shares[unsure] = expit(odds)
    shares[unsure] = (2 * _guided(shares, lab[..., 0])[unsure] - 0.5).clip(0, 1)
    return shares


def _guided(values: Floats, guide: Floats) -> Floats:
    """Smoothed, but not across the guide's edges: the guided filter (He et al., 2010)."""

    def mean(image: Floats) -> Floats:
        return np.asarray(cv2.blur(image, _GUIDE_WINDOW))

    guide_mean, values_mean = mean(guide), mean(values)
    slope = (mean(guide * values) - guide_mean * values_mean) / (mean(guide * guide) - guide_mean**2 + _GUIDE_NOISE)
    return mean(slope) * guide + mean(values_mean - slope * guide_mean)
