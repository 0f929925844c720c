"""L1 + SSIM and its gradient, in five kernels.

SSIM is taken in terms of the pictures' sum and difference. Its two factors then have one form,
(S - D + 2C) / (S + D + 2C), where S and D are the squared local means of the sum and the difference for one factor,
and their local variances for the other. That leaves four planes to blur on the way in, and three on the way back.
"""

import numpy as np
import torch
import triton.language as tl
from torch import Tensor

from ..base import SSIM_C1, SSIM_C2, SSIM_RADIUS, SSIM_SHARE, SSIM_SIGMA
from .compiler import Array, Block, Count, constant, inline, items, kernel, sign

# The channels of a step, after red, green and blue. The first two are black, so they move nothing, and the gradient
# of a Gaussian's colour in them is the sum of what we put in their pixels, weighted by how much it painted each.
PAINTED, ERROR, DEPTH = (constant(channel) for channel in (3, 4, 5))
CHANNELS, CHANNELS_WITH_DEPTH = 5, 8  # gsplat has no kernel for 6
# What `compare` adds up: absolute errors, SSIM, and the gradients for gain and offset.
_ERRORS, _SIMILARITY, _FOR_GAIN, _FOR_OFFSET = (constant(place) for place in (0, 1, 2, 5))
SUMS = 8

_BELL = np.exp(-0.5 * (np.arange(-SSIM_RADIUS, SSIM_RADIUS + 1) / SSIM_SIGMA) ** 2)
_WINDOW = constant(tuple((_BELL / _BELL.sum()).tolist()))
_RADIUS, _SHARE, _C1, _C2 = (constant(value) for value in (SSIM_RADIUS, SSIM_SHARE, SSIM_C1, SSIM_C2))


def compare(
    picture: Tensor, photo: Tensor, exposure: Tensor, sums: Tensor, prior: Tensor | None = None, weight: float = 0.0
) -> Tensor:
    """The loss's gradient for a picture (H, W, C), against a view's photo. `prior` (2, H, W) counts by `weight`."""
    height, width, channels = picture.shape
    count, row = 3 * height * width, 3 * width
    gradient = torch.empty_like(picture)
    pair, partials, across = (picture.new_empty((planes, count)) for planes in (4, 3, 4))  # each plane is (H, W, 3)
    prior = picture if prior is None else prior  # unread, without a depth channel
    _pair(height * width, picture, channels, photo, exposure, prior, float(weight), pair, gradient, sums)
    _blur_across(4 * count, pair, row, across)
    _partials(count, across, row, partials, sums)
    _blur_across(3 * count, partials, row, across)
    _gradient(count, across, row, pair, picture, channels, photo, exposure, gradient, sums)
    return gradient


def loss_from(mean_error: float, mean_similarity: float) -> float:
    return (1 - SSIM_SHARE) * mean_error + SSIM_SHARE * (1 - mean_similarity)


@kernel(128)
def _pair(
    pixels: Count,
    picture: Array,
    channels: Count,
    photo: Array,
    exposure: Array,
    prior: Array,
    depth_weight: Block,
    pair: Array,
    gradient: Array,
    sums: Array,
    BLOCK: tl.constexpr,
) -> None:
    """Writes the sum, the difference and their squares, and the gradient's channels after blue."""
    pixel, channel = items(BLOCK)[:, None], tl.arange(0, 8)[None, :]
    inside = pixel < pixels
    present, is_colour = inside & (channel < channels), inside & (channel < 3)
    drawn = tl.load(picture + pixel * channels + channel, present, 0.0)
    weight = tl.load(photo + 4 * pixel + 3, inside, 0).to(tl.float32) / 255
    exposed = drawn * tl.load(exposure + channel, channel < 3, 0.0) + tl.load(exposure + 3 + channel, channel < 3, 0.0)
    wanted = tl.load(photo + 4 * pixel + channel, is_colour, 0).to(tl.float32) / 255
    total, difference = weight * (exposed + wanted), weight * (exposed - wanted)
    place, plane = pair + 3 * pixel + channel, 3 * pixels
    tl.store(place, total, is_colour)
    tl.store(place + plane, difference, is_colour)
    tl.store(place + 2 * plane, total * total, is_colour)
    tl.store(place + 3 * plane, difference * difference, is_colour)

    errors = tl.sum(tl.abs(difference), 1)
    tl.atomic_add(sums + _ERRORS, tl.sum(errors), sem="relaxed")
    rest = tl.where(channel == PAINTED, 1.0, tl.where(channel == ERROR, errors[:, None], 0.0))
    if channels > DEPTH:
        trust = tl.load(prior + pixels + pixel, inside, 0.0) * (depth_weight / pixels)
        rest = tl.where(channel == DEPTH, sign(drawn - tl.load(prior + pixel, inside, 0.0)) * trust, rest)
    tl.store(gradient + pixel * channels + channel, rest, present)


