"""Masks of what moved: where DIS optical flow (Kroeger et al., 2016) is consistent, yet fits no depth."""

from typing import Any

import cv2
import numpy as np

from ...arrays import Floats, Mask, Picture, Pose
from ...camera import Camera, fit_size
from ...geometry import invert

_FLOW_SIDE = 208
_STRIDE = 4  # flow pixels to a mask pixel
_ASTRAY, _ASTRAY_SHARE = 0.8, 0.15  # flow pixels from any still point's flow, plus a share of that flow
_ROUND_TRIP = 0.8  # flow pixels
_DEPTHS = 5  # at which a still scene gets its chance to explain the picture
_CLEARLY_BETTER = 0.5  # ratio of grey errors
_NOISE = 0.75  # grey levels
_MIN_PROOF = 0.3  # share of a patch
_MIN_AREA = 0.006  # of the picture
_MARGIN = 5  # mask pixels


def motion_mask(camera: Camera, gray: Picture, other: Picture, camera_from_other: Pose, nearest: float) -> Mask | None:
    """Compare a picture with one a moment away. `nearest` is the greatest inverse depth that a still point may have."""
    size = fit_size(camera.width, camera.height, _FLOW_SIDE)
    if min(size) < 16 * _STRIDE:
        return None
    here, there = (cv2.resize(picture, size, interpolation=cv2.INTER_AREA) for picture in (gray, other))
    finder: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)  # Its stub forbids None.
    finder.setFinestScale(1)
    flow = finder.calc(here, there, None)

    camera, relative = camera.resized(*size), invert(camera_from_other)
    coarse = size[0] // _STRIDE, size[1] // _STRIDE
    grid = Camera(*coarse, 1.0).pixel_grid() * np.divide(size, coarse)
    rotated = camera.rays(grid) @ relative[:3, :3].T

    def still_flow(inverse_depth: float) -> Floats:
        moved = rotated + inverse_depth * relative[:3, 3]
        moved[..., 2] = np.maximum(moved[..., 2], 0.1)
        return (camera.project(moved) - grid).astype(np.float32)

    far, measured = still_flow(0), cv2.resize(flow, coarse)
    span = still_flow(nearest) - far
    along = np.clip(np.sum((measured - far) * span, axis=2) / (np.sum(span**2, axis=2) + 1e-6), 0, 1)
    closest = far + along[..., None] * span
    astray = np.linalg.norm(measured - closest, axis=2) > _ASTRAY + _ASTRAY_SHARE * np.linalg.norm(closest, axis=2)

    pixels = np.stack(np.meshgrid(np.arange(size[0]), np.arange(size[1])), axis=-1).astype(np.float32)

    def grey_error(translation: Floats) -> Floats:
        warped = cv2.remap(
            there, pixels + cv2.resize(translation, size), None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        difference = warped.astype(np.float32) - here
        difference = np.abs(difference - cv2.blur(difference, (15, 15)))  # Exposure may have changed.
        return cv2.blur(cv2.resize(difference, coarse, interpolation=cv2.INTER_AREA), (3, 3)).astype(np.float32)

    to_beat = (grey_error(flow) + _NOISE) / _CLEARLY_BETTER
    proven = grey_error(closest) > to_beat
    if _outlines(astray, proven) is None:
        return None
    for share in np.linspace(0, 1, _DEPTHS, dtype=np.float32) ** 2:
        proven &= grey_error(far + share * span) > to_beat
    back = cv2.remap(finder.calc(there, here, None), pixels + flow, None, cv2.INTER_LINEAR, borderValue=(1e3, 1e3))
    return _outlines(astray, proven & (np.linalg.norm(cv2.resize(flow + back, coarse), axis=2) < _ROUND_TRIP))


def _outlines(astray: Mask, proven: Mask) -> Mask | None:
    """The larger patches with enough proof, filled and grown: a moving thing's plain parts and rim give none."""
    closed = cv2.morphologyEx(astray.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    count, labels = cv2.connectedComponents(cv2.morphologyEx(closed, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)))
    areas, proofs = np.bincount(labels.ravel()), np.bincount(labels[astray & proven], minlength=count)
    filled = np.zeros(astray.shape, np.uint8)
    for label in 1 + np.flatnonzero((proofs > np.maximum(_MIN_AREA * astray.size, _MIN_PROOF * areas))[1:]):
        cv2.fillConvexPoly(filled, cv2.convexHull(np.argwhere(labels == label)[:, ::-1].astype(np.int32)), (1,))
    if not filled.any():
        return None
    return cv2.dilate(filled, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (_MARGIN, _MARGIN))) > 0
