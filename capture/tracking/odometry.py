"""From frame to frame: follows the map's landmarks, and decides when the map grows or a new segment starts."""

from dataclasses import dataclass, replace
from itertools import chain, count

import numpy as np

from ..arrays import Floats, Ints, Pose
from ..geometry import invert
from .atlas import SAME_SPOT, Atlas, Node, motion_between
from .bootstrap import MIN_SHARED, apply_start, best_turn, bootstrap
from .evidence import UNDISPUTED, fills_picture, proves_step, turned_pose
from .features import Matches, match
from .loops import Recognition, surroundings
from .mapping import Mapping
from .resection import MIN_INLIERS, locate
from .search import WIDE_REACH, search
from .shot import Shot
from .sighting import Sighting
from .tracks import Tracks, add_matched_landmarks, follow, leap

_FLOW_HOLDS = 0.5  # share of tracks that flow must keep, or descriptors are asked too
_FLOW_CHANCE = 0.15  # share that it keeps by luck between pictures too far apart for it
_AMPLE_MATCHES = 60
_FEW_DEPTHS = 60
_KEYFRAME_BASELINE = 0.085  # over the scene's depth
_KEYFRAME_SURVIVAL = 0.6
_REVISITED, _REVISIT_MOTION = 16, 0.06  # the keyframes that are considered, and how near one must be
_AS_SHARP, _MIN_COVERAGE = 0.6, 0.3
_MIN_CONTRAST = 3.0  # grey levels; below it there is only noise
_MIN_CORNERS = 30
_RESCUERS = 6
_RETRY_SECONDS = 0.15  # between descriptor searches while lost


@dataclass(frozen=True)
class Foothold:
    """The last frame that was followed."""

    shot: Shot
    node: Node  # the latest keyframe, which may be this frame
    tracks: Tracks
    pose: Pose  # world_from_camera; only a turn until the segment has depths
    stride: Pose  # from the frame before
    tracks_at_node: int


