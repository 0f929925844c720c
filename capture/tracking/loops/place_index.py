"""Place recognition by Hamming embedding (Jegou et al., 2008), in constant time and memory.

Random hyperplanes (Charikar, 2002) stand in for a trained vocabulary.
"""

import numpy as np

from ...arrays import Floats, Ints
from ..frontend.features import Features

_WORD_BITS = 9
_SLOTS = 512  # per word; once they are full, each descriptor ever added is equally likely to be in one
_SIGNATURE_BITS = 128
_SAME_BITS = 30  # signatures that differ in fewer bits vote


class PlaceIndex:
    """Descriptors are hashed by the signs of random projections: a few pick a bucket, the rest are compared."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        planes = self._random.standard_normal((4, 4, 8, _WORD_BITS + _SIGNATURE_BITS))
        # Blind to what all descriptors share: more weight in the middle cells and along the keypoint's own direction.
        planes = planes - planes.mean(axis=2, keepdims=True)
        planes = planes - planes.mean(axis=(0, 1), keepdims=True)
        self._planes = planes.reshape(128, -1).astype(np.float32)
        self._signatures = np.zeros((2, 2**_WORD_BITS, _SLOTS), np.uint64)
        self._owners = np.full((2**_WORD_BITS, _SLOTS), -1, np.int32)
        self._offered = np.zeros(2**_WORD_BITS, np.int64)

    def add(self, number: int, features: Features) -> None:
        words, signatures = self._hash(features.descriptors)
        order = np.argsort(words, kind="stable")
        words, signatures = words[order], signatures[:, order]
        arrival = self._offered[words] + np.arange(len(words)) - np.searchsorted(words, words)
        slots = np.where(arrival < _SLOTS, arrival, self._random.integers(0, arrival + 1))
        kept = slots < _SLOTS
        self._signatures[:, words[kept], slots[kept]] = signatures[:, kept]
        self._owners[words[kept], slots[kept]] = number
        np.add.at(self._offered, words, 1)

    def query(self, features: Features) -> list[tuple[int, float]]:
        """Keyframe numbers with their votes, likeliest first."""
        words, signatures = self._hash(features.descriptors)
        distance = np.bitwise_count(self._signatures[0, words] ^ signatures[0, :, None])
        distance += np.bitwise_count(self._signatures[1, words] ^ signatures[1, :, None])
        asked, slots = np.nonzero(distance < _SAME_BITS)
        owners = self._owners[words[asked], slots]
        # A descriptor that resembles many says little about any.
        weights = (1 - distance[asked, slots] / _SAME_BITS) / np.sqrt(np.bincount(asked)[asked])
        numbers, which = np.unique(owners, return_inverse=True)
        votes = np.bincount(which, weights)
        return [(int(numbers[i]), float(votes[i])) for i in np.argsort(-votes, kind="stable") if numbers[i] >= 0]

    def _hash(self, descriptors: Floats) -> tuple[Ints, Ints]:
        signs = descriptors @ self._planes > 0
        words = signs[:, :_WORD_BITS] @ (1 << np.arange(_WORD_BITS))
        return words, np.packbits(signs[:, _WORD_BITS:], axis=1).view(np.uint64).T
