"""What happens at each keyframe of the map."""

import numpy as np

from .adjust import adjust_all, adjust_around
from .atlas import Atlas, Node
from .loops import Recognition, close_loop, recognise, surroundings
from .places import Places
from .shot import Shot
from .tracks import Tracks, search

_GROWTH = 1.4  # the whole map and the lens are adjusted whenever the map has grown by this factor,
_SETTLED = 70  # until it has this many keyframes
_MIN_VOTES = 1.0
_LINKED = 15  # shared landmarks that make two keyframes neighbours
_SOURCES = 20
_DESCRIBED = 12  # keyframes that keep their descriptors


class Mapping:
    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._places = Places()
        self._next_overhaul = 3.0
        self._described: dict[Node, None] = {}

    def open_segment(self, nodes: list[Node]) -> None:
        """Take in the keyframes from before a bootstrap."""
        self._atlas.segments[nodes[0].segment] = list(nodes)
        for node in nodes:
            self._places.add(node.number, self.described(node).features())

    def grow(self, node: Node, tracks: Tracks) -> Tracks:
        """Tie a new keyframe into the map. Returns the tracks to go on with."""
        atlas = self._atlas
        neighbours = [other for other, _ in atlas.neighbours(tracks.ids)]
        sources = neighbours[:: 1 + len(neighbours) // _SOURCES] or [node]
        tracks = Tracks.joined(tracks, search(atlas, sources, node.shot, atlas.pose(node), tracks.ids)[0])
        atlas.observe(node, tracks.ids, tracks.pixels)
        adjust_around(atlas, node)
        if seen := self._look_for_loop(node):
            tracks = Tracks.joined(tracks, seen.tracks)
        self._places.add(node.number, self.described(node).features())
        size = sum(map(len, atlas.segments.values()))
        if self._next_overhaul <= size <= _SETTLED:
            adjust_all(atlas, 8)
            self._next_overhaul = size * _GROWTH
        return self.replenish(node, tracks[np.isin(tracks.ids, node.ids)])

    def replenish(self, node: Node, tracks: Tracks) -> Tracks:
        """Thin the tracks where they crowd, and start new ones where there are none."""
        atlas = self._atlas
        tracks = tracks[node.shot.spread(tracks.pixels, atlas.landmarks["sightings"][tracks.ids], 0.8)]
        pixels, steps = node.shot.corners(tracks.pixels)
        fresh = Tracks.cut(atlas, node.shot, atlas.add_landmarks(node, pixels, steps), pixels)
        return Tracks.joined(tracks.renewed(atlas, node.shot), fresh)

    def relocalise(self, shot: Shot, tries: int, thorough: bool = False) -> Recognition | None:
        for place in self._candidates(shot)[:tries]:
            self.described(place)
            if seen := recognise(self._atlas, place, shot, thorough):
                return seen
        return None

    def polish(self) -> None:
        """Let every keyframe find the landmarks that were made after it, then adjust everything."""
        atlas = self._atlas
        adjust_all(atlas, 4)
        for nodes in atlas.segments.values():
            for node in nodes:
                sources = surroundings(atlas, node, 3 * _SOURCES)
                found, _ = search(atlas, sources[:: 1 + len(sources) // 12], node.shot, atlas.pose(node), node.ids)
                atlas.observe(node, found.ids, found.pixels)
        adjust_all(atlas, 4)
        adjust_all(atlas, 8)

    def described(self, node: Node) -> Shot:
        """A keyframe's picture, about to have its descriptors used. Those unused for longest are let go."""
        self._described.pop(node, None)
        self._described[node] = None
        if len(self._described) > _DESCRIBED:
            oldest = next(iter(self._described))
            del self._described[oldest]
            oldest.shot.forget_features()
        return node.shot

    def _candidates(self, shot: Shot) -> list[Node]:
        return [
            self._atlas.nodes[number] for number, votes in self._places.alike(shot.features()) if votes > _MIN_VOTES
        ]

    def _look_for_loop(self, node: Node) -> Recognition | None:
        atlas = self._atlas
        linked = {other for other, shared in atlas.neighbours(node.ids) if shared >= _LINKED}
        place = next((other for other in self._candidates(node.shot)[:12] if other not in linked), None)
        if place is None:
            return None
        self.described(place)
        seen = recognise(atlas, place, node.shot)
        return seen if seen and close_loop(atlas, node, seen) else None
