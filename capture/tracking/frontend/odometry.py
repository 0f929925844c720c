"""Monocular visual odometry: tracks each frame, inserts keyframes, and starts a new segment when the map is lost.

It is the tracking thread of ORB-SLAM (Mur-Artal et al., 2015), with patch alignment in place of descriptor matching.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, count

import numpy as np

from ...arrays import Floats, Ints
from ...geometry import invert
from ..loops.recognition import Recognition
from ..map.atlas import Atlas, MapKeyframe, motion_between
from ..map.local_mapping import LocalMapping
from ..map.posed_frame import PosedFrame
from ..map.projection_search import search_by_projection
from .estimation import (
    AMPLE_MATCHES,
    FLOW_CHANCE,
    Estimate,
    TrackingState,
    descriptor_matches,
    estimate_by_flow,
    estimate_by_matching,
    flow_tracks,
    verify,
)
from .features import Matches
from .initialisation import MIN_SHARED, apply_initialisation, best_rotation, initialise
from .tracking_frame import TrackingFrame
from .tracks import Tracks, add_matched_landmarks, match_wide_baseline
from .verification import fills_picture, rotation_only_pose

_REVISIT_CANDIDATES = 16
_MIN_CONTRAST = 3.0  # grey levels; below it there is only noise
_MIN_CORNERS = 30
_RESCUERS = 6
_RETRY_SECONDS = 0.15  # between descriptor searches while lost


logger = logging.getLogger(__name__)


class Odometry:
    def __init__(self, atlas: Atlas, mapping: LocalMapping, posed_frames: dict[int, PosedFrame]) -> None:
        self.posed_frames = posed_frames  # by frame index
        self._atlas, self._mapping = atlas, mapping
        self._mapped: TrackingState | None = None  # in a segment with depths
        self._tentative: TrackingState | None = None  # in one that has none yet
        self._tentative_keyframes: list[MapKeyframe] = []
        self._tentative_frames: list[int] = []
        self._segment_numbers = count(len(atlas.segments))
        self._searched = -np.inf
        self._missed = 0
        self._last: TrackingFrame | None = None

    def advance(self, frame: TrackingFrame) -> TrackingState | None:
        """The camera's state at this frame. The map is tried first, then any segment that awaits initialisation."""
        near = self._follow_jump(frame)
        if frame.contrast < _MIN_CONTRAST:
            logger.debug("frame %d: lost, with too little contrast", frame.index)
            return None
        patient = self._missed < 3 or abs(frame.seconds - self._searched) >= _RETRY_SECONDS
        if self._atlas.segments and patient:
            self._searched = frame.seconds
            state = self._mapped and self._track(self._mapped, frame)
            if state := state or self._relocalise(frame, thorough=bool(near), near=near):
                self._abandon_tentative()
                self._mapped, self._missed = state, 0
                return self._record(state)
        self._missed += 1
        if self._mapped:
            logger.debug("frame %d: lost, neither tracked nor relocalised in the map", frame.index)
        state = (self._tentative and self._track_tentative(self._tentative, frame)) or self._start(frame)
        if state is None:
            return None
        if state.keyframe.segment in self._atlas.segments:
            self._tentative_keyframes, self._tentative_frames = [], []
            self._mapped, self._tentative, self._missed = state, None, 0
        else:
            self._tentative = state
            self._tentative_frames.append(frame.index)
        return self._record(state)

    def conclude(self) -> None:
        """Make the last frame a keyframe, so that the newest landmarks get depths."""
        self._abandon_tentative()
        if self._mapped:
            self._mapped = self._insert_keyframe(self._mapped)

    def rescue(self, frame: TrackingFrame) -> bool:
        """Whether a frame that was lost can be posed now, from the keyframes round it in time or by relocalising."""
        atlas = self._atlas
        keyframes = [keyframe for keyframe in chain(*atlas.segments.values()) if keyframe.frame.clip == frame.clip]
        keyframes.sort(key=lambda keyframe: abs(keyframe.frame.index - frame.index))
        sides = {keyframe.frame.index > frame.index: keyframe for keyframe in reversed(keyframes[:_RESCUERS])}
        for keyframe in sorted(sides.values(), key=lambda keyframe: -len(atlas.segments[keyframe.segment])):
            if state := self._track(self._state_at(keyframe), frame):
                self._insert_keyframe(state)
                return True
        return self._relocalise(frame, thorough=True) is not None

    def _follow_jump(self, frame: TrackingFrame) -> list[MapKeyframe]:
        """Breaks off where a frame does not go on from the last: it opens a clip, or fills a gap in a saved map.

        Returns where the clip before it ended, since a new one often starts there.
        """
        last, self._last = self._last, frame
        before = self.posed_frames.get(frame.index - 1)
        if last and last.clip == frame.clip and (before is None or last.index == frame.index - 1):
            return []
        if last and last.clip != frame.clip:
            self.conclude()
            before = self.posed_frames.get(frame.index - 1)
        self._abandon_tentative()
        self._mapped, self._missed = None, 0
        if before is None or before.keyframe.segment not in self._atlas.segments:
            return []
        if before.keyframe.frame.clip != frame.clip:
            return [before.keyframe]
        self._mapped = self._state_at(before.keyframe)
        return []

    def _state_at(self, keyframe: MapKeyframe) -> TrackingState:
        tracks = Tracks.cut(self._atlas, keyframe.frame, keyframe.ids, keyframe.pixels)
        return TrackingState(keyframe.frame, keyframe, tracks, self._atlas.pose(keyframe), np.eye(4), len(tracks))

    def _abandon_tentative(self) -> None:
        for index in self._tentative_frames:
            del self.posed_frames[index]
        self._atlas.discard(self._tentative_keyframes)
        self._tentative, self._tentative_keyframes, self._tentative_frames = None, [], []

    def _record(self, state: TrackingState) -> TrackingState:
        tracks = state.tracks
        self.posed_frames[state.frame.index] = PosedFrame.of(
            self._atlas, state.keyframe, state.pose, tracks.ids, tracks.pixels
        )
        return state

    def _track(self, last: TrackingState, frame: TrackingFrame) -> TrackingState | None:
        """Estimate, verify, commit. Only a commit changes the map, and only with a frame that has been verified."""
        estimate = estimate_by_flow(self._atlas, last, frame)
        if estimate.matches:
            self._mapped = last = self._commit_reference(last, estimate.matches)
            estimate = estimate_by_matching(self._atlas, last, frame, estimate)
        state = verify(self._atlas, last, estimate)
        return state and self._commit(state, self._rival(state, estimate))

    def _rival(self, state: TrackingState, estimate: Estimate) -> Recognition | None:
        """A better pose from the whole map. Where most matches are outliers, the inliers may be on a repeat."""
        atlas = self._atlas
        if estimate.matches and len(state.tracks) < atlas.settings.acceptance.undisputed_ratio * len(estimate.tried):
            seen = self._mapping.relocalise(state.frame)
            return seen if seen and len(seen.tracks) > atlas.points(state.tracks.ids).converged.sum() else None
        return None

    def _commit_reference(self, last: TrackingState, matches: Matches) -> TrackingState:
        """The last frame as a keyframe, with a landmark at each match: wide-baseline matching starts from one."""
        last = self._insert_keyframe(last)
        add_matched_landmarks(self._atlas, last.keyframe, matches)
        return last

    def _commit(self, state: TrackingState, rival: Recognition | None) -> TrackingState:
        """The state to go on from, with a new reference keyframe if one is due."""
        if rival:
            return self._resume(state.frame, rival)
        atlas, spacing = self._atlas, self._atlas.settings.keyframes
        distance = np.linalg.norm(state.pose[:3, 3] - atlas.pose(state.keyframe)[:3, 3])
        far = distance * atlas.inverse_depths[state.keyframe.number] > spacing.baseline
        return self._revisit(state) or self._insert_keyframe(state) if far or self._is_worn(state) else state

    def _is_worn(self, state: TrackingState) -> bool:
        return len(state.tracks) < self._atlas.settings.keyframes.survival * state.tracks_at_keyframe

    def _revisit(self, state: TrackingState) -> TrackingState | None:
        """The state with an old keyframe at this spot as its reference, so that the map grows only with new ground."""
        atlas = self._atlas
        motions = {
            keyframe: motion_between(atlas.pose(keyframe), state.pose, atlas.inverse_depths[keyframe.number])
            for keyframe, _ in atlas.covisible(state.tracks.ids)[:_REVISIT_CANDIDATES]
            if keyframe is not state.keyframe
        }
        keyframe = min(motions, key=lambda other: motions[other], default=None)
        if keyframe is None or motions[keyframe] > atlas.settings.keyframes.revisit_motion:
            return None
        found = search_by_projection(atlas, atlas.local_keyframes(keyframe), state.frame, state.pose, state.tracks.ids)
        tracks = self._mapping.thinned(state.frame, Tracks.joined(state.tracks, found))
        if len(tracks) < atlas.settings.keyframes.survival * len(keyframe.ids):
            return None
        return replace(state, keyframe=keyframe, tracks=tracks, tracks_at_keyframe=len(tracks))

    def _insert_keyframe(self, state: TrackingState) -> TrackingState:
        if state.keyframe.frame is state.frame:
            return state
        atlas = self._atlas
        keyframe = atlas.add_keyframe(
            state.frame, state.keyframe.segment, state.pose, atlas.inverse_depths[state.keyframe.number]
        )
        if keyframe.segment in atlas.segments:
            tracks = self._mapping.insert_keyframe(keyframe, state.tracks)
        else:
            self._tentative_keyframes.append(keyframe)
            atlas.observe(keyframe, state.tracks.ids, state.tracks.pixels)
            tracks = self._mapping.replenish(keyframe, state.tracks)
        velocity = state.velocity.copy()
        velocity[:3, 3] *= keyframe.scale
        return self._record(TrackingState(state.frame, keyframe, tracks, atlas.pose(keyframe), velocity, len(tracks)))

    def _relocalise(
        self, frame: TrackingFrame, thorough: bool = False, near: Sequence[MapKeyframe] = ()
    ) -> TrackingState | None:
        seen = self._mapping.relocalise(frame, thorough, near)
        return self._resume(frame, seen) if seen else None

    def _resume(self, frame: TrackingFrame, seen: Recognition) -> TrackingState:
        return self._insert_keyframe(
            TrackingState(frame, seen.place, seen.tracks, seen.world_from_camera, np.eye(4), 0)
        )

    def _start(self, frame: TrackingFrame) -> TrackingState | None:
        """Begin a segment, if there is anything to follow."""
        pixels, steps = frame.corners(np.empty((0, 2)))
        if len(pixels) < _MIN_CORNERS:
            return None
        self._abandon_tentative()
        keyframe = self._atlas.add_keyframe(frame, next(self._segment_numbers), np.eye(4), 1.0)
        tracks = Tracks.cut(self._atlas, frame, self._atlas.add_landmarks(keyframe, pixels, steps), pixels)
        self._tentative_keyframes.append(keyframe)
        return TrackingState(frame, keyframe, tracks, np.eye(4), np.eye(4), len(tracks))

    def _track_tentative(self, last: TrackingState, frame: TrackingFrame) -> TrackingState | None:
        """Tracking before initialisation: the camera is taken to rotate only, until that cannot explain the flow."""
        atlas = self._atlas
        tracks = flow_tracks(atlas, last, frame)
        wide_baseline = False
        if len(tracks) < max(3 * MIN_SHARED, atlas.settings.acceptance.flow_survival * len(last.tracks)):
            tracks = tracks if len(tracks) > 2 * FLOW_CHANCE * len(last.tracks) else tracks[:0]
            if matches := descriptor_matches(last.frame, frame, 2 * AMPLE_MATCHES):
                self._tentative = last = self._commit_reference(last, matches)
                wide_baseline = not len(tracks)
                tracks = Tracks.joined(match_wide_baseline(atlas, last.keyframe, frame, matches), tracks)
        shared = [
            (keyframe, np.intersect1d(keyframe.ids, tracks.ids, True, True))
            for keyframe in self._tentative_keyframes[-4:]
        ]
        enough = max(MIN_SHARED, 0.4 * len(tracks))
        if not (shared := [(keyframe, common) for keyframe, common in shared if len(common[0]) >= enough]):
            return None
        first, (ids, in_first, in_tracks) = shared[0]
        before, after = first.pixels[in_first], tracks.pixels[in_tracks]
        pose = atlas.pose(first) @ best_rotation(atlas.camera, before, after)[0]
        state = replace(last, frame=frame, tracks=tracks, pose=pose, velocity=invert(last.pose) @ pose)

        since = [index for index in self._tentative_frames[-30:] if index > first.frame.index]
        between: list[tuple[Ints, Floats]] = []
        for index in sorted({since[len(since) // 2], since[len(since) * 3 // 4]} if since else ()):
            _, rows, its = np.intersect1d(ids, self.posed_frames[index].ids, True, True)
            if len(rows) >= MIN_SHARED:
                between.append((rows, self.posed_frames[index].pixels[its]))
        start = initialise(
            atlas.camera, None if atlas.segments else atlas.focal_prior, before, between, after, wide_baseline
        )
        if wide_baseline and not start and rotation_only_pose(atlas, last.keyframe, frame, tracks) is None:
            return None  # A long step that was taken for a rotation would stay in the segment as one.
        if start:
            if wide_baseline and not fills_picture(atlas, frame, after[start.fits]):
                return None
            apply_initialisation(atlas, start, self._tentative_keyframes, first, in_first)
            self._mapping.open_segment(self._tentative_keyframes)
            return self._insert_keyframe(
                replace(state, pose=atlas.pose(first) @ start.first_from_last, velocity=np.eye(4))
            )
        return self._insert_keyframe(state) if self._is_worn(state) else state
