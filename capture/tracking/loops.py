"""Recognising a mapped place, and bending or joining the map so that it is there only once."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ..arrays import Floats, Pose
from ..geometry import Similarity, normalised
from .atlas import Atlas, Node, motion_between
from .evidence import UNDISPUTED, agreement, fills_picture
from .features import match
from .resection import locate, refine
from .search import MAX_VIEW_CHANGE, WIDE_REACH, search, view_change
from .shot import Shot
from .tracks import SIMILAR, Tracks, leap

_MIN_INLIERS = 20  # of known depth, for a first pose
_MIN_CONFIRMED = 35
_MIN_AGREEMENT = 0.5  # share of the picture's regions in which the map's landmarks must be where they should
_SOURCES = 8
_MAX_DRIFT = 0.15  # of the way walked between the two visits
_MAX_TWIST = 0.1  # radians per scene depth walked
_MAX_OFF_AXIS = 0.45
_EXACT_PIXELS = 1.5
_MIN_EXACT = 0.15  # share of a wide search's finds
SLIGHT, _SLIGHT_SCALE = 0.01, 0.03  # a loop that moves its keyframe less leaves no strain worth spreading
_SEAM = 5  # keyframes on each side that are tied to the other


@dataclass(frozen=True)
class Recognition:
    place: Node
    world_from_camera: Pose  # in the place's world
    tracks: Tracks


def surroundings(atlas: Atlas, node: Node, count: int = _SOURCES) -> list[Node]:
    return [other for other, _ in atlas.neighbours(node.ids)[:count]] or [node]


def recognise(atlas: Atlas, place: Node, shot: Shot, thorough: bool = False) -> Recognition | None:
    """Pose a picture at a keyframe's place. One matching poster or repeat of a wallpaper is not enough.

    Most of what the keyframe says should be in view must be there, and it must fill a fair part of the picture.
    """
    matches = match(place.shot.features(thorough), shot.features(thorough))
    if matches is None:
        return None
    tracks = leap(atlas, place, shot, matches)
    tracks = tracks[atlas.points(tracks.ids).sure]
    if len(tracks) < _MIN_INLIERS:
        return None
    fix = locate(atlas.camera, atlas.points(tracks.ids), tracks.pixels, atlas.pose(place))
    if fix.inliers.sum() < max(_MIN_INLIERS, UNDISPUTED * len(tracks)):
        return None
    tracks = tracks[fix.inliers]
    tracks = Tracks.joined(tracks, search(atlas, surroundings(atlas, place), shot, fix.world_from_camera, tracks.ids))
    fix = refine(atlas.camera, atlas.points(tracks.ids), tracks.pixels, fix.world_from_camera)
    tracks = tracks[fix.inliers]
    if len(tracks) < _MIN_CONFIRMED or not fills_picture(shot, tracks.pixels):
        return None
    if agreement(atlas, place, shot, fix.world_from_camera, tracks.pixels) < _MIN_AGREEMENT:
        return None
    return Recognition(place, fix.world_from_camera, tracks)


def nearby_place(atlas: Atlas, node: Node, linked: set[Node]) -> Node | None:
    """The keyframe that by its pose should see what this one does, although the two share nothing."""
    others = [other for other in atlas.segments[node.segment] if other not in linked]
    pose, poses = atlas.pose(node), atlas.poses[[other.number for other in others]]
    ahead = pose[:3, 2] / atlas.nearness[node.number]
    towards = pose[:3, 3] + ahead - poses[:, :3, 3]
    change = view_change(ahead[None], towards)
    change[np.linalg.norm(normalised(towards) - poses[:, :3, 2], axis=1) > _MAX_OFF_AXIS] = np.inf
    return others[change.argmin()] if others and change.min() < MAX_VIEW_CHANGE else None


def revisit(atlas: Atlas, place: Node, node: Node) -> Recognition | None:
    """Find a place's landmarks near where they should be. This works at angles at which descriptors do not."""
    sources, pose = surroundings(atlas, place), atlas.pose(node)
    tracks = search(atlas, sources, node.shot, pose, node.ids, WIDE_REACH, SIMILAR)
    if len(tracks) < _MIN_INLIERS:
        return None
    fix = locate(atlas.camera, atlas.points(tracks.ids), tracks.pixels, pose)
    if fix.inliers.sum() < _MIN_INLIERS:
        return None
    # A narrow search finds something near any pose. Only the wide one's finds are proof.
    near = search(atlas, sources, node.shot, fix.world_from_camera, node.ids, likeness=SIMILAR)
    found = Tracks.joined(tracks[fix.inliers], near)
    fix = refine(atlas.camera, atlas.points(found.ids), found.pixels, fix.world_from_camera)
    exact = np.isin(tracks.ids, found.ids[fix.errors < _EXACT_PIXELS])
    if exact.sum() < max(_MIN_INLIERS, _MIN_EXACT * len(tracks)) or fix.inliers.sum() < _MIN_CONFIRMED:
        return None
    return Recognition(place, fix.world_from_camera, found[fix.inliers])


