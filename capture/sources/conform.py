"""Makes every frame look as though the first frame's camera took it, because a scan has only one."""

import math
from dataclasses import replace

import cv2
import numpy as np

from ..arrays import Mask, Picture
from ..camera import fit_size
from ..frame import Frame
from .quarter_turns import Turner
from .sizes import resized

_SAME_LENS = 0.05  # EXIF rounds focal lengths to whole millimetres
_SAME_SHAPE_PIXELS = 1.5  # scalers round sizes to even numbers
_FILL_SHRINK = 32


class Conformer:
    def __init__(self, long_side: int) -> None:
        self._long_side = long_side
        self._turner: Turner | None = None
        self._size = (0, 0)
        self._focal_hint: float | None = None

    def conform(self, frame: Frame) -> Frame:
        if self._turner is None:
            self._turner = Turner(frame.image)
            self._size = fit_size(frame.image.shape[1], frame.image.shape[0], self._long_side)
            self._focal_hint = frame.focal_hint
        turns, up = self._turner.follow(frame)
        image, blank = self._framed(np.ascontiguousarray(np.rot90(frame.image, turns)), self._zoom(frame))
        focal_hint = self._focal_hint or frame.focal_hint
        return replace(frame, image=image, up=up, focal_hint=focal_hint, blank=blank, turns=turns)

    def _zoom(self, frame: Frame) -> float:
        """By how much to enlarge a photo from another lens, so that its focal length becomes the first's."""
        zoom = self._focal_hint / frame.focal_hint if self._focal_hint and frame.focal_hint else 1.0
        return 1.0 if math.isclose(zoom, 1, rel_tol=_SAME_LENS) else zoom

    def _framed(self, picture: Picture, zoom: float) -> tuple[Picture, Mask | None]:
        """The picture, scaled evenly about its centre to the first's size, and where that left padding.

        Phones keep the long side's field of view when the shape changes.
        """
        width, height = self._size
        scale = zoom * max(width, height) / max(picture.shape[:2])
        scaled_height, scaled_width = scale * picture.shape[0], scale * picture.shape[1]
        if max(abs(scaled_width - width), abs(scaled_height - height)) <= _SAME_SHAPE_PIXELS * max(1, scale):
            return resized(picture, width, height), None
        if scale < 1:
            picture = resized(picture, max(1, round(scaled_width)), max(1, round(scaled_height)))
        steps = np.array([picture.shape[1] / scaled_width, picture.shape[0] / scaled_height])
        offset = (np.array(picture.shape[1::-1]) - 1) / 2 - steps * (np.array(self._size) - 1) / 2
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        source_from_target = np.column_stack([np.diag(steps), offset])
        framed = cv2.warpAffine(picture, source_from_target, self._size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        rows, columns = np.ogrid[:height, :width]
        blank = (abs(2 * rows + 1 - height) > scaled_height) | (abs(2 * columns + 1 - width) > scaled_width)
        if not blank.any():
            return framed, None
        # A smooth fill gives the tracker nothing to hold on to.
        coarse = resized(framed, 1 + width // _FILL_SHRINK, 1 + height // _FILL_SHRINK)
        return np.where(blank[..., None], resized(coarse, width, height), framed), blank
