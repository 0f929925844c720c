"""Every call to gsplat: the stages of its `rasterization`, forwards and backwards.

They are its compiled functions, which is why its version is pinned. Its Python wrappers and autograd would keep the
host busy for longer than the device. They would also invert the pose on the device, which waits for it, and have no
place for channels of our own beside harmonics.
"""

from math import isqrt
from typing import Any, NamedTuple

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from ....capture.arrays import Floats
from ....capture.camera import Camera
from ..base import BLUR, NEAR
from .compiler import Array, Count, items, kernel
from .loss import DEPTH, PAINTED
from .table import COLOUR, DC, LOG_SCALES, OPACITY, QUATERNION, WIDTH

_TILE, _FAR = 16, 1e10


def intrinsics(camera: Camera) -> Floats:
    return np.array([[camera.focal, 0, camera.width / 2], [0, camera.focal, camera.height / 2], [0, 0, 1]])


class Eye(NamedTuple):
    """A placed camera, on the device."""

    camera_from_world: Tensor  # (1, 4, 4)
    lens: Tensor  # (1, 3, 3)
    place: Tensor  # (3,), in the world


class Rasterised(NamedTuple):
    """What blending gave, and what going back through it needs."""

    picture: Tensor  # (H, W, C)
    alpha: Tensor  # (1, H, W, 1)
    channels: Tensor  # (1, N, C)
    arguments: tuple[Any, ...]
    last_ids: Tensor


class Gradients(NamedTuple):
    """The loss's gradients for each row, in the order in which `adam_step` takes them."""

    channels: Tensor
    centres: Tensor
    means: Tensor  # by way of the projection
    directions: Tensor  # by way of the harmonics
    scales: Tensor
    quaternions: Tensor
    opacities: Tensor
    colours: Tensor
    harmonics: Tensor


