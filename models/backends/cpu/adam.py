"""The projection's backward pass, fused with sparse Adam (Kingma and Ba, 2015) on the Gaussians that showed."""

from typing import NamedTuple

import numpy as np
from numba import prange

from ....capture.arrays import Floats, Ints
from ...harmonics import DC
from ..base import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON
from . import layout as at
from .algebra import Triple, add_to, cross, dot, load_triple, mix, plus, rotate, rotate_back, times
from .compiler import claim, inline, parallel_kernel, worker
from .lanes import WIDTH, Lanes, absolute, any_greater, fill, if_greater, load, smaller, sqrt, store, total, transpose
from .projection import (
    GROUPS_PER_JOB,
    Footprint,
    Lens,
    colour,
    enclose,
    footprint,
    higher_basis,
    higher_count,
    opacity,
    unit_quaternion,
    view_direction,
)

SCRATCH_SHAPE = (2, WIDTH, WIDTH)  # a group's sums, and how much each of its harmonics matters
_NUDGE = 0.01


class AdamFactors(NamedTuple):
    """Adam's factors for one group. The first two are zero for those that did not show."""

    first: Lanes
    second: Lanes
    first_debias: Lanes
    second_debias: Lanes


@inline
def _count_step(moments: Floats, shown: Lanes) -> AdamFactors:
    first, second = shown * (1 - ADAM_BETA1), shown * (1 - ADAM_BETA2)
    add_to(moments, at.BIAS, first * (1.0 - load(moments, at.BIAS)))
    add_to(moments, at.BIAS + WIDTH, second * (1.0 - load(moments, at.BIAS + WIDTH)))
    return AdamFactors(
        first,
        second,
        if_greater(shown, 0.0, 1.0 / load(moments, at.BIAS), 0.0),
        if_greater(shown, 0.0, 1.0 / load(moments, at.BIAS + WIDTH), 0.0),
    )


@inline
def _adam(values: Floats, moments: Floats, field: int, gradient: Lanes, rate: Lanes, factors: AdamFactors) -> Lanes:
    """On one group's arrays. Returns one over Adam's denominator."""
    first, second = load(moments, field), load(moments, at.SECOND + field)
    first, second = first + factors.first * (gradient - first), second + factors.second * (gradient * gradient - second)
    store(moments, field, first)
    store(moments, at.SECOND + field, second)
    damping = 1.0 / (sqrt(second * factors.second_debias) + ADAM_EPSILON)
    add_to(values, field, (0.0 - rate) * first * factors.first_debias * damping)
    return damping


@inline
def _adam_triple(
    values: Floats, moments: Floats, field: int, gradient: Triple, rate: Lanes, factors: AdamFactors
) -> Triple:
    return (
        _adam(values, moments, field, gradient[0], rate, factors),
        _adam(values, moments, field + WIDTH, gradient[1], rate, factors),
        _adam(values, moments, field + 2 * WIDTH, gradient[2], rate, factors),
    )


