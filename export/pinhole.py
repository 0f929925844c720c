"""Keyframes as a camera without distortion would have taken them."""

from dataclasses import replace

import numpy as np

from ..capture.keyframe import Keyframe
from ..models.fitting.undistort import pinhole_for, undistorted


def as_pinhole(keyframe: Keyframe) -> Keyframe:
    """The keyframe must have its picture. What that does not show of the still scene is marked as blank."""
    pinhole = pinhole_for(keyframe.camera)
    photo = undistorted(keyframe.frame.image, keyframe, pinhole)
    frame = replace(keyframe.frame, image=np.ascontiguousarray(photo[..., :3]), blank=photo[..., 3] < 128, matte=None)
    pixels = pinhole.project(keyframe.camera.rays(keyframe.sparse_pixels))
    return replace(keyframe, frame=frame, camera=pinhole, sparse_pixels=pixels, moving=None)
