"""Keyframes as a camera without distortion would have taken them."""

from dataclasses import replace

import numpy as np

from ..capture.camera import Camera
from ..capture.keyframe import Keyframe
from ..models.fitting.undistort import undistorted

_MAX_WIDENING = 1.25


def inscribed_pinhole(camera: Camera) -> Camera:
    """The widest camera without distortion whose every pixel this one sees."""
    grid, half = camera.pixel_grid(), camera.centre * _MAX_WIDENING
    for axis, edges in enumerate((grid[:, [0, -1]], grid[[0, -1]])):
        half[axis] = min(half[axis], np.abs(camera.rays(edges)[..., axis]).min() * camera.focal + 0.5)
    width, height = 2 * (camera.centre + np.floor(half - camera.centre + 1e-6))
    return Camera(int(width), int(height), camera.focal)


def as_pinhole(keyframe: Keyframe) -> Keyframe:
    """The keyframe must have its picture. What that does not show of the still scene is marked as blank."""
    pinhole = inscribed_pinhole(keyframe.camera)
    photo = undistorted(keyframe.frame.image, keyframe, pinhole)
    frame = replace(keyframe.frame, image=np.ascontiguousarray(photo[..., :3]), blank=photo[..., 3] < 128, matte=None)
    pixels = pinhole.project(keyframe.camera.rays(keyframe.sparse_pixels))
    return replace(keyframe, frame=frame, camera=pinhole, sparse_pixels=pixels, moving=None)
