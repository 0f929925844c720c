"""Loop closing and map merging: finds the Sim(3) between a keyframe and a recognised place, and fuses the two."""

import logging

import numpy as np
from scipy.spatial import KDTree

from ...geometry import Similarity
from ..map.atlas import Atlas, MapKeyframe, motion_between
from ..map.projection_search import search_by_projection
from .evidence import Evidence, weigh
from .pose_graph import correct_pose_graph
from .recognition import Recognition

SLIGHT, _SLIGHT_SCALE = 0.01, 0.03  # a loop that moves its keyframe less leaves no strain worth spreading
_SEAM = 5  # keyframes on each side that are tied to the other
_PATIENCE = 8  # keyframes

logger = logging.getLogger(__name__)


def close_loop(atlas: Atlas, keyframe: MapKeyframe, seen: Recognition, last_chance: bool = False) -> bool:
    """Make a keyframe and the place that it recognised agree. False if they cannot be the same place."""
    scale = _scale_between(atlas, keyframe, seen)
    logger.debug(
        "loop from frame %d to frame %d, at a scale of %s", keyframe.frame.index, seen.place.frame.index, scale
    )
    if scale is None:
        return False
    move = Similarity.carrying(atlas.pose(keyframe), seen.world_from_camera, scale)
    here, there = atlas.local_keyframes(keyframe, _SEAM), atlas.local_keyframes(seen.place, _SEAM)
    if keyframe.segment != seen.place.segment:
        if not _is_merge_proven(atlas, keyframe, seen, move, last_chance):
            return False
        _merge_segments(atlas, keyframe.segment, seen.place.segment, move)
    elif not _is_slight(atlas, keyframe, seen, scale) and not correct_pose_graph(
        atlas, here, there, keyframe, seen.place, move
    ):
        return False
    atlas.observe(keyframe, seen.tracks.ids, seen.tracks.pixels)
    for targets, sources in ((here, there), (there, here)):
        for target in targets:
            found = search_by_projection(atlas, sources, target.frame, atlas.pose(target), target.ids)
            atlas.observe(target, found.ids, found.pixels)
    return True


def _is_merge_proven(
    atlas: Atlas, keyframe: MapKeyframe, seen: Recognition, move: Similarity, last_chance: bool
) -> bool:
    """Whether each segment's keyframes round the seam show what the other's landmarks say that they should.

    No drift bounds a merge, as it does a loop. Where all that both have seen so far is one plane, it waits for more.
    """
    evidence = Evidence()
    for ours, theirs, into in ((keyframe, seen.place, move), (seen.place, keyframe, move.inverse())):
        for target in atlas.local_keyframes(ours, _SEAM**2)[::_SEAM]:
            evidence += weigh(atlas, theirs, target.frame, into.pose(atlas.pose(target)))
    logger.debug("merge at frame %d: %s", keyframe.frame.index, evidence)
    has_waited = last_chance or len(atlas.segments[keyframe.segment]) >= _PATIENCE
    return evidence.is_solid or (evidence.is_plausible and has_waited)


def _is_slight(atlas: Atlas, keyframe: MapKeyframe, seen: Recognition, scale: float) -> bool:
    """Whether a loop corrects little. The pose graph costs the whole map, so those are left to bundle adjustment."""
    motion = motion_between(atlas.pose(keyframe), seen.world_from_camera, atlas.inverse_depths[keyframe.number])
    return motion < SLIGHT and abs(scale - 1) < _SLIGHT_SCALE


def _scale_between(atlas: Atlas, keyframe: MapKeyframe, seen: Recognition) -> float | None:
    """How much deeper the recognised landmarks are than the keyframe's own ones beside them."""
    own = atlas.points(keyframe.ids)
    own_inverse = own.project(atlas.pose(keyframe), atlas.camera)[1][own.converged]
    old_inverse = atlas.points(seen.tracks.ids).project(seen.world_from_camera, atlas.camera)[1]
    if not len(own_inverse):
        return None
    distance, near = KDTree(keyframe.pixels[own.converged]).query(seen.tracks.pixels)
    paired = (distance < keyframe.frame.cell) & (old_inverse > 0) & (own_inverse[near] > 0)
    return float(np.median(own_inverse[near][paired] / old_inverse[paired])) if paired.sum() >= 8 else None


def _merge_segments(atlas: Atlas, segment: int, other: int, other_from_segment: Similarity) -> None:
    """Makes two segments one. The older keeps its world and its number."""
    move = other_from_segment
    if segment < other:
        segment, other, move = other, segment, move.inverse()
    keyframes = atlas.segments.pop(segment)
    atlas.transform_keyframes((keyframe, move) for keyframe in keyframes)
    for keyframe in keyframes:
        keyframe.segment = other
    atlas.segments[other] += keyframes