class Splats:
    """A table's Gaussians as one camera sees them. Rows outside the view hold whatever was in memory."""

    def __init__(self, values: Tensor, harmonics: Tensor, camera: Camera, eye: Eye) -> None:
        """`values` is (N, 14), and `harmonics` (N, K, 3)."""
        from gsplat.cuda._backend import _C  # only now, since importing it compiles it

        self._gsplat, self._values, self._harmonics, self._count = _C, values, harmonics, len(values)
        self._degree, self._size = isqrt(harmonics.shape[1]) - 1, (int(camera.width), int(camera.height))
        means, scales, quaternions, self._directions = (values.new_empty((self._count, n)) for n in (3, 3, 4, 3))
        self._opacities = values.new_empty((1, self._count))
        _unpack(self._count, values, eye.place, means, scales, quaternions, self._opacities, self._directions)
        self._shapes = means, None, quaternions, scales
        self._view = eye.camera_from_world, eye.lens, *self._size, BLUR
        self._radii, self._centres, self.depths, self._conics, _ = _C.projection_ewa_3dgs_fused_fwd(
            *self._shapes,
            self._opacities,  # faint ones then reach fewer tiles
            *self._view,
            NEAR,
            _FAR,
            0.0,
            False,
            _C.CameraModelType.PINHOLE,
        )

    def channels(self, count: int) -> Tensor:
        """(1, N, count): colours, then as many of a step's other channels as there is room for."""
        higher = self._directions  # unread at degree 0
        if self._degree:
            in_view = self._radii[0, :, 0] > 0
            higher = self._gsplat.spherical_harmonics_fwd(self._degree, self._directions, self._harmonics, in_view)
        channels = self._values.new_empty((1, self._count, count))
        _shade(self._count, self._values, self._degree, higher, self.depths, channels, count)
        return channels

    def rasterise(self, channels: Tensor, background: Tensor | None = None) -> Rasterised:
        """From (1, N, C) over (1, C). gsplat has kernels for C = 1-5 and 8."""
        tiles = [-(-side // _TILE) for side in self._size]
        # The one wait in a step: gsplat asks the device how long the tiles' lists will be.
        _, keys, listed = self._gsplat.intersect_tile(
            self._centres, self._radii, self.depths, None, None, 1, _TILE, *tiles, True, False
        )
        layout = *self._size, _TILE, self._gsplat.intersect_offset(keys, 1, *tiles), listed
        arguments = self._centres, self._conics, channels, self._opacities, background, None, *layout
        picture, alpha, last_ids = self._gsplat.rasterize_to_pixels_3dgs_fwd(*arguments)
        return Rasterised(picture[0], alpha, channels, arguments, last_ids)

    def rasterise_backward(self, rasterised: Rasterised, for_picture: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The gradients for centres, conics, channels and opacities."""
        _, centres, conics, channels, opacities = self._gsplat.rasterize_to_pixels_3dgs_bwd(
            *rasterised.arguments,
            rasterised.alpha,
            rasterised.last_ids,
            for_picture[None],
            torch.zeros_like(rasterised.alpha),
            False,
        )
        return centres, conics, channels, opacities

    def gradients(self, rasterised: Rasterised, for_picture: Tensor) -> tuple[Gradients, Tensor]:
        """Those for the rows, and the one for camera_from_world."""
        centres, conics, channels, opacities = self.rasterise_backward(rasterised, for_picture)
        colours, depths = torch.empty_like(self._directions), torch.empty_like(self.depths)
        shown = torch.empty(self._count, dtype=torch.bool, device=colours.device)
        _shade_backward(self._count, rasterised.channels, channels, channels.shape[2], colours, depths, shown)
        harmonics = directions = colours  # unread at degree 0
        if self._degree:
            harmonics, directions = self._gsplat.spherical_harmonics_bwd(
                self._harmonics.shape[1], self._degree, self._directions, self._harmonics, shown, colours, True
            )
        projected = self._gsplat.CameraModelType.PINHOLE, self._radii, self._conics, None
        means, _, quaternions, scales, pose = self._gsplat.projection_ewa_3dgs_fused_bwd(
            *self._shapes, *self._view, *projected, centres, depths, conics, None, True
        )
        return Gradients(channels, centres, means, directions, scales, quaternions, opacities, colours, harmonics), pose


@kernel(64)
def _unpack(
    count: Count,
    values: Array,
    eye: Array,
    means: Array,
    scales: Array,
    quaternions: Array,
    opacities: Array,
    directions: Array,
    BLOCK: tl.constexpr,
) -> None:
    """Each field in an array of its own, and in gsplat's units."""
    row, axis = items(BLOCK)[:, None], tl.arange(0, 4)[None, :]
    own, inside = values + row * WIDTH, row < count
    triple, place = inside & (axis < 3), 3 * row + axis
    mean = tl.load(own + axis, triple)
    tl.store(means + place, mean, triple)
    tl.store(directions + place, mean - tl.load(eye + axis, axis < 3), triple)
    tl.store(scales + place, tl.exp(tl.load(own + LOG_SCALES + axis, triple)), triple)
    tl.store(quaternions + 4 * row + axis, tl.load(own + QUATERNION + axis, inside), inside)
    tl.store(opacities + row, tl.sigmoid(tl.load(own + OPACITY, inside)), inside)


@kernel(64)
def _shade(
    count: Count,
    values: Array,
    degree: Count,
    higher: Array,
    depths: Array,
    channels: Array,
    width: Count,
    BLOCK: tl.constexpr,
) -> None:
    row, channel = items(BLOCK)[:, None], tl.arange(0, 8)[None, :]
    inside = row < count
    is_colour = inside & (channel < 3)
    colour = 0.5 + DC * tl.load(values + row * WIDTH + COLOUR + channel, is_colour)
    if degree > 0:
        colour += tl.load(higher + 3 * row + channel, is_colour, 0.0)
    rest = tl.where(channel == DEPTH, 1 / tl.load(depths + row, inside, 1.0), 0.0)
    shade = tl.where(is_colour, tl.maximum(colour, 0.0), rest)
    tl.store(channels + row * width + channel, shade, inside & (channel < width))


@kernel(128)
def _shade_backward(
    count: Count,
    channels: Array,
    for_channels: Array,
    width: Count,
    for_colours: Array,
    for_depths: Array,
    shown: Array,
    BLOCK: tl.constexpr,
) -> None:
    row, channel = items(BLOCK)[:, None], tl.arange(0, 4)[None, :]
    inside, own = row < count, row * width
    shows = tl.load(for_channels + own + PAINTED, inside, 0.0) > 0
    tl.store(shown + row, shows, inside)
    lit = tl.load(channels + own + channel, shows & (channel < 3), 0.0) > 0
    tl.store(for_colours + 3 * row + channel, tl.load(for_channels + own + channel, lit, 0.0), inside & (channel < 3))
    for_depth = tl.zeros(row.shape, tl.float32)
    if width > DEPTH:
        inverse_depth = tl.load(channels + own + DEPTH, shows, 0.0)
        for_depth = -inverse_depth * inverse_depth * tl.load(for_channels + own + DEPTH, shows, 0.0)
    tl.store(for_depths + row, for_depth, inside)
