"""Whether a recognised place is that place, or another that shows the same flat thing: a poster, a screen, a rug.

A picture matches its twin perfectly, and gives a pose with hundreds of inliers. So the landmarks on the plane that
holds most of the matches prove nothing. Those off it, and those on it beyond the matches' outline, decide.
"""

from dataclasses import astuple, dataclass

import cv2
import numpy as np
from scipy.spatial import KDTree

from ...arrays import Floats, Mask, Pose
from ..frontend.tracking_frame import TrackingFrame
from ..map.atlas import Atlas, MapKeyframe
from ..map.projection_search import WIDE_REACH, search_by_projection
from ..optimiser.pnp import MIN_INLIERS, solve_pnp

_REGION = 2.0  # cells across
_OFF_PLANE = 0.06  # in inverse depth, over the median
_PLANE_TRIALS = 64
_NEIGHBOURS = 6
_SOLID_REGIONS, _SOLID_SHARE = 4, 0.15  # chance gives up to 0.12, where a texture is alike all over
_OF_THE_PLANES = 0.2  # the share that is found off the plane, over that on it
_FLAT_SHARE = 0.8


@dataclass(frozen=True)
class Evidence:
    """Counts of image regions, which add up over several views."""

    expected: int = 0  # with landmarks of the place
    flat: int = 0  # of those, with one on the matches' plane and inside their outline
    flat_found: int = 0  # where such a one was found
    raised: int = 0  # with one off that plane
    raised_found: int = 0  # where such a one was found

    def __add__(self, other: "Evidence") -> "Evidence":
        return Evidence(*(ours + theirs for ours, theirs in zip(astuple(self), astuple(other), strict=True)))

    @property
    def is_solid(self) -> bool:
        """Whether the match holds in three dimensions. The better the plane matches, the more is asked of the rest."""
        share = max(_SOLID_SHARE, _OF_THE_PLANES * self.flat_found / max(1, self.flat))
        return self.raised_found >= max(_SOLID_REGIONS, share * self.raised)

    @property
    def is_plausible(self) -> bool:
        """Whether it is solid, or else the plane is all that there is to see."""
        return self.is_solid or self.flat >= _FLAT_SHARE * self.expected > 0


def weigh(atlas: Atlas, place: MapKeyframe, frame: TrackingFrame, world_from_camera: Pose) -> Evidence:
    """Looks for a place's landmarks in a frame whose pose is roughly known.

    A narrow search finds something near any pose, so this is a wide one, and only its inliers count.
    """
    found = search_by_projection(
        atlas, atlas.local_keyframes(place), frame, world_from_camera, place.ids[:0], WIDE_REACH
    )
    if len(found) < MIN_INLIERS:
        return Evidence()
    fit = solve_pnp(atlas.camera, atlas.points(found.ids), found.pixels, world_from_camera)
    inliers = found.ids[fit.inliers]
    ids = np.union1d(place.ids, found.ids)
    points = atlas.points(ids)
    pixels, inverse_depths, inside = points.project(fit.world_from_camera, atlas.camera)
    usable = inside & points.converged
    pixels, inverse_depths, matched = pixels[usable], inverse_depths[usable], np.isin(ids[usable], inliers)
    if matched.sum() < MIN_INLIERS:
        return Evidence()
    on_plane = _on_dominant_plane(atlas.camera.rays(pixels), inverse_depths, matched)
    flat, regions = on_plane & _within_outline(frame, pixels, matched & on_plane), frame.cells(pixels, _REGION)
    kinds = slice(None), flat, flat & matched, ~on_plane, ~on_plane & matched
    return Evidence(*(len(np.unique(regions[rows])) for rows in kinds))


def _within_outline(frame: TrackingFrame, pixels: Floats, matched: Mask) -> Mask:
    """Inside the convex hull of the matches. A lone one may be chance, and does not stretch it."""
    crowded = matched & (matched[KDTree(pixels).query(pixels, _NEIGHBOURS)[1]].mean(axis=1) >= 0.5)
    outline = np.zeros(frame.gray.shape, np.uint8)
    if crowded.any():
        cv2.fillConvexPoly(outline, cv2.convexHull(pixels[crowded].astype(np.int32)), (1,))
    inside: Mask = outline[*pixels.astype(int).T[::-1]] > 0
    return inside


def _on_dominant_plane(rays: Floats, inverse_depths: Floats, among: Mask) -> Mask:
    """By RANSAC: over a plane, inverse depth is linear in the ray."""
    triples = np.random.default_rng(0).choice(np.flatnonzero(among), (_PLANE_TRIALS, 3))
    planes = np.linalg.pinv(rays[triples]) @ inverse_depths[triples, None]
    near = np.abs(planes[..., 0] @ rays.T - inverse_depths) <= _OFF_PLANE * np.median(inverse_depths[among]) + 1e-9
    best: Mask = near[near[:, among].sum(axis=1).argmax()]
    return best
