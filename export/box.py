"""A box along the scene's axes."""

from dataclasses import dataclass

import numpy as np

from ..capture.arrays import Floats, Mask


@dataclass(frozen=True)
class BoundingBox:
    low: Floats  # (3,)
    high: Floats

    @classmethod
    def round(cls, points: Floats) -> "BoundingBox":
        return cls(points.min(axis=0).astype(float), points.max(axis=0).astype(float))

    def holds(self, points: Floats) -> Mask:
        inside: Mask = np.all((points >= self.low) & (points <= self.high), axis=1)
        return inside

    def widened(self, share: float) -> "BoundingBox":
        """By this share of its longest side, all round."""
        margin = share * (self.high - self.low).max()
        return BoundingBox(self.low - margin, self.high + margin)
