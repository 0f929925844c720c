"""Better masks of what moved, from disagreement between views.

Optical flow misses a thing in some keyframes, and one miss leaves a ghost. So wherever flow saw motion at about that
time, a pixel must prove itself still: other keyframes must show the same colour where its depth puts it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from ...capture.arrays import Floats, Mask, Picture
from ...capture.camera import fit_size
from ...capture.geometry import invert, transform
from ...capture.keyframe import Keyframe
from ..depth.field import MIN_SPARSE_DEPTHS, DepthField
from .views import ReadPicture

_SIDE, _DEPTH_SHRINK = 128, 4
_ABOUT_THEN = 3  # keyframes
_WITNESSES = 1, 2, 3, 5, 8, 12  # keyframes away, on both sides
_SAME_COLOUR, _SLIP = 10.0, 0.2  # levels, in the channel that differs most; plus this share of the local contrast
_MOST = 0.6  # of the witnesses
_SPECK, _MARGIN, _GAP = (cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)) for side in (3, 5, 17))


def with_better_masks(keyframes: Sequence[Keyframe], read_picture: ReadPicture) -> Iterator[Keyframe]:
    """Those of the keyframes, which are in order of time, that lie near any motion."""
    size = fit_size(keyframes[0].camera.width, keyframes[0].camera.height, _SIDE)
    camera = keyframes[0].camera.resized(*size)
    rays, coarse = camera.rays(camera.pixel_grid()), np.s_[_DEPTH_SHRINK // 2 :: _DEPTH_SHRINK]

    @lru_cache(2 * max(_WITNESSES) + 2)
    def small(row: int) -> Floats:
        """RGB, then 1 where flow saw motion, then 1 everywhere."""
        photo, moving = (
            cv2.resize(read_picture(keyframes[row]), size, interpolation=cv2.INTER_AREA),
            keyframes[row].moving,
        )
        flagged = np.zeros(size[::-1]) if moving is None else cv2.resize(moving.astype(np.float32), size)
        return np.dstack([photo, flagged, np.ones_like(flagged)]).astype(np.float32)

    for row, keyframe in enumerate(keyframes):
        nearby = range(max(0, row - _ABOUT_THEN), min(len(keyframes), row + _ABOUT_THEN + 1))
        flagged = [other for other in nearby if keyframes[other].moving is not None]
        if not flagged or len(keyframe.sparse_depths) < MIN_SPARSE_DEPTHS:
            continue
        own, grid = small(row), camera.pixel_grid()[coarse, coarse]
        field = DepthField(
            own[..., :3], keyframe.sparse_pixels * size[0] / keyframe.camera.width, keyframe.sparse_depths
        )
        depth = cv2.resize(field.at(grid.reshape(-1, 2))[0].reshape(grid.shape[:2]), size)
        points = transform(keyframe.world_from_camera, rays * depth[..., None])
        witnesses = [other for gap in _WITNESSES for other in (row - gap, row + gap) if 0 <= other < len(keyframes)]
        warped: dict[int, Picture] = {}
        for other in {*flagged, *witnesses}:
            local = transform(invert(keyframes[other].world_from_camera), points)
            local[..., 2] = np.maximum(local[..., 2], 1e-3 * depth)
            warped[other] = cv2.remap(
                small(other), camera.project(local).astype(np.float32) - 0.5, None, cv2.INTER_LINEAR
            )
        suspect = np.any([warped[other][..., 3] > 0.5 for other in flagged], axis=0)
        moving = (suspect & ~_is_still(own, [warped[other] for other in witnesses])).astype(np.uint8)
        # A plain part that slides along itself seems still, so what the rest encloses counts as moving.
        closed = cv2.morphologyEx(cv2.morphologyEx(moving, cv2.MORPH_OPEN, _SPECK), cv2.MORPH_CLOSE, _GAP)
        grown = binary_fill_holes(cv2.dilate(closed, _MARGIN))
        yield replace(keyframe, moving=grown if grown.any() else None)


def painted_over(keyframe: Keyframe, picture: Picture) -> tuple[Keyframe, Picture]:
    """Without its mask, and with what moved inpainted (Telea, 2004): a stand-in for ground that no keyframe saw."""
    assert keyframe.moving is not None
    size = fit_size(keyframe.camera.width, keyframe.camera.height, _SIDE)
    mask = cv2.resize(keyframe.moving.astype(np.uint8), size)
    small = cv2.inpaint(cv2.resize(picture, size, interpolation=cv2.INTER_AREA), mask, 5, cv2.INPAINT_TELEA)
    return replace(keyframe, moving=None), cv2.resize(small, (keyframe.camera.width, keyframe.camera.height))


def _is_still(own: Floats, witnesses: list[Floats]) -> Mask:
    """Where two witnesses agree in which flow saw no motion there, or on texture most of them all."""
    seeing, agreeing, trusted = np.zeros((3, *own.shape[:2]))
    contrast = cv2.morphologyEx(own[..., :3], cv2.MORPH_GRADIENT, _SPECK).max(axis=2)
    tolerance = _SAME_COLOUR + _SLIP * contrast
    for witness in witnesses:
        inside = witness[..., 4] > 0.99
        if inside.any():
            difference = witness[..., :3] - own[..., :3]
            difference -= np.median(difference[inside][::7], axis=0)  # exposure
            agrees = inside & (cv2.blur(np.abs(difference).max(axis=2), (3, 3)) < tolerance)
            seeing, agreeing, trusted = seeing + inside, agreeing + agrees, trusted + (agrees & (witness[..., 3] < 0.5))
    still: Mask = ((agreeing > _MOST * seeing) & (contrast > _SAME_COLOUR)) | (trusted >= 2)
    return still
