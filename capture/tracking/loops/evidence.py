"""Whether a recognised place is that place, or another that shows the same flat thing: a poster, a screen, a rug.

A picture matches its twin perfectly, and gives a pose with hundreds of inliers. So the landmarks on the plane that
holds most of the matches prove nothing. Those off it, and those on it beyond the matches' outline, decide.
"""

from dataclasses import astuple, dataclass

import cv2
import numpy as np

from ...arrays import Floats, Mask, Pose
from ..frontend.tracking_frame import TrackingFrame
from ..frontend.tracks import Tracks
from ..map.atlas import Atlas, MapKeyframe

_REGION = 2.0  # cells across
_OFF_PLANE = 0.06  # in inverse depth, over the median
_PLANE_TRIALS = 64
_SOLID_REGIONS, _SOLID_SHARE = 4, 0.15
_FLAT_SHARE = 0.8


@dataclass(frozen=True)
class Evidence:
    """Counts of image regions, which add up over several views."""

    expected: int = 0  # with landmarks of the place
    flat: int = 0  # of those, with one on the matches' plane and inside their outline
    raised: int = 0  # with one off that plane
    raised_found: int = 0  # where such a one was found

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def is_solid(self) -> bool:
        """Whether the match holds in three dimensions."""
        return self.raised_found >= max(_SOLID_REGIONS, _SOLID_SHARE * self.raised)

    @property
    def is_plausible(self) -> bool:
        """Whether it is solid, or else the plane is all that there is to see."""
        return self.is_solid or self.flat >= _FLAT_SHARE * self.expected


def weigh(atlas: Atlas, place: MapKeyframe, frame: TrackingFrame, world_from_camera: Pose, found: Tracks) -> Evidence:
    """What the landmarks that were found in a frame say, against those that the place leads one to expect."""
    ids = np.union1d(place.ids, found.ids)
    points = atlas.points(ids)
    pixels, inverse_depths, inside = points.project(world_from_camera, atlas.camera)
    usable = inside & points.converged
    pixels, inverse_depths, matched = pixels[usable], inverse_depths[usable], np.isin(ids[usable], found.ids)
    if matched.sum() < _SOLID_REGIONS:
        return Evidence()
    on_plane = _on_dominant_plane(atlas.camera.rays(pixels), inverse_depths, matched)
    outline = np.zeros(frame.gray.shape, np.uint8)
    cv2.fillConvexPoly(outline, cv2.convexHull(pixels[matched & on_plane].astype(np.int32)), (1,))
    outlined = outline[*pixels.astype(int).T[::-1]] > 0
    regions = frame.cells(pixels, _REGION)
    return Evidence(
        *(len(np.unique(regions[rows])) for rows in (slice(None), on_plane & outlined, ~on_plane, ~on_plane & matched))
    )


def _on_dominant_plane(rays: Floats, inverse_depths: Floats, among: Mask) -> Mask:
    """By RANSAC: over a plane, inverse depth is linear in the ray."""
    triples = np.random.default_rng(0).choice(np.flatnonzero(among), (_PLANE_TRIALS, 3))
    planes = np.linalg.pinv(rays[triples]) @ inverse_depths[triples, None]
    near = np.abs(planes[..., 0] @ rays.T - inverse_depths) <= _OFF_PLANE * np.median(inverse_depths[among]) + 1e-9
    best: Mask = near[near[:, among].sum(axis=1).argmax()]
    return best