@inline
def _blurred(places: Block, inside: Block, position: Block, length: Count, stride: Count) -> Block:
    """Along one axis, on which `places` lie at `position` of `length`."""
    total = tl.zeros(position.shape, tl.float32)
    for tap in tl.static_range(2 * _RADIUS + 1):
        shift = (tap - _RADIUS) * stride
        within = position >= -shift if tap < _RADIUS else position < length - shift
        total += _WINDOW[tap] * tl.load(places + shift, inside & within, 0.0)
    return total


@kernel(512)
def _blur_across(count: Count, planes: Array, row: Count, across: Array, BLOCK: tl.constexpr) -> None:
    i = items(BLOCK)
    tl.store(across + i, _blurred(planes + i, i < count, i % row, row, 3), i < count)


@kernel(512)
def _partials(count: Count, across: Array, row: Count, partials: Array, sums: Array, BLOCK: tl.constexpr) -> None:
    """Writes minus SSIM's slopes: for the two means together, and for the mean square of the sum and the difference."""
    i = items(BLOCK)
    inside = i < count
    total = _blurred(across + i, inside, i, count, row)
    difference = _blurred(across + count + i, inside, i, count, row)
    total_variance = _blurred(across + 2 * count + i, inside, i, count, row) - total * total
    difference_variance = _blurred(across + 3 * count + i, inside, i, count, row) - difference * difference

    per_means = 1 / (total * total + difference * difference + 2 * _C1)
    per_variances = 1 / (total_variance + difference_variance + 2 * _C2)
    of_means, of_variances = 1 - 2 * difference * difference * per_means, 1 - 2 * difference_variance * per_variances
    similarity = of_means * of_variances
    tl.atomic_add(sums + _SIMILARITY, tl.sum(tl.where(inside, similarity, 0.0)), sem="relaxed")

    for_total, for_difference = (similarity - of_means) * per_variances, (similarity + of_means) * per_variances
    for_means = ((similarity - of_variances) * per_means - for_total) * total
    for_means += ((similarity + of_variances) * per_means - for_difference) * difference
    tl.store(partials + i, for_means, inside)
    tl.store(partials + count + i, for_total, inside)
    tl.store(partials + 2 * count + i, for_difference, inside)


@kernel(1024)
def _gradient(
    count: Count,
    across: Array,
    row: Count,
    pair: Array,
    picture: Array,
    channels: Count,
    photo: Array,
    exposure: Array,
    gradient: Array,
    sums: Array,
    BLOCK: tl.constexpr,
) -> None:
    """Writes the gradient's red, green and blue."""
    i = items(BLOCK)
    inside, pixel, channel = i < count, i // 3, i % 3
    total, difference = tl.load(pair + i, inside, 0.0), tl.load(pair + count + i, inside, 0.0)
    half = _blurred(across + i, inside, i, count, row)
    half += total * _blurred(across + count + i, inside, i, count, row)
    half += difference * _blurred(across + 2 * count + i, inside, i, count, row)
    weight = tl.load(photo + 4 * pixel + 3, inside, 0).to(tl.float32) / 255
    for_exposed = (2 * _SHARE * half + (1 - _SHARE) * sign(difference)) * weight / count

    place = pixel * channels + channel
    tl.store(gradient + place, for_exposed * tl.load(exposure + channel), inside)
    drawn = tl.load(picture + place, inside, 0.0)
    for each in tl.static_range(3):
        own = tl.where(channel == each, for_exposed, 0.0)
        tl.atomic_add(sums + _FOR_GAIN + each, tl.sum(own * drawn), sem="relaxed")
        tl.atomic_add(sums + _FOR_OFFSET + each, tl.sum(own), sem="relaxed")
