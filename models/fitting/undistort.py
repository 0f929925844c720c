"""Turns photos into the pinhole pictures that renderers draw."""

from functools import lru_cache

import cv2
import numpy as np

from ...capture.arrays import Floats, Picture
from ...capture.camera import Camera
from ...capture.keyframe import Keyframe

_MAX_WIDENING = 1.25


def pinhole_for(camera: Camera, shrink: int = 1) -> Camera:
    """A camera without distortion that sees all that this one does."""
    edges = camera.rays(np.array([[0, 0], [0, camera.height / 2], [camera.width / 2, 0]]))
    half = np.minimum(np.abs(edges[:, :2]).max(axis=0) * camera.focal, camera.centre * _MAX_WIDENING)
    # Whole pixels on each side, so that without distortion nothing is resampled.
    width, height = 2 * (camera.centre + np.round(half - camera.centre)) / shrink
    return Camera(max(1, round(width)), max(1, round(height)), camera.focal / shrink)


def undistorted(picture: Picture, keyframe: Keyframe, pinhole: Camera, backdrop: Floats | None = None) -> Picture:
    """RGB, and a weight that is zero where the photo has nothing of the still scene to say.

    Outside a matte it shows the backdrop's colour, or without one has no weight.
    """
    camera = keyframe.camera
    size = round(camera.width * pinhole.focal / camera.focal), round(camera.height * pinhole.focal / camera.focal)
    source, inside = _sources(camera, pinhole, size)
    small = cv2.resize(picture, size, interpolation=cv2.INTER_AREA)
    photo = cv2.remap(
        cv2.cvtColor(small, cv2.COLOR_RGB2RGBA), source, None, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE
    )
    photo[..., 3] = inside
    for mask in (keyframe.moving, keyframe.frame.blank):
        if mask is not None:
            unwanted = cv2.resize(mask.astype(np.uint8) * 255, size)
            photo[cv2.remap(unwanted, source, None, cv2.INTER_LINEAR) > 0, 3] = 0
    if keyframe.frame.matte is not None:
        matte = cv2.remap(
            cv2.resize(keyframe.frame.matte, size, interpolation=cv2.INTER_AREA),
            source,
            None,
            cv2.INTER_LINEAR,
            None,
            cv2.BORDER_REPLICATE,
        )
        if backdrop is None:
            photo[..., 3] = np.minimum(photo[..., 3], matte)
        else:
            cover = matte[..., None]  # a cut-out's colours are premultiplied, and a photo's are cut down to that
            photo[..., :3] = np.rint(np.minimum(photo[..., :3], cover) + backdrop * (255 - cover))
    result: Picture = photo
    return result


@lru_cache(maxsize=2)
def _sources(camera: Camera, pinhole: Camera, size: tuple[int, int]) -> tuple[Picture, Picture]:
    """For each pinhole pixel, where it lies in a photo shrunk to `size`, and 255 if that is inside."""
    pixels = camera.project(pinhole.rays(pinhole.pixel_grid())) * size / (2 * camera.centre)
    inside = np.all((pixels > 0) & (pixels < size), axis=-1)
    return (pixels - 0.5).astype(np.float32), inside.astype(np.uint8) * 255
