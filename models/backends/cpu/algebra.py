"""Arithmetic on lanes, and on triples of them."""

from math import e, log2
from typing import TypeAlias

from ....capture.arrays import Floats
from .compiler import inline
from .lanes import WIDTH, Lanes, floor, larger, load, rough_log2, smaller, store, times_power_of_two

Triple: TypeAlias = tuple[Lanes, Lanes, Lanes]
LOG2_E = log2(e)


@inline
def clamp(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return smaller(larger(value, low), high)


@inline
def exp2(power: Lanes) -> Lanes:
    """To a relative 2e-7."""
    power = clamp(power, -60.0, 60.0)
    whole = floor(power)
    f = power - whole
    mantissa = 1.0 + f * (0.69315131 + f * (0.24016445 + f * (0.05579991 + f * (0.00901703 + f * 0.00186713))))
    return times_power_of_two(mantissa, whole)


@inline
def exp(power: Lanes) -> Lanes:
    return exp2(power * LOG2_E)


@inline
def logarithm2(value: Lanes) -> Lanes:
    """To an absolute 1e-6, by a series in what a rough guess leaves."""
    guess = rough_log2(value)
    back = exp2(guess)
    ratio = (value - back) / (value + back)
    return guess + 2 * LOG2_E * ratio * (1.0 + ratio * ratio * (1 / 3))


@inline
def add_to(array: Floats, index: int, value: Lanes) -> None:
    store(array, index, load(array, index) + value)


@inline
def load_triple(array: Floats, index: int) -> Triple:
    return load(array, index), load(array, index + WIDTH), load(array, index + 2 * WIDTH)


@inline
def dot(a: Triple, b: Triple) -> Lanes:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def cross(a: Triple, b: Triple) -> Triple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def plus(a: Triple, b: Triple) -> Triple:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def times(a: Triple, factor: Lanes) -> Triple:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def mix(a: Triple, a_factor: Lanes, b: Triple, b_factor: Lanes) -> Triple:
    return plus(times(a, a_factor), times(b, b_factor))


@inline
def rotate(matrix: Floats, a: Triple) -> Triple:
    """By the top left 3 x 3 of a matrix."""
    return (
        matrix[0, 0] * a[0] + matrix[0, 1] * a[1] + matrix[0, 2] * a[2],
        matrix[1, 0] * a[0] + matrix[1, 1] * a[1] + matrix[1, 2] * a[2],
        matrix[2, 0] * a[0] + matrix[2, 1] * a[1] + matrix[2, 2] * a[2],
    )


@inline
def rotate_back(matrix: Floats, a: Triple) -> Triple:
    return (
        matrix[0, 0] * a[0] + matrix[1, 0] * a[1] + matrix[2, 0] * a[2],
        matrix[0, 1] * a[0] + matrix[1, 1] * a[1] + matrix[2, 1] * a[2],
        matrix[0, 2] * a[0] + matrix[1, 2] * a[1] + matrix[2, 2] * a[2],
    )
