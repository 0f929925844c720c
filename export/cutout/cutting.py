"""From a whole scene to its subject alone."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import cv2
import numpy as np
from scipy.spatial import KDTree

from ...capture.arrays import Floats, Mask
from ...capture.errors import UserError
from ...capture.frame import Frame
from ...capture.keyframe import Keyframe
from ...models import harmonics
from ...models.backends.cpu.backend import CpuBackend
from ...models.fitting.refit import refit
from ...models.gaussians import Gaussians
from ...models.morton import morton_order
from ..mesh.solid import MAX_VIEW_SIDE
from ..pinhole import as_pinhole, inscribed_pinhole
from ..planes import Plane
from ..quantise import to_bytes
from ..subject import Subject
from ..surface_points import pixels_of
from ..survey import spread
from ..viewpoints import Viewpoints, walked
from .matting import matte
from .mould import Mould

_VIEWS, _STEPS = 48, 400
_BAND = 3 / 640  # of the picture's long side: how far on each side of a rendered outline colour decides
_OPAQUE, _SURE, _EMPTY = 0.95, 0.8, 0.3  # coverages. What lies behind a thin part paints some of it
_LOW_BELIEFS = 0.3, 0.8  # on the support, and at its clearance
_MIN_OPACITY = 0.04
_MAX_OUTSIDE = 0.25  # of the views that have a Gaussian in their picture
_IN_FRONT = 0.9  # of the subject's depth: what is nearer hides it
# Over the distance from which the subject was seen:
_SHELL, _DETAIL_SHELL, _DETAIL = 0.016, 0.05, 0.006
_FOOT_SPREAD = 0.02


def cut_out(
    gaussians: Gaussians, subject: Subject, keyframes: Sequence[Keyframe], with_picture: Callable[[Keyframe], Keyframe]
) -> Gaussians:
    """The subject's own Gaussians, pressed into its solid shape and fitted to its outlines in the photos."""
    beliefs = _beliefs(gaussians, subject)
    outliner = _Outliner(gaussians, beliefs)
    photos = [outliner.outlined(as_pinhole(with_picture(keyframes[i]))) for i in spread(len(keyframes), _VIEWS)]
    viewpoints = walked(photos, _VIEWS).no_larger(MAX_VIEW_SIDE)
    coverages = [_coverage(photo, viewpoints) for photo in photos]
    own = gaussians[beliefs > 0]
    own = own[_within_outlines(own.means, viewpoints, coverages)]
    if not len(own):
        raise UserError("the photos do not agree on the subject's outline: set a crop box instead")
    mould = Mould.of(own, viewpoints, subject.support, coverages)
    own = own[mould.holds(own.means)]
    own = mould.pressed(Gaussians.concatenate([own, mould.lining(own)]))
    own = refit(own[morton_order(own.means)], photos, _STEPS, mould.pressed)
    return own[own.opacities > _MIN_OPACITY]


def refitted_alone(
    kept: Gaussians, whole: Gaussians, keyframes: Sequence[Keyframe], support: Plane | None
) -> Gaussians:
    """Some of a cut-out's Gaussians, fitted to renders of all of them."""
    viewpoints, drawn = walked(keyframes, _VIEWS), []
    viewpoints = Viewpoints(inscribed_pinhole(viewpoints.camera), viewpoints.poses)
    for index, (pose, render) in enumerate(zip(viewpoints.poses, viewpoints.renders(whole), strict=True)):
        colour = to_bytes(255 * render.colour / np.maximum(render.alpha, 1e-3)[..., None])
        frame = Frame(index, 0, colour, matte=to_bytes(255 * render.alpha))
        centre = viewpoints.camera.centre[None], np.linalg.norm([pose[:3, 3] - whole.means.mean(axis=0)], axis=1)
        drawn.append(Keyframe(frame, 0, viewpoints.camera, pose, *centre))
    return refit(kept, drawn, _STEPS, Mould.of(whole, viewpoints, support).pressed)


