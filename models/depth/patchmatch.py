"""PatchMatch stereo with slanted planes (Bleyer et al., 2011), over several source views.

A plane is an inverse depth at a cell's centre and its change for each pixel across and down. Its cost is the truncated,
bilaterally weighted NCC of a patch against each source, plus its disagreement with the neighbouring cells' planes.
"""

import numpy as np

from ...capture.arrays import Floats, Ints, Picture
from ..backends.cpu.algebra import clamp, exp
from ..backends.cpu.compiler import inline, kernel, worker
from ..backends.cpu.lanes import WIDTH, Lanes, absolute, floor, gather_bytes, load, store, total

CELL = 4  # pixels across
MISMATCH = 0.6  # of 1 - NCC: a source that matches worse, or is occluded, costs no more
_UNSEEN = 0.45  # any more would pull the depths to where the sources can see them
_GRID = np.array([(x, y) for y in range(6) for x in range(6) if {x, y} - {0, 5}], np.float32)
_ACROSS, _DOWN = np.ascontiguousarray((_GRID.T - 2.5) * np.float32(1.6))  # a patch's 32 samples, in pixels
_SAME_GREY = 24.0  # levels at which a sample's weight falls to 1 / e
_NOISE = 0.3  # variance of a grey level
_SAME_SURFACE = 0.03  # relative difference in depth beyond which a neighbour costs no more
_MAX_SLANT = 6.0  # tangent, against the image plane
_NEIGHBOURS = ((-1, 0), (0, -1), (1, 0), (0, 1))
_CANDIDATES = 7


def packed(gray: Picture) -> Ints:
    """Each pixel with those to its right and below, in one uint32: a bilinear sample then takes one load."""
    padded = np.pad(gray, ((0, 1), (0, 1)), mode="edge")
    quads: Ints = np.dstack([padded[:-1, :-1], padded[:-1, 1:], padded[1:, :-1], padded[1:, 1:]]).view(np.uint32)
    return quads[..., 0]


@inline
def _sample(image: Ints, x: Lanes, y: Lanes) -> Lanes:
    x, y = clamp(x - 0.5, 0.0, image.shape[1] - 1), clamp(y - 0.5, 0.0, image.shape[0] - 1)
    left, top = floor(x), floor(y)
    a, b, c, d = gather_bytes(image, top * image.shape[1] + left)
    upper = a + (x - left) * (b - a)
    return upper + (y - top) * (c + (x - left) * (d - c) - upper) - 128.0


@inline
def _cut_patch(image: Ints, x: np.float32, y: np.float32, patch: Floats) -> np.float32:
    """Fills `patch` (2, 32) with weights that sum to one, and those times the standardised greys. Returns variance."""
    first = _sample(image, load(_ACROSS, 0) + x, load(_DOWN, 0) + y)
    second = _sample(image, load(_ACROSS, WIDTH) + x, load(_DOWN, WIDTH) + y)
    middle = total(_sample(image, load(_ACROSS, 8) * 0.2 + x, load(_DOWN, 8) * 0.4 + y)) / np.float32(WIDTH)
    a, b = exp(absolute(first - middle) * (-1 / _SAME_GREY)), exp(absolute(second - middle) * (-1 / _SAME_GREY))
    whole = total(a + b)
    a, b = a / whole, b / whole
    mean = total(a * first + b * second)
    first, second = first - mean, second - mean
    variance: np.float32 = total(a * first * first + b * second * second)
    scale = 1 / np.sqrt(variance + _NOISE)
    for place, values in enumerate((a, b, a * first * scale, b * second * scale)):
        store(patch, place * WIDTH, values)
    return variance


@inline
def _mismatch(source: Ints, warp: Floats, x: np.float32, y: np.float32, plane: Floats, patch: Floats) -> np.float32:
    """1 - NCC, truncated. `warp` (3, 4) takes (x, y, 1, inverse depth) to the source's homogeneous pixel."""
    z = warp[2, 0] * x + warp[2, 1] * y + warp[2, 2] + warp[2, 3] * plane[0]
    near = np.float32(1) / z
    u = (warp[0, 0] * x + warp[0, 1] * y + warp[0, 2] + warp[0, 3] * plane[0]) * near
    v = (warp[1, 0] * x + warp[1, 1] * y + warp[1, 2] + warp[1, 3] * plane[0]) * near
    if not (z > 0 and 1 < u < source.shape[1] - 1 and 1 < v < source.shape[0] - 1):
        return np.float32(_UNSEEN)
    z_x, z_y = warp[2, 0] + warp[2, 3] * plane[1], warp[2, 1] + warp[2, 3] * plane[2]
    u_x, u_y = warp[0, 0] + warp[0, 3] * plane[1] - u * z_x, warp[0, 1] + warp[0, 3] * plane[2] - u * z_y
    v_x, v_y = warp[1, 0] + warp[1, 3] * plane[1] - v * z_x, warp[1, 1] + warp[1, 3] * plane[2] - v * z_y
    across, down = load(_ACROSS, 0) * near, load(_DOWN, 0) * near
    first = _sample(source, across * u_x + down * u_y + u, across * v_x + down * v_y + v)
    across, down = load(_ACROSS, WIDTH) * near, load(_DOWN, WIDTH) * near
    second = _sample(source, across * u_x + down * u_y + u, across * v_x + down * v_y + v)
    a, b = load(patch, 0) * first, load(patch, WIDTH) * second
    mean, product = total(a + b), total(load(patch, 2 * WIDTH) * first + load(patch, 3 * WIDTH) * second)
    ncc = product / np.sqrt(max(total(a * first + b * second) - mean * mean, np.float32(0)) + np.float32(_NOISE))
    return np.float32(min(np.float32(1) - ncc, np.float32(MISMATCH)))