class Odometry:
    def __init__(self, atlas: Atlas, mapping: Mapping) -> None:
        self.sightings: dict[int, Sighting] = {}  # by frame index
        self._atlas, self._mapping = atlas, mapping
        self._mapped: Foothold | None = None  # in a segment with depths
        self._fresh: Foothold | None = None  # in one that has none yet
        self._fresh_nodes: list[Node] = []
        self._fresh_frames: list[int] = []
        self._segment_numbers = count()
        self._searched = -np.inf
        self._missed = 0

    def advance(self, shot: Shot) -> Foothold | None:
        """Follow the camera into this picture. The map is tried first, then any segment that is yet to get depths."""
        if shot.contrast < _MIN_CONTRAST:
            return None
        patient = self._missed < 3 or abs(shot.seconds - self._searched) >= _RETRY_SECONDS
        if self._mapped and patient:
            self._searched = shot.seconds
            if held := self._track(self._mapped, shot) or self._relocalise(shot):
                self._abandon_fresh()
                self._mapped, self._missed = held, 0
                return self._note(held)
        self._missed += 1
        held = (self._fresh and self._track_fresh(self._fresh, shot)) or self._start(shot)
        if held is None:
            return None
        if held.node.segment in self._atlas.segments:
            self._fresh_nodes, self._fresh_frames = [], []
            self._mapped, self._fresh, self._missed = held, None, 0
        else:
            self._fresh = held
            self._fresh_frames.append(shot.index)
        return self._note(held)

    def conclude(self) -> None:
        """Make the last frame a keyframe, so that the newest landmarks get depths."""
        self._abandon_fresh()
        if self._mapped:
            self._mapped = self._promote(self._mapped)

    def rescue(self, shot: Shot) -> bool:
        """Pose a frame that could not be posed in its turn, from the keyframes round it in time or by its looks."""
        atlas = self._atlas
        nodes = sorted(chain(*atlas.segments.values()), key=lambda node: abs(node.shot.index - shot.index))
        sides = {node.shot.index > shot.index: node for node in reversed(nodes[:_RESCUERS])}
        for node in sorted(sides.values(), key=lambda node: -len(atlas.segments[node.segment])):
            tracks = Tracks.cut(atlas, node.shot, node.ids, node.pixels)
            if held := self._track(Foothold(node.shot, node, tracks, atlas.pose(node), np.eye(4), len(tracks)), shot):
                self._promote(held)
                return True
        return self._relocalise(shot, thorough=True) is not None

    def _abandon_fresh(self) -> None:
        for index in self._fresh_frames:
            del self.sightings[index]
        self._atlas.discard(self._fresh_nodes)
        self._fresh, self._fresh_nodes, self._fresh_frames = None, [], []

    def _note(self, held: Foothold) -> Foothold:
        tracks = held.tracks
        self.sightings[held.shot.index] = Sighting.of(self._atlas, held.node, held.pose, tracks.ids, tracks.pixels)
        return held

    def _track(self, last: Foothold, shot: Shot) -> Foothold | None:
        atlas = self._atlas
        expected = last.pose @ last.stride
        tracks = follow(last.tracks, last.shot, shot, self._foresee(last, expected))
        held, matched = self._posed(last, shot, tracks, expected), 0
        if not (held and len(held.tracks) >= max(3 * MIN_INLIERS, _FLOW_HOLDS * len(last.tracks))):
            trusted = held.tracks if held and len(held.tracks) > _FLOW_CHANCE * len(last.tracks) else tracks[:0]
            if matches := _matches(last.shot, shot, _AMPLE_MATCHES - len(trusted) // 2):
                self._mapped = last = self._promote(last)
                add_matched_landmarks(atlas, last.node, matches)
                tracks = Tracks.joined(trusted, leap(atlas, last.node, shot, matches))
                # Where no depths are known, a far start lets a wide turn pass for a long step.
                turned = turned_pose(atlas, last.node, shot, tracks)
                near = last.pose if turned is None else turned
                held = self._posed(last, shot, tracks, near) or self._posed(last, shot, trusted, last.pose)
                matched = len(tracks)
            # A step that flow could follow at all is short, and needs no other proof.
            held = held and self._confirmed(last, held, tracks, short=len(trusted) > 0)
        if held is None:
            return None
        # Where most matches disagree, the winners may be a repeat of a pattern. The map's other views can tell.
        seen = self._mapping.relocalise(shot) if len(held.tracks) < UNDISPUTED * matched else None
        if seen and len(seen.tracks) > atlas.points(held.tracks.ids).sure.sum():
            return self._resume(shot, seen)
        baseline = np.linalg.norm(held.pose[:3, 3] - atlas.pose(held.node)[:3, 3]) * atlas.nearness[held.node.number]
        if baseline > _KEYFRAME_BASELINE or len(held.tracks) < _KEYFRAME_SURVIVAL * held.tracks_at_node:
            return self._revisit(held) or self._promote(held)
        return held

    def _revisit(self, held: Foothold) -> Foothold | None:
        """Go on from an earlier keyframe at this very spot, so that the map grows with the ground and not with time."""
        atlas = self._atlas
        motions = {
            node: motion_between(atlas.pose(node), held.pose, atlas.nearness[node.number])
            for node, _ in atlas.neighbours(held.tracks.ids)[:_REVISITED]
            if node is not held.node
        }
        node = min(motions, key=lambda other: motions[other], default=None)
        if node is None or motions[node] > _REVISIT_MOTION:
            return None
        found = search(atlas, surroundings(atlas, node), held.shot, held.pose, held.tracks.ids)
        tracks = self._mapping.thinned(held.shot, Tracks.joined(held.tracks, found))
        if len(tracks) < _KEYFRAME_SURVIVAL * len(node.ids):
            return None
        return replace(held, node=node, tracks=tracks, tracks_at_node=len(tracks))

    def _confirmed(self, last: Foothold, held: Foothold, tried: Tracks, short: bool) -> Foothold | None:
        """Two pictures give a step's direction. Its length needs known depths: if they do not prove it, look wider."""
        atlas = self._atlas

        def is_proven(step: Foothold) -> bool:
            return short or proves_step(atlas, last.node, step.shot, step.pose, step.tracks, tried)

        if atlas.points(held.tracks.ids).sure.sum() >= _FEW_DEPTHS and is_proven(held):
            return held
        found = search(atlas, surroundings(atlas, last.node), held.shot, held.pose, held.tracks.ids, WIDE_REACH)
        held = self._posed(last, held.shot, Tracks.joined(held.tracks, found), held.pose) or held
        return held if is_proven(held) else None

    def _foresee(self, last: Foothold, pose: Pose) -> Floats:
        """Where the tracks will be at that pose. Taking the difference cancels most of a wrong depth's effect."""
        points, camera = self._atlas.points(last.tracks.ids), self._atlas.camera
        (before, _, was_inside), (after, _, inside) = points.project(last.pose, camera), points.project(pose, camera)
        return last.tracks.pixels + np.where((inside & was_inside)[:, None], after - before, 0)

    def _posed(self, last: Foothold, shot: Shot, tracks: Tracks, near: Pose) -> Foothold | None:
        if len(tracks) < MIN_INLIERS:
            return None
        fix = locate(self._atlas.camera, self._atlas.points(tracks.ids), tracks.pixels, near)
        if fix.inliers.sum() < max(MIN_INLIERS, 0.3 * len(tracks)):
            return None
        stride = invert(last.pose) @ fix.world_from_camera
        # From nearly the same spot, and as sharp, most of the picture must still be there. Otherwise this is a cut.
        if (
            motion_between(np.eye(4), stride, self._atlas.nearness[last.node.number]) < SAME_SPOT
            and shot.sharpness > _AS_SHARP * last.shot.sharpness
            and shot.coverage(last.tracks.pixels, tracks.pixels[fix.inliers]) < _MIN_COVERAGE
        ):
            return None
        return replace(last, shot=shot, tracks=tracks[fix.inliers], pose=fix.world_from_camera, stride=stride)

    def _promote(self, held: Foothold) -> Foothold:
        """Make this frame a keyframe."""
        if held.node.shot is held.shot:
            return held
        atlas = self._atlas
        node = atlas.add_node(held.shot, held.node.segment, held.pose, atlas.nearness[held.node.number])
        if node.segment in atlas.segments:
            tracks = self._mapping.grow(node, held.tracks)
        else:
            self._fresh_nodes.append(node)
            atlas.observe(node, held.tracks.ids, held.tracks.pixels)
            tracks = self._mapping.replenish(node, held.tracks)
        stride = held.stride.copy()
        stride[:3, 3] *= node.scale
        return self._note(Foothold(held.shot, node, tracks, atlas.pose(node), stride, len(tracks)))

    def _relocalise(self, shot: Shot, thorough: bool = False) -> Foothold | None:
        seen = self._mapping.relocalise(shot, thorough)
        return self._resume(shot, seen) if seen else None

    def _resume(self, shot: Shot, seen: Recognition) -> Foothold:
        return self._promote(Foothold(shot, seen.place, seen.tracks, seen.world_from_camera, np.eye(4), 0))

    def _start(self, shot: Shot) -> Foothold | None:
        """Begin a segment, if there is anything to follow."""
        pixels, steps = shot.corners(np.empty((0, 2)))
        if len(pixels) < _MIN_CORNERS:
            return None
        self._abandon_fresh()
        node = self._atlas.add_node(shot, next(self._segment_numbers), np.eye(4), 1.0)
        tracks = Tracks.cut(self._atlas, shot, self._atlas.add_landmarks(node, pixels, steps), pixels)
        self._fresh_nodes.append(node)
        return Foothold(shot, node, tracks, np.eye(4), np.eye(4), len(tracks))

    def _track_fresh(self, last: Foothold, shot: Shot) -> Foothold | None:
        """Without depths the camera is taken to turn on the spot, until that no longer explains the flow."""
        atlas = self._atlas
        tracks = follow(last.tracks, last.shot, shot, self._foresee(last, last.pose @ last.stride))
        leapt = False
        if len(tracks) < max(3 * MIN_SHARED, _FLOW_HOLDS * len(last.tracks)):
            tracks = tracks if len(tracks) > 2 * _FLOW_CHANCE * len(last.tracks) else tracks[:0]
            if matches := _matches(last.shot, shot, 2 * _AMPLE_MATCHES):
                self._fresh = last = self._promote(last)
                add_matched_landmarks(atlas, last.node, matches)
                leapt = not len(tracks)
                tracks = Tracks.joined(leap(atlas, last.node, shot, matches), tracks)
        shared = [(node, np.intersect1d(node.ids, tracks.ids, True, True)) for node in self._fresh_nodes[-4:]]
        enough = max(MIN_SHARED, 0.4 * len(tracks))
        if not (shared := [(node, common) for node, common in shared if len(common[0]) >= enough]):
            return None
        first, (ids, in_first, in_tracks) = shared[0]
        before, after = first.pixels[in_first], tracks.pixels[in_tracks]
        pose = atlas.pose(first) @ best_turn(atlas.camera, before, after)[0]
        held = replace(last, shot=shot, tracks=tracks, pose=pose, stride=invert(last.pose) @ pose)

        since = [index for index in self._fresh_frames[-30:] if index > first.shot.index]
        between: list[tuple[Ints, Floats]] = []
        for index in sorted({since[len(since) // 2], since[len(since) * 3 // 4]} if since else ()):
            _, rows, its = np.intersect1d(ids, self.sightings[index].ids, True, True)
            if len(rows) >= MIN_SHARED:
                between.append((rows, self.sightings[index].pixels[its]))
        start = bootstrap(atlas.camera, None if atlas.segments else atlas.focal_prior, before, between, after, leapt)
        if leapt and not start and turned_pose(atlas, last.node, shot, tracks) is None:
            return None  # A long step that was taken for a turn would stay in the segment as one.
        if start:
            if leapt and not fills_picture(shot, after[start.fits]):
                return None
            apply_start(atlas, start, self._fresh_nodes, first, in_first)
            self._mapping.open_segment(self._fresh_nodes)
            return self._promote(replace(held, pose=atlas.pose(first) @ start.first_from_last, stride=np.eye(4)))
        return self._promote(held) if len(tracks) < _KEYFRAME_SURVIVAL * held.tracks_at_node else held


def _matches(before: Shot, after: Shot, wanted: int) -> Matches | None:
    """The quick descriptors' matches if they are enough, or else the thorough ones'."""
    quick = match(before.features(), after.features())
    if wanted <= (len(quick.source) if quick else 0):
        return quick
    return match(before.features(thorough=True), after.features(thorough=True)) or quick