def _beliefs(gaussians: Gaussians, subject: Subject) -> Floats:
    """How likely each is to be the subject's: 1 or 0, but for low ones beside it, which may be feet or ground."""
    surface = KDTree(_down_to_support(subject))
    gaps = surface.query(gaussians.means, distance_upper_bound=_DETAIL_SHELL * subject.reach)[0]
    heights = subject.support.heights(gaussians.means) if subject.support else np.full(len(gaps), np.inf)
    gaps, clear = gaps / subject.reach, heights > subject.clearance
    fine = np.median(gaussians.scales, axis=1) < _DETAIL * subject.reach  # such as a stem, too thin to show in depth
    low = np.interp(heights, [0, subject.clearance], _LOW_BELIEFS) * (gaps < _FOOT_SPREAD)
    beliefs: Floats = np.where(clear, (gaps < _SHELL) | (fine & (gaps < _DETAIL_SHELL)), low)
    return beliefs


def _down_to_support(subject: Subject) -> Floats:
    """Its points, carried on down wherever they come close to the support."""
    if not subject.support:
        return subject.points
    ankles = subject.points[subject.support.heights(subject.points) < subject.clearance + _SHELL * subject.reach]
    return np.vstack([subject.points, *np.linspace(subject.support.projected(ankles), ankles, 4, endpoint=False)])


class _Outliner:
    def __init__(self, gaussians: Gaussians, beliefs: Floats) -> None:
        own = beliefs > 0
        labels = np.column_stack([beliefs == 1, beliefs, beliefs])[own, None]
        self._subject, self._rest = CpuBackend(), CpuBackend()
        self._subject.append(replace(gaussians.with_degree(0)[own], sh=(labels - 0.5) / harmonics.DC))
        self._rest.append(gaussians.with_degree(0)[~own])

    def outlined(self, photo: Keyframe) -> Keyframe:
        """With the subject's matte. Where something else hides the subject, the photo is blank."""
        camera, pose = photo.camera, photo.world_from_camera
        render = self._subject.render(camera, pose)
        certain, likely = render.colour[..., 0], render.colour[..., 1]
        band = max(2, round(_BAND * max(camera.width, camera.height)))
        brush = np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * band + 1,) * 2))
        sure = (cv2.erode(certain, brush[1:-1, 1:-1]) > _SURE) | (certain > _OPAQUE)
        empty = cv2.dilate(render.alpha, brush) < _EMPTY
        shares = matte(photo.frame.image, likely / _SURE, sure, empty)

        rest = self._rest.render(camera.resized(camera.width // 4, camera.height // 4), pose)
        nearest = cv2.resize(np.where(rest.alpha > _SURE, rest.depth, np.float32(1e30)), (camera.width, camera.height))
        unknown = (render.alpha > _EMPTY) & (nearest < _IN_FRONT * render.depth)
        unknown |= photo.frame.blank if photo.frame.blank is not None else False
        frame = replace(photo.frame, matte=to_bytes(255 * np.where(unknown, render.alpha, shares)), blank=unknown)
        return replace(photo, frame=frame)


def _coverage(photo: Keyframe, viewpoints: Viewpoints) -> Floats:
    """Its matte as the common camera sees it from the same place, since a walk may zoom. Beyond it all is possible."""
    assert photo.frame.matte is not None
    common, zoom = viewpoints.camera, viewpoints.camera.focal / photo.camera.focal
    affine = np.column_stack([zoom * np.eye(2), common.centre - 0.5 - zoom * (photo.camera.centre - 0.5)])
    matte = photo.frame.matte / np.float32(255)
    return np.asarray(cv2.warpAffine(matte, affine, (common.width, common.height), borderValue=(1,)))


def _within_outlines(points: Floats, viewpoints: Viewpoints, coverages: Sequence[Floats]) -> Mask:
    pictured, outside = np.zeros((2, len(points)))
    for pose, coverage in zip(viewpoints.poses, coverages, strict=True):
        rows, pixels, _ = pixels_of(points, viewpoints.camera, pose)
        pictured[rows] += 1
        outside[rows] += cv2.dilate(coverage, np.ones((3, 3), np.uint8))[pixels] < 0.5
    within: Mask = outside < _MAX_OUTSIDE * pictured
    return within
