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
    """Frames come to match `like`, which was conformed earlier, or else the first of them."""

    def __init__(self, long_side: int, like: Frame | None = None) -> None:
        self._long_side, self._like = long_side, like
        self._turner: Turner | None = None
        self._size = (0, 0)
        self._focal_hint: float | None = None

    def conform(self, frame: Frame) -> Frame:
        if self._turner is None:
            model = self._like or frame
            height, width = model.image.shape[:2]
            self._turner = Turner(model.image)
            self._size = (width, height) if self._like else fit_size(width, height, self._long_side)
            self._focal_hint = model.focal_hint
        turns, up = self._turner.follow(frame)
        return replace(conform_again(frame, self._size, turns, self._focal_hint), up=up)


def conform_again(frame: Frame, size: tuple[int, int], turns: int, focal_hint: float | None) -> Frame:
    """The frame and its masks, turned, and then as a camera of this size and focal length would have taken them.

    `up` is left as it is.
    """
    zoom = focal_hint / frame.focal_hint if focal_hint and frame.focal_hint else 1.0
    if math.isclose(zoom, 1, rel_tol=_SAME_LENS):
        zoom = 1.0
    height, width = frame.image.shape[:2]

    def framed(layer: Picture) -> tuple[Picture, Mask]:
        return _framed(np.ascontiguousarray(np.rot90(resized(layer, width, height), turns)), size, zoom)

    image, blank = framed(frame.image)
    if blank.any():  # A smooth fill gives the tracker nothing to hold on to.
        coarse = resized(image, 1 + size[0] // _FILL_SHRINK, 1 + size[1] // _FILL_SHRINK)
        image = np.where(blank[..., None], resized(coarse, *size), image)
    if frame.blank is not None:
        blank |= framed(frame.blank * np.uint8(255))[0] > 0
    return replace(
        frame,
        image=image,
        blank=blank if blank.any() else None,
        matte=None if frame.matte is None else framed(frame.matte)[0],
        focal_hint=focal_hint or frame.focal_hint,
        turns=turns,
    )


def _framed(picture: Picture, size: tuple[int, int], zoom: float) -> tuple[Picture, Mask]:
    """The picture, scaled evenly about its centre to this size, and where that left padding.

    Phones keep the long side's field of view when the shape changes.
    """
    width, height = size
    scale = zoom * max(width, height) / max(picture.shape[:2])
    scaled_height, scaled_width = scale * picture.shape[0], scale * picture.shape[1]
    if max(abs(scaled_width - width), abs(scaled_height - height)) <= _SAME_SHAPE_PIXELS * max(1, scale):
        return resized(picture, width, height), np.zeros((height, width), bool)
    if scale < 1:
        picture = resized(picture, max(1, round(scaled_width)), max(1, round(scaled_height)))
    steps = np.array([picture.shape[1] / scaled_width, picture.shape[0] / scaled_height])
    offset = (np.array(picture.shape[1::-1]) - 1) / 2 - steps * (np.array(size) - 1) / 2
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    source_from_target = np.column_stack([np.diag(steps), offset])
    framed = cv2.warpAffine(picture, source_from_target, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    rows, columns = np.ogrid[:height, :width]
    return framed, (abs(2 * rows + 1 - height) > scaled_height) | (abs(2 * columns + 1 - width) > scaled_width)
