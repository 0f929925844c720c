"""What happens at each keyframe of the map, and to the whole map at the end."""

import numpy as np

from ..arrays import Ints
from .adjust import adjust_all, adjust_around
from .atlas import Atlas, Node, motion_between
from .loops import SLIGHT, Recognition, close_loop, nearby_place, recognise, revisit, surroundings
from .places import Places
from .search import estimate_normals, search
from .shot import Shot
from .tracks import Tracks

_GROWTH = 1.4  # the whole map and the lens are adjusted whenever the map has grown by this factor,
_SETTLED = 70  # until it has this many keyframes,
_ADJUSTABLE = 400  # and after a loop, until it has this many
_STEADY_FOCAL = 0.1
_PLACE_MOTION = 0.2  # between the keyframes that are described, to be recognised later
_MIN_VOTES = 1.0
_LINKED = 15  # shared landmarks that make two keyframes neighbours
_SOURCES = 16  # keyframes whose landmarks are looked for in another
_DESCRIBED = 64  # keyframes that keep their descriptors
_JOIN_TRIES = 6  # keyframes of each stray segment


class Mapping:
    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._places = Places()
        self._last_place: Node | None = None
        self._next_overhaul = 3.0
        self._described: dict[Node, None] = {}

    def open_segment(self, nodes: list[Node]) -> None:
        """Take in the keyframes from before a bootstrap."""
        self._atlas.segments[nodes[0].segment] = list(nodes)
        for node in nodes:
            if self._is_new_place(node):
                self._remember(node)

    def grow(self, node: Node, tracks: Tracks) -> Tracks:
        """Tie a new keyframe into the map. Returns the tracks to go on with."""
        atlas = self._atlas
        neighbours = [other for other, _ in atlas.neighbours(tracks.ids)]
        tracks = Tracks.joined(tracks, self._search(node, neighbours, tracks.ids))
        atlas.observe(node, tracks.ids, tracks.pixels)
        adjust_around(atlas, node)
        estimate_normals(atlas, node)
        size = sum(map(len, atlas.segments.values()))
        if self._is_new_place(node):
            before = atlas.pose(node)
            if seen := self._close_loop(node):
                tracks = Tracks.joined(tracks, seen.tracks)
                if (
                    size <= _ADJUSTABLE
                    and motion_between(before, atlas.pose(node), atlas.nearness[node.number]) > SLIGHT
                ):
                    adjust_all(atlas, 4, strained=True)
            self._remember(node)
        if self._next_overhaul <= size <= _SETTLED:
            focal = atlas.camera.focal
            adjust_all(atlas, 8)
            self._next_overhaul = size * _GROWTH if abs(atlas.camera.focal / focal - 1) < _STEADY_FOCAL else size
        return self.replenish(node, tracks[np.isin(tracks.ids, node.ids)])

    def replenish(self, node: Node, tracks: Tracks) -> Tracks:
        """Thin the tracks where they crowd, and start new ones where there are none."""
        atlas, shot = self._atlas, self._in_use(node).shot
        tracks = self.thinned(shot, tracks)
        pixels, steps = shot.corners(tracks.pixels)
        fresh = Tracks.cut(atlas, shot, atlas.add_landmarks(node, pixels, steps), pixels)
        return Tracks.joined(tracks, fresh)

    def thinned(self, shot: Shot, tracks: Tracks) -> Tracks:
        merit = self._atlas.landmarks["sightings"][tracks.ids]
        return tracks[shot.spread(tracks.pixels, merit, 0.8)].renewed(self._atlas, shot)

    def relocalise(self, shot: Shot, thorough: bool = False) -> Recognition | None:
        return self._recognise(shot, self._candidates(shot)[:2], thorough)

    def join_strays(self) -> None:
        """Look harder for where the smaller segments meet another: near them in time, or alike in looks."""
        atlas = self._atlas
        for nodes in sorted(map(list, atlas.segments.values()), key=len)[:-1]:
            for row in np.unique(np.linspace(0, len(nodes) - 1, _JOIN_TRIES).round().astype(int)):
                node = self._in_use(nodes[row])
                others = [other for segment in atlas.segments.values() for other in segment]
                others = [other for other in others if other.segment != node.segment]
                if not others:
                    return
                nearest = min(others, key=lambda other: abs(other.shot.index - node.shot.index))
                alike = [other for other in self._candidates(node.shot) if other.segment != node.segment]
                seen = self._recognise(node.shot, list(dict.fromkeys([*alike[:1], nearest])), thorough=True)
                if seen and close_loop(atlas, node, seen):
                    break

    def polish(self) -> None:
        """Let every keyframe find the landmarks that were made after it, then adjust everything."""
        atlas = self._atlas
        adjust_all(atlas, 4, strained=True)
        adjust_all(atlas, 2)
        for nodes in atlas.segments.values():
            for node in nodes:
                found = self._search(node, surroundings(atlas, node, 4 * _SOURCES), node.ids)
                atlas.observe(node, found.ids, found.pixels)
        adjust_all(atlas, 2)
        adjust_all(atlas, 6)

    def _search(self, node: Node, neighbours: list[Node], known: Ints) -> Tracks:
        sources = neighbours[:: 1 + len(neighbours) // _SOURCES] or [node]
        return search(self._atlas, sources, node.shot, self._atlas.pose(node), known)

    def _in_use(self, node: Node) -> Node:
        """Note that a keyframe may have descriptors. Those unused for longest are let go."""
        self._described.pop(node, None)
        self._described[node] = None
        if len(self._described) > _DESCRIBED:
            oldest = next(iter(self._described))
            del self._described[oldest]
            oldest.shot.forget_features()
        return node

    def _is_new_place(self, node: Node) -> bool:
        atlas, last = self._atlas, self._last_place
        if last is None or last.segment != node.segment:
            return True
        return motion_between(atlas.pose(last), atlas.pose(node), atlas.nearness[node.number]) > _PLACE_MOTION

    def _remember(self, node: Node) -> None:
        self._places.add(node.number, self._in_use(node).shot.features())
        self._last_place = node

    def _candidates(self, shot: Shot) -> list[Node]:
        alike = self._places.alike(shot.features())
        return [self._atlas.nodes[number] for number, votes in alike if votes > _MIN_VOTES]

    def _recognise(self, shot: Shot, places: list[Node], thorough: bool = False) -> Recognition | None:
        return next(
            filter(None, (recognise(self._atlas, self._in_use(place), shot, thorough) for place in places)), None
        )

    def _close_loop(self, node: Node) -> Recognition | None:
        linked = {other for other, shared in self._atlas.neighbours(node.ids) if shared >= _LINKED}
        seen = self._recognise(
            node.shot, [other for other in self._candidates(node.shot)[:8] if other not in linked][:1]
        )
        if seen is None and (near := nearby_place(self._atlas, node, linked)):
            seen = revisit(self._atlas, near, node)
        return seen if seen and close_loop(self._atlas, node, seen) else None
