"""Surface nets (Gibson, 1998): triangles from signed distances, and what is asked of them afterwards."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from ...capture.arrays import Floats, Ints
from ...capture.geometry import normalised

_MIN_PIECE = 0.02  # of the largest piece's faces
_MAX_HOLE_EDGES = 120
_SMOOTHING_STEPS = (1.0, -1.0) * 5


def surface_nets(distances: Floats) -> tuple[Floats, Ints]:
    """Vertices (V, 3), counted in nodes, and faces (F, 3) where the distance is zero. NaN is unknown.

    Each edge of the grid that crosses the surface gives a quad, between the four cells round it. Each cell's
    vertex is the mean of its crossings.
    """
    steps = np.eye(3, dtype=int)
    quads, crossings = [], []
    for axis in range(3):
        along, first, second = np.roll(steps, -axis, axis=0)
        inner = distances[1:-1, 1:-1, 1:-1]
        onward = distances[
            tuple(slice(1 + step, size - 1 + step) for step, size in zip(along, distances.shape, strict=True))
        ]
        nodes = np.argwhere((inner < 0) & (onward >= 0) | (inner >= 0) & (onward < 0))
        here, there = inner[tuple(nodes.T)], onward[tuple(nodes.T)]
        cells = nodes[:, None] + 1 - np.array([first + second, second, 0 * along, first])
        quad = np.ravel_multi_index(tuple(np.moveaxis(cells, 2, 0)), distances.shape)
        quads.append(np.where(here[:, None] < 0, quad, quad[:, ::-1]))
        crossings.append(nodes + 1 + np.outer(here / (here - there), along))
    corners = np.unique(np.concatenate(quads), return_inverse=True)[1].reshape(-1, 4)
    touching = _incidence(corners).T
    vertices = touching @ np.concatenate(crossings) / touching.sum(axis=1)[:, None]
    return vertices, corners[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)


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


def smoothed(vertices: Floats, faces: Ints) -> Floats:
    """Without the ripple that single Gaussians leave. Steps in and out alternate, so that nothing shrinks (Taubin)."""
    touching = _incidence(faces)
    near = touching.T @ touching
    totals = near.sum(axis=1)[:, None]
    for step in _SMOOTHING_STEPS:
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
