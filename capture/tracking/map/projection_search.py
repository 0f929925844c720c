"""Search by projection: finds landmarks in a posed frame, each patch warped by its plane's homography."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from ...arrays import Floats, Ints, Pose
from ...geometry import normalised
from ..frontend.tracking_frame import TrackingFrame
from ..frontend.tracks import SAME_NCC, Tracks
from .atlas import Atlas, MapKeyframe

MAX_VIEW_CHANGE = 1.0  # between a patch and the picture in which it is looked for
_REACH, WIDE_REACH = 2, 12  # samples, for a pose that is exact and one that is rough
_NEIGHBOURS = 10
_MAX_SLANT = 5.0  # tangent of the angle between a surface's normal and the ray to it


def view_change(first: Floats, second: Floats) -> Floats:
    """Between two cameras' vectors (N, 3) to a point: the angle, plus the logarithm of the change in distance."""
    far_first, far_second = (np.linalg.norm(vectors, axis=1) + 1e-12 for vectors in (first, second))
    rotation = np.linalg.norm(first / far_first[:, None] - second / far_second[:, None], axis=1)
    change: Floats = rotation + np.abs(np.log(far_first / far_second))
    return change


def estimate_normals(atlas: Atlas, keyframe: MapKeyframe) -> None:
    """Fits a plane round each landmark. Over a plane, inverse depth is linear in normalised coordinates."""
    points, pose = atlas.points(keyframe.ids), atlas.pose(keyframe)
    pixels, inverse_depths, inside = points.project(pose, atlas.camera)
    usable = inside & points.converged & (inverse_depths > 0)
    if usable.sum() <= _NEIGHBOURS:
        return
    normalised_xy, inverse_depths = atlas.camera.rays(pixels[usable])[:, :2], inverse_depths[usable]
    near = KDTree(normalised_xy).query(normalised_xy, _NEIGHBOURS + 1)[1][:, 1:]
    across, rise = normalised_xy[near] - normalised_xy[:, None], inverse_depths[near] / inverse_depths[:, None] - 1
    lengths = np.linalg.norm(across, axis=2) + 0.01
    tilt = np.zeros_like(normalised_xy)
    for tolerance in (3.0, 1.0):  # Neighbours beyond an outline lose their say.
        misfit = (rise - np.einsum("nki,ni->nk", across, tilt)) / (lengths * tolerance)
        weighted = (across / (lengths * (1 + misfit**2))[..., None] ** 2).transpose(0, 2, 1)
        tilt = np.linalg.solve(weighted @ across + 0.2 * np.eye(2), weighted @ rise[..., None])[..., 0]
    tilt /= np.maximum(1, np.linalg.norm(tilt, axis=1, keepdims=True) / _MAX_SLANT)
    normals = np.c_[tilt, 1 - np.sum(tilt * normalised_xy, axis=1)] @ pose[:3, :3].T
    atlas.landmarks["normal"][keyframe.ids[usable]] = np.einsum("nji,nj->ni", points.hosts[usable, :3, :3], normals)


def search_by_projection(
    atlas: Atlas,
    sources: list[MapKeyframe],
    frame: TrackingFrame,
    world_from_camera: Pose,
    known: Ints,
    reach: int = _REACH,
    min_ncc: float = SAME_NCC,
) -> Tracks:
    """Look for the sources' landmarks where the pose puts them, one to a cell, leaving out those already known."""
    ids, pixels = (
        np.concatenate([keyframe.ids for keyframe in sources]),
        np.concatenate([keyframe.pixels for keyframe in sources]),
    )
    numbers = np.repeat([keyframe.number for keyframe in sources], [len(keyframe.ids) for keyframe in sources])
    unique, which = np.unique(ids, return_inverse=True)
    points = atlas.points(unique)
    expected, _, inside = points.project(world_from_camera, atlas.camera)
    scaled, inverse_depths = points.seen_from(world_from_camera)
    directions = scaled @ world_from_camera[:3, :3].T
    wanted = inside & points.converged & ~np.isin(unique, known)
    rows = np.flatnonzero(wanted[which])

    # Each landmark's patch comes from the keyframe that saw it most as this picture does.
    here = directions[which[rows]]
    there = here + (world_from_camera[:3, 3] - atlas.poses[numbers[rows], :3, 3]) * inverse_depths[which[rows], None]
    change = view_change(here, there)
    merit = np.minimum(atlas.landmarks["observations"][ids[rows]], 8) / 16 - change
    usable = np.flatnonzero(change < MAX_VIEW_CHANGE)
    chosen = usable[frame.spread(expected[which[rows[usable]]], merit[usable])]
    rows, here, there = rows[chosen], here[chosen], there[chosen]

    normals = np.einsum("nij,nj->ni", points.hosts[which[rows], :3, :3], atlas.landmarks["normal"][ids[rows]])
    warps = _plane_warps(world_from_camera[:3, :3], atlas.poses[numbers[rows], :3, :3], here, there, normals)
    parts = [Tracks.cut(atlas, frame, ids[:0], pixels[:0])]
    for number in np.unique(numbers[rows]):
        its = numbers[rows] == number
        tracks = Tracks.cut(atlas, atlas.keyframes[number].frame, ids[rows[its]], pixels[rows[its]])
        parts.append(replace(tracks, pixels=expected[which[rows[its]]], warps=warps[its] @ tracks.warps))
    sought = Tracks.joined(*parts)
    found = sought.aligned(frame, sought.pixels, sought.warps, reach)
    return found[found.ncc > min_ncc]


def _plane_warps(axes_here: Floats, axes_there: Floats, here: Floats, there: Floats, normals: Floats) -> Floats:
    """How small planes map from other cameras into this one. Rays (N, 3) and normals are in world axes."""
    across = axes_there[:, :, :2] * np.einsum("ni,ni->n", there, axes_there[:, :, 2])[:, None, None]
    normals, rays = normalised(normals), normalised(there)
    facing = np.maximum(np.einsum("ni,ni->n", normals, rays), 1 / _MAX_SLANT)
    on_plane = across - rays[:, :, None] * (normals[:, None] @ across) / facing[:, None, None]
    local, here = axes_here.T @ on_plane, here @ axes_here
    warps: Floats = (local[:, :2] - (here[:, :2] / here[:, 2:])[:, :, None] * local[:, 2:]) / here[:, 2, None, None]
    return warps
