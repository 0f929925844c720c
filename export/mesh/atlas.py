"""Lays a mesh flat on a square: patches that face along one axis are projected along it, and packed in rows."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from ...capture.arrays import Floats, Ints
from ...capture.geometry import normalised
from .surface import face_normals, graph, neighbours

_DIRECTIONS = np.concatenate([np.eye(3), -np.eye(3)])
_FLAT_AXES = np.array([[1, 2], [2, 0], [0, 1]])
_MIN_FACING = 0.15  # the cosine between a face and its patch's direction, so that none is flipped or crushed
_SMOOTHING_ROUNDS = 12
_GUTTER = 2  # texels round each patch


@dataclass(frozen=True)
class Atlas:
    side: int
    sources: Ints  # (V,): the mesh's vertex that each copies. One on a seam has a copy for each patch
    texels: Floats  # (V, 2)
    faces: Ints  # (F, 3): the mesh's faces, in their order, between the copies


def unwrap(vertices: Floats, faces: Ints, side: int) -> Atlas:
    """The atlas grows past `side` only if its patches' gutters alone would overflow it."""
    pairs = neighbours(faces)
    directions = _directions(normalised(face_normals(vertices, faces)), pairs)
    count, patches = connected_components(graph(pairs[:, np.equal(*directions[pairs])], len(faces)), directed=False)
    keys, first, corners = np.unique(patches[:, None].astype(np.int64) * len(vertices) + faces, True, True)
    owners, sources = np.divmod(keys, len(vertices))
    flat = np.take_along_axis(vertices[sources], _FLAT_AXES[directions[first // 3] % 3], axis=1)
    starts = np.searchsorted(owners, np.arange(count))
    flat -= np.minimum.reduceat(flat, starts)[owners]
    sizes = np.maximum.reduceat(flat, starts)
    tall = (sizes[:, 1] > sizes[:, 0])[:, None]
    flat, sizes = np.where(tall[owners], flat[:, ::-1], flat), np.where(tall, sizes[:, ::-1], sizes)
    side = max(side, int(2 * (2 * _GUTTER + 1) * np.sqrt(count)))
    density = side / max(np.sqrt(sizes.prod(axis=1).sum()), sizes.max())
    while (places := _pack(np.ceil(sizes * density).astype(int) + 2 * _GUTTER, side)) is None:
        density *= 0.97
    return Atlas(side, sources, flat * density + places[owners] + _GUTTER, corners.reshape(-1, 3))


def _directions(normals: Floats, pairs: Ints) -> Ints:
    """For each face, the direction that its neighbourhood faces most, among those that it faces itself."""
    links = graph(np.hstack([pairs, pairs[::-1]]), len(normals))
    smoothed = normals
    for _ in range(_SMOOTHING_ROUNDS):
        smoothed = normalised(smoothed + links @ smoothed)
    best: Ints = np.where(normals @ _DIRECTIONS.T > _MIN_FACING, smoothed @ _DIRECTIONS.T, -2).argmax(axis=1)
    return best


def _pack(sizes: Ints, side: int) -> Ints | None:
    """The corners (P, 2) of rectangles (P, 2) in a square, tallest first. None if they overflow."""
    places = np.empty_like(sizes)
    rows: list[list[int]] = []  # where each one's free space begins
    bottom = 0
    for patch in np.argsort(-sizes[:, 1]):
        width, height = sizes[patch].tolist()
        row = next((row for row in rows if row[0] + width <= side), None)
        if row is None:
            rows.append(row := [0, bottom])
            bottom += height
            if bottom > side or width > side:
                return None
        places[patch] = row
        row[0] += width
    return places
