"""Initialises Gaussians by unprojecting depth, where a keyframe shows what the scene does not."""

from dataclasses import dataclass

import cv2
import numpy as np

from ...capture.arrays import Floats, Mask, Picture
from ...capture.camera import Camera
from ...capture.geometry import transform
from ...capture.keyframe import Keyframe
from .. import harmonics
from ..backends.base import Backend
from ..depth.field import MIN_SPARSE_DEPTHS, DepthField
from ..depth.net import DepthNet
from ..gaussians import Gaussians
from .undistort import pinhole_for, undistorted
from .views import typical_depth

_CELLS_ACROSS = 80  # seeds along a picture's long side
_VIEWS_IN_BUDGET = 6  # a small budget gets coarser seeds, so that it is not spent on the first few views
_SIZE = 0.6  # of a seed, in cells
_OPACITY_LOGIT = 0.5
_EMPTY_ALPHA = 0.6
_WRONG_COLOUR, _IN_FRONT = (
    0.15,
    0.15,
)  # a cell is wrong if it differs this much, and lies this far before the scene
_NEW_GROUND = 0.04  # the share of empty cells that is worth a run of the net
_PRIOR_CELLS = np.s_[1::3, 1::3]  # the depth prior is coarser than the seeds
_CAUTION, _SURE = 6.0, 0.12  # log depth added for each unit of uncertainty above the second
_TRUSTED = 0.1  # the relative uncertainty at which the depth prior counts for half


@dataclass(frozen=True)
class Seeds:
    gaussians: Gaussians
    inverse_depth: Floats | None  # (h, w, 2): the prior, in units of the keyframe's typical depth, and its weight


def seed(backend: Backend, keyframe: Keyframe, picture: Picture, net: DepthNet | None, max_splats: int) -> Seeds:
    if len(keyframe.sparse_depths) < MIN_SPARSE_DEPTHS:
        return Seeds(Gaussians.empty(), None)
    # Rendered at two pixels a cell, since the renderer's own blur would hide holes of one pixel.
    height, width = picture.shape[:2]
    shrink = max(2, max(width, height) / _CELLS_ACROSS, np.sqrt(width * height * _VIEWS_IN_BUDGET / max_splats)) / 2
    whole = pinhole_for(keyframe.camera)
    grid = Camera(round(whole.width / shrink / 2), round(whole.height / shrink / 2), whole.focal / shrink / 2)
    fine = grid.resized(2 * grid.width, 2 * grid.height)
    render = backend.render(fine, keyframe.world_from_camera)
    photo, colour, alpha, scene_depth = (
        cv2.resize(plane, (grid.width, grid.height), interpolation=cv2.INTER_AREA)
        for plane in (undistorted(picture, keyframe, fine) / np.float32(255), render.colour, render.alpha, render.depth)
    )
    usable = photo[..., 3] > 0.7
    empty = usable & (alpha < _EMPTY_ALPHA)

    guide = net.inverse_depth(picture) if net and empty.mean() > _NEW_GROUND else None
    field = DepthField(picture, keyframe.sparse_pixels, keyframe.sparse_depths, guide)
    rays = grid.rays(grid.pixel_grid())
    pixels = keyframe.camera.project(rays)
    prior = _prior(field, pixels[_PRIOR_CELLS], usable[_PRIOR_CELLS], typical_depth(keyframe))

    depth = np.full(alpha.shape, np.inf)
    wanted = empty | (np.abs(colour - photo[..., :3]).mean(axis=-1) > _WRONG_COLOUR)
    depth[wanted] = _cautious(*field.at(pixels[wanted]), keyframe.sparse_depths.max())
    # Interpolation smooths thin things away, so a cell with a sparse depth takes that as it is.
    x, y = np.clip(grid.project(keyframe.camera.rays(keyframe.sparse_pixels)), 0, 2 * grid.centre - 1).astype(int).T
    np.minimum.at(depth, (y, x), keyframe.sparse_depths)
    sown = usable & (empty | (depth < scene_depth * (1 - _IN_FRONT)))
    depth = depth[sown, None]
    return Seeds(
        Gaussians(
            means=transform(keyframe.world_from_camera, rays[sown] * depth),
            log_scales=np.log(depth * _SIZE / grid.focal).repeat(3, axis=1),
            quaternions=np.tile([1.0, 0, 0, 0], (len(depth), 1)),
            opacity_logits=np.full(len(depth), _OPACITY_LOGIT),
            sh=(photo[sown, None, :3] - 0.5) / harmonics.DC,
        ),
        prior,
    )


def _prior(field: DepthField, pixels: Floats, usable: Mask, unit: float) -> Floats:
    depth, doubt = (values.reshape(usable.shape) for values in field.at(pixels.reshape(-1, 2)))
    return np.dstack([unit / depth, usable / (1 + (doubt / _TRUSTED) ** 4)]).astype(np.float32)


def _cautious(depth: Floats, doubt: Floats, farthest: float) -> Floats:
    """A seed that is too far hides behind the scene, but one that is too near is fog: so err on the far side."""
    pushed: Floats = np.minimum(depth * np.exp(_CAUTION * np.maximum(doubt - _SURE, 0)), np.maximum(depth, farthest))
    return pushed
