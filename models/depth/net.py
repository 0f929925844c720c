"""A monocular depth net with Depth Anything's inputs and outputs."""

from collections.abc import Callable

import cv2
import numpy as np

from ...capture.arrays import Floats, Picture

_PATCH = 14
_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)
CPU_SIDE = 252  # a ViT-S takes about 70 ms of a core at this size


class DepthNet:
    def __init__(self, run: Callable[[Floats], Floats], long_side: int = CPU_SIDE) -> None:
        self._run = run
        self._long_side = long_side

    def inverse_depth(self, picture: Picture) -> Floats:
        """(h, w) over the whole picture, up to scale and shift."""
        height, width = picture.shape[:2]
        patches = self._long_side / _PATCH / max(width, height)
        size = _PATCH * max(1, round(width * patches)), _PATCH * max(1, round(height * patches))
        small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA).astype(np.float32) / 255
        found = self._run(np.ascontiguousarray(((small - _MEAN) / _DEVIATION).transpose(2, 0, 1)[None]))
        return found.reshape(found.shape[-2:])