def close_loop(atlas: Atlas, node: Node, seen: Recognition) -> bool:
    """Make a keyframe and the place that it recognised agree. False if they cannot be the same place."""
    scale = _scale_between(atlas, node, seen)
    if scale is None:
        return False
    move = Similarity.carrying(atlas.pose(node), seen.world_from_camera, scale)
    here, there = surroundings(atlas, node, _SEAM), surroundings(atlas, seen.place, _SEAM)
    if node.segment != seen.place.segment:
        _join(atlas, node.segment, seen.place.segment, move)
    elif not _is_slight(atlas, node, seen, scale) and not _bend(atlas, here, there, node, seen.place, move):
        return False
    atlas.observe(node, seen.tracks.ids, seen.tracks.pixels)
    for targets, sources in ((here, there), (there, here)):
        for target in targets:
            found = search(atlas, sources, target.shot, atlas.pose(target), target.ids)
            atlas.observe(target, found.ids, found.pixels)
    return True


def _is_slight(atlas: Atlas, node: Node, seen: Recognition, scale: float) -> bool:
    """Most revisits are. Bending costs the whole map, so they are only tied, and left to the adjustments."""
    motion = motion_between(atlas.pose(node), seen.world_from_camera, atlas.nearness[node.number])
    return motion < SLIGHT and abs(scale - 1) < _SLIGHT_SCALE


def _scale_between(atlas: Atlas, node: Node, seen: Recognition) -> float | None:
    """How much deeper the recognised landmarks are than the keyframe's own ones beside them."""
    own = atlas.points(node.ids)
    own_nearness = own.project(atlas.pose(node), atlas.camera)[1][own.sure]
    old_nearness = atlas.points(seen.tracks.ids).project(seen.world_from_camera, atlas.camera)[1]
    if not len(own_nearness):
        return None
    distance, near = KDTree(node.pixels[own.sure]).query(seen.tracks.pixels)
    paired = (distance < node.shot.cell) & (old_nearness > 0) & (own_nearness[near] > 0)
    return float(np.median(own_nearness[near][paired] / old_nearness[paired])) if paired.sum() >= 8 else None


def _join(atlas: Atlas, segment: int, other: int, other_from_segment: Similarity) -> None:
    """The older segment keeps its world and its number."""
    move = other_from_segment
    if segment < other:
        back = move.rotation.T
        segment, other, move = other, segment, Similarity(back, -back @ move.translation / move.scale, 1 / move.scale)
    nodes = atlas.segments.pop(segment)
    atlas.carry((node, move) for node in nodes)
    for node in nodes:
        node.segment = other
    atlas.segments[other] += nodes


def _bend(atlas: Atlas, here: list[Node], there: list[Node], node: Node, place: Node, move: Similarity) -> bool:
    """Move a keyframe's surroundings while a place's stay, and spread the strain over the keyframes that link them.

    Turn and scale are interpolated harmonically over the graph of shared landmarks. The same Laplacian then gives
    the positions that best keep each link's turned and scaled offset.
    """
    nodes = atlas.segments[node.segment]
    numbers = [other.number for other in nodes]
    centres, pinned = atlas.poses[numbers, :3, 3], [nodes.index(place), nodes.index(node)]
    links = _links(atlas, nodes)
    offsets = centres[links.row] - centres[links.col]
    turn = Rotation.from_matrix(move.rotation).as_rotvec()
    target = move.points(centres[pinned[1]])

    lengths = scipy.sparse.csr_array((np.linalg.norm(offsets, axis=1) + 1e-9, (links.row, links.col)), links.shape)
    nearness = float(np.median(atlas.nearness[numbers]))
    walked = scipy.sparse.csgraph.dijkstra(lengths, indices=pinned[0])[pinned[1]] * nearness
    drift = np.linalg.norm(target - centres[pinned[1]]) * nearness
    if drift > 0.1 + _MAX_DRIFT * walked or np.linalg.norm(turn) > 0.1 + _MAX_TWIST * walked:
        return False

    moving = np.array([other is node or (other in here and other not in there) for other in nodes])
    pins = (
        1e6
        * links.data.max()
        * (moving | [other is place or (other in there and other not in here) for other in nodes])
    )
    solve = scipy.sparse.linalg.factorized((scipy.sparse.csgraph.laplacian(links) + scipy.sparse.diags(pins)).tocsc())
    shares = solve(pins * moving)
    between = (shares[links.row] + shares[links.col]) / 2
    wanted = Rotation.from_rotvec(between[:, None] * turn).apply(offsets) * (move.scale**between)[:, None]
    pulls: Floats = np.zeros_like(centres)
    np.add.at(pulls, links.row, wanted * links.data[:, None])
    pulls += pins[:, None] * np.where(moving[:, None], move.points(centres), centres)
    turns, scales = Rotation.from_rotvec(shares[:, None] * turn).as_matrix(), move.scale**shares
    atlas.carry(
        (other, Similarity(rotation, new - scale * rotation @ old, float(scale)))
        for other, rotation, scale, old, new in zip(nodes, turns, scales, centres, solve(pulls), strict=True)
    )
    return True


def _links(atlas: Atlas, nodes: list[Node]) -> scipy.sparse.coo_array:
    """How many landmarks each pair of keyframes shares. A faint chain keeps the graph in one piece."""
    starts = np.cumsum([0, *(len(node.ids) for node in nodes)])
    ids = np.concatenate([node.ids for node in nodes])
    sees = scipy.sparse.csr_array((np.ones(len(ids)), ids, starts), (len(nodes), len(atlas.landmarks)))
    upper = scipy.sparse.triu(sees @ sees.T, 1) + 1e-3 * scipy.sparse.eye_array(len(nodes), k=1)
    return scipy.sparse.coo_array(upper + upper.T)
