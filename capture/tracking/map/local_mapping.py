"""Local mapping, as in ORB-SLAM (Mur-Artal et al., 2015): what follows each new keyframe, and the last one."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain, islice, product
from typing import TypeAlias

import numpy as np

from ...arrays import Ints
from ..frontend.tracking_frame import TrackingFrame
from ..frontend.tracks import Tracks
from ..loops.closing import SLIGHT, close_loop
from ..loops.evidence import weigh
from ..loops.place_index import PlaceIndex
from ..loops.recognition import Recognition, nearby_place, recognise, recognise_by_projection
from ..optimiser.map_adjustment import adjust_global, adjust_local
from .atlas import Atlas, MapKeyframe, motion_between
from .projection_search import estimate_normals, search_by_projection

_GROWTH = 1.4  # the whole map and the lens are adjusted whenever the map has grown by this factor,
_SETTLED = 70  # until it has this many keyframes,
_ADJUSTABLE = 400  # and after a loop, until it has this many
_STEADY_FOCAL = 0.1
_MIN_VOTES = 1.0
_LINKED = 15  # shared landmarks that make two keyframes covisible
_SOURCES = 16  # keyframes whose landmarks are looked for in another
_DESCRIBED = 64  # keyframes that keep their descriptors
_JOIN_TRIES = 6  # keyframes of each stray segment
_SPARE_TRIES, _GRIDS = 200, (2, 5, 9)  # pairs in all, for an exhaustive search; keyframes of a segment in each round
_Pair: TypeAlias = tuple[MapKeyframe, MapKeyframe]  # a keyframe, and the place where it is looked for

logger = logging.getLogger(__name__)


class LocalMapping:
    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._places = PlaceIndex()
        self._last_place: MapKeyframe | None = None
        self._described: dict[MapKeyframe, None] = {}
        for keyframes in list(atlas.segments.values()):  # of a saved map
            self.open_segment(keyframes)
        self._next_global = max(3.0, _GROWTH * len(atlas.keyframes))

    def open_segment(self, keyframes: list[MapKeyframe]) -> None:
        """Take in the keyframes from before initialisation."""
        self._atlas.segments[keyframes[0].segment] = list(keyframes)
        for keyframe in keyframes:
            if self._is_new_place(keyframe):
                self._remember(keyframe)

    def insert_keyframe(self, keyframe: MapKeyframe, tracks: Tracks) -> Tracks:
        """Tie a new keyframe into the map. Returns the tracks to go on with."""
        atlas = self._atlas
        covisible = [other for other, _ in atlas.covisible(tracks.ids)]
        tracks = Tracks.joined(tracks, self._search(keyframe, covisible, tracks.ids))
        atlas.observe(keyframe, tracks.ids, tracks.pixels)
        adjust_local(atlas, keyframe)
        estimate_normals(atlas, keyframe)
        size = sum(map(len, atlas.segments.values()))
        if self._is_new_place(keyframe):
            before = atlas.pose(keyframe)
            if seen := self._close_loop(keyframe):
                tracks = Tracks.joined(tracks, seen.tracks)
                if (
                    size <= _ADJUSTABLE
                    and motion_between(before, atlas.pose(keyframe), atlas.inverse_depths[keyframe.number]) > SLIGHT
                ):
                    adjust_global(atlas, 4, strained=True)
            self._remember(keyframe)
        if self._next_global <= size <= _SETTLED:
            focal = atlas.camera.focal
            adjust_global(atlas, 8)
            self._next_global = size * _GROWTH if abs(atlas.camera.focal / focal - 1) < _STEADY_FOCAL else size
        return self.replenish(keyframe, tracks[np.isin(tracks.ids, keyframe.ids)])

    def replenish(self, keyframe: MapKeyframe, tracks: Tracks) -> Tracks:
        """Thin the tracks where they crowd, and start new ones where there are none."""
        atlas, frame = self._atlas, self._in_use(keyframe).frame
        tracks = self.thinned(frame, tracks)
        pixels, steps = frame.corners(tracks.pixels)
        fresh = Tracks.cut(atlas, frame, atlas.add_landmarks(keyframe, pixels, steps), pixels)
        return Tracks.joined(tracks, fresh)

    def thinned(self, frame: TrackingFrame, tracks: Tracks) -> Tracks:
        merit = self._atlas.landmarks["observations"][tracks.ids]
        return tracks[frame.spread(tracks.pixels, merit, 0.8)].renewed(self._atlas, frame)

    def relocalise(
        self, frame: TrackingFrame, thorough: bool = False, near: Sequence[MapKeyframe] = ()
    ) -> Recognition | None:
        """The frame's pose at a place that looks like it, or at one that it is likely to be `near`.

        A flat match will do within a clip, but another clip may have been filmed anywhere.
        """
        seen = self._recognise(frame, list(dict.fromkeys([*self._candidates(frame)[:2], *near])), thorough)
        if seen is None:
            return None
        evidence = weigh(self._atlas, seen.place, frame, seen.world_from_camera)
        logger.debug("frame %d at frame %d: %s", frame.index, seen.place.frame.index, evidence)
        return seen if evidence.is_solid or (evidence.is_plausible and seen.place.frame.clip == frame.clip) else None

    def merge_stray_segments(self, exhaustive: bool) -> None:
        """Look harder for where the smaller segments meet another, with the slow descriptors."""
        segments, spare = self._atlas.segments, _SPARE_TRIES if exhaustive else 0
        for keyframes in (strays := sorted(map(list, segments.values()), key=len)[:-1]):
            others = [other for other in segments.values() if other[0].segment != keyframes[0].segment]
            unlikely = islice(_spread_pairs(keyframes, others), spare // len(strays))
            for keyframe, place in chain(self._likely_pairs(keyframes, others), unlikely):
                seen = self._recognise(self._in_use(keyframe).frame, [place], thorough=True)
                if seen and close_loop(self._atlas, keyframe, seen, last_chance=True):
                    break

    def _likely_pairs(self, keyframes: list[MapKeyframe], others: list[list[MapKeyframe]]) -> Iterator[_Pair]:
        """Those that are alike in looks, or near in time."""
        for keyframe in _sample(keyframes, _JOIN_TRIES) if others else []:
            nearest = min(chain(*others), key=lambda other: abs(other.frame.index - keyframe.frame.index))
            alike = self._candidates(self._in_use(keyframe).frame)
            alike = [other for other in alike if other.segment != keyframe.segment]
            yield from ((keyframe, place) for place in dict.fromkeys([*alike[:1], nearest]))

    def adjust_finally(self) -> None:
        """Let every keyframe find the landmarks that were made after it, then adjust everything."""
        atlas = self._atlas
        adjust_global(atlas, 4, strained=True)
        adjust_global(atlas, 2)
        for keyframes in atlas.segments.values():
            for keyframe in keyframes:
                found = self._search(keyframe, atlas.local_keyframes(keyframe, 4 * _SOURCES), keyframe.ids)
                atlas.observe(keyframe, found.ids, found.pixels)
        adjust_global(atlas, 2)
        adjust_global(atlas, 6)

    def _search(self, keyframe: MapKeyframe, covisible: list[MapKeyframe], known: Ints) -> Tracks:
        sources = covisible[:: 1 + len(covisible) // _SOURCES] or [keyframe]
        return search_by_projection(self._atlas, sources, keyframe.frame, self._atlas.pose(keyframe), known)

    def _in_use(self, keyframe: MapKeyframe) -> MapKeyframe:
        """Note that a keyframe may have descriptors. Those unused for longest are let go."""
        self._described.pop(keyframe, None)
        self._described[keyframe] = None
        if len(self._described) > _DESCRIBED:
            oldest = next(iter(self._described))
            del self._described[oldest]
            oldest.frame.forget_features()
        return keyframe

    def _is_new_place(self, keyframe: MapKeyframe) -> bool:
        atlas, last = self._atlas, self._last_place
        if last is None or last.segment != keyframe.segment:
            return True
        return (
            motion_between(atlas.pose(last), atlas.pose(keyframe), atlas.inverse_depths[keyframe.number])
            > atlas.settings.keyframes.place_motion
        )

    def _remember(self, keyframe: MapKeyframe) -> None:
        self._places.add(keyframe.number, self._in_use(keyframe).frame.features())
        self._last_place = keyframe

    def _candidates(self, frame: TrackingFrame) -> list[MapKeyframe]:
        alike = self._places.query(frame.features())
        return [self._atlas.keyframes[number] for number, votes in alike if votes > _MIN_VOTES]

    def _recognise(self, frame: TrackingFrame, places: list[MapKeyframe], thorough: bool = False) -> Recognition | None:
        return next(
            filter(None, (recognise(self._atlas, self._in_use(place), frame, thorough) for place in places)), None
        )

    def _close_loop(self, keyframe: MapKeyframe) -> Recognition | None:
        linked = {other for other, shared in self._atlas.covisible(keyframe.ids) if shared >= _LINKED}
        seen = self._recognise(
            keyframe.frame, [other for other in self._candidates(keyframe.frame)[:8] if other not in linked][:1]
        )
        if seen is None and (near := nearby_place(self._atlas, keyframe, linked)):
            seen = recognise_by_projection(self._atlas, near, keyframe)
        return seen if seen and close_loop(self._atlas, keyframe, seen) else None


def _sample(keyframes: list[MapKeyframe], count: int) -> list[MapKeyframe]:
    return [keyframes[row] for row in np.unique(np.linspace(0, len(keyframes) - 1, count).round().astype(int))]


def _spread_pairs(keyframes: list[MapKeyframe], others: list[list[MapKeyframe]]) -> Iterator[_Pair]:
    """Ever finer grids of pairs, each both ways round. The ends come first, since walks meet there most often."""
    tried: set[_Pair] = set()
    for count in _GRIDS:
        for other in sorted(others, key=len, reverse=True):
            ours, theirs = (each[:2] + each[-2:] if count == 2 else _sample(each, count) for each in (keyframes, other))
            for pair in product(ours, theirs):
                if pair not in tried:
                    tried.add(pair)
                    yield from (pair, pair[::-1])
