"""EWA projection (Zwicker et al., 2001) of Gaussians to splats, 16 at a time."""

from typing import NamedTuple

import numpy as np
from numba import prange

from ....capture.arrays import Floats, Ints
from ... import harmonics
from ..base import BLUR, FRUSTUM_MARGIN, MAX_ALPHA, NEAR
from . import layout as at
from .algebra import Triple, clamp, dot, exp, load_triple, logarithm2, mix, plus, rotate, rotate_back, times
from .compiler import claim, inline, kernel, parallel_kernel, worker
from .lanes import WIDTH, Lanes, floor, if_greater, larger, largest, load, smaller, sqrt, store, total, transpose

GROUPS_PER_JOB = 32
_REACH_SIGMAS = 3.33
_BLUR_PIXELS = 2.0

higher_basis = inline(harmonics.higher_basis)


class Lens(NamedTuple):
    focal: float
    width: int
    height: int
    depth_power: int  # 1 blends z, -1 blends 1 / z, and 0 draws neither depth nor alpha
    dark: float  # a block with no more light than this left is finished


class Footprint(NamedTuple):
    """A group as a camera sees it. Vectors are in camera axes."""

    centre: Triple
    inverse_z: Lanes
    axes: tuple[Triple, Triple, Triple]  # each as long as its scale
    tilt_x: Lanes  # x / z and y / z where the projection is linearised
    tilt_y: Lanes
    across: Triple  # each axis's projected x and y, in pixels
    down: Triple
    slope: Lanes  # of x against y
    sigma_x: Lanes  # along a row
    sigma_y: Lanes


@inline
def unit_quaternion(group: Floats) -> tuple[Lanes, Triple, Lanes]:
    """Its real part, its vector part, and one over its stored length."""
    real, vector = load(group, at.QUATERNION), load_triple(group, at.QUATERNION + WIDTH)
    shrink = 1.0 / sqrt(real * real + dot(vector, vector) + 1e-20)
    return real * shrink, times(vector, shrink), shrink


@inline
def footprint(group: Floats, pose: Floats, lens: Lens) -> Footprint:
    """`group` is (fields, 16), and `pose` is camera_from_world."""
    x, y, z = rotate(pose, load_triple(group, at.MEAN))
    centre = x + pose[0, 3], y + pose[1, 3], z + pose[2, 3]
    inverse_z = 1.0 / larger(centre[2], NEAR)
    w, (i, j, k), _ = unit_quaternion(group)
    log_scale = load_triple(group, at.LOG_SCALE)
    a = times(rotate(pose, (0.5 - j * j - k * k, i * j + w * k, i * k - w * j)), 2.0 * exp(log_scale[0]))
    b = times(rotate(pose, (i * j - w * k, 0.5 - i * i - k * k, j * k + w * i)), 2.0 * exp(log_scale[1]))
    c = times(rotate(pose, (i * k + w * j, j * k - w * i, 0.5 - i * i - j * j)), 2.0 * exp(log_scale[2]))

    limit = FRUSTUM_MARGIN / 2 / lens.focal
    tilt_x = clamp(centre[0] * inverse_z, -limit * lens.width, limit * lens.width)
    tilt_y = clamp(centre[1] * inverse_z, -limit * lens.height, limit * lens.height)
    zoom, ahead = inverse_z * lens.focal, (a[2], b[2], c[2])
    across = mix((a[0], b[0], c[0]), zoom, ahead, 0.0 - zoom * tilt_x)
    down = mix((a[1], b[1], c[1]), zoom, ahead, 0.0 - zoom * tilt_y)

    variance_y = dot(down, down) + BLUR
    slope = dot(across, down) / variance_y
    # Unlike a determinant, this sum of squares loses no precision on long thin splats.
    residual = plus(across, times(down, 0.0 - slope))
    variance_x = dot(residual, residual) + BLUR * (1.0 + slope * slope)
    return Footprint(
        centre, inverse_z, (a, b, c), tilt_x, tilt_y, across, down, slope, sqrt(variance_x), sqrt(variance_y)
    )


@inline
def opacity(group: Floats) -> Lanes:
    return 1.0 / (1.0 + exp(0.0 - load(group, at.OPACITY)))


@inline
def higher_count(group: Floats) -> int:
    """Harmonics above the first."""
    return (len(group) - at.ADAM_FIELDS) // 3


@inline
def view_direction(pose: Floats, centre: Triple) -> tuple[Triple, Lanes]:
    """In the world, and one over the distance."""
    inverse_distance = 1.0 / sqrt(dot(centre, centre) + 1e-20)
    return times(rotate_back(pose, centre), inverse_distance), inverse_distance


@inline
def colour(group: Floats, pose: Floats, centre: Triple) -> Triple:
    """Not yet clipped at zero."""
    red, green, blue = times(load_triple(group, at.SH), harmonics.DC)
    rgb = red + 0.5, green + 0.5, blue + 0.5
    if higher_count(group):
        (x, y, z), _ = view_direction(pose, centre)
        basis = higher_basis(x, y, z)
        for k in range(len(basis)):
            if k < higher_count(group):
                rgb = plus(rgb, times(load_triple(group, at.SH + 3 * WIDTH * (k + 1)), basis[k]))
    return rgb


@inline
def _tile_span(centre: Lanes, radius: Lanes, size: int) -> tuple[Lanes, Lanes]:
    """The first tile and the number of tiles along one axis that hold pixel centres within the radius."""
    first = floor(clamp(centre - radius + 0.5, 0.0, size))
    last = floor(clamp(centre + radius - 0.5, -1.0, size - 1))
    first_tile = floor(first * (1 / at.TILE))
    return first_tile, if_greater(first, last, 0.0, floor(last * (1 / at.TILE)) - first_tile + 1.0)


