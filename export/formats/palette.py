"""Codebooks of numbers and palettes of vectors, by k-means in a time that grows with the count alone."""

from math import isqrt

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from ...capture.arrays import Floats, Ints
from ..slices import slices

_CODES = 256
_CODEBOOK_BINS = 8192
_ITERATIONS = 6
_SAMPLES_PER_CENTRE = 100
_SCORES_AT_ONCE = 1 << 17  # few enough to stay in the cache


def codebook(values: Floats) -> tuple[Floats, NDArray[np.uint8]]:
    """256 rising numbers, and the index of the nearest to each value."""
    places = np.linspace(0, values.size - 1, _CODEBOOK_BINS).round().astype(int)
    ranked = np.sort(values, axis=None)[places].astype(np.float64)
    # The squared error is least where the codes' density is the cube root of the values'.
    along = np.concatenate([[0], np.cumsum(np.diff(ranked) ** (2 / 3))])
    codes = np.interp(np.linspace(0, along[-1], _CODES), along, ranked)
    return codes, np.searchsorted((codes[1:] + codes[:-1]) / 2, values).astype(np.uint8)


def palette(vectors: Floats, weights: Floats, size: int) -> tuple[Floats, Ints]:
    """At most `size` vectors, and the index (N,) of the one that stands for each of (N, D)."""
    if len(vectors) <= size:
        return vectors, np.arange(len(vectors))
    random = np.random.default_rng(0)
    coarse, groups = _k_means(vectors, weights, isqrt(size), random)
    # Groups that are far from their centre get more of the entries.
    misses = [((vectors[rows] - coarse[groups[rows]]) ** 2).sum(axis=1) for rows in slices(len(vectors))]
    errors = np.bincount(groups, weights * np.concatenate(misses))
    shares = 1 + (errors / max(errors.sum(), 1e-30) * (size - len(coarse))).astype(int)
    entries: list[Floats] = []
    labels = np.empty(len(vectors), np.int64)
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        centres, nearest = _k_means(vectors[rows], weights[rows], min(shares[group], 4 * len(coarse)), random)
        labels[rows] = nearest + sum(map(len, entries))
        entries.append(centres)
    return np.concatenate(entries), labels


def _k_means(vectors: Floats, weights: Floats, count: int, random: np.random.Generator) -> tuple[Floats, Ints]:
    # A draw without replacement, in which the weighty tend to come first.
    drawn = np.argsort(random.exponential(size=len(vectors)) / weights)[: _SAMPLES_PER_CENTRE * count]
    samples, centres = vectors[drawn], vectors[drawn[:count]]
    for _ in range(_ITERATIONS):
        cells = _nearest(samples, centres), np.arange(len(samples))
        members = csr_array((weights[drawn], cells), shape=(len(centres), len(samples)))
        totals = members.sum(axis=1)
        centres = ((members @ samples)[totals > 0] / totals[totals > 0, None]).astype(np.float32)
    return centres, _nearest(vectors, centres)


def _nearest(vectors: Floats, centres: Floats) -> Ints:
    halves, across = (centres**2).sum(axis=1) / 2, np.ascontiguousarray(centres.T)
    nearest = np.empty(len(vectors), np.int32)
    for rows in slices(len(vectors), _SCORES_AT_ONCE // len(centres)):
        scores = vectors[rows] @ across
        scores -= halves
        nearest[rows] = scores.argmax(axis=1)
    return nearest