@inline
def _shape_gradients(seen: Footprint, sums: Floats, lens: Lens) -> tuple[Triple, Triple, Triple, Lanes]:
    """For the centre, the log scales and a small rotation (in camera axes); then the screen-space gradient's norm."""
    # The sums are in the splat's own round coordinates; these factors lead there from pixels, and back.
    per_x, per_y = 1.0 / seen.sigma_x, 1.0 / seen.sigma_y
    first, second = 1 / at.UNITS_PER_SIGMA, 1 / at.UNITS_PER_SIGMA**2
    d_u = per_x * load(sums, at.Q_S) * first
    d_v = per_y * load(sums, at.Q_T) * first - seen.slope * d_u
    s, t = mix(seen.across, per_x, seen.down, 0.0 - per_x * seen.slope), times(seen.down, per_y)
    q_ss, q_st, q_tt = load(sums, at.Q_SS) * second, load(sums, at.Q_ST) * second, load(sums, at.Q_TT) * second
    d_across = mix(s, q_ss * per_x, t, q_st * per_x)
    d_down = plus(mix(s, q_st * per_y, t, q_tt * per_y), times(d_across, 0.0 - seen.slope))

    zoom = seen.inverse_z * lens.focal
    d_x, d_y = times(d_across, zoom), times(d_down, zoom)
    d_z = mix(d_x, 0.0 - seen.tilt_x, d_y, 0.0 - seen.tilt_y)
    a, b, c = seen.axes
    d_a, d_b, d_c = (d_x[0], d_y[0], d_z[0]), (d_x[1], d_y[1], d_z[1]), (d_x[2], d_y[2], d_z[2])
    d_log_scale = dot(a, d_a), dot(b, d_b), dot(c, d_c)
    torque = plus(plus(cross(a, d_a), cross(b, d_b)), cross(c, d_c))

    normalised_x, normalised_y, ahead = (
        seen.centre[0] * seen.inverse_z,
        seen.centre[1] * seen.inverse_z,
        (a[2], b[2], c[2]),
    )
    d_normalised_x = d_u * lens.focal - if_greater(absolute(normalised_x), absolute(seen.tilt_x), 0.0, dot(d_x, ahead))
    d_normalised_y = d_v * lens.focal - if_greater(absolute(normalised_y), absolute(seen.tilt_y), 0.0, dot(d_y, ahead))
    d_nearer = (
        d_normalised_x * normalised_x + d_normalised_y * normalised_y + d_log_scale[0] + d_log_scale[1] + d_log_scale[2]
    )
    d_nearer += load(sums, at.D_DEPTH) * seen.inverse_z
    d_centre = times((d_normalised_x, d_normalised_y, 0.0 - d_nearer), seen.inverse_z)
    return d_centre, d_log_scale, torque, sqrt(d_u * d_u + d_v * d_v)


