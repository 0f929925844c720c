"""Lays a mesh flat on a square: patches that face along one axis are projected along it, and packed in rows."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from ...capture.arrays import Floats, Ints
from ...capture.geometry import normalised
from .surface import face_normals, graph, neighbours

_DIRECTIONS = np.concatenate([np.eye(3), -np.eye(3)])
_FLAT_AXES = np.array([[1, 2], [2, 0], [0, 1]])
_MIN_FACING = 0.15  # the cosine between a face and its patch's direction, so that none is flipped or crushed
_SMOOTHING_ROUNDS = 12
_PROBES = 2048  # across the mesh: the points at which a patch is kept from lying over itself
_GUTTER = 2  # texels round each patch


@dataclass(frozen=True)
class TextureAtlas:
    side: int
    sources: Ints  # (V,): the mesh's vertex that each copies. One on a seam has a copy for each patch
    texels: Floats  # (V, 2)
    faces: Ints  # (F, 3): the mesh's faces, in their order, between the copies


def unwrap(vertices: Floats, faces: Ints, side: int) -> TextureAtlas:
    """The atlas grows past `side` only if its patches' gutters alone would overflow it."""
    pairs = neighbours(faces)
    directions = _directions(normalised(face_normals(vertices, faces)), pairs)
    alike = pairs[:, np.equal(*directions[pairs])]
    links = graph(np.hstack([alike, alike[::-1]]), len(faces))
    probed = (vertices - vertices.min(axis=0)) * ((_PROBES - 1) / np.ptp(vertices, axis=0).max())
    shadows = np.take_along_axis(probed[faces], _FLAT_AXES[directions % 3, None], axis=2)
    patches = _grow_patches(shadows, links.indptr, links.indices)
    count = patches.max() + 1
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
    return TextureAtlas(side, sources, flat * density + places[owners] + _GUTTER, corners.reshape(-1, 3))


def _directions(normals: Floats, pairs: Ints) -> Ints:
    """For each face, the direction that its neighbourhood faces most, among those that it faces itself."""
    links = graph(np.hstack([pairs, pairs[::-1]]), len(normals))
    smoothed = normals
    for _ in range(_SMOOTHING_ROUNDS):
        smoothed = normalised(smoothed + links @ smoothed)
    best: Ints = np.where(normals @ _DIRECTIONS.T > _MIN_FACING, smoothed @ _DIRECTIONS.T, -2).argmax(axis=1)
    return best


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _grow_patches(shadows: Floats, starts: Ints, linked: Ints) -> Ints:
    """Numbers patches of linked faces, given flat (F, 3, 2). A face that would cover part of one is left to another."""
    patches, queue = np.full(len(shadows), -1), np.empty(len(linked) + 1, np.int64)
    covered = np.full((_PROBES, _PROBES), -1, np.int32)
    patch = 0
    for seed in range(len(shadows)):
        if patches[seed] >= 0:
            continue
        queue[0], head, tail = seed, 0, 1
        while head < tail:
            face, head = queue[head], head + 1
            if patches[face] < 0 and _claim(covered, shadows[face], patch):
                patches[face] = patch
                for link in range(starts[face], starts[face + 1]):
                    queue[tail], tail = linked[link], tail + 1
        patch += 1
    return patches


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _claim(covered: Ints, corners: Floats, patch: int) -> bool:
    """Marks the probes inside a triangle as the patch's, unless one is already."""
    (ax, ay), (bx, by), (cx, cy) = corners
    for marking in (False, True):
        for y in range(int(min(ay, by, cy)), int(max(ay, by, cy)) + 1):
            for x in range(int(min(ax, bx, cx)), int(max(ax, bx, cx)) + 1):
                first = (ax - x) * (by - y) - (bx - x) * (ay - y)
                second = (bx - x) * (cy - y) - (cx - x) * (by - y)
                third = (cx - x) * (ay - y) - (ax - x) * (cy - y)
                if first * second > 0 and second * third > 0:
                    if marking:
                        covered[y, x] = patch
                    elif covered[y, x] == patch:
                        return False
    return True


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
