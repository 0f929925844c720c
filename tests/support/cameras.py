"""The viewer's camera, in the box's terms."""

import numpy as np
from scipy.spatial.transform import Rotation

from walksplat.capture.camera import Camera
from walksplat.capture.geometry import make_pose

READ_CAMERA = """
const canvas = document.querySelector("canvas");
return [canvas.clientWidth, canvas.clientHeight, ...canvas.dataset.camera.split(",").map(Number)];
"""
_FLIP = np.diag([1.0, -1, -1, 1])


def pose_of(numbers):
    """From a position and a quaternion in three.js's axes."""
    return _FLIP @ make_pose(Rotation.from_quat(numbers[3:7]).as_matrix(), numbers[:3]) @ _FLIP


def camera_of(read):
    """The lens and the pose, from what READ_CAMERA returned."""
    width, height, *numbers, degrees = read
    return lens_of(width, height, np.tan(np.radians(degrees) / 2)), pose_of(numbers)


def lens_of(width, height, half_height):
    return Camera(width, height, height / 2 / half_height)