@inline
def _project_group(group: Floats, pose: Floats, lens: Lens, splats: Floats, boxes: Floats) -> int:
    """Fills one group's `splats` (16, 16) and `boxes` (5, 16), and counts their entries in tile lists."""
    seen = footprint(group, pose, lens)
    x, y, z = seen.centre
    u, v = x * seen.inverse_z * lens.focal + lens.width / 2, y * seen.inverse_z * lens.focal + lens.height / 2
    peak = at.OPAQUE_LEVEL + at.LEVEL_PER_OCTAVE * logarithm2(smaller(opacity(group), MAX_ALPHA))
    reach_squared = peak - at.LOWEST_LEVEL
    sigmas = sqrt(larger(reach_squared, 0.0)) * (1 / at.UNITS_PER_SIGMA)
    spread_x = sqrt(dot(seen.across, seen.across) + BLUR)
    first_column, columns = _tile_span(u, sigmas * spread_x, lens.width)
    first_row, rows = _tile_span(v, sigmas * seen.sigma_y, lens.height)
    rows = if_greater(z, NEAR, if_greater(reach_squared * columns, 0.0, rows, 0.0), 0.0)
    entries = int(total(rows * columns))
    if entries == 0:
        return 0
    for field, value in enumerate((first_column, first_row, columns, rows, z)):
        store(boxes, field * WIDTH, value)

    red, green, blue = colour(group, pose, seen.centre)
    store(splats, at.U * WIDTH, u)
    store(splats, at.V * WIDTH, v)
    store(splats, at.S_PER_X * WIDTH, at.UNITS_PER_SIGMA / seen.sigma_x)
    store(splats, at.SLOPE * WIDTH, seen.slope)
    store(splats, at.T_PER_Y * WIDTH, at.UNITS_PER_SIGMA / seen.sigma_y)
    store(splats, at.PEAK * WIDTH, peak)
    store(splats, at.RED * WIDTH, larger(red, 0.0))
    store(splats, at.GREEN * WIDTH, larger(green, 0.0))
    store(splats, at.BLUE * WIDTH, larger(blue, 0.0))
    store(splats, at.DEPTH * WIDTH, seen.inverse_z if lens.depth_power < 0 else z)
    store(splats, at.REACH_SQUARED * WIDTH, reach_squared)
    store(splats, at.WIDEST_Y * WIDTH, sigmas * dot(seen.across, seen.down) / spread_x)
    store(splats, at.X_PER_S * WIDTH, seen.sigma_x * (1 / at.UNITS_PER_SIGMA))
    transpose(splats, 0)
    return entries


@worker
def _project_jobs(
    tickets: Ints, values: Floats, groups: Ints, pose: Floats, lens: Lens, splats: Floats, boxes: Floats, counts: Ints
) -> None:
    while True:
        first = claim(tickets) * GROUPS_PER_JOB
        if first >= len(groups):
            return
        for i in range(first, min(first + GROUPS_PER_JOB, len(groups))):
            counts[i] = _project_group(values[groups[i]], pose, lens, splats[i], boxes[i])


@parallel_kernel
def project(
    threads: int, values: Floats, groups: Ints, pose: Floats, lens: Lens, splats: Floats, boxes: Floats
) -> Ints:
    """Projects the listed groups. Returns where each one's tile entries start, and lastly their number."""
    tickets, starts = np.empty(1, np.int64), np.empty(len(groups) + 1, np.int64)
    tickets[0] = starts[0] = 0
    counts = starts[1:]
    for _ in prange(threads):
        _project_jobs(tickets, values, groups, pose, lens, splats, boxes, counts)
    for i in range(len(groups)):
        starts[i + 1] += starts[i]
    return starts


@inline
def enclose(group: Floats, sphere: Floats) -> None:
    """Sets a sphere (x, y, z, radius) round all that a group can paint."""
    x, y, z = load_triple(group, at.MEAN)
    sphere[0], sphere[1], sphere[2] = total(x) / WIDTH, total(y) / WIDTH, total(z) / WIDTH
    offset = x - sphere[0], y - sphere[1], z - sphere[2]
    a, b, c = load_triple(group, at.LOG_SCALE)
    # Linearising the projection at the picture's edge widens a splat; twice covers fields of view up to 105 degrees.
    sphere[3] = largest(sqrt(dot(offset, offset)) + 2 * _REACH_SIGMAS * exp(larger(larger(a, b), c)))


@kernel
def enclose_groups(values: Floats, groups: Ints, spheres: Floats) -> None:
    for group in groups:
        enclose(values[group], spheres[group])


@kernel
def groups_in_view(spheres: Floats, pose: Floats, lens: Lens) -> Ints:
    """So that a step costs what is in view, not what is in the scene."""
    edge_x, edge_y = (lens.width / 2 + _BLUR_PIXELS) / lens.focal, (lens.height / 2 + _BLUR_PIXELS) / lens.focal
    slant_x, slant_y = np.hypot(1.0, edge_x), np.hypot(1.0, edge_y)
    found, count = np.empty(len(spheres), np.int64), 0
    for group in range(len(spheres)):
        x, y, z = rotate(pose, (spheres[group, 0], spheres[group, 1], spheres[group, 2]))
        x, y, z, radius = abs(x + pose[0, 3]), abs(y + pose[1, 3]), z + pose[2, 3], spheres[group, 3]
        found[count] = group
        count += not ((z < -radius) | (x - edge_x * z > radius * slant_x) | (y - edge_y * z > radius * slant_y))
    return found[:count]