@worker
def _shade(importance: Floats, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    shade, basis = fill(0.0), higher_basis(x, y, z)
    for k in range(len(basis)):
        shade += basis[k] * load(importance, k * WIDTH)
    return shade


@inline
def _step_harmonics(values: Floats, direction: Triple, d_colour: Triple, move: Triple, importance: Floats) -> Triple:
    """Moves the higher harmonics, and returns the gradient for the direction, at right angles to it."""
    x, y, z = direction
    basis = higher_basis(x, y, z)
    for k in range(len(basis)):
        store(importance, k * WIDTH, 0.0)
        if k < higher_count(values):
            field = at.SH + 3 * WIDTH * (k + 1)
            store(importance, k * WIDTH, dot(load_triple(values, field), d_colour))
            for channel in range(3):
                add_to(values, field + channel * WIDTH, basis[k] * move[channel])
    # Central differences are all but exact on cubics, and spare a second table of polynomials.
    change = (
        _shade(importance, x + _NUDGE, y, z) - _shade(importance, x - _NUDGE, y, z),
        _shade(importance, x, y + _NUDGE, z) - _shade(importance, x, y - _NUDGE, z),
        _shade(importance, x, y, z + _NUDGE) - _shade(importance, x, y, z - _NUDGE),
    )
    return mix(change, fill(0.5 / _NUDGE), direction, dot(change, direction) * (-0.5 / _NUDGE))


@inline
def _step_group(
    values: Floats, moments: Floats, statistics: Floats, pose: Floats, lens: Lens, rates: Floats, scratch: Floats
) -> tuple[Triple, Triple]:
    """On one group's arrays. Returns the gradients for the scene's translation and rotation."""
    sums = scratch[0]
    shown = if_greater(load(sums, at.PAINTED), 0.0, 1.0, 0.0)
    seen = footprint(values, pose, lens)
    d_centre, d_log_scale, torque, screen_gradient = _shape_gradients(seen, sums, lens)
    rotation = plus(torque, cross(seen.centre, d_centre))
    factors = _count_step(moments, shown)

    rgb, d_rgb = colour(values, pose, seen.centre), load_triple(sums, at.D_RED)
    d_colour = (
        if_greater(rgb[0], 0.0, d_rgb[0], 0.0),
        if_greater(rgb[1], 0.0, d_rgb[1], 0.0),
        if_greater(rgb[2], 0.0, d_rgb[2], 0.0),
    )
    damping = _adam_triple(values, moments, at.SH, times(d_colour, DC), fill(rates[4]), factors)
    for field in range(at.SH, at.SH + 3 * WIDTH, WIDTH):
        store(values, field, smaller(load(values, field), if_greater(shown, 0.0, rates[6], np.inf)))
    if higher_count(values):
        direction, inverse_distance = view_direction(pose, seen.centre)
        move = times((d_colour[0] * damping[0], d_colour[1] * damping[1], d_colour[2] * damping[2]), -rates[5])
        d_direction = _step_harmonics(values, direction, d_colour, move, scratch[1])
        d_centre = plus(d_centre, times(rotate(pose, d_direction), inverse_distance))

    real, vector, shrink = unit_quaternion(values)
    twist = times(rotate_back(pose, torque), 2.0 * shrink)
    d_vector = plus(times(twist, real), cross(twist, vector))
    _adam_triple(values, moments, at.MEAN, rotate_back(pose, d_centre), seen.centre[2] * rates[0], factors)
    _adam_triple(values, moments, at.LOG_SCALE, d_log_scale, fill(rates[1]), factors)
    _adam(values, moments, at.QUATERNION, 0.0 - dot(twist, vector), fill(rates[2]), factors)
    _adam_triple(values, moments, at.QUATERNION + WIDTH, d_vector, fill(rates[2]), factors)
    _adam(values, moments, at.OPACITY, load(sums, at.Q) * (1.0 - opacity(values)), fill(rates[3]), factors)

    per_pixel = 1 / (lens.width * lens.height)
    add_to(statistics, at.VISITS, shown)
    add_to(statistics, at.SCREEN_GRADIENT, screen_gradient * lens.width)
    add_to(statistics, at.WEIGHT, load(sums, at.PAINTED) * per_pixel)
    add_to(statistics, at.ERROR, load(sums, at.PAINTED_ERROR) * per_pixel)
    return d_centre, rotation


@inline
def _collect(sums: Floats, owners: Ints, first: int, last: int, collected: Floats) -> None:
    """Adds up a group's entries by Gaussian, and clears them for the next step."""
    for lane in range(WIDTH):
        store(collected, lane * WIDTH, 0.0)
    for slot in range(first, last):
        add_to(collected, (owners[np.uint64(slot)] & (WIDTH - 1)) * WIDTH, load(sums, slot * WIDTH))
        store(sums, slot * WIDTH, 0.0)
    transpose(collected, 0)


@worker
def _step_jobs(
    tickets: Ints,
    values: Floats,
    moments: Floats,
    statistics: Floats,
    spheres: Floats,
    groups: Ints,
    starts: Ints,
    owners: Ints,
    sums: Floats,
    pose: Floats,
    lens: Lens,
    rates: Floats,
    pose_gradients: Floats,
    scratch: Floats,
) -> None:
    while True:
        job = claim(tickets)
        if job >= len(pose_gradients):
            return
        translation = rotation = (fill(0.0), fill(0.0), fill(0.0))
        for i in range(job * GROUPS_PER_JOB, min((job + 1) * GROUPS_PER_JOB, len(groups))):
            if starts[i] == starts[i + 1]:
                continue
            _collect(sums, owners, starts[i], starts[i + 1], scratch[0])
            if any_greater(load(scratch[0], at.PAINTED), 0.0):
                g = groups[i]
                found = _step_group(values[g], moments[g], statistics[g], pose, lens, rates, scratch)
                translation, rotation = plus(translation, found[0]), plus(rotation, found[1])
                enclose(values[g], spheres[g])
        for axis in range(3):
            pose_gradients[job, axis], pose_gradients[job, 3 + axis] = total(translation[axis]), total(rotation[axis])


@parallel_kernel
def adam_step(
    values: Floats,
    moments: Floats,
    statistics: Floats,
    spheres: Floats,
    groups: Ints,
    starts: Ints,
    owners: Ints,
    sums: Floats,
    pose: Floats,
    lens: Lens,
    rates: Floats,
    scratches: Floats,
) -> Floats:
    """`rates` are those of `Rates`, then the first harmonic's limit. Returns rows that sum to the pose's gradient."""
    tickets, found = np.empty(1, np.int64), np.empty((-(-len(groups) // GROUPS_PER_JOB), 6))
    tickets[0] = 0
    for thread in prange(len(scratches)):
        own = scratches[thread]
        _step_jobs(
            tickets, values, moments, statistics, spheres, groups, starts, owners, sums, pose, lens, rates, found, own
        )
    return found
