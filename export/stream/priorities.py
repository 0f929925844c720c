"""What a preview holds that viewers lack, and how much each of its Gaussians matters."""

from dataclasses import dataclass

import numpy as np

from ...capture.arrays import Floats, Ints, Mask, Pose
from ...capture.camera import Camera
from ...capture.geometry import invert
from ...models.backends.base import BLUR, MIN_ALPHA
from ...models.gaussians import Gaussians
from .changes import compare, nearest_distances

_MAX_EYES = 12
_PLACES_PER_PIXEL = 3
_LEAST_ERROR = 2 / 255
_ASTRAY_ANGLE = 0.05  # radians: a Gaussian that moved this far is better hidden than left where it was
_OUT_OF_VIEW_WEIGHT = 0.3
_KEPT_WEIGHT = 2.0  # past the limit on splats, a newcomer must show this much more than the one it displaces


@dataclass(frozen=True)
class Priorities:
    """Each array is (N,)."""

    units: Floats  # how finely to place it
    visibility: Floats
    urgency: Floats  # what sending it would do for the picture
    in_view: Mask
    wanted: Mask
    changed: Mask
    astray: Mask


def prioritise(
    gaussians: Gaussians, slots: Ints, sent: Floats, camera: Camera, path: Floats, viewpoint: Pose
) -> Priorities:
    """`slots` are the Gaussians' rows in `sent`, or -1. No more are wanted than `sent` has rows."""
    eyes = np.vstack([path[:: 1 + len(path) // _MAX_EYES, :3, 3], viewpoint[:3, 3]]).astype(np.float32)
    frustum = (np.append(camera.focal / camera.centre, 1)[:, None] * invert(viewpoint)[:3]).astype(np.float32)
    arrays = gaussians.means, gaussians.log_scales, gaussians.quaternions, gaussians.opacities, gaussians.sh[:, 0]
    means, log_scales, quaternions, opacities, colours = (np.ascontiguousarray(array) for array in arrays)
    distances = nearest_distances(means, eyes)
    angles, in_view, errors, shifts = compare(
        means, log_scales, quaternions, opacities, colours, slots, sent, distances, frustum
    )
    areas = angles**2 + np.float32(BLUR / camera.focal**2)
    visibility = areas * opacities
    wanted = (opacities >= MIN_ALPHA) & ~np.isnan(errors)
    if np.count_nonzero(wanted) > len(sent):
        merit = np.where(wanted, visibility * np.where(slots >= 0, _KEPT_WEIGHT, 1), -1)
        wanted[np.argpartition(merit, -len(sent))[: -len(sent)]] = False
    attention = _OUT_OF_VIEW_WEIGHT + (1 - _OUT_OF_VIEW_WEIGHT) * in_view
    return Priorities(
        units=distances / np.float32(camera.focal * _PLACES_PER_PIXEL),
        visibility=visibility * attention,
        urgency=np.sqrt(areas) * errors**2 * attention,  # by width, not area: large Gaussians lie where contrast is low
        in_view=in_view > 0,
        wanted=wanted,
        changed=errors > _LEAST_ERROR,
        astray=shifts > np.maximum(_ASTRAY_ANGLE, 2 * angles),
    )
