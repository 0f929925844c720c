"""Carries the keyframes' photometric pose corrections over to the frames between them."""

from collections.abc import Mapping

import numpy as np
from scipy.spatial.transform import Rotation

from ...capture.arrays import Pose
from ...capture.geometry import invert, make_pose


def interpolate_poses(
    poses: Mapping[int, Pose], before: Mapping[int, Pose], after: Mapping[int, Pose]
) -> dict[int, Pose]:
    """All three map frame indices to world_from_camera; `before` and `after` are the keyframes'."""
    keys = sorted(before)
    moves = np.array([after[key] @ invert(before[key]) for key in keys])
    # The moves are small, so rotation vectors interpolate well.
    columns = np.hstack([Rotation.from_matrix(moves[:, :3, :3]).as_rotvec(), moves[:, :3, 3]]).T
    between = np.stack([np.interp(list(poses), keys, column) for column in columns], axis=1)
    rotations = Rotation.from_rotvec(between[:, :3]).as_matrix()
    return {
        index: after[index] if index in after else make_pose(rotation, translation) @ pose
        for (index, pose), rotation, translation in zip(poses.items(), rotations, between[:, 3:], strict=True)
    }
