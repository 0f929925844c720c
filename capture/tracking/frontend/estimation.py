"""A frame's pose from the frame before it: by optical flow, or over a wide baseline by descriptors.

Nothing here changes the map.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from ...arrays import Floats, Pose
from ...geometry import invert
from ..map.atlas import SAME_SPOT, Atlas, MapKeyframe, motion_between
from ..map.projection_search import WIDE_REACH, search_by_projection
from ..optimiser.pnp import MIN_INLIERS, solve_pnp
from .features import Matches, match
from .tracking_frame import TrackingFrame
from .tracks import Tracks, match_wide_baseline, track_by_flow
from .verification import rotation_only_pose, step_score

FLOW_CHANCE = 0.15  # share of the tracks that flow keeps by luck, between images too far apart for it
AMPLE_MATCHES = 60
_FEW_DEPTHS = 60
_AS_SHARP, _MIN_COVERAGE = 0.6, 0.3

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrackingState:
    """A tracked frame, and what the next one is tracked from."""

    frame: TrackingFrame
    keyframe: MapKeyframe  # the reference keyframe, which may be this frame
    tracks: Tracks
    pose: Pose  # world_from_camera; only a rotation until the segment is initialised
    velocity: Pose  # the motion from the frame before
    tracks_at_keyframe: int


@dataclass(frozen=True)
class Estimate:
    """A pose that is yet to be verified."""

    state: TrackingState | None
    tried: Tracks  # the correspondences, outliers included
    trusted: Tracks | None = None  # where flow kept too few tracks: those that it did not keep by luck
    matches: Matches | None = None  # and then the descriptors' matches, if there are any


def flow_tracks(atlas: Atlas, last: TrackingState, frame: TrackingFrame) -> Tracks:
    """The last tracks in this frame, by flow from a constant-velocity prediction.

    Predicting a difference of projections cancels most of a wrong depth's effect.
    """
    points, expected = atlas.points(last.tracks.ids), last.pose @ last.velocity
    (before, _, was_inside), (after, _, inside) = (points.project(pose, atlas.camera) for pose in (last.pose, expected))
    predicted: Floats = last.tracks.pixels + np.where((inside & was_inside)[:, None], after - before, 0)
    return track_by_flow(last.tracks, last.frame, frame, predicted)


def descriptor_matches(before: TrackingFrame, after: TrackingFrame, wanted: int) -> Matches | None:
    """The quick descriptors' matches if they are enough, or else the thorough ones'."""
    quick = match(before.features(), after.features())
    if wanted <= (len(quick.source) if quick else 0):
        return quick
    return match(before.features(thorough=True), after.features(thorough=True)) or quick


def estimate_by_flow(atlas: Atlas, last: TrackingState, frame: TrackingFrame) -> Estimate:
    tracks = flow_tracks(atlas, last, frame)
    state = _solve(atlas, last, frame, tracks, last.pose @ last.velocity)
    if state and len(state.tracks) >= max(3 * MIN_INLIERS, atlas.settings.acceptance.flow_survival * len(last.tracks)):
        return Estimate(state, tracks)
    trusted = state.tracks if state and len(state.tracks) > FLOW_CHANCE * len(last.tracks) else tracks[:0]
    return Estimate(state, tracks, trusted, descriptor_matches(last.frame, frame, AMPLE_MATCHES - len(trusted) // 2))


def estimate_by_matching(atlas: Atlas, last: TrackingState, frame: TrackingFrame, flow: Estimate) -> Estimate:
    """A second try at a weak estimate that has matches. `last` must be a keyframe."""
    assert flow.matches and flow.trusted is not None
    tracks = Tracks.joined(flow.trusted, match_wide_baseline(atlas, last.keyframe, frame, flow.matches))
    # Where no depths are known, a far start lets a large rotation pass for a long step.
    rotated = rotation_only_pose(atlas, last.keyframe, frame, tracks)
    state = _solve(atlas, last, frame, tracks, last.pose if rotated is None else rotated)
    return replace(flow, state=state or _solve(atlas, last, frame, flow.trusted, last.pose), tried=tracks)


def verify(atlas: Atlas, last: TrackingState, estimate: Estimate) -> TrackingState | None:
    """The estimate, if it holds. Two images give a step's direction; its length needs landmarks of known depth."""

    def is_proven(step: TrackingState) -> bool:
        if estimate.trusted:  # A step that flow could follow at all is short.
            return True
        score = step_score(atlas, last.keyframe, step.frame, step.pose, step.tracks, estimate.tried)
        logger.debug("frame %d: the wide-baseline step scores %.2f", step.frame.index, score)
        return score >= atlas.settings.acceptance.step_score

    state = estimate.state
    if state is None or estimate.trusted is None:
        return state
    if atlas.points(state.tracks.ids).converged.sum() >= _FEW_DEPTHS and is_proven(state):
        return state
    sources = atlas.local_keyframes(last.keyframe)
    found = search_by_projection(atlas, sources, state.frame, state.pose, state.tracks.ids, WIDE_REACH)
    state = _solve(atlas, last, state.frame, Tracks.joined(state.tracks, found), state.pose) or state
    return state if is_proven(state) else None


def _solve(atlas: Atlas, last: TrackingState, frame: TrackingFrame, tracks: Tracks, near: Pose) -> TrackingState | None:
    """The state that PnP gives, unless it has too few inliers or the frame is a cut to another place."""
    fit = solve_pnp(atlas.camera, atlas.points(tracks.ids), tracks.pixels, near) if len(tracks) >= MIN_INLIERS else None
    inliers = tracks[fit.inliers if fit else slice(0)]
    if fit is None or len(inliers) < max(MIN_INLIERS, atlas.settings.acceptance.inlier_ratio * len(tracks)):
        logger.debug("frame %d: no pose, with %d inliers of %d tracks", frame.index, len(inliers), len(tracks))
        return None
    velocity = invert(last.pose) @ fit.world_from_camera
    if (
        motion_between(np.eye(4), velocity, atlas.inverse_depths[last.keyframe.number]) < SAME_SPOT
        and frame.sharpness > _AS_SHARP * last.frame.sharpness
        and frame.coverage(last.tracks.pixels, inliers.pixels) < _MIN_COVERAGE
    ):
        logger.debug("frame %d: a cut, since the camera stayed but most of the image changed", frame.index)
        return None
    return replace(last, frame=frame, tracks=inliers, pose=fit.world_from_camera, velocity=velocity)
