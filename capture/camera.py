"""The camera model: one focal length and one radial term, centred (COLMAP's SIMPLE_RADIAL)."""

from dataclasses import dataclass, replace

import numpy as np

from .arrays import Floats

_UNDISTORT_ITERATIONS = 5


@dataclass(frozen=True)
class Camera:
    """Pixel centres are at +0.5. Renderers ignore `radial`: they draw the undistorted picture."""

    width: int
    height: int
    focal: float
    radial: float = 0.0

    @property
    def centre(self) -> Floats:
        return np.array([self.width / 2, self.height / 2])

    def resized(self, width: int, height: int) -> "Camera":
        return replace(self, width=width, height=height, focal=self.focal * (width / self.width))

    def project(self, points: Floats) -> Floats:
        """Pixels (..., 2) of points (..., 3) in camera axes."""
        normalised = points[..., :2] / points[..., 2:]
        distortion = 1 + self.radial * np.sum(normalised**2, axis=-1, keepdims=True)
        pixels: Floats = normalised * distortion * self.focal + self.centre
        return pixels

    def rays(self, pixels: Floats) -> Floats:
        """Directions (..., 3), with z = 1, through pixels (..., 2)."""
        distorted = (pixels - self.centre) / self.focal
        squared = np.sum(distorted**2, axis=-1, keepdims=True)
        shrink = np.ones_like(squared)
        for _ in range(_UNDISTORT_ITERATIONS if self.radial else 0):
            radial_term = self.radial * squared * shrink**2
            shrink -= (shrink * (1 + radial_term) - 1) / np.maximum(1 + 3 * radial_term, 0.2)
        return np.concatenate([distorted * shrink, np.ones_like(shrink)], axis=-1)

    def pixel_grid(self) -> Floats:
        """Every pixel's centre, (H, W, 2)."""
        return np.stack(np.meshgrid(np.arange(self.width) + 0.5, np.arange(self.height) + 0.5), axis=-1)


def fit_size(width: int, height: int, long_side: int) -> tuple[int, int]:
    """The size, shrunk if need be so that neither side exceeds long_side."""
    factor = min(1.0, long_side / max(width, height))
    return max(1, round(width * factor)), max(1, round(height * factor))