@inline
def _roughness(planes: Floats, bonds: Floats, row: int, column: int, plane: Floats) -> np.float32:
    """How far this plane and its neighbours' pass from each other's centres."""
    cost, unit = np.float32(0), np.float32(0.5 / _SAME_SURFACE) / plane[0]
    for side in range(4):
        dx, dy = _NEIGHBOURS[side]
        if bonds[row, column, side]:
            other, x, y = planes[row + dy, column + dx], np.float32(CELL * dx), np.float32(CELL * dy)
            gap = other[0] - plane[0]
            apart = abs(gap - plane[1] * x - plane[2] * y) + abs(gap - other[1] * x - other[2] * y)
            cost += bonds[row, column, side] * min(apart * unit, np.float32(1))
    return cost


@inline
def _propose(
    planes: Floats, row: int, column: int, which: int, forward: int, noise: Floats, step: Floats, plane: Floats
) -> bool:
    """A neighbour's plane, a jitter of the cell's own, or a random one. False if it is not worth trying."""
    own = planes[row, column]
    if which < 4:
        reach = -forward if which < 2 else 3 * forward
        dx, dy = (reach, 0) if which % 2 else (0, reach)
        if not (0 <= row + dy < planes.shape[0] and 0 <= column + dx < planes.shape[1]):
            return False
        other = planes[row + dy, column + dx]
        plane[0], plane[1], plane[2] = other[0] - CELL * (other[1] * dx + other[2] * dy), other[1], other[2]
        if which >= 2 and abs(plane[0] - own[0]) < _SAME_SURFACE * own[0]:
            return False
    elif which == 4:
        plane[0], plane[1], plane[2] = step[2] + step[3] * abs(noise[3]), 0, 0
    else:
        tilt = step[1] * own[0] if which == 5 else np.float32(0)
        plane[0] = own[0] * (1 + step[0] * noise[2] * (0.3 if which == 5 else 1))
        plane[1], plane[2] = own[1] + tilt * noise[0], own[2] + tilt * noise[1]
    return bool(plane[0] > step[2] and abs(plane[1]) + abs(plane[2]) < _MAX_SLANT * step[4] * plane[0])


@worker
def _photometric(
    sources: Ints, warps: Floats, x: np.float32, y: np.float32, plane: Floats, patch: Floats, limit: np.float32
) -> np.float32:
    """The sum over the sources. It stops once that is past the limit."""
    cost = np.float32(0)
    for i in range(len(warps)):
        cost += _mismatch(sources[i], warps[i], x, y, plane, patch)
        if cost > limit:
            break
    return cost


@kernel
def improve(
    image: Ints, sources: Ints, warps: Floats, bonds: Floats, steps: Floats, noise: Floats, planes: Floats
) -> tuple[Floats, Floats]:
    """Sweeps `planes` (h, w, 3) once for each row of `steps`. Returns each cell's mean mismatch and grey variance.

    `bonds` (h, w, 4) weigh the four neighbours. A step is the jitter of depth and of slope, the least inverse depth,
    the range of random ones, and one over the focal length. `noise` (N, 4) is uniform in -1..1.
    """
    height, width = planes.shape[:2]
    costs, variances = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    patch, plane, draw = np.empty((2, 2 * WIDTH), np.float32), np.empty(3, np.float32), 0
    for sweep in range(len(steps)):
        forward = 1 - 2 * (sweep % 2)
        for cell in range(height * width):
            row, column = divmod(cell if forward > 0 else height * width - 1 - cell, width)
            x, y, own = np.float32((column + 0.5) * CELL), np.float32((row + 0.5) * CELL), planes[row, column]
            variances[row, column], draw = _cut_patch(image, x, y, patch), (draw + 1) % len(noise)
            if not sweep:
                costs[row, column] = _photometric(sources, warps, x, y, own, patch, np.float32(np.inf))
            best = costs[row, column] + _roughness(planes, bonds, row, column, own)
            for which in range(_CANDIDATES):
                if _propose(planes, row, column, which, forward, noise[draw], steps[sweep], plane):
                    rough = _roughness(planes, bonds, row, column, plane)
                    cost = _photometric(sources, warps, x, y, plane, patch, best - rough)
                    if cost + rough < best:
                        best, costs[row, column] = cost + rough, cost
                        own[0], own[1], own[2] = plane[0], plane[1], plane[2]
    return costs / np.float32(len(warps)), variances
