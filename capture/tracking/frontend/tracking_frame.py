"""A frame as the tracker sees it: grey, of a bounded size, with its Shi-Tomasi corners and its descriptors."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from ...arrays import Floats, Ints, Mask, Picture
from ...frame import Frame
from .features import Features, describe

_LONG_SIDES = (400, 640)  # frames outside this range are resized for tracking
_CELLS = 800  # a picture is divided into about this many cells, each with one tracked point
_REGION = 4.0  # cells across
_SMOOTHING = 0.7  # pixels; lets patches be sampled more coarsely than pixels
FINE_STEP, _COARSE_STEP = 1.1, 2.2  # pixels between a patch's samples, on crisp and on weak texture
_CRISP_CORNER, _WEAK_CORNER = 1.5e-4, 1.5e-5  # smaller eigenvalue of the structure tensor, at mid-grey exposure
_MID_GREY = 110.0
_MAX_GAIN = 4.0


def tracking_size(width: int, height: int) -> tuple[int, int]:
    factor = int(np.clip(max(width, height), *_LONG_SIDES)) / max(width, height)
    return max(32, round(width * factor)), max(32, round(height * factor))


@dataclass
class TrackingFrame:
    index: int
    clip: int
    seconds: float
    gray: Picture  # (H, W)
    brightness: float
    contrast: float
    sharpness: float
    blank: Mask | None = None  # (H, W): padding or a mask, and what is near it
    _features: dict[bool, Features] = field(default_factory=dict)

    @classmethod
    def of(cls, frame: Frame, size: tuple[int, int]) -> "TrackingFrame":
        gray = cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY)
        if gray.shape[::-1] != size:
            gray = cv2.resize(gray, size, interpolation=cv2.INTER_AREA if gray.shape[1] > size[0] else cv2.INTER_CUBIC)
        smooth = cv2.GaussianBlur(gray, (3, 3), _SMOOTHING)
        brightness, contrast = (float(value[0, 0]) for value in cv2.meanStdDev(smooth))
        detail = cv2.norm(gray, smooth, cv2.NORM_L2) / np.sqrt(gray.size)
        blank = None
        if frame.blank is not None:
            blank = cv2.dilate(cv2.resize(frame.blank.astype(np.uint8), size), np.ones((17, 17), np.uint8)) > 0
        return cls(frame.index, frame.clip, frame.seconds, smooth, brightness, contrast, detail / (contrast + 1), blank)

    @property
    def cell(self) -> float:
        return float(np.sqrt(self.gray.size / _CELLS))

    def cells(self, pixels: Floats, coarseness: float = 1.0) -> Ints:
        """A number for the cell that each pixel lies in."""
        column, row = (pixels / (self.cell * coarseness)).astype(np.int64).T
        numbers: Ints = row * self.gray.shape[1] + column
        return numbers

    def spread(self, pixels: Floats, merit: Floats, coarseness: float = 1.0) -> Ints:
        """The indices of the best pixel in each cell."""
        order = np.argsort(-merit, kind="stable")
        return order[np.unique(self.cells(pixels[order], coarseness), return_index=True)[1]]

    def coverage(self, wanted: Floats, found: Floats) -> float:
        """The share of the regions with several wanted pixels in which one was found."""
        regions, counts = np.unique(self.cells(wanted, _REGION), return_counts=True)
        return float(np.isin(regions[counts >= 3], self.cells(found, _REGION)).sum() / max(1, np.sum(counts >= 3)))

    def features(self, thorough: bool = False) -> Features:
        if thorough not in self._features:
            self._features[thorough] = describe(self.gray, thorough, self.blank)
        return self._features[thorough]

    def forget_features(self) -> None:
        """They take more memory than the picture, and can be found again."""
        self._features.clear()

    def corners(self, taken: Floats) -> tuple[Floats, Floats]:
        """The best corner (N, 2) of each cell away from the taken pixels, and the sample step (N,) that suits it."""
        fine = self._peaks(self.gray, _CRISP_CORNER, taken)
        half = cv2.resize(self.gray, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        coarse = self._peaks(half, _WEAK_CORNER, np.concatenate([taken, fine]))
        return np.concatenate([fine, coarse]), np.repeat([FINE_STEP, _COARSE_STEP], [len(fine), len(coarse)])

    def _peaks(self, gray: Picture, threshold: float, taken: Floats) -> Floats:
        shrink = round(self.gray.shape[1] / gray.shape[1])
        gain = min(_MID_GREY / max(self.brightness, 1.0), _MAX_GAIN)
        strength = cv2.cornerMinEigenVal(gray, 5)
        peaks = (strength >= cv2.dilate(strength, np.ones((5, 5), np.uint8))) & (strength > threshold / gain**2)
        free = np.zeros(gray.shape, np.uint8)
        free[7:-7, 7:-7] = 1
        radius = round(0.6 * self.cell / shrink)
        for x, y in (taken / shrink).astype(int).tolist():
            cv2.circle(free, (x, y), radius, (0,), -1)
        rows, columns = np.divmod(np.flatnonzero(peaks & free.view(bool)), gray.shape[1])
        pixels = (np.stack([columns, rows], axis=1) + 0.5) * shrink
        shown = np.ones(len(rows), bool) if self.blank is None else ~self.blank[rows * shrink, columns * shrink]
        best = pixels[shown][self.spread(pixels[shown], strength[rows, columns][shown])]
        vacant: Floats = best[~np.isin(self.cells(best), self.cells(taken))]
        return vacant
