"""Geometric verification of a candidate place: matching, PnP, then a search by projection to confirm it."""

import logging
from dataclasses import dataclass

import numpy as np

from ...arrays import Pose
from ...geometry import normalised
from ..frontend.features import match
from ..frontend.tracking_frame import TrackingFrame
from ..frontend.tracks import SIMILAR_NCC, Tracks, match_wide_baseline
from ..frontend.verification import agreement, fills_picture
from ..map.atlas import Atlas, MapKeyframe
from ..map.projection_search import MAX_VIEW_CHANGE, WIDE_REACH, search_by_projection, view_change
from ..optimiser.pnp import refine_pose, solve_pnp
from .evidence import weigh

_AMPLE = 2  # times the usual inliers, for a pose that most of the first matches spoke against
_MAX_OFF_AXIS = 0.45
_EXACT_PIXELS = 1.5
_MIN_EXACT = 0.15  # share of a wide search's finds

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recognition:
    place: MapKeyframe
    world_from_camera: Pose  # in the place's world
    tracks: Tracks


def recognise(atlas: Atlas, place: MapKeyframe, frame: TrackingFrame, thorough: bool = False) -> Recognition | None:
    """A frame's pose at a keyframe's place. One matching poster or repeat of a wallpaper is not enough.

    Most of what the keyframe says should be in view must be there, and it must fill a fair part of the picture.
    """
    wanted, matches = atlas.settings.loops, match(place.frame.features(thorough), frame.features(thorough))
    if matches is None:
        return None
    tracks = match_wide_baseline(atlas, place, frame, matches)
    tracks = tracks[atlas.points(tracks.ids).converged]
    if len(tracks) < wanted.pnp_inliers:
        return None
    fit = solve_pnp(atlas.camera, atlas.points(tracks.ids), tracks.pixels, atlas.pose(place))
    disputed = fit.inliers.sum() < atlas.settings.acceptance.undisputed_ratio * len(tracks)
    if fit.inliers.sum() < wanted.pnp_inliers or (disputed and not thorough):
        logger.debug("frame %d is not at frame %d: too few of the matches agree", frame.index, place.frame.index)
        return None
    tracks, sources = tracks[fit.inliers], atlas.local_keyframes(place)
    tracks = Tracks.joined(tracks, search_by_projection(atlas, sources, frame, fit.world_from_camera, tracks.ids))
    fit = refine_pose(atlas.camera, atlas.points(tracks.ids), tracks.pixels, fit.world_from_camera)
    tracks = tracks[fit.inliers]
    spread = len(tracks) >= wanted.confirmed_inliers and fills_picture(atlas, frame, tracks.pixels)
    if not spread or agreement(atlas, place, frame, fit.world_from_camera, tracks.pixels) < wanted.agreement:
        logger.debug("frame %d is not at frame %d: too little of that place is in it", frame.index, place.frame.index)
        return None
    if disputed and not (
        len(tracks) >= _AMPLE * wanted.confirmed_inliers and weigh(atlas, place, frame, fit.world_from_camera).is_solid
    ):
        logger.debug("frame %d is not at frame %d: it may be a pattern's repeat", frame.index, place.frame.index)
        return None
    return Recognition(place, fit.world_from_camera, tracks)


def nearby_place(atlas: Atlas, keyframe: MapKeyframe, linked: set[MapKeyframe]) -> MapKeyframe | None:
    """The keyframe that by its pose should see what this one does, although the two share nothing."""
    others = [other for other in atlas.segments[keyframe.segment] if other not in linked]
    pose, poses = atlas.pose(keyframe), atlas.poses[[other.number for other in others]]
    ahead = pose[:3, 2] / atlas.inverse_depths[keyframe.number]
    towards = pose[:3, 3] + ahead - poses[:, :3, 3]
    change = view_change(ahead[None], towards)
    change[np.linalg.norm(normalised(towards) - poses[:, :3, 2], axis=1) > _MAX_OFF_AXIS] = np.inf
    return others[change.argmin()] if others and change.min() < MAX_VIEW_CHANGE else None


def recognise_by_projection(atlas: Atlas, place: MapKeyframe, keyframe: MapKeyframe) -> Recognition | None:
    """A keyframe's pose from a place's landmarks, sought where they project. It works where descriptors do not."""
    wanted, sources, pose = atlas.settings.loops, atlas.local_keyframes(place), atlas.pose(keyframe)
    tracks = search_by_projection(atlas, sources, keyframe.frame, pose, keyframe.ids, WIDE_REACH, SIMILAR_NCC)
    if len(tracks) < wanted.pnp_inliers:
        return None
    fit = solve_pnp(atlas.camera, atlas.points(tracks.ids), tracks.pixels, pose)
    if fit.inliers.sum() < wanted.pnp_inliers:
        return None
    # A narrow search finds something near any pose. Only the wide one's finds are proof.
    near = search_by_projection(
        atlas, sources, keyframe.frame, fit.world_from_camera, keyframe.ids, min_ncc=SIMILAR_NCC
    )
    found = Tracks.joined(tracks[fit.inliers], near)
    fit = refine_pose(atlas.camera, atlas.points(found.ids), found.pixels, fit.world_from_camera)
    exact = np.isin(tracks.ids, found.ids[fit.errors < _EXACT_PIXELS])
    if exact.sum() < max(wanted.pnp_inliers, _MIN_EXACT * len(tracks)) or fit.inliers.sum() < wanted.confirmed_inliers:
        return None
    return Recognition(place, fit.world_from_camera, found[fit.inliers])
