"""Adam and the statistics, in one kernel that touches only the rows that showed."""

import triton.language as tl
from torch import Tensor

from ..base import ADAM_BETA1, ADAM_BETA2, ADAM_EPSILON, Step
from .compiler import Array, Block, Count, constant, inline, items, kernel
from .loss import ERROR, PAINTED
from .splats import Gradients
from .table import COLOUR, DC, LOG_SCALES, OPACITY, QUATERNION, WIDTH, Table

_PACE1, _PACE2, _EPSILON = (constant(value) for value in (1 - ADAM_BETA1, 1 - ADAM_BETA2, ADAM_EPSILON))


def adam_step(table: Table, gradients: Gradients, depths: Tensor, step: Step, rates: Tensor, for_eye: Tensor) -> None:
    """`rates` has one for each column, then the harmonics'. Adds the gradient for the camera's place to `for_eye`.

    It takes no memory, so a step that runs out has changed nothing.
    """
    rows = [table[name] for name in ("values", "first", "second", "bias", "statistics", "harmonics")]
    sizes = 3 * rows[-1].shape[1], gradients.channels.shape[2], int(step.camera.width), int(step.camera.height)
    _adam_step(len(rows[0]), *rows, *gradients, depths, rates, float(step.max_colour), *sizes, for_eye)


@inline
def _field(array: Array, row: Block, column: Block, start: tl.constexpr, width: tl.constexpr, wanted: Block) -> Block:
    """An array (N, width), placed in the table's columns from `start`, with zeros in the others."""
    return tl.load(array + row * width + column - start, wanted & (column >= start) & (column < start + width), 0.0)


@kernel(32)
def _adam_step(
    count: Count,
    values: Array,
    first: Array,
    second: Array,
    bias: Array,
    statistics: Array,
    harmonics: Array,
    for_channels: Array,
    for_centres: Array,
    for_means: Array,
    for_directions: Array,
    for_scales: Array,
    for_quaternions: Array,
    for_opacities: Array,
    for_colours: Array,
    for_harmonics: Array,
    depths: Array,
    rates: Array,
    max_colour: Block,
    coefficients: Count,
    channels: Count,
    width: Count,
    height: Count,
    for_eye: Array,
    BLOCK: tl.constexpr,
) -> None:
    row, column = items(BLOCK)[:, None], tl.arange(0, 16)[None, :]
    painted = tl.load(for_channels + row * channels + PAINTED, row < count, 0.0)
    shown = painted > 0
    if tl.max(painted) > 0:
        place, moving = row * WIDTH + column, shown & (column < WIDTH)
        value = tl.load(values + place, moving, 0.0)
        turning = tl.zeros_like(value)
        if coefficients > 3:
            turning = _field(for_directions, row, column, 0, 3, shown)
        gradient = _field(for_means, row, column, 0, 3, shown) + turning
        gradient += _field(for_quaternions, row, column, QUATERNION, 4, shown)
        gradient += _field(for_colours, row, column, COLOUR, 3, shown) * DC
        is_scale, opacity = (column >= LOG_SCALES) & (column < QUATERNION), tl.sigmoid(value)
        gradient += _field(for_scales, row, column, LOG_SCALES, 3, shown) * tl.exp(tl.where(is_scale, value, 0.0))
        gradient += _field(for_opacities, row, column, OPACITY, 1, shown) * opacity * (1 - opacity)

        bias1 = _PACE1 + (1 - _PACE1) * tl.load(bias + 2 * row, shown, 0.0)
        bias2 = _PACE2 + (1 - _PACE2) * tl.load(bias + 2 * row + 1, shown, 0.0)
        mean, square = tl.load(first + place, moving, 0.0), tl.load(second + place, moving, 0.0)
        mean += (gradient - mean) * (_PACE1 / bias1)
        square += (gradient * gradient - square) * (_PACE2 / bias2)
        scaling = 1 / (tl.sqrt(square) + _EPSILON)
        units = tl.where(column < LOG_SCALES, tl.load(depths + row, shown, 0.0), 1.0)
        value -= tl.load(rates + column, column < WIDTH, 0.0) * units * mean * scaling
        value = tl.where(column >= COLOUR, tl.minimum(value, (max_colour - 0.5) / DC), value)
        tl.debug_barrier()  # several threads read each row's biases, and one writes them
        tl.store(values + place, value, moving)
        tl.store(first + place, mean, moving)
        tl.store(second + place, square, moving)
        tl.store(bias + 2 * row + column, tl.where(column == 0, bias1, bias2), shown & (column < 2))

        x, y = tl.load(for_centres + 2 * row, shown, 0.0), tl.load(for_centres + 2 * row + 1, shown, 0.0)
        error = tl.load(for_channels + row * channels + ERROR, shown, 0.0)
        found = tl.where(column == 2, painted, error) / (width * height)
        found = tl.where(column == 0, 1.0, tl.where(column == 1, tl.sqrt(x * x + y * y) * width, found))
        sums, counted = statistics + 4 * row + column, shown & (column < 4)
        tl.store(sums, tl.load(sums, counted) + found, counted)

        if coefficients > 3:
            tl.atomic_add(for_eye + column, -tl.sum(turning, 0, keep_dims=True), column < 3, sem="relaxed")
            rate = tl.load(rates + WIDTH)
            for part in tl.static_range(3):
                entry = 3 + 16 * part + column
                own = tl.gather(scaling, tl.broadcast_to(COLOUR + entry % 3, scaling.shape), 1)
                at, present = row * coefficients + entry, shown & (entry < coefficients)
                moved = tl.load(harmonics + at, present) - rate * own * tl.load(for_harmonics + at, present)
                tl.store(harmonics + at, moved, present)
