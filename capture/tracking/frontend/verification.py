"""Geometric verification of a wide-baseline pose, by how its inliers are spread.

Their number proves little: a poster gives as many, and so does a carpet matched one repeat along.
"""

import numpy as np

from ...arrays import Floats, Pose
from ..map.atlas import SAME_SPOT, Atlas, MapKeyframe, motion_between
from .initialisation import best_rotation, is_pure_rotation
from .tracking_frame import TrackingFrame
from .tracks import Tracks


def fills_picture(atlas: Atlas, frame: TrackingFrame, found: Floats) -> bool:
    return _overlap(frame, found) >= atlas.settings.acceptance.overlap


def agreement(
    atlas: Atlas, keyframe: MapKeyframe, frame: TrackingFrame, world_from_camera: Pose, found: Floats
) -> float:
    """The share that has a find, of the regions where this pose puts a keyframe's known depths. All, if it has none."""
    points = atlas.points(keyframe.ids)
    pixels, _, inside = points.project(world_from_camera, atlas.camera)
    expected = pixels[inside & points.converged]
    return frame.coverage(expected, found) if frame.coverage(expected, expected) else 1.0


def step_score(
    atlas: Atlas, keyframe: MapKeyframe, frame: TrackingFrame, world_from_camera: Pose, inliers: Tracks, tried: Tracks
) -> float:
    """The geometric mean of the inlier ratio and of how well the inliers cover the image and the expected depths.

    Right steps are often weak in one of these shares, and wrong ones in several.
    """
    inverse_depth = atlas.inverse_depths[keyframe.number]
    # Any match gives a step's direction. Only one with a depth, however rough, gives its length.
    measured = inliers.pixels[atlas.points(inliers.ids).variances < inverse_depth**2]
    shares = [
        float(np.isin(tried.ids, inliers.ids).mean()),
        _overlap(frame, inliers.pixels),
        agreement(atlas, keyframe, frame, world_from_camera, measured),
    ]
    rotated = rotation_only_pose(atlas, keyframe, frame, inliers)  # A rotation has no length to give.
    if rotated is None or motion_between(rotated, world_from_camera, inverse_depth) > SAME_SPOT:
        shares.append(_overlap(frame, measured))
    return float(np.prod(shares) ** (1 / len(shares)))


def rotation_only_pose(atlas: Atlas, keyframe: MapKeyframe, frame: TrackingFrame, tracks: Tracks) -> Pose | None:
    """The pose, if the camera only rotated. A small part of the picture would seem so however it moved."""
    _, there, here = np.intersect1d(keyframe.ids, tracks.ids, True, True)
    before, after = keyframe.pixels[there], tracks.pixels[here]
    if not (fills_picture(atlas, frame, after) and is_pure_rotation(atlas.camera, before, after)):
        return None
    return atlas.pose(keyframe) @ best_rotation(atlas.camera, before, after)[0]


def _overlap(frame: TrackingFrame, found: Floats) -> float:
    """The share of the picture's textured regions that has a find."""
    return frame.coverage(frame.features().pixels, found)
