"""The box round whatever a walk circled."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from ..capture.arrays import Floats, Mask
from ..capture.geometry import invert, transform
from ..capture.keyframe import Keyframe
from ..models.gaussians import Gaussians
from .box import BoundingBox
from .survey import find_focus, spread

_VIEWS, _POINTS = 32, 100_000
_MIN_SEEN_SHARE = 0.5  # a subject stays in the picture, and its surroundings come and go
_MIN_OPACITY = 0.3
_MIN_POINTS = 20
_CELLS = 48
_SHARE_OF_CROWD = 0.15  # a cell with fewer points than this, beside a usual one, holds strays
_MARGIN = 0.08  # of the subject's size
# Over the distance from the cameras to the subject:
_RADIUS, _GROUND_THICKNESS, _CORE = 0.75, 0.025, 0.25


def find_subject(gaussians: Gaussians, keyframes: Sequence[Keyframe]) -> BoundingBox | None:
    """What the walk circled, with the ground under it. The scene must stand on y = 0."""
    poses = np.array([keyframe.world_from_camera for keyframe in keyframes])
    focus = find_focus(poses) if keyframes else None
    if focus is None:
        return None
    reach = float(np.median(np.linalg.norm(poses[:, :3, 3] - focus, axis=1)))
    ground = _GROUND_THICKNESS * reach
    points = gaussians.means[(gaussians.opacities > _MIN_OPACITY) & (gaussians.means[:, 1] < -ground)]
    points = points[np.linalg.norm(points - focus, axis=1) < _RADIUS * reach]
    points = points[spread(len(points), _POINTS)]
    seen = np.mean([_in_view(points, keyframes[index]) for index in spread(len(keyframes), _VIEWS)], axis=0)
    points = points[seen >= _MIN_SEEN_SHARE]
    points = points[_central_clumps((points - focus) / reach)]
    if len(points) < _MIN_POINTS:
        return None
    box = BoundingBox(*np.quantile(points, [0.002, 0.998], axis=0)).widened(_MARGIN)
    # Whatever carries it comes along, though the cameras seldom saw that. Shadows are fitted a little underground.
    box.high[1] = 2 * ground
    return box


def _in_view(points: Floats, keyframe: Keyframe) -> Mask:
    local = transform(invert(keyframe.world_from_camera), points)
    within: Mask = np.all(np.abs(local[:, :2]) * keyframe.camera.focal < keyframe.camera.centre * local[:, 2:], axis=1)
    return within


def _central_clumps(offsets: Floats) -> Mask:
    """Which points hang together with those near the focus."""
    if not len(offsets):
        return np.zeros(0, bool)
    cells = tuple(((offsets / _RADIUS + 1) * (_CELLS / 2)).astype(int).clip(0, _CELLS - 1).T)
    crowds = np.zeros((_CELLS,) * 3)
    np.add.at(crowds, cells, 1)
    solid = crowds >= _SHARE_OF_CROWD * np.median(crowds[cells])
    clumps = ndimage.label(solid, np.ones((3, 3, 3)))[0][cells]
    distances = np.linalg.norm(offsets, axis=1)
    votes = np.bincount(clumps, np.exp(-((distances / _CORE) ** 2)))
    votes[0] = 0
    central: Mask = votes[clumps] > 0.1 * votes.max()
    return central
