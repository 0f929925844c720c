"""Sim(3) pose graph correction (after Strasdat et al., 2010), as two linear solves on the covisibility Laplacian."""

import logging

import numpy as np
import scipy.sparse
import scipy.sparse.csgraph
import scipy.sparse.linalg
from scipy.spatial.transform import Rotation

from ...arrays import Floats
from ...geometry import Similarity
from ..map.atlas import Atlas, MapKeyframe

logger = logging.getLogger(__name__)


def correct_pose_graph(
    atlas: Atlas,
    here: list[MapKeyframe],
    there: list[MapKeyframe],
    keyframe: MapKeyframe,
    place: MapKeyframe,
    move: Similarity,
) -> bool:
    """Moves `here`, holds `there`, and spreads the error over the graph between. False if the drift is implausible.

    Rotation and scale are interpolated harmonically over the covisibility graph. The same Laplacian then gives
    the positions that best keep each edge's rotated and scaled offset.
    """
    keyframes = atlas.segments[keyframe.segment]
    numbers = [other.number for other in keyframes]
    centres, pinned = atlas.poses[numbers, :3, 3], [keyframes.index(place), keyframes.index(keyframe)]
    graph = _covisibility_graph(atlas, keyframes)
    offsets = centres[graph.row] - centres[graph.col]
    rotation = Rotation.from_matrix(move.rotation).as_rotvec()
    target = move.points(centres[pinned[1]])

    lengths = scipy.sparse.csr_array((np.linalg.norm(offsets, axis=1) + 1e-9, (graph.row, graph.col)), graph.shape)
    inverse_depth = float(np.median(atlas.inverse_depths[numbers]))
    walked = scipy.sparse.csgraph.dijkstra(lengths, indices=pinned[0])[pinned[1]] * inverse_depth
    drift = np.linalg.norm(target - centres[pinned[1]]) * inverse_depth
    angle, allowed = np.linalg.norm(rotation), atlas.settings.loops
    if drift > 0.1 + allowed.drift * walked or angle > 0.1 + allowed.twist * walked:
        logger.debug("loop rejected: a drift of %.2f and %.2f rad over a walk of %.2f depths", drift, angle, walked)
        return False

    moving = np.array([other is keyframe or (other in here and other not in there) for other in keyframes])
    pins = (
        1e6
        * graph.data.max()
        * (moving | [other is place or (other in there and other not in here) for other in keyframes])
    )
    solve = scipy.sparse.linalg.factorized((scipy.sparse.csgraph.laplacian(graph) + scipy.sparse.diags(pins)).tocsc())
    shares = solve(pins * moving)
    between = (shares[graph.row] + shares[graph.col]) / 2
    wanted = Rotation.from_rotvec(between[:, None] * rotation).apply(offsets) * (move.scale**between)[:, None]
    right_side: Floats = np.zeros_like(centres)
    np.add.at(right_side, graph.row, wanted * graph.data[:, None])
    right_side += pins[:, None] * np.where(moving[:, None], move.points(centres), centres)
    rotations, scales = Rotation.from_rotvec(shares[:, None] * rotation).as_matrix(), move.scale**shares
    atlas.transform_keyframes(
        (other, Similarity(rotation, new - scale * rotation @ old, float(scale)))
        for other, rotation, scale, old, new in zip(
            keyframes, rotations, scales, centres, solve(right_side), strict=True
        )
    )
    return True


def _covisibility_graph(atlas: Atlas, keyframes: list[MapKeyframe]) -> scipy.sparse.coo_array:
    """How many landmarks each pair of keyframes shares. A faint chain keeps the graph in one piece."""
    starts = np.cumsum([0, *(len(keyframe.ids) for keyframe in keyframes)])
    ids = np.concatenate([keyframe.ids for keyframe in keyframes])
    sees = scipy.sparse.csr_array((np.ones(len(ids)), ids, starts), (len(keyframes), len(atlas.landmarks)))
    upper = scipy.sparse.triu(sees @ sees.T, 1) + 1e-3 * scipy.sparse.eye_array(len(keyframes), k=1)
    return scipy.sparse.coo_array(upper + upper.T)
