"""Triangles from signed distances, and what is asked of them afterwards."""

import numpy as np
from scipy.ndimage import minimum_filter
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from skimage.measure import marching_cubes

from ...capture.arrays import Floats, Ints, Mask
from ...capture.errors import UserError
from ...capture.geometry import normalised

NO_SURFACE = "the scene has no surface solid enough for a mesh"
_MIN_PIECE = 0.02  # of the largest piece's faces
_MAX_HOLE_EDGES = 120
_NUDGE = 0.01  # keeps the surface off the nodes, where several vertices would coincide


def isosurface(field: Floats, known: Mask | None = None) -> tuple[Floats, Ints]:
    """Vertices (V, 3), counted in nodes, and faces (F, 3) where the field is zero, by marching cubes. It is manifold.

    Only cells whose corners are all `known` have any.
    """
    field = np.where(np.abs(field) < _NUDGE, np.copysign(np.float32(_NUDGE), field), field)
    if not field.min() < 0 < field.max():
        raise UserError(NO_SURFACE)
    vertices, faces, _, _ = marching_cubes(field, 0.0)
    if known is not None:
        whole = minimum_filter(known, 2, origin=-1)  # by each cell's first corner
        faces = faces[whole[tuple(vertices[faces].mean(axis=1).astype(int).T)]]
    return vertices.astype(float), require_faces(faces)


def require_faces(faces: Ints) -> Ints:
    if not len(faces):
        raise UserError(NO_SURFACE)
    return faces


def without_crumbs(vertices: Floats, faces: Ints) -> tuple[Floats, Ints]:
    """Drops small loose pieces, and the vertices that no face uses."""
    touching = _incidence(faces)
    pieces = connected_components(touching.T @ touching, directed=False)[1][faces[:, 0]]
    sizes = np.bincount(pieces)
    used, faces = np.unique(faces[sizes[pieces] >= _MIN_PIECE * sizes.max()], return_inverse=True)
    return vertices[used], faces.reshape(-1, 3)


def with_holes_closed(vertices: Floats, faces: Ints) -> tuple[Floats, Ints]:
    """Spans each small hole with a fan. Larger ones are what the walk never saw, and stay open."""
    starts, ends = faces.ravel(), np.roll(faces, -1, axis=1).ravel()
    forward, backward = starts.astype(np.int64) << 32 | ends, np.sort(ends.astype(np.int64) << 32 | starts)
    rim = backward.take(np.searchsorted(backward, forward), mode="clip") != forward
    starts, ends = starts[rim], ends[rim]
    loops = connected_components(graph(np.stack([starts, ends]), len(vertices)), directed=False)[1][starts]
    small = np.bincount(loops, minlength=1)[loops] <= _MAX_HOLE_EDGES
    starts, ends, loops = starts[small], ends[small], np.unique(loops[small], return_inverse=True)[1]
    centres = np.column_stack([np.bincount(loops, part) / np.bincount(loops) for part in vertices[starts].T])
    return np.vstack([vertices, centres]), np.vstack([faces, np.column_stack([ends, starts, len(vertices) + loops])])


def cut_to(vertices: Floats, faces: Ints, low: Floats, high: Floats) -> tuple[Floats, Ints]:
    """Faces that cross a side of the box are drawn back to it, so that the cut is straight."""
    inside = np.all((vertices >= low) & (vertices <= high), axis=1)
    return vertices.clip(low, high), faces[inside[faces].any(axis=1)]


def smoothed(vertices: Floats, faces: Ints, rounds: int) -> Floats:
    """Without the ripple that single Gaussians leave. Steps in and out alternate, so that nothing shrinks (Taubin)."""
    touching = _incidence(faces)
    near = touching.T @ touching
    totals = near.sum(axis=1)[:, None]
    for step in (1.0, -1.0) * rounds:
        vertices = vertices + step * (near @ vertices / totals - vertices)
    return vertices


def graph(pairs: Ints, count: int) -> csr_array:
    """Links (2, P) among so many things."""
    return csr_array((np.ones(pairs.shape[1]), tuple(pairs)), shape=(count, count))


def face_normals(vertices: Floats, faces: Ints) -> Floats:
    """(F, 3), twice as long as each face's area."""
    a, b, c = vertices[faces.T]
    return np.cross(b - a, c - a)


def vertex_normals(vertices: Floats, faces: Ints) -> Floats:
    sums = _incidence(faces).T @ face_normals(vertices, faces)
    sums[np.linalg.norm(sums, axis=1) < 1e-18] = (0, -1, 0)
    return normalised(sums)


def neighbours(faces: Ints) -> Ints:
    """The pairs (2, P) of faces that share an edge."""
    edges = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=-1), axis=-1).reshape(-1, 2).astype(np.int64)
    keys = edges[:, 0] << 32 | edges[:, 1]
    order = np.argsort(keys)
    shared = np.flatnonzero(np.diff(keys[order]) == 0)
    return np.stack([order[shared], order[shared + 1]]) // 3


def _incidence(polygons: Ints) -> csr_array:
    """Which polygon (row) has which vertex (column)."""
    count, sides = polygons.shape
    cells = np.repeat(np.arange(count), sides), polygons.ravel()
    return csr_array((np.ones(polygons.size), cells), shape=(count, polygons.max(initial=0) + 1))
