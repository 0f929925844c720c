"""Whether what was found in a distant picture proves its pose.

Many inliers do not: a poster gives as many, and so does a carpet matched one repeat along. How they spread does.
"""

import numpy as np

from ..arrays import Floats, Pose
from .atlas import SAME_SPOT, Atlas, Node, motion_between
from .bootstrap import best_turn, is_turn
from .shot import Shot
from .tracks import Tracks

UNDISPUTED = 0.5  # share of the matches that agree on a pose; fewer may be a repeat of a pattern
_MIN_OVERLAP = 0.33
_PROOF = 0.4  # the geometric mean of the shares that speak for a step


def fills_picture(shot: Shot, found: Floats) -> bool:
    return _overlap(shot, found) >= _MIN_OVERLAP


def agreement(atlas: Atlas, node: Node, shot: Shot, world_from_camera: Pose, found: Floats) -> float:
    """The share that has a find, of the regions where this pose puts a keyframe's known depths. All, if it has none."""
    points = atlas.points(node.ids)
    pixels, _, inside = points.project(world_from_camera, atlas.camera)
    expected = pixels[inside & points.sure]
    return shot.coverage(expected, found) if shot.coverage(expected, expected) else 1.0


def proves_step(atlas: Atlas, node: Node, shot: Shot, world_from_camera: Pose, inliers: Tracks, tried: Tracks) -> bool:
    """Right steps are often weak in one of these shares, and wrong ones in several."""
    nearness = atlas.nearness[node.number]
    # Any match gives a step's direction. Only one with a depth, however rough, gives its length.
    measured = inliers.pixels[atlas.points(inliers.ids).variances < nearness**2]
    shares = [
        float(np.isin(tried.ids, inliers.ids).mean()),
        _overlap(shot, inliers.pixels),
        agreement(atlas, node, shot, world_from_camera, measured),
    ]
    turned = turned_pose(atlas, node, shot, inliers)  # A turn has no length to give.
    if turned is None or motion_between(turned, world_from_camera, nearness) > SAME_SPOT:
        shares.append(_overlap(shot, measured))
    return bool(np.prod(shares) >= _PROOF ** len(shares))


def turned_pose(atlas: Atlas, node: Node, shot: Shot, tracks: Tracks) -> Pose | None:
    """The pose, if the camera only turned on the spot. A small part of the picture would seem so however it moved."""
    _, there, here = np.intersect1d(node.ids, tracks.ids, True, True)
    before, after = node.pixels[there], tracks.pixels[here]
    if not (fills_picture(shot, after) and is_turn(atlas.camera, before, after)):
        return None
    return atlas.pose(node) @ best_turn(atlas.camera, before, after)[0]


def _overlap(shot: Shot, found: Floats) -> float:
    """The share of the picture's textured regions that has a find."""
    return shot.coverage(shot.features().pixels, found)
