"""Depth completion by robust Gaussian process regression over position, colour and a net's guess."""

import cv2
import numpy as np
from scipy.linalg import lapack
from scipy.spatial import KDTree

from ...capture.arrays import Floats, Ints, Mask, Picture
from ...capture.camera import fit_size

MIN_SPARSE_DEPTHS = 8
_MAX_SAMPLES = 256  # the cost is cubic
_GUIDE_SIDE = 160
_LAB_UNITS = np.array([100, 50, 50], np.float32)
# The kernel's lengths: in picture widths, in those Lab units, and in the net's log depth.
_POSITION_LENGTH, _COLOUR_LENGTH, _NET_LENGTH = 0.13, 1.5, 0.44
_AMPLITUDE, _NOISE, _OUTLIER_NOISE = 0.5, 0.06, 0.5
_TREND_WEIGHT, _NET_WEIGHT = 0.3, 0.9
_NEIGHBOURS, _AGREEMENT = 6, 0.12
_BEYOND_SAMPLES = 0.3  # how far log depth may leave the samples' range


class DepthField:
    def __init__(self, picture: Picture, pixels: Floats, depths: Floats, net: Floats | None = None) -> None:
        """`pixels` (N, 2) and `depths` (N,) are the sparse depths; `net` is inverse depth up to scale and shift."""
        self._size = np.array(picture.shape[1::-1])
        small = cv2.resize(
            picture, fit_size(picture.shape[1], picture.shape[0], _GUIDE_SIDE), interpolation=cv2.INTER_AREA
        )
        self._colour = cv2.cvtColor(small.astype(np.float32) / 255, cv2.COLOR_RGB2Lab) / _LAB_UNITS
        chosen = _spread_out(pixels / self._size, _MAX_SAMPLES)
        pixels, depths = pixels[chosen], depths[chosen]
        self._median = np.median(np.log(depths))
        targets = np.log(depths) - self._median
        self._range = targets.min() - _BEYOND_SAMPLES, targets.max() + _BEYOND_SAMPLES
        self._net = None if net is None else _aligned_log_depth(net, self._sample(net, pixels), targets)
        self._samples = self._features(pixels)

        kernel = _covariance(self._samples, self._samples).astype(np.float64)
        noise = np.where(_lonely(pixels, targets), _OUTLIER_NOISE, _NOISE) ** 2
        precision = _inverse(kernel + np.diag(noise))
        left_out = precision @ targets / np.diag(precision)  # each sample's error, judged by the others
        noise = np.where(left_out**2 * np.diag(precision) > 4, np.maximum(noise, left_out**2), noise)
        precision = _inverse(kernel + np.diag(noise))
        self._precision, self._weights = precision.astype(np.float32), (precision @ targets).astype(np.float32)

    def at(self, pixels: Floats) -> tuple[Floats, Floats]:
        """Depths (N,) at pixels (N, 2), and their relative uncertainty."""
        features = self._features(pixels)
        covariance = _covariance(features, self._samples)
        explained = np.einsum("ij,ij->i", covariance @ self._precision, covariance)
        variance = _AMPLITUDE**2 + np.sum(features[1] ** 2, axis=1) - explained
        return np.exp(np.clip(covariance @ self._weights, *self._range) + self._median), np.sqrt(variance.clip(0))

    def _sample(self, plane: Floats | Picture, pixels: Floats) -> Floats:
        size = np.array(plane.shape[1::-1])
        x, y = np.clip(pixels / self._size * size, 0, size - 1).astype(int).T
        sampled: Floats = plane[y, x]
        return sampled

    def _features(self, pixels: Floats) -> tuple[Floats, Floats]:
        """Those in which near points have like depths, and those in which depth is linear."""
        position = (pixels - self._size / 2) / self._size.max()
        near = [position / _POSITION_LENGTH, self._sample(self._colour, pixels) / _COLOUR_LENGTH]
        linear = [np.full((len(pixels), 1), _TREND_WEIGHT), position * _TREND_WEIGHT]
        if self._net is not None:
            guess = self._sample(self._net, pixels)[:, None]
            near.append(guess / _NET_LENGTH)
            linear.append(guess * _NET_WEIGHT)
        return np.hstack(near, dtype=np.float32), np.hstack(linear, dtype=np.float32)


def _covariance(a: tuple[Floats, Floats], b: tuple[Floats, Floats]) -> Floats:
    """Matern 3/2 plus linear."""
    squared = np.sum(a[0] ** 2, axis=1)[:, None] + np.sum(b[0] ** 2, axis=1) - 2 * a[0] @ b[0].T
    distance = np.sqrt(3 * np.maximum(squared, 0))
    covariance: Floats = _AMPLITUDE**2 * (1 + distance) * np.exp(-distance) + a[1] @ b[1].T
    return covariance


def _inverse(matrix: Floats) -> Floats:
    upper: Floats = lapack.dpotri(lapack.dpotrf(matrix)[0])[0]
    return upper + np.triu(upper, 1).T


def _spread_out(positions: Floats, count: int) -> Ints:
    """Indices of at most `count` positions in the unit square, thinned where they crowd."""
    side = int(np.sqrt(count))
    cells = (positions.clip(0, 0.999) * side).astype(int) @ [1, side]
    order = np.argsort(cells, kind="stable")
    rank_in_cell = np.arange(len(cells)) - np.searchsorted(cells[order], cells[order])
    return order[np.argsort(rank_in_cell, kind="stable")[:count]]


def _lonely(pixels: Floats, targets: Floats) -> Mask:
    """Samples that fewer than two of their neighbours agree with."""
    neighbours = KDTree(pixels).query(pixels, min(_NEIGHBOURS + 1, len(pixels)))[1][:, 1:]
    lonely: Mask = np.sum(np.abs(targets[neighbours] - targets[:, None]) < _AGREEMENT, axis=1) < 2
    return lonely


def _aligned_log_depth(net: Floats, at_samples: Floats, targets: Floats) -> Floats | None:
    """The net's map after a robust scale and shift, or None if the sparse depths contradict it."""
    if not np.isfinite(net).all():
        return None
    inverse = np.exp(-targets)
    design, weights = np.stack([at_samples, np.ones_like(at_samples)], axis=1) / inverse[:, None], np.ones(len(targets))
    for _ in range(5):
        scale, shift = fit = np.linalg.lstsq(design * weights[:, None], weights, rcond=None)[0]
        weights = 1 / np.sqrt(np.maximum(np.abs(design @ fit - 1), _NOISE))
    if scale <= 0:
        return None
    aligned: Floats = -np.log(np.maximum(scale * net + shift, inverse.min() / 2))
    return aligned
