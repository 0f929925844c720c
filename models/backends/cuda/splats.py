"""Every call to gsplat.

These are the stages of its `rasterization`. That function would invert the pose on the device, which waits for it,
and has no place for channels of our own beside harmonics.
"""

from math import isqrt

import gsplat
import numpy as np
import torch
from torch import Tensor

from ....capture.arrays import Floats
from ....capture.camera import Camera
from ...harmonics import DC
from ..base import BLUR, NEAR
from .table import FIELD_WIDTHS

_TILE = 16


def intrinsics(camera: Camera) -> Floats:
    return np.array([[camera.focal, 0, camera.width / 2], [0, camera.focal, camera.height / 2], [0, 0, 1]])


class Splats:
    """A table's Gaussians as one camera sees them. Rows outside the view hold whatever was in memory."""

    def __init__(self, values: Tensor, camera: Camera, camera_from_world: Tensor, lens: Tensor) -> None:
        """`values` is (N, 14), `camera_from_world` (4, 4), and `lens` the camera's intrinsics (3, 3)."""
        self._width, self._height = int(camera.width), int(camera.height)
        self._means, log_scales, quaternions, opacity_logits, self._first_harmonic = values.split(FIELD_WIDTHS, dim=1)
        self._opacities = opacity_logits.sigmoid().view(1, -1)
        self._radii, self.centres, self._depths, self._conics, _ = gsplat.fully_fused_projection(
            self._means,
            None,
            quaternions,
            log_scales.exp(),
            camera_from_world[None],
            lens[None],
            self._width,
            self._height,
            eps2d=BLUR,
            near_plane=NEAR,
            packed=False,
            opacities=self._opacities.detach().view(-1),  # faint ones then reach fewer tiles
        )
        self.depths: Tensor = self._depths.view(-1, 1)

    def colours(self, harmonics: Tensor, eye: Tensor) -> Tensor:
        """(N, 3), from the higher harmonics (N, K, 3) and the camera's place in the world."""
        colours = self._first_harmonic * DC + 0.5
        if degree := isqrt(harmonics.shape[1]) - 1:
            in_view = self._radii[0, :, 0] > 0
            colours = colours + gsplat.spherical_harmonics(degree, self._means - eye, harmonics, masks=in_view)
        return torch.relu(colours)

    def blend(self, channels: Tensor, background: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """From (N, C) over (C,) to a picture (C, H, W) and its alpha (H, W). gsplat has kernels for C = 1-5 and 8."""
        columns, rows = -(-self._width // _TILE), -(-self._height // _TILE)
        # The one wait in a step: gsplat asks the device how long the tiles' lists will be.
        _, keys, listed = gsplat.isect_tiles(self.centres, self._radii, self._depths, _TILE, columns, rows)
        picture, alpha = gsplat.rasterize_to_pixels(
            self.centres,
            self._conics,
            channels[None],
            self._opacities,
            self._width,
            self._height,
            _TILE,
            gsplat.isect_offset_encode(keys, 1, columns, rows),
            listed,
            backgrounds=None if background is None else background[None],
        )
        return picture.squeeze(0).permute(2, 0, 1), alpha.view(self._height, self._width)
